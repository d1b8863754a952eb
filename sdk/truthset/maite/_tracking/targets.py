"""MAITE's tracking targets, to and from ground truths and inferences of any type."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset._tasks.detection.boxes import Boxes
from truthset.maite._labels import Names, add_missing_labels, as_index2label, numbers_by_name
from truthset.maite._targets import parse_target
from truthset.maite._tracking.streams import frame_count_of
from truthset_evaluators.tracking.objects import find_tracked
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, TruthsetWarning, UsageError, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plain import as_array
from truthset_schemas.results import Batch
from truthset_schemas.tracking import TrackedBox

_FLAGS = ("ignore", "crowd", "excluded")
_UNLABELLED = "object"


class Tracks(NamedTuple):
    """One video's objects, in order of frame. `positions` count frames from 0.

    An id or a class number of -1 is none. `flags` has a column for each of `_FLAGS`.
    """

    corners: FloatGrid
    positions: Ints
    ids: Ints
    numbers: Ints
    scores: Floats
    flags: Bools

    @property
    def counted(self) -> Tracks:
        """Those that no flag leaves out."""
        kept = ~self.flags.any(axis=1)
        columns: list[Any] = [values[kept] for values in self]
        return Tracks(*columns)


@dataclass(frozen=True)
class FrameTracks:
    """The objects of one frame: rows of x0, y0, x1, y1, and a class, a score and an id for each."""

    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    scores: NDArray[np.float64]
    track_ids: NDArray[np.int64]


@dataclass(frozen=True)
class TrackingTarget:
    """MAITE's target for tracking.

    MAITE cannot mark an object as ignored, so `frame_tracks` has only those that count. `to_metric`
    restores the others, unless the boxes were changed on the way.

    Attributes
    ----------
    frame_tracks
        For each frame, its `boxes`, `labels`, `scores` and `track_ids`, where -1 is no track.
    index2label
        The names of the class numbers.
    """

    frame_tracks: Sequence[FrameTracks]
    index2label: Mapping[int, str] | None = field(default=None, repr=False)
    _original: Tracks | None = field(default=None, repr=False, compare=False)


def is_tracking(target: Any) -> bool:
    """Whether a MAITE target is for tracking."""
    return getattr(target, "frame_tracks", None) is not None


def frames_of(target: Any, place: str, frame_count: int | None = None) -> Sequence[Any]:
    """A target's frames, of which there must be `frame_count` if that is known."""
    if not is_tracking(target):
        raise InputError(
            f"{place}: a tracking target has frame_tracks, but this is {shown(target)}"
        )
    frames: Sequence[Any] = target.frame_tracks
    if frame_count not in (None, len(frames)):
        raise InputError(
            f"{place}: it has {counted(len(frames), 'frame')}, but the video has {frame_count}. "
            "A frame in which nothing is found needs empty arrays"
        )
    return frames


def parse_tracks(frames: Sequence[Any], place: str, names: Names | None, predicted: bool) -> Tracks:
    """Validate a target's frames and copy their arrays. Their classes must be in `names`."""
    parts, ids = [Boxes.none()], [np.zeros(0, np.int64)]
    for position, frame in enumerate(frames):
        where = f"{place}, frame_tracks[{position}]"
        if getattr(frame, "boxes", None) is None:
            raise InputError(f"{where}: it has no boxes, but is {shown(frame)}")
        boxes = parse_target(frame, where, names, predicted=predicted, shapes=False)
        assert isinstance(boxes, Boxes)
        parts.append(boxes)
        ids.append(_parse_ids(getattr(frame, "track_ids", None), len(boxes), where))
    scores = [np.ones(len(part)) if part.scores is None else part.scores for part in parts]
    positions = np.repeat(np.arange(-1, len(frames)), list(map(len, parts)))
    return Tracks(
        np.concatenate([part.corners for part in parts]),
        positions,
        np.concatenate(ids),
        np.concatenate([part.numbers for part in parts]),
        np.concatenate(scores) if predicted else np.full(len(positions), np.nan),
        np.zeros((len(positions), len(_FLAGS)), np.bool_),
    )


def _parse_ids(given: Any, count: int, place: str) -> Ints:
    ids: NDArray[Any] = as_array(given).reshape(-1)
    is_whole = ids.dtype.kind in "iuf" and (np.isfinite(ids) & (ids == np.floor(ids))).all()
    if len(ids) != count or not is_whole or ids.min(initial=0) < -1:
        raise InputError(
            f"{place}: each of its {count} boxes needs a whole number from -1 up in track_ids, not "
            f"{shown(given)}"
        )
    return ids.astype(np.int64)


def with_uncounted(tracks: Tracks, original: TrackingTarget, place: str) -> Tracks:
    """Restore the objects that a target left out, if its others are still as they were."""
    if (whole := original._original) is None:
        return tracks
    before = whole.counted
    if np.array_equal(before.positions, tracks.positions) and np.array_equal(
        before.ids, tracks.ids
    ):
        is_same_class = (before.numbers == tracks.numbers) | (before.numbers < 0)
        if np.allclose(before.corners, tracks.corners, 1e-6, 1e-6) and is_same_class.all():
            return whole
    warn_of_uncounted(len(whole.ids) - len(before.ids), place)
    return tracks


def warn_of_uncounted(count: int, place: str) -> None:
    """Warn that a target has lost its ignored objects, if it had any."""
    if count:
        message = (
            f"{place} was changed or copied, and so lost {counted(count, 'ignored object')}. "
            "Predictions on those count as false positives"
        )
        warnings.warn(message, TruthsetWarning, stacklevel=2)


def tracks_column(cls: type, videos: Sequence[Tracks], names: Names, firsts: Any = 1) -> Column:
    """A ground truth or an inference for each video. `firsts` number their first frames."""
    tracks = Tracks(*map(np.concatenate, zip(*videos, strict=True)))
    lengths = [len(video.ids) for video in videos]
    numbers, codes = np.unique(tracks.numbers, return_inverse=True)
    labels = [names.get(number, str(number)) for number in numbers.tolist()]
    distinct = list(dict.fromkeys(labels))
    codes = np.array([distinct.index(label) for label in labels], np.int64)[codes]
    fields = {
        "top_left": build.pairs(tracks.corners[:, :2]),
        "bottom_right": build.pairs(tracks.corners[:, 2:]),
        "frame": build.numbers(
            tracks.positions + np.repeat(np.resize(firsts, len(videos)), lengths)
        ),
        "track_id": build.numbers(tracks.ids, tracks.ids >= 0),
        "label": build.coded_texts(np.where(tracks.numbers < 0, -1, codes), distinct),
        "score": build.numbers(tracks.scores),
    }
    fields |= {name: build.numbers(tracks.flags[:, at]) for at, name in enumerate(_FLAGS)}
    objects = build.lists(build.objects(TrackedBox, fields), arrays.offsets_of(lengths))
    return build.objects(cls, {"objects": objects})


class TrackSource:
    """Tracking targets. `labels` are the classes that occur. Call `number_by` before `target`."""

    task = "tracking"

    def __init__(
        self,
        owner: Column,
        samples: Sequence[Any],
        ids: Sequence[str],
        *,
        predicted: bool,
        field: str | None = None,
    ) -> None:
        self._objects = objects = find_tracked(owner, samples, ids, field, predicted=predicted)
        self._flags = np.column_stack([objects.flags(name) for name in _FLAGS])
        self._counts = self._flags.sum(axis=1) == 0
        self._codes, self._values = objects.labels
        used = np.unique(self._codes[self._counts]).tolist()
        self.labels = [self._values[code] for code in used if code >= 0]
        self.paths = [objects.items.path]
        self._positions = objects.positions
        self._track_ids = objects.whole_ids()
        last = np.full(len(samples), -1)
        np.maximum.at(last, objects.items.samples, self._positions)
        counts = zip(map(frame_count_of, samples), last.tolist(), strict=True)
        self.frame_counts = [end + 1 if count is None else count for count, end in counts]
        ends = np.array(self.frame_counts, np.int64)[objects.items.samples]
        for row in np.flatnonzero((self._positions < 0) | (self._positions >= ends))[:1].tolist():
            first = objects.first_frames[objects.items.samples[row]]
            raise InputError(
                f"{objects.place(row)} is in frame {objects.frames[row]}, but the video's frames "
                f"are {first} to {first + ends[row] - 1}"
            )

    def default_names(self) -> Names:
        """A number for each class that occurs, or for objects that have none."""
        return add_missing_labels(None, self.labels or [_UNLABELLED])

    def number_by(self, names: Names) -> None:
        """Choose the class numbers. An object with no label has the only one that there is."""
        known, place = numbers_by_name(names), self._objects.place
        self._names = FrozenDict(names)
        self._numbers = np.array([*(known.get(name, -1) for name in self._values), -1])[self._codes]
        is_unknown = self._counts & (self._numbers < 0) & ((self._codes >= 0) | (len(names) > 1))
        for row in np.flatnonzero(is_unknown)[:1].tolist():
            code = self._codes[row]
            label = "no label" if code < 0 else f"the class {self._values[code]!r}"
            raise InputError(
                f"{place(row)} has {label}, but index2label has {listed(names.values())}"
            )

    def uncounted(self, row: int) -> int:
        """The number of a video's objects that its target leaves out."""
        return int((~self._counts[slice(*self._objects.items.offsets[row : row + 2])]).sum())

    def target(self, row: int) -> TrackingTarget:
        """One video's target."""
        objects = self._objects
        start, stop = objects.items.offsets[row : row + 2].tolist()
        rows = start + np.argsort(self._positions[start:stop], kind="stable")
        columns = self._positions, self._track_ids, self._numbers, objects.scores, self._flags
        whole = Tracks(objects.boxes[rows, :4], *(values[rows] for values in columns))
        kept = whole.counted
        labels = np.where(kept.numbers < 0, min(self._names, default=0), kept.numbers)
        parts: list[Any] = [kept.corners, labels, np.nan_to_num(kept.scores, nan=1), kept.ids]
        cuts = np.searchsorted(kept.positions, np.arange(self.frame_counts[row] + 1)).tolist()
        frames = [FrameTracks(*(part[a:b] for part in parts)) for a, b in pairwise(cuts)]
        return TrackingTarget(frames, self._names, whole)


def video_sources(batch: Batch, given: Names | None) -> tuple[TrackSource, TrackSource, Names]:
    """A batch's true and predicted targets, with equal numbers of frames, and their classes."""
    true, predicted = (
        TrackSource(owner, batch.samples, batch.sample_ids, predicted=owner is batch.inferences)
        for owner in (batch.ground_truths, batch.inferences)
    )
    counts = list(map(max, true.frame_counts, predicted.frame_counts))
    true.frame_counts = predicted.frame_counts = counts
    labels = [*true.labels, *predicted.labels]
    names = given or add_missing_labels(as_index2label(batch.label_names), labels)
    names = names or true.default_names()
    true.number_by(names)
    predicted.number_by(names)
    return true, predicted, names


def as_own_type(cls: Any, value: Any, metadata: Mapping[str, Any]) -> Any:
    """A user's ground truth or inference, whose one list of boxes has a built-in one's objects."""
    declared = field_types(cls)
    lists = {
        name: kind.parts[0].cls
        for name, kind in declared.items()
        if kind.kind == "list" and kind.parts[0].kind == "object"
        if issubclass(kind.parts[0].cls, BoundingBox)
    }
    if len(lists) != 1:
        raise UsageError(
            f"{cls.__name__} needs one list of boxes, but has {listed(lists) or 'none'}"
        )
    ((name, box_type),) = lists.items()
    keys = [key for key in field_types(TrackedBox) if key != "extras"]
    boxes = [box_type(**{key: getattr(box, key) for key in keys}) for box in value.objects]
    return cls(**{key: metadata[key] for key in declared if key in metadata} | {name: boxes})
