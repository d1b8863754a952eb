"""Scores the videos of a batch one by one, and lists every object's match."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from truthset_evaluators.match_arrays import take_or
from truthset_evaluators.matching import kernels
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.functions import PairFunction
from truthset_evaluators.tracking.objects import TrackedObjects, find_tracked
from truthset_evaluators.tracking.overlaps import Overlaps
from truthset_evaluators.tracking.scoring import TrackMatching, excused_pairs
from truthset_evaluators.tracking.summary import Totals
from truthset_native import Bools, Floats, Ints
from truthset_schemas.errors import InputError, counted, listed, option, shown
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch


@dataclass(frozen=True)
class Settings:
    """The arguments of `TrackingEvaluator`, apart from its affinity function."""

    iou_threshold: float
    by_label: bool
    untracked: str | None
    ground_truth_field: str | None
    inference_field: str | None


class _Pairs(NamedTuple):
    sources: Ints
    targets: Ints
    values: Floats
    switched_from: Ints
    resumes: Bools

    @classmethod
    def joined(cls, parts: Sequence[Any], order: Ints | slice = slice(None)) -> _Pairs:
        return cls(*(np.concatenate(values)[order] for values in zip(*parts, strict=True)))

    @classmethod
    def plain(cls, sources: Ints, targets: Ints, values: Floats) -> _Pairs:
        return cls(sources, targets, values, np.full(len(values), -1), np.zeros_like(values, bool))


class Survey(NamedTuple):
    """What depends on all videos: the true and the predicted field, the classes, the warnings."""

    fields: tuple[str | None, str | None]
    names: list[str]
    warnings: list[str]


class ScoredVideos:
    """A batch, which is scored on demand. For a part, `whole` is the survey of all parts."""

    def __init__(
        self,
        batch: Batch,
        settings: Settings,
        affinity: Callable[..., Any] | None,
        whole: Survey | None = None,
    ) -> None:
        self._settings, self._affinity = settings, affinity
        videos = batch.samples, batch.sample_ids
        fields = whole.fields if whole else (settings.ground_truth_field, settings.inference_field)
        true = find_tracked(batch.ground_truths, *videos, fields[0], predicted=False)
        predicted = find_tracked(batch.inferences, *videos, fields[1], predicted=True)
        self._true, self._predicted = true, predicted
        names = [*true.labels[1], *predicted.labels[1]]
        self._names = whole.names if whole else list(dict.fromkeys(names))
        self._source_labels, self._target_labels = map(self._label_codes, (predicted, true))

        drops = settings.untracked == "ignore"
        self._crowds = true.flags("crowd")
        self._ignored = true.flags("ignore") | (drops & (true.tracks < 0))
        self._target_counts = ~(self._ignored | self._crowds | true.flags("excluded"))
        self._source_counts = ~(drops & (predicted.tracks < 0))
        self._pairs = [_Pairs.plain(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        self.survey = whole or Survey(
            (true.items.path, predicted.items.path),
            self._names,
            [*_frame_warnings(true, predicted), *self._warnings()],
        )

    @cached_property
    def totals(self) -> list[list[Totals]]:
        """A list for each video, with an entry for each class."""
        return [list(self._score(video)) for video in range(len(self._true.first_frames))]

    def _label_codes(self, side: TrackedObjects) -> Ints:
        codes, names = side.labels
        return np.array([*map(self._names.index, names), -1])[codes]

    def _warnings(self) -> Iterator[str]:
        sides = (self._true, self._target_counts), (self._predicted, self._source_counts)
        for side, counts in sides if self._settings.untracked is None else ():
            if len(rows := np.flatnonzero(counts & (side.tracks < 0))):
                yield (
                    f"{counted(len(rows), 'object')} with no track_id, first at "
                    f"{side.place(rows[0])}, each counted as a track of its own. Say what to do "
                    f"with them: {option('untracked')} separate or ignore"
                )
        true, predicted = (
            [self._names[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]
            for codes in (self._target_labels[self._target_counts], self._source_labels)
        )
        if not self._settings.by_label:
            return
        has_both = self._target_counts.any() and len(self._predicted)
        if true and (unknown := [name for name in predicted if name not in true]):
            yield (
                f"the predicted class {listed(unknown)} is not among the true ones, "
                f"{listed(true)}, so it matches nothing. To match across classes, pass "
                "by_label=False"
            )
        elif len(true + predicted) > 1 and not (true and predicted) and has_both:
            yield (
                f"only one side has labels, so the classes {listed(true + predicted)} are scored "
                "as one. Label both sides, or pass by_label=False"
            )

    def _score(self, video: int) -> Iterator[Totals]:
        sources, targets = (_by_frame(side, video) for side in (self._predicted, self._true))
        sources = sources[self._source_counts[sources]]
        overlaps = Overlaps.measure(
            self._predicted.frames[sources],
            self._true.frames[targets],
            lambda cells, rows, columns: self._overlaps(cells, sources[rows], targets[columns]),
        )
        rows, columns, values = excused_pairs(
            overlaps, self._ignored[targets], self._crowds[targets]
        )
        self._pairs.append(_Pairs.plain(sources[rows], targets[columns], values))
        self._source_counts[sources[rows]] = False

        for label, has_source, has_target in self._classes(sources, targets):
            own_sources, own_targets = sources[has_source], targets[has_target]
            matching = TrackMatching(
                overlaps.among(has_source, has_target),
                _track_numbers(self._predicted, own_sources),
                _track_numbers(self._true, own_targets),
                self._settings.iou_threshold,
            )
            self._pairs.append(
                _Pairs(
                    own_sources[matching.sources],
                    own_targets[matching.targets],
                    matching.values,
                    take_or(own_sources, matching.switched_from),
                    matching.resumes,
                )
            )
            yield {"label": label, **matching.totals()}

    def _classes(self, sources: Ints, targets: Ints) -> Iterator[tuple[str | None, Bools, Bools]]:
        """Yield each class with the masks of its counted objects, or else None with them all."""
        counts = self._source_counts[sources], self._target_counts[targets]
        labels = self._source_labels[sources], self._target_labels[targets]
        present = [np.unique(codes[kept]) for codes, kept in zip(labels, counts, strict=True)]
        if not self._settings.by_label or any(codes.tolist() == [-1] for codes in present):
            yield None, *counts
            return
        sides = zip((self._predicted, self._true), (sources, targets), labels, counts, strict=True)
        for side, rows, codes, kept in sides:
            if len(unlabelled := rows[kept & (codes < 0)]):
                raise InputError(
                    f"{side.place(unlabelled[0])} has no label, but other objects do: label them "
                    "all, or pass by_label=False"
                )
        for code in np.union1d(*present).tolist():
            yield (
                self._names[code],
                counts[0] & (labels[0] == code),
                counts[1] & (labels[1] == code),
            )

    def _overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        if self._affinity is None:
            boxes = self._predicted.boxes[sources], self._true.boxes[targets]
            return cells.box_overlaps(*boxes, self._crowds[targets])
        function, blocks = PairFunction(self._affinity, False), [np.zeros(0)]
        predicted = self._predicted.items.column.values_at(sources)
        true = self._true.items.column.values_at(targets)
        for cell in cells.table.tolist():
            rows = predicted[cell[kernels.SOURCE_START] : cell[kernels.SOURCE_STOP]]
            columns = true[cell[kernels.TARGET_START] : cell[kernels.TARGET_STOP]]
            matrix = function.similarities(rows, columns, np.ones((len(rows), len(columns)), bool))
            for row, column in np.argwhere((matrix < 0) | (matrix > 1 + 1e-9))[:1].tolist():
                raise InputError(
                    f"the affinity of {shown(rows[row])} and {shown(columns[column])} is "
                    f"{matrix[row, column]}, but HOTA needs one from 0 to 1"
                )
            blocks.append(matrix.ravel())
        return np.concatenate(blocks)

    def matches(self) -> tuple[MatchColumns, Ints]:
        """Return a match for every object, in order of video and frame, and each video's count."""
        true, predicted, count = self._true, self._predicted, len(self.totals)
        paired = _Pairs.joined(self._pairs)
        missed, spare = (
            np.flatnonzero(np.bincount(rows, minlength=len(side)) == 0)
            for rows, side in ((paired.targets, true), (paired.sources, predicted))
        )
        unpaired = _Pairs.plain(
            np.append(np.full(len(missed), -1), spare),
            np.append(missed, np.full(len(spare), -1)),
            np.zeros(len(missed) + len(spare)),
        )
        pairs = _Pairs.joined([paired, unpaired])

        def of_either(of_sources: Any, of_targets: Any) -> Any:
            fallback = take_or(of_sources, pairs.sources)
            return np.where(pairs.targets >= 0, take_or(of_targets, pairs.targets), fallback)

        videos = of_either(predicted.items.samples, true.items.samples)
        order = np.lexsort((of_either(predicted.frames, true.frames), videos))
        pairs = _Pairs.joined([pairs], order)
        sources, targets = pairs.sources, pairs.targets
        columns = MatchColumns(
            source_field=predicted.paths(sources),
            source_index=take_or(predicted.items.indexes, sources),
            source_label=take_or(self._source_labels, sources),
            target_field=true.paths(targets),
            target_index=take_or(true.items.indexes, targets),
            target_label=take_or(self._target_labels, targets),
            label_names=self._names,
            affinity=pairs.values,
            score=pairs.values,
            confidence=take_or(predicted.scores, sources, np.nan),
            ignored=of_either(self._source_counts, self._target_counts) == 0,
            metrics={
                "frame": of_either(predicted.frames, true.frames),
                "source_track": predicted.ids_at(sources),
                "target_track": true.ids_at(targets),
                "switch": pairs.switched_from >= 0,
                "switched_from": predicted.ids_at(pairs.switched_from),
                "fragmentation": pairs.resumes,
            },
        )
        return columns, np.bincount(videos, minlength=count)


def _frame_warnings(true: TrackedObjects, predicted: TrackedObjects) -> Iterator[str]:
    """Say if the sides seem to number their frames differently, which would shift every match."""
    for side, other in ((true, predicted), (predicted, true)):
        if len(other) and side.positions.min(initial=0) < 0 <= other.positions.min():
            row = int(side.positions.argmin())
            yield (
                f"{side.place(row)} is in frame {side.frames[row]}, but the other side has nothing "
                f"before frame {other.frames.min()}. Count both from 1, or, if they do agree, give "
                "the samples a field `first_frame`"
            )
        if (frames := side.listed_frames) is not None:
            counts = np.diff(frames.offsets)[other.items.samples]
            for row in np.flatnonzero((counts > 0) & (other.positions >= counts))[:1].tolist():
                yield (
                    f"{frames.owner}.{frames.path} lists {counted(counts[row], 'frame')}, numbered "
                    f"in order, but {other.place(row)} is in frame {other.frames[row]}. List every "
                    "frame, or give each its number as `frame`"
                )


def _by_frame(side: TrackedObjects, video: int) -> Ints:
    """The rows of a video's objects. Within a frame they keep their order, which settles ties."""
    start, stop = side.items.offsets[video : video + 2].tolist()
    rows: Ints = start + np.argsort(side.frames[start:stop], kind="stable")
    return rows


def _track_numbers(side: TrackedObjects, rows: Ints) -> Ints:
    """Number the tracks of some objects from 0, and refuse one that is in a frame twice."""
    codes = np.where(side.tracks[rows] < 0, -1 - rows, side.tracks[rows])
    order = np.argsort(codes, kind="stable")
    is_same = np.diff(codes[order]) == 0
    for at in np.flatnonzero(is_same & (np.diff(side.frames[rows[order]]) == 0))[:1].tolist():
        row = rows[order[at + 1]]
        raise InputError(
            f"{side.place(row)} has the track_id {shown(side.ids_at(row[None])[0])}, which another "
            f"object of frame {side.frames[row]} has too"
        )
    numbers = np.zeros(len(rows), np.int64)
    numbers[order[1:]] = np.cumsum(~is_same)
    return numbers
