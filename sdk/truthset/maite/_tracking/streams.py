"""Videos as MAITE's streams of frames and as its metadata, and streams as videos."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from truthset._io.dataset_images import registered
from truthset._io.images import image_size, load_image, local_path
from truthset._io.videos import decode_frames, frame_files, frame_times, require_aligned, video_size
from truthset.maite._objects import Datum
from truthset_evaluators.fields import NoSuchFieldError
from truthset_evaluators.tracking.objects import find_tracked
from truthset_schemas.cases import CaseContent
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.results import Batch
from truthset_schemas.sample import BaseVideo, Image
from truthset_schemas.tracking import TrackingVideo

SCHEME = "maite-video://"  # Not that of images, which are read to see whether they have changed.


@dataclass(frozen=True)
class VideoFrame:
    """One decoded frame. `pixels` is (channels, height, width), and the rest count from 0."""

    pixels: NDArray[Any]
    time_s: float | None
    pts: int | None
    frame_index: int


@dataclass(frozen=True)
class VideoStream:
    """A sample's frames. Each is decoded when it is reached, and none is kept."""

    sample: Any

    def __iter__(self) -> Iterator[VideoFrame]:
        path = local_path(self.sample.locator)
        if path.is_dir():
            files, rate = frame_files(path), getattr(self.sample, "frame_rate", None)
            require_aligned(path, len(files), self.sample)
            for at, file in enumerate(files):
                yield VideoFrame(load_image(Image(str(file))), at / rate if rate else None, at, at)
            return
        times, unit = frame_times(path)
        require_aligned(path, len(times), self.sample)
        for at, pixels in enumerate(decode_frames(path)):
            pts = times[at] - times[0]
            yield VideoFrame(pixels.transpose(2, 0, 1).copy(), float(pts * unit), pts, at)


def load_frames(sample: Any) -> Iterable[VideoFrame]:
    """Return a video's frames, which are decoded one at a time as they are iterated over.

    Each has `pixels` as a (channels, height, width) array, `frame_index`, `time_s` and `pts`. The
    sample's `locator` is a folder of images, a video file, which needs the extra `video`, or an
    item of a MAITE dataset.

    Raises `TruthsetError` if the sample has no locator. Iterating raises it if the video cannot be
    decoded, or does not have the sample's `frame_count`.
    """
    locator = getattr(sample, "locator", None)
    if not isinstance(locator, str):
        raise UsageError(f"{shown(sample)} has no locator to read frames from")
    if not locator.startswith(SCHEME):
        return VideoStream(sample)
    name, _, index = locator.removeprefix(SCHEME).rpartition("/")
    if (source := registered([name]).get(name)) is None:
        raise InputError(
            f"{locator}: this video is in a MAITE dataset that this process does not hold: call "
            "from_dataset on it first, and keep the test case"
        )
    stream: Iterable[VideoFrame] = source[int(index)]
    return stream


def has_tracks(rows: CaseContent | Batch) -> bool:
    """Whether some samples are videos whose ground truths have tracked objects."""
    if not (len(rows.samples) and all(isinstance(sample, BaseVideo) for sample in rows.samples)):
        return False
    try:
        return find_tracked(
            rows.ground_truths, rows.samples, rows.sample_ids, None, predicted=False
        ).is_tracked
    except UsageError as error:  # Tracks in several fields are tracks all the same.
        return not isinstance(error, NoSuchFieldError)


def frame_count_of(sample: Any) -> int | None:
    """The number of frames that a sample declares, or else that its files have."""
    if (declared := getattr(sample, "frame_count", None)) is not None:
        return int(declared)
    if (path := _existing(sample)) is None:
        return None
    return len(frame_files(path) if path.is_dir() else frame_times(path)[0])


def video_metadata(sample: Any) -> dict[str, Any]:
    """The keys that MAITE requires of a video. A size that cannot be known is 0."""
    stated = getattr(sample, "metadata", None)
    stated = stated if isinstance(stated, Mapping) else {}
    rate, path = getattr(sample, "frame_rate", None), _existing(sample)
    unit = Fraction(stated.get("time_base") or 1 / Fraction(rate or 1).limit_denominator(1001))
    files = [] if path is None else frame_files(path) if path.is_dir() else [path]
    size = getattr(sample, "width", None), getattr(sample, "height", None)
    if path is not None and path.is_file():
        unit, size = frame_times(path)[1], video_size(path)
    elif files and not all(size):
        size = image_size(files[0])
    return {
        "width": size[0] or 0,
        "height": size[1] or 0,
        "time_base": unit,
        "size": sum(file.stat().st_size for file in files) or stated.get("size", 0),
    }


def _existing(sample: Any) -> Path | None:
    is_local = "://" not in sample.locator.removeprefix("file://")
    return path if is_local and (path := local_path(sample.locator)).exists() else None


def as_video(datum: Datum, frame_count: int) -> TrackingVideo:
    """The sample of a MAITE datum. Its `time_base` is kept as text, such as `1/30`."""
    rest = dict(datum.metadata)
    _, rate, width, height = (
        rest.pop(key, None) or None for key in ("frame_count", "frame_rate", "width", "height")
    )
    return TrackingVideo(datum.locator, str(datum.id), frame_count, rate, width, height, rest)
