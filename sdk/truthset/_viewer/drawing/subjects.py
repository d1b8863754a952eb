"""Finds the images, recordings and texts in a sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from truthset._viewer.audio import AudioSegment
from truthset._viewer.formatting import visible_fields
from truthset._viewer.media import MediaRoots, Size
from truthset_schemas import asset
from truthset_schemas.sample import Audio, BaseVideo, Image, TestSample, Text
from truthset_schemas.sound.clips import Clip


@dataclass(frozen=True)
class Subject:
    """Something to draw on. `surface` is that of the primitives that it takes.

    `member` is the sample's top-level field that holds it, and is empty for the sample itself.
    """

    surface: str
    member: str
    value: Any
    locator: str | None = None

    @property
    def is_audio(self) -> bool:
        """Whether it is a recording. A video is only a blank time axis."""
        return self.surface == "time" and self.locator is not None

    @property
    def size(self) -> Size | None:
        """An image's (width, height), if it has those fields."""
        width, height = (getattr(self.value, name, None) for name in ("width", "height"))
        if isinstance(width, int) and isinstance(height, int) and min(width, height) > 0:
            return width, height
        return None

    @property
    def times(self) -> tuple[float, float | None]:
        """Its start and end in seconds. The end is None if it is unknown."""
        if isinstance(clip := self.value, Clip):
            return (
                clip.start_time,
                clip.recording.duration if clip.end_time is None else clip.end_time,
            )
        start, end = (getattr(self.value, name, None) for name in ("start", "end"))
        return start if isinstance(start, float) else 0.0, end if isinstance(end, float) else None

    def audio(self, roots: MediaRoots) -> AudioSegment:
        """Return a recording's segment of its file."""
        expansion = self.value.recording.time_expansion if isinstance(self.value, Clip) else 1.0
        return AudioSegment(
            roots.find(self.locator or ""), *self.times, expansion if expansion > 0 else 1
        )


def find_subjects(value: Any, member: str = "") -> Iterator[Subject]:
    """Yield the sample itself, and then its members and assets, in field order."""
    if isinstance(value, Image | asset.ImageAsset):
        yield Subject("image", member, value, value.locator)
    elif isinstance(value, Audio | asset.AudioAsset):
        yield Subject("time", member, value, value.locator)
    elif isinstance(value, Clip):
        yield Subject("time", member, value, value.recording.path)
    elif isinstance(value, BaseVideo | asset.BaseVideoAsset):
        yield Subject("time", member, value)
    elif isinstance(value, Text):
        yield Subject("text", member, value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from find_subjects(item, member)
    elif isinstance(value, TestSample | asset.Asset):
        for name, item in visible_fields(value):
            yield from find_subjects(item, member or name)
