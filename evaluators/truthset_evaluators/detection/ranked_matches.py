"""The matches of a run by class and confidence, read from only the four columns that this needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_evaluators.detection import ranking
from truthset_evaluators.detection.settings import Settings
from truthset_native import Floats, Int32s, IntGrid, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.errors import UsageError
from truthset_schemas.results import BatchResult, Results


class Ranking:
    """All matches, sorted by class and descending confidence. Ties keep their input order."""

    def __init__(self, whole: BatchResult, settings: Settings) -> None:
        fields, self._match_offsets = whole.matches.fields(), whole.match_offsets
        self._confidence_column = fields["confidence"]
        if len(parts_of(self._confidence_column)) > 1:
            pa.default_memory_pool().release_unused()  # What scoring freed is of no use to NumPy.
        self._sort(fields, settings)
        # The widest column is read last, when the sorts have freed their memory.
        self.states = _read(fields["state"], partial(_states, settings))

    def _sort(self, fields: dict[str, Column], settings: Settings) -> None:
        self.names, classes = _classes(fields, settings)
        order, self.offsets = ranking.group(classes, len(self.names))
        del classes
        confidences = _confidences(self._confidence_column)
        ranking.sort_runs(order, self.offsets, confidences)
        self.order: NDArray[Any] = order.astype(np.int32)
        self.confident = confidences >= settings.confidence_threshold

    @cached_property
    def confidences(self) -> Floats:
        """Each match's confidence. Only draws and curves need them once the matches are sorted."""
        return _confidences(self._confidence_column)

    @cached_property
    def positions(self) -> Int32s:
        """Each match's position in `order`."""
        positions = np.empty(len(self.order), np.int32)  # Narrow integers sort faster.
        positions[self.order] = np.arange(len(self.order), dtype=np.int32)
        return positions

    @cached_property
    def owners(self) -> Int32s:
        """Each match's sample."""
        counts = np.diff(self._match_offsets)
        return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def _read(column: Column, convert: Callable[[pa.Array], NDArray[Any]]) -> NDArray[Any]:
    """Convert a column to one array, with only one of its parts in memory at a time."""
    parts = (convert(loaded(part).array) for part in parts_of(column))
    first = next(parts)
    if (start := len(first)) == len(column):
        return first
    values = np.empty((len(column), *first.shape[1:]), first.dtype)
    values[:start] = first
    for part in parts:
        values[start : start + len(part)] = part
        start += len(part)
    return values


def _confidences(column: Column) -> Floats:
    return _read(column, partial(arrays.to_numpy, fill=-np.inf))


def _classes(fields: dict[str, Column], settings: Settings) -> tuple[list[str | None], Ints]:
    """Return the sorted classes, then None for no label, and each match's position among them."""
    if not settings.by_label:
        return [None], np.zeros(len(fields["confidence"]), np.int64)
    numbers: dict[str, int] = {}

    def numbered(labels: pa.Array) -> Int32s:
        codes, names = arrays.codes_of(labels)
        table = [numbers.setdefault(name, len(numbers)) for name in names]
        return np.array([*table, -1], np.int32)[codes]

    predicted, true = (_read(fields[f"{side}_label"], numbered) for side in ("source", "target"))
    sides, names = ranking.shared_codes((predicted, list(numbers)), (true, list(numbers)))
    return [*names, None], np.minimum(sides[0], sides[1], out=sides[0])


def _states(settings: Settings, states: pa.Array) -> IntGrid:
    data, offsets = arrays.bytes_of(states)
    width = 1 + 2 * settings.words
    extra_bytes = np.diff(offsets) - 8 * width  # With a user's geometry, pairs of words follow.
    if settings.has_custom_geometry:
        extra_bytes = np.where(extra_bytes < 0, extra_bytes, extra_bytes % 16)
    if extra_bytes.any():
        raise UsageError(
            "DetectionEvaluator can aggregate only the matches that it made, with these same "
            "settings: pass on those of super().evaluate_sample, or override aggregate too"
        )
    words = np.require(data.view(np.int64), requirements="A")
    if settings.has_custom_geometry:
        words = words[offsets[:-1, None] // 8 + np.arange(width)]
    return words.reshape(-1, width)


def ranked_matches(results: Results, settings: Settings) -> tuple[Ranking, Ints, Ints]:
    """Return the ranking of all matches, a subset's matches in that order, and class offsets."""
    whole, rows = results.whole, results.rows
    ranked = whole.cached(settings, lambda: Ranking(whole, settings))
    has_repeats = (rows[1:] == rows[:-1]).any()
    if len(results) == len(whole) and not has_repeats:
        return ranked, ranked.order, ranked.offsets
    matches = whole.match_rows(rows)
    positions = np.sort(ranked.positions[matches])
    offsets = np.searchsorted(positions, ranked.offsets.astype(positions.dtype))
    if not has_repeats:
        return ranked, ranked.order[positions], offsets
    # All tied matches of one copy of a sample come before the next copy's, so sort again.
    classes = np.searchsorted(ranked.offsets, ranked.positions[matches], "right") - 1
    order = matches[ranking.group(classes, len(ranked.names))[0]]
    ranking.sort_runs(order, offsets, ranked.confidences)
    return ranked, order, offsets
