"""Decodes the frames of a video file, or of a folder of images, one at a time."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from truthset._io.extras import optional_module
from truthset._io.folders import files_under
from truthset._io.images import SUFFIXES
from truthset_schemas.errors import InputError, counted


def frame_files(folder: Path) -> list[Path]:
    """A folder's images, in the order of the numbers in their names."""
    return _frame_files(folder, folder.stat().st_mtime_ns)


@functools.lru_cache(maxsize=32)
def _frame_files(folder: Path, modified: int) -> list[Path]:
    def natural(path: Path) -> list[str | int]:
        parts = re.split(r"([0-9]+)", path.name)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)]

    files = [path for path in files_under(folder, SUFFIXES) if path.parent == folder]
    return sorted(files, key=natural)


def frame_times(path: Path) -> tuple[list[int], Fraction]:
    """A video file's timestamps in the order of showing, and their unit. Nothing is decoded."""
    return _frame_times(path, path.stat().st_mtime_ns if path.exists() else 0)


@functools.lru_cache(maxsize=32)
def _frame_times(path: Path, modified: int) -> tuple[list[int], Fraction]:
    with _open_video(path) as (container, stream):
        packets = (packet for packet in container.demux(stream) if packet.size)
        times = [packet.pts for packet in packets if not packet.is_discard]
        if None in times:
            raise InputError(f"{path}: its frames have no timestamps: convert it to MP4")
        return sorted(times), stream.time_base


def video_size(path: Path) -> tuple[int, int]:
    """A video file's width and height."""
    with _open_video(path) as (_, stream):
        return stream.width, stream.height


def decode_frames(path: Path, start: int = 0) -> Generator[NDArray[Any], None, None]:
    """Yield a video file's frames from a position on, as (height, width, 3) arrays."""
    times = frame_times(path)[0]
    require_frame(path, start, len(times))
    with _open_video(path) as (container, stream):
        if start:
            container.seek(times[start], stream=stream)
        for frame in container.decode(stream):
            if not start or frame.pts >= times[start]:
                yield frame.to_ndarray(format="rgb24")


def require_aligned(path: Path, count: int, sample: Any) -> None:
    """Refuse a video of `count` frames if they would not line up with a sample's annotations."""
    if (declared := getattr(sample, "frame_count", None)) not in (None, count):
        raise InputError(
            f"{path} has {counted(count, 'frame')}, but its annotations are for {declared}"
        )
    if any(isinstance(getattr(sample, name, None), float) for name in ("start", "end")):
        raise InputError(f"{path}: frames are read from whole videos, not from a start to an end")


def require_frame(path: Path, position: int, count: int) -> None:
    """Refuse a position, counted from 0, that a video of `count` frames does not have."""
    if not 0 <= position < count:
        raise InputError(f"{path} has {counted(count, 'frame')}, and so no frame {position + 1}")


@contextlib.contextmanager
def _open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such video, or folder of frames")
    av = optional_module("av", "video")
    try:
        # A playlist names other files and addresses, so no protocol is allowed to open them.
        with (
            path.open("rb") as file,
            av.open(file, options={"protocol_whitelist": "none"}) as video,
        ):
            if not video.streams.video:
                raise InputError(f"{path}: it has no video stream")
            yield video, video.streams.video[0]
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a video: {error.strerror}") from None
