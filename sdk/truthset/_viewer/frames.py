"""Shows a sample one frame at a time, if its matches have the metric `frame`.

A long video has far too many objects to create, so those of one frame are read from the columns.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truthset._viewer.drawing.scene import COUNTED_STATUSES, SWITCH, Frame, MatchRow
from truthset.analysis._changes import MatchOutcomes
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.field_paths import item_at
from truthset_schemas.match import Match
from truthset_schemas.match_columns import matches_from_rows
from truthset_schemas.results import BatchResult
from truthset_schemas.tracking import first_frame_of

_STEP = re.compile(r"\[(\d+)\]|\.?([^.\[]+)")
_ENDS = {"truth": "target", "prediction": "source"}
_MAX_BARS, _MAX_SPREAD = 250, 300


class Video:
    """One sample's matches, by frame. `rows` are their positions among all matches."""

    def __init__(self, results: BatchResult, row: int, outcomes: MatchOutcomes) -> None:
        self._results, self._row = results, row
        self.rows = results.match_rows(np.array([row]))
        self._fields = results.matches.take(self.rows).fields() if len(self.rows) else {}
        self._metrics = self._fields["metrics"].fields() if "metrics" in self._fields else {}
        self._outcomes = outcomes

    @property
    def has_frames(self) -> bool:
        """Whether every match has a frame's number."""
        frames = self._metrics.get("frame")
        return frames is not None and frames.layout.kind == "int" and not frames.array.null_count

    @cached_property
    def _frames(self) -> Ints:
        return arrays.to_numpy(self._metrics["frame"].array).astype(np.int64)

    @cached_property
    def _switches(self) -> Ints:
        """The frame of each switch."""
        switch = self._metrics.get("switch")
        return (
            self._frames[:0]
            if switch is None
            else self._frames[arrays.is_among(switch.array, True)]
        )

    @cached_property
    def _errors(self) -> Ints:
        """The frame of each wrong match and each switch."""
        return np.append(self._frames[self._outcomes.is_wrong[self.rows]], self._switches)

    @cached_property
    def worst_frame(self) -> int:
        """The first of the frames with the most errors."""
        return _most_frequent(self._errors if len(self._errors) else self._frames)

    def busiest_frame(self, among: Bools) -> int:
        """The first of the frames with the most matches in a mask of the whole run's."""
        frames = self._frames[among[self.rows]]
        return _most_frequent(frames) if len(frames) else self.worst_frame

    @cached_property
    def _first_frame(self) -> Frame:
        sample = self._results.batch.samples[self._row]
        first, count = first_frame_of(sample), getattr(sample, "frame_count", None)
        last = max(int(self._frames.max()), first - 1 + (count if type(count) is int else 0))
        first, rate = min(first, int(self._frames.min())), getattr(sample, "frame_rate", None)
        bars = min(last - first + 1, _MAX_BARS)
        errors, frames = (
            np.histogram(numbers, bars, (first - 0.5, last + 0.5))[0]
            for numbers in (self._errors, np.unique(self._frames))
        )
        errors = errors / np.maximum(frames, 1)
        status = self._fields["status"].array
        masks = {name: arrays.is_among(status, name) for name in COUNTED_STATUSES}
        masks["wrong"] = masks["matched"] & ~self._outcomes.is_correct[self.rows]
        masks["matched"] &= ~masks["wrong"]
        return Frame(
            first,
            first,
            last,
            rate if isinstance(rate, int | float) and rate > 0 else None,
            np.sort(self._switches).tolist(),
            (errors / (errors.max() or 1)).round(2).tolist(),
            [name for name, mask in masks.items() if mask.any()],
        )

    def frame(self, number: int | None) -> Frame:
        """The frame that is nearest to a number. By default, the first."""
        frame = self._first_frame
        return (
            frame
            if number is None
            else frame._replace(number=min(max(number, frame.first), frame.last))
        )

    def rows_in(self, number: int) -> Ints:
        """The matches of one frame."""
        rows: Ints = self.rows[self._frames == number]
        return rows

    def spread_rows(self) -> Ints:
        """A few matches from all over the video, which show how large its picture is."""
        count = min(len(self.rows), _MAX_SPREAD)
        return np.random.default_rng(0).choice(self.rows, count, replace=False)

    def objects(self, records: Sequence[Mapping[str, Any]]) -> tuple[Any, Any, list[Match]]:
        """The fields of the ground truth and the inference that are not lists, and some matches."""
        batch, row = self._results.batch, np.array([self._row])
        owners = {"target": batch.ground_truths.take(row), "source": batch.inferences.take(row)}
        records = [dict(record) for record in records]
        for side, owner in owners.items():
            by_path: dict[str, list[Any]] = {}
            for record in records:
                if (path := record.pop(f"{side}_field", None)) is not None:
                    by_path.setdefault(path, []).append(record)
            for path, group in by_path.items():
                items = _items_at(owner, path, [record[f"{side}_index"] for record in group])
                for record, item in zip(group, items, strict=True):
                    record[f"{side}_value"] = item
        truth, inference = (
            {
                name: field[0]
                for name, field in owner.fields().items()
                if not _has_list(field.layout)
            }
            for owner in owners.values()
        )
        return truth, inference, matches_from_rows(records, None, None)


def with_tracks(row: MatchRow) -> MatchRow:
    """Move a match's tracks and switch from its metrics to its texts and colours."""
    metrics = {name: value for name, value in row.metrics.items() if value is not False}
    del metrics["frame"]
    tracks = {side: metrics.pop(f"{end}_track", None) for side, end in _ENDS.items()}
    true, predicted = (
        label if track is None else f"{label or ''} #{track}".strip()
        for label, track in zip((row.true, row.predicted), tracks.values(), strict=True)
    )
    if is_switch := metrics.pop("switch", None) is True:
        before = metrics.pop("switched_from", None)
        predicted = f"{predicted or ''} {SWITCH}{'' if before is None else f' was #{before}'}"
    return replace(
        row, true=true, predicted=predicted, metrics=metrics, tracks=tracks, is_switch=is_switch
    )


def _most_frequent(frames: Ints) -> int:
    numbers, counts = np.unique(frames, return_counts=True)
    return int(numbers[counts.argmax()])


def _has_list(layout: Any) -> bool:
    is_list = layout.kind == "list" and layout.parts[0].kind in ("object", "list", "union")
    return is_list or any(map(_has_list, layout.parts))


def _items_at(owner: Column, path: str, indexes: list[int]) -> list[Any]:
    """As `item_at`, for a column of one row, creating as few objects as the path allows."""
    while step := _STEP.match(path):
        if step[1] and owner.layout.kind == "list":
            owner = owner.items()[0].take(np.array([int(step[1])]))
        elif owner.layout.kind == "object" and step[2] in owner.layout.names:
            owner = owner.fields()[step[2]]
        else:
            break
        path = path[step.end() :]
    if not path and owner.layout.kind == "list":
        return owner.items()[0].values_at(np.array(indexes))
    value = owner[0]
    return [item_at(value, path, index) for index in indexes]
