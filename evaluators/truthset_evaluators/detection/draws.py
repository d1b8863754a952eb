"""Detection metrics for bootstrap draws, each from one weighted pass over the sorted matches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection import draw_kernels, ranking, summary
from truthset_evaluators.detection.kernels import LANES_PER_WORD, RANK_BITS
from truthset_evaluators.detection.ranked_matches import Ranking, ranked_matches
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.measures.counts import ClassCounts
from truthset_evaluators.ratios import ratio
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, Tally, mean_over_classes
from truthset_native import FloatGrid, IntGrid, Ints, split_by_cost
from truthset_schemas.columns import arrays
from truthset_schemas.results import Results

ByClass = Callable[[IntGrid], FloatGrid]
_ROWS_AT_ONCE = 1_000_000


def resampler(
    results: Results, settings: Settings, metrics: Sequence[MetricKey]
) -> Resampler | None:
    """Return a resampler, or None if there are more thresholds than a word has bits."""
    if len(settings.thresholds) > LANES_PER_WORD:
        return None
    ranked, order, offsets = ranked_matches(results, settings)
    specs, pick = summary.metric_specs(settings), Picker(metrics, ranked.names)
    names = dict.fromkeys(metric.name for metric in metrics)
    positions = np.zeros(len(results.whole), np.int64)
    positions[results.rows] = np.arange(len(results))

    # Each has a function for every run of classes, so that only one run's matches are copied.
    means: dict[str, list[ByClass]] = {name: [] for name in names if name in specs}
    counts: list[Sequence[ByClass]] = []
    for first, stop in split_by_cost(offsets, _ROWS_AT_ONCE):
        rows, bounds = order[offsets[first] : offsets[stop]], offsets[first : stop + 1]
        matches = _Matches(ranked, rows, positions[ranked.owners[rows]], bounds, settings)
        for name, runs in means.items():
            runs.append(matches.by_class(specs[name]))
        if len(means) < len(names):
            counts.append(matches.counts())

    def draw(weights: IntGrid) -> FloatGrid:
        def of_all_classes(runs: Sequence[ByClass]) -> FloatGrid:
            return np.hstack([run(weights) for run in runs])

        by_class: dict[str, NDArray[Any]] = {name: of_all_classes(means[name]) for name in means}
        overall = {name: mean_over_classes(values) for name, values in by_class.items()}
        if counts:
            true, false, objects = map(of_all_classes, zip(*counts, strict=True))
            drawn = ClassCounts(true, true + false, objects)
            by_class |= drawn.table()
            overall |= drawn.pooled.table()
        return pick(len(weights), overall, by_class)

    return draw


class _Matches:
    """The matches of a run of classes, sorted by class and descending confidence."""

    def __init__(
        self, ranked: Ranking, rows: Ints, samples: Ints, offsets: Ints, settings: Settings
    ) -> None:
        self._states, self._confidences = ranked.states.take(rows, axis=0), ranked.confidences[rows]
        self._samples, self._classes = samples, arrays.owners_of(offsets)
        self._size, self._settings = len(offsets) - 1, settings

    def counts(self) -> list[Tally]:
        """Tally the true and false positives at the confidence threshold, and the objects."""
        confident = self._confidences >= self._settings.confidence_threshold
        flags = (self._bits(side, 0, [0]) * confident for side in (0, 1))
        return [*map(self._tally, flags), self._objects(0)]

    def by_class(self, spec: summary.MetricSpec) -> ByClass:
        """Return a function that computes one summary metric for each draw and class."""
        size = self._size  # The functions must not keep `self`, with its copies.
        if not spec.levels:
            return lambda weights: np.full((len(weights), size), np.nan)
        objects = self._objects(spec.area_range)
        if spec.frequency is not None:
            precisions = self._average_precision(spec, objects)
            members = self._objects(len(self._settings.area_ranges) + spec.frequency)
            return lambda weights: np.where(members(weights) > 0, precisions(weights), np.nan)
        if spec.cap is None:
            return self._average_precision(spec, objects)
        hits = sum(self._bits(0, spec.area_range, [level]) for level in spec.levels)
        ranks = self._states[:, 0] & ((1 << RANK_BITS) - 1)
        recalled = self._tally(hits * (ranks < self._settings.caps[spec.cap]))
        return lambda weights: ratio(recalled(weights), objects(weights) * len(spec.levels))

    def _average_precision(self, spec: summary.MetricSpec, objects: Tally) -> ByClass:
        lanes, size = len(spec.levels), self._size
        hits, misses = (self._bits(side, spec.area_range, spec.levels) for side in (0, 1))
        kept = np.flatnonzero(hits | misses)
        hits, misses = hits[kept], misses[kept]
        samples, classes = self._samples[kept], self._classes[kept]
        changes = (np.diff(values, prepend=-np.inf) != 0 for values in (samples, classes))
        is_new = np.logical_or(*changes) | (np.diff(self._confidences[kept], prepend=np.nan) != 0)
        ties = np.cumsum(is_new) - 1
        # Ties with an event count as events too, since repeating a sample interleaves them.
        is_event = (np.bincount(ties, misses != (1 << lanes) - 1) > 0)[ties]
        runs = ranking.run_offsets(ties[is_event])
        tied = np.repeat(np.diff(runs), np.diff(runs))
        columns = (values[is_event] for values in (samples, hits, misses, np.cumsum(~is_event)))
        events, plain = np.column_stack([*columns, tied]), samples[~is_event].astype(np.int32)
        event_counts, plain_counts = (
            np.bincount(classes[flags], minlength=size) for flags in (is_event, ~is_event)
        )
        offsets = arrays.offsets_of(event_counts), arrays.offsets_of(plain_counts)
        most_tied = np.bincount(classes[is_event], tied > 1, size).max()
        levels = self._settings.rules.recall_levels

        def draw(weights: IntGrid) -> FloatGrid:
            totals, precisions = objects(weights), np.zeros((len(weights), size * lanes))
            longest = int(event_counts.max() + most_tied * weights.max(initial=0)) + 1
            draw_kernels.average_precisions(
                weights,
                events,
                offsets[0],
                plain,
                offsets[1],
                totals,
                levels,
                lanes,
                precisions,
                np.empty(plain_counts.max() + 1, np.int64),
                np.empty((4, longest), np.int64),
                np.empty((2, longest), np.int64),
                np.empty(int(totals.max()) + 1, np.int64),
            )
            return np.where(totals > 0, precisions.reshape(-1, size, lanes).mean(axis=2), np.nan)

        return draw

    def _bits(self, side: int, area_range: int, levels: Sequence[int]) -> Ints:
        """Return a bit for each threshold: true positive if `side` is 0, or false positive if 1."""
        settings, bits = self._settings, np.zeros(len(self._states), np.int64)
        for place, level in enumerate(levels):
            word, bit = divmod(area_range * len(settings.thresholds) + level, LANES_PER_WORD)
            bits |= ((self._states[:, 1 + side * settings.words + word] >> bit) & 1) << place
        return bits

    def _objects(self, area_range: int) -> Tally:
        return self._tally((self._states[:, 0] >> (RANK_BITS + area_range)) & 1)

    def _tally(self, amounts: NDArray[Any]) -> Tally:
        return Tally(self._samples, self._classes, self._size, amounts)
