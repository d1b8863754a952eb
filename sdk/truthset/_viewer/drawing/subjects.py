"""The pictures, recordings and texts in a sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from truthset._viewer.audio import Span
from truthset._viewer.media import Roots, Size
from truthset._viewer.wording import fields_of
from truthset_schemas import asset
from truthset_schemas.sample import Audio, BaseVideo, Image, TestSample, Text
from truthset_schemas.sound.clips import Clip


@dataclass(frozen=True)
class Subject:
    """Something to draw on: an `image`, a `sound`, a `text`, or just a span of `time`.

    `member` is the sample's top field that holds it, and is empty for the sample itself.
    """

    kind: str
    member: str
    value: Any
    locator: str | None = None

    @property
    def size(self) -> Size | None:
        """An image's width and height, if it states them."""
        width, height = (getattr(self.value, name, None) for name in ("width", "height"))
        if isinstance(width, int) and isinstance(height, int) and min(width, height) > 0:
            return width, height
        return None

    @property
    def times(self) -> tuple[float, float | None]:
        """When it starts, and when it ends if it says."""
        if isinstance(clip := self.value, Clip):
            return (
                clip.start_time,
                clip.recording.duration if clip.end_time is None else clip.end_time,
            )
        start, end = (getattr(self.value, name, None) for name in ("start", "end"))
        return start if isinstance(start, float) else 0.0, end if isinstance(end, float) else None

    def span(self, roots: Roots) -> Span:
        """A sound's part of its file."""
        expansion = self.value.recording.time_expansion if isinstance(self.value, Clip) else 1.0
        return Span(roots.find(self.locator or ""), *self.times, expansion if expansion > 0 else 1)


def subjects_of(value: Any, member: str = "") -> Iterator[Subject]:
    """The sample itself, and then its members and assets, in the order of its fields."""
    if isinstance(value, Image | asset.ImageAsset):
        yield Subject("image", member, value, value.locator)
    elif isinstance(value, Audio | asset.AudioAsset):
        yield Subject("sound", member, value, value.locator)
    elif isinstance(value, Clip):
        yield Subject("sound", member, value, value.recording.path)
    elif isinstance(value, BaseVideo | asset.BaseVideoAsset):
        yield Subject("time", member, value)
    elif isinstance(value, Text):
        yield Subject("text", member, value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from subjects_of(item, member)
    elif isinstance(value, TestSample | asset.Asset):
        for name, item in fields_of(value):
            yield from subjects_of(item, member or name)
