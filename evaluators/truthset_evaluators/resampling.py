"""Building blocks for resamplers, which compute metrics for many bootstrap draws at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.ratios import ratio
from truthset_native import FloatGrid, Floats, IntGrid, Ints, kernel

# Maps each sample's count in each draw to the metrics. See `Evaluator.make_resampler`.
Resampler = Callable[[IntGrid], FloatGrid]


class MetricKey(NamedTuple):
    """A metric that a resampler is asked for: overall, or for the class `label`."""

    name: str
    label: str | None = None


class Picker:
    """Selects the requested metrics from each metric's overall value and per-class array."""

    def __init__(self, metrics: Sequence[MetricKey], classes: Sequence[str | None]) -> None:
        numbers = {label: number for number, label in enumerate(classes)}
        self._width = len(metrics)
        self._overall = [(at, key.name) for at, key in enumerate(metrics) if key.label is None]
        self._by_class: dict[str, tuple[list[int], list[int]]] = {}
        for at, (name, label) in enumerate(metrics):
            if label is not None and label in numbers:
                columns, indexes = self._by_class.setdefault(name, ([], []))
                columns.append(at)
                indexes.append(numbers[label])

    def __call__(
        self, draws: int, overall: Mapping[str, Any], by_class: Mapping[str, NDArray[Any]]
    ) -> FloatGrid:
        """Return shape (n_draws, n_metrics). With several draws, inputs have a draw axis first."""
        picked = np.full((draws, self._width), np.nan)
        for column, name in self._overall:
            picked[:, column] = overall.get(name)
        for name, (columns, indexes) in self._by_class.items():
            if name in by_class:
                picked[:, columns] = by_class[name][..., indexes]
        return picked


class Tally:
    """Weighted per-class totals of amounts that each belong to a sample and a class."""

    def __init__(self, samples: Ints, classes: Ints, size: int, amounts: NDArray[Any]) -> None:
        kept = np.flatnonzero(amounts)
        self._entries = samples[kept], classes[kept], amounts[kept].astype(np.float64)
        self._size = size

    def __call__(self, weights: IntGrid) -> FloatGrid:
        """Return each class's total in each draw."""
        totals = np.zeros((len(weights), self._size))
        _add_up(weights, *self._entries, totals)
        return totals


@kernel
def _add_up(
    weights: IntGrid, samples: Ints, classes: Ints, amounts: Floats, totals: FloatGrid
) -> None:
    for draw in range(len(weights)):
        counts, sums = weights[draw], totals[draw]
        for entry in range(len(samples)):
            sums[classes[entry]] += counts[samples[entry]] * amounts[entry]


def sums_of(columns: Sequence[Floats]) -> Resampler:
    """Return a resampler of each column's sum. Columns have a value, or NaN, for each sample."""
    values = np.array(columns, np.float64)
    finite = np.where(np.isfinite(values), values, 0)
    infinite = [(end, (values == end) * 1.0) for end in (np.inf, -np.inf) if (values == end).any()]

    def totals(weights: IntGrid, amounts: FloatGrid) -> FloatGrid:
        sums = np.empty((len(weights), len(amounts)))
        _multiply(np.ascontiguousarray(weights), amounts, sums)
        return sums

    def draw(weights: IntGrid) -> FloatGrid:
        sums = totals(weights, finite)
        with np.errstate(invalid="ignore"):
            for end, flags in infinite:
                sums += np.where(totals(weights, flags) > 0, end, 0)
        return sums

    return draw


@kernel
def _multiply(weights: IntGrid, amounts: FloatGrid, sums: FloatGrid) -> None:
    """BLAS would need the weights as floats, and its threads would compete with the callers'."""
    for draw in range(len(weights)):
        for column in range(len(amounts)):
            total = 0.0
            for sample in range(weights.shape[1]):
                total += weights[draw, sample] * amounts[column, sample]
            sums[draw, column] = total


@kernel
def count_draws(drawn: Ints, counts: Ints) -> None:
    """Count how often each number was drawn. Unlike `bincount`, this releases the GIL."""
    for at in range(len(drawn)):
        counts[drawn[at]] += 1


def means_of(columns: Sequence[Floats]) -> Resampler:
    """Return a resampler of each column's mean, leaving out NaN."""
    sums = sums_of([*columns, *(~np.isnan(column) * 1.0 for column in columns)])
    return lambda weights: ratio(*np.hsplit(sums(weights), 2))


def mean_over_classes(values: FloatGrid) -> Floats:
    """Return each draw's mean over the classes whose value is defined."""
    with np.errstate(invalid="ignore"):
        means: Floats = np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1)
    return means


def draw_by_draw(rows: Ints, measure: Callable[[Ints], FloatGrid]) -> Resampler:
    """Return a resampler that calls `measure` on each draw's rows, in order and with repeats."""
    return lambda weights: np.vstack([measure(np.repeat(rows, counts)) for counts in weights])
