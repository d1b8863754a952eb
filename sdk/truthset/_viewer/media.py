"""Finds the media that samples name in the allowed folders, and loads their pictures."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from truthset._io.audio import file_stem
from truthset._io.images import image_size, open_image
from truthset._io.videos import (
    decode_frames,
    frame_files,
    frame_times,
    require_aligned,
    require_frame,
    video_size,
)
from truthset._viewer.formatting import visible_fields
from truthset_schemas import asset
from truthset_schemas.errors import InputError
from truthset_schemas.sample import Audio, BaseVideo, Image, TestSample, Text
from truthset_schemas.sound.clips import Clip
from truthset_schemas.tracking import first_frame_of

Size = tuple[int, int]


@dataclass(frozen=True)
class Subject:
    """Something to draw on. `surface` is that of the primitives that it takes.

    `member` is the sample's top-level field that holds it, and is empty for the sample itself. A
    video that has a `frame` is the image of that frame.
    """

    surface: str
    member: str
    value: Any
    locator: str | None = None
    frame: int | None = None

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
            end = clip.recording.duration if clip.end_time is None else clip.end_time
            return clip.start_time, end
        start, end = (getattr(self.value, name, None) for name in ("start", "end"))
        return start if isinstance(start, float) else 0.0, end if isinstance(end, float) else None

    def jpeg(self, roots: MediaRoots, max_side: int) -> bytes:
        """Return its image."""
        path, position = self._picture(roots)
        if position is None:
            return _load_jpeg(path, self.size, max_side)
        from PIL import Image

        with contextlib.closing(decode_frames(path, position)) as frames:
            for pixels in frames:
                return _as_jpeg(Image.fromarray(pixels), max_side)
        raise InputError(f"{path}: its frame {position + 1} cannot be decoded")

    def annotated_size(self, roots: MediaRoots) -> Size:
        """Return the (width, height) that annotations on its image refer to."""
        path, position = self._picture(roots)
        return (
            annotated_size(path, self.size) if position is None else self.size or video_size(path)
        )

    def _picture(self, roots: MediaRoots) -> tuple[Path, int | None]:
        """Return its image file, or else its video file and the position of its frame there."""
        path = roots.find(self.locator or "", or_folder=self.frame is not None)
        if self.frame is None:
            return path, None
        position = self.frame - first_frame_of(self.value)
        files = frame_files(path) if path.is_dir() else None
        count = len(frame_times(path)[0] if files is None else files)
        require_aligned(path, count, self.value)
        require_frame(path, position, count)
        return (path, position) if files is None else (roots.find(str(files[position])), None)


def find_subjects(value: Any, member: str = "", frame: int | None = None) -> Iterator[Subject]:
    """Yield the sample itself, and then its members and assets, in field order.

    With a `frame`, each video is the image of that frame.
    """
    if isinstance(value, Image | asset.ImageAsset):
        yield Subject("image", member, value, value.locator)
    elif isinstance(value, Audio | asset.AudioAsset):
        yield Subject("time", member, value, value.locator)
    elif isinstance(value, Clip):
        yield Subject("time", member, value, value.recording.path)
    elif isinstance(value, BaseVideo | asset.BaseVideoAsset):
        still = Subject("image", member, value, value.locator, frame)
        yield Subject("time", member, value) if frame is None else still
    elif isinstance(value, Text):
        yield Subject("text", member, value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from find_subjects(item, member, frame)
    elif isinstance(value, TestSample | asset.Asset):
        for name, item in visible_fields(value):
            yield from find_subjects(item, member or name, frame)


class MediaNotFoundError(InputError):
    """A file is not in any allowed folder."""


class MediaOutsideError(MediaNotFoundError):
    """A file exists, but outside the allowed folders."""


class MediaRoots:
    """The folders that media may come from. Symbolic links must resolve to a file within them."""

    def __init__(self, store: Path | None, folders: Iterable[Path] = ()) -> None:
        given = [Path(os.path.expanduser(folder)) for folder in folders]
        for folder in given:
            if not folder.is_dir():
                raise InputError(f"--media cannot be {folder}: it takes a folder that exists")
        self.folders = [folder.resolve() for folder in (*given, *filter(None, [store]))]
        self._samples: Iterable[Any] = ()

    def for_samples(self, samples: Iterable[Any]) -> MediaRoots:
        """Return the same folders for one run, so that its recordings can be told apart."""
        roots = MediaRoots(None, self.folders)
        roots._samples = samples
        return roots

    @cached_property
    def recordings(self) -> Mapping[str, list[str]]:
        """The locators of the run's recordings, by their `file_stem`."""
        subjects = (subject for sample in self._samples for subject in find_subjects(sample))
        by_name: dict[str, list[str]] = {}
        for locator in dict.fromkeys(s.locator for s in subjects if s.is_audio and s.locator):
            by_name.setdefault(file_stem(locator), []).append(locator)
        return by_name

    def find(self, locator: str, *, or_folder: bool = False) -> Path:
        """Return a locator's file. Relative paths start from an allowed or the current folder."""
        return self.find_all(locator, or_folder=or_folder)[0]

    def find_all(self, locator: str, *, or_folder: bool = False) -> list[Path]:
        """Return the file that each of those starts leads to. There is at least one."""
        name = locator.removeprefix("file://")
        if "://" in name:
            raise MediaNotFoundError(f"{locator} is not a local file, and nothing is fetched")
        inside, outside = list[Path](), list[Path]()
        for start in (*self.folders, Path()):
            for variant in dict.fromkeys([name, name.replace("\\", "/")]):
                try:
                    path = (start / variant).resolve()
                    if path.is_file() or (or_folder and path.is_dir()):
                        is_allowed = any(map(path.is_relative_to, self.folders))
                        (inside if is_allowed else outside).append(path)
                except (OSError, ValueError, RuntimeError):  # Too long, a NUL, or a loop of links.
                    continue
        if inside:
            return inside
        if outside:
            raise MediaOutsideError(
                f"{locator} is outside the allowed folders. To show it, run again with "
                f"--media {shlex.quote(str(outside[0].parent))}"
            )
        raise MediaNotFoundError(_not_found_message(locator, name))


def _not_found_message(locator: str, name: str) -> str:
    path = PurePath(name.replace("\\", "/"))
    if path.is_absolute() or not path.parts:
        return f"{locator} is not on this computer"
    needed = f"{path.parts[0]}/" if len(path.parts) > 1 else "it"
    return (
        f"{locator} was not found. To show it, run again with --media DIR, "
        f"where DIR is the folder that holds {needed}"
    )


def annotated_size(path: Path, declared: Size | None) -> Size:
    """Return the (width, height) that annotations refer to, checked against the file."""
    upright = image_size(path)
    ratio = upright[0] / upright[1]
    if declared and abs(declared[0] / declared[1] - ratio) > 0.02 * ratio:
        with open_image(path) as image:
            if image.size != declared:
                raise InputError(
                    f"{path} is {upright[0]}x{upright[1]} pixels, but its annotations are for "
                    f"{declared[0]}x{declared[1]}"
                )
    return declared or upright


def _load_jpeg(path: Path, declared: Size | None, max_side: int) -> bytes:
    """Return a downscaled JPEG with no metadata, oriented as `load_image` orients it."""
    from PIL import Image, ImageOps

    with open_image(path) as image:
        ignores_exif = image.size == declared and image_size(path) != declared
        image.draft("RGB", (max_side, max_side))
        if not ignores_exif:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255.
            levels = np.nan_to_num(np.asarray(image, np.float32))
            levels = (levels - levels.min()) * (255 / (np.ptp(levels) or 1))
            image = Image.fromarray(levels.astype(np.uint8))
        return _as_jpeg(image.convert("RGB"), max_side)


def _as_jpeg(image: Any, max_side: int) -> bytes:
    image.thumbnail((max_side, max_side))
    image.info.clear()
    return encode_image(image, "JPEG", quality=90 if max_side > 1000 else 75)


def encode_image(image: Any, kind: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
