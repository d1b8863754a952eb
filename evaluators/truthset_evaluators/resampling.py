"""What an evaluator offers to have its metrics worked out for many draws of samples."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.ratios import ratio
from truthset_native import FloatGrid, Floats, IntGrid, Ints, kernel

# Takes a row of weights for each draw, which say how often it holds each of some results. Gives a
# row of numbers for each draw, as `aggregate` would for those repeats, with NaN for undefined.
Resampler = Callable[[IntGrid], FloatGrid]


class MetricKey(NamedTuple):
    """A metric that a resampler is asked for: overall, or for the class `label`."""

    name: str
    label: str | None = None


class Picker:
    """Takes the wanted numbers out of an overall value and an array by class for each metric."""

    def __init__(self, wanted: Sequence[MetricKey], classes: Sequence[str | None]) -> None:
        numbers = {label: number for number, label in enumerate(classes)}
        self._width = len(wanted)
        self._overall = [(at, one.name) for at, one in enumerate(wanted) if one.label is None]
        self._by_class: dict[str, tuple[list[int], list[int]]] = {}
        for at, (name, label) in enumerate(wanted):
            if label is not None and label in numbers:
                columns, places = self._by_class.setdefault(name, ([], []))
                columns.append(at)
                places.append(numbers[label])

    def __call__(
        self, draws: int, overall: Mapping[str, Any], by_class: Mapping[str, NDArray[Any]]
    ) -> FloatGrid:
        """With several draws, each value has a first axis for them."""
        picked = np.full((draws, self._width), np.nan)
        for column, name in self._overall:
            picked[:, column] = overall.get(name)
        for name, (columns, places) in self._by_class.items():
            if name in by_class:
                picked[:, columns] = by_class[name][..., places]
        return picked


class Tally:
    """Amounts that each belong to a sample and to one of `size` classes."""

    def __init__(self, samples: Ints, classes: Ints, size: int, amounts: NDArray[Any]) -> None:
        kept = np.flatnonzero(amounts)
        self._entries = samples[kept], classes[kept], amounts[kept].astype(np.float64)
        self._size = size

    def __call__(self, weights: IntGrid) -> FloatGrid:
        """Each class's total in each draw."""
        totals = np.zeros((len(weights), self._size))
        _add_up(weights, *self._entries, totals)
        return totals


@kernel
def _add_up(
    weights: IntGrid, samples: Ints, classes: Ints, amounts: Floats, totals: FloatGrid
) -> None:
    for draw in range(len(weights)):
        times, sums = weights[draw], totals[draw]
        for entry in range(len(samples)):
            sums[classes[entry]] += times[samples[entry]] * amounts[entry]


def sums_of(columns: Sequence[Floats]) -> Resampler:
    """For each column, which has a value for each sample, the sum of those that are defined."""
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
    """BLAS would need the weights as floats, and its threads would fight with the callers'."""
    for draw in range(len(weights)):
        for column in range(len(amounts)):
            total = 0.0
            for sample in range(weights.shape[1]):
                total += weights[draw, sample] * amounts[column, sample]
            sums[draw, column] = total


@kernel
def count_draws(drawn: Ints, times: Ints) -> None:
    """Add up how often each number was drawn. Unlike `bincount`, this releases the GIL."""
    for at in range(len(drawn)):
        times[drawn[at]] += 1


def means_of(columns: Sequence[Floats]) -> Resampler:
    """As `sums_of`, divided by how many are defined."""
    sums = sums_of([*columns, *(~np.isnan(one) * 1.0 for one in columns)])
    return lambda weights: ratio(*np.hsplit(sums(weights), 2))


def mean_over_classes(values: FloatGrid) -> Floats:
    """For each draw, the mean of the classes whose value is defined."""
    with np.errstate(invalid="ignore"):
        means: Floats = np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1)
    return means


def draw_by_draw(rows: Ints, measure: Callable[[Ints], FloatGrid]) -> Resampler:
    """A resampler of what measures one draw, given its rows in order, with repeats."""
    return lambda weights: np.vstack([measure(np.repeat(rows, one)) for one in weights])
