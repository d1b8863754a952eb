"""Computes measures: overall, for each class, and for bootstrap draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from truthset_evaluators.measures.declared import Measures, measure_named
from truthset_evaluators.measures.definitions import (
    MatchMeasure,
    Mean,
    Measure,
    Quantile,
    Ratio,
    SampleMeasure,
    inputs_of,
)
from truthset_evaluators.measures.over_matches import Outcomes
from truthset_evaluators.ratios import Numbers, as_numbers, by_label, ratio
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, sums_of
from truthset_native import FloatGrid, Floats, IntGrid
from truthset_schemas.columns import arrays
from truthset_schemas.plot import Plot
from truthset_schemas.results import BatchResult, Results


def default_means(
    declared: Measures, sample_metrics: Iterable[Any], skipped: Iterable[str]
) -> dict[str, Measure]:
    """Return a `Mean` for each numeric sample metric that no measure reads or is named after.

    The metrics in `skipped` are left out.
    """
    read = {name for measure in declared.values() for name in inputs_of(measure)}.union(skipped)
    cells = (cell for row in sample_metrics for cell in row.items())
    numeric = dict.fromkeys(name for name, value in cells if isinstance(value, int | float | None))
    unread = (name for name in numeric if name not in read)
    return {name: Mean(name) for name in unread if measure_named(declared, name) is None}


def gives(measures: Measures, wanted: MetricKey) -> bool:
    """Whether one of the measures computes this metric without the evaluator."""
    kinds = MatchMeasure if wanted.label is not None else MatchMeasure | SampleMeasure
    return isinstance(measures.get(wanted.name), kinds)


def _of_matches(measures: Measures) -> dict[str, MatchMeasure]:
    return {name: item for name, item in measures.items() if isinstance(item, MatchMeasure)}


def has_classes(measures: Measures) -> bool:
    """Whether any measure is over the matches, and so has per-class values and curves."""
    return bool(_of_matches(measures))


def _outcomes(results: Results) -> Outcomes:
    return results.cached(Outcomes, lambda: Outcomes.of(results))


def _values(measure: MatchMeasure, results: Results) -> tuple[Floats, FloatGrid]:
    """Return the overall value and each class's, as a draw that holds each sample once."""
    weights = np.ones((1, len(results)), np.int64)
    return results.cached(measure, lambda: _outcomes(results).resampler(measure)(weights))


def overall(measures: Measures, results: Results) -> Numbers:
    """Return the value of each measure that is not `Computed`."""
    values: Numbers = {}
    for name, measure in measures.items():
        if isinstance(measure, SampleMeasure):
            values[name] = _sample_value(measure, results)
        elif isinstance(measure, MatchMeasure):
            values[name] = as_numbers(_values(measure, results)[0])[0]
    return values


def per_label(measures: Measures, results: Results) -> dict[str, Numbers]:
    """Return the match measures of each class that has a prediction or a true object."""
    if not (of_matches := _of_matches(measures)):
        return {}
    outcomes = _outcomes(results)
    named = {name: at for at in outcomes.occurring() if (name := outcomes.names[at]) is not None}
    indexes = list(named.values())
    columns = {
        name: _values(measure, results)[1][0, indexes] for name, measure in of_matches.items()
    }
    return by_label(list(named), columns)


def plots(measures: Measures, results: Results) -> list[Plot]:
    """Return the precision-recall curves of the match measures."""
    return _outcomes(results).plots() if has_classes(measures) else []


def resampler(measures: Measures, results: Results, wanted: Sequence[MetricKey]) -> Resampler:
    """Return a resampler for metrics that the measures compute."""
    used = {key.name: measures[key.name] for key in wanted}
    of_samples = {
        name: _sample_resampler(measure, results)
        for name, measure in used.items()
        if isinstance(measure, SampleMeasure)
    }
    of_matches = {
        name: _outcomes(results).resampler(measure) for name, measure in _of_matches(used).items()
    }
    pick = Picker(wanted, _outcomes(results).names if of_matches else ())

    def draw(weights: IntGrid) -> FloatGrid:
        values = {name: compute(weights)[:, 0] for name, compute in of_samples.items()}
        by_class = {}
        for name, compute in of_matches.items():
            values[name], by_class[name] = compute(weights)
        return pick(len(weights), values, by_class)

    return draw


class MetricColumn(NamedTuple):
    """One metric of every sample, with NaN where a sample has no number for it."""

    values: Floats
    is_integer: bool


def metric_column(whole: BatchResult, name: str) -> MetricColumn:
    """Read one of the samples' metrics, once for all slices."""
    return whole.cached((MetricColumn, name), lambda: _read_column(whole, name))


def _read_column(whole: BatchResult, name: str) -> MetricColumn:
    stored = whole.metrics.fields().get(name) if whole.metrics.is_encoded else None
    if stored is not None and stored.layout.kind in ("bool", "int", "float"):
        values = np.where(stored.valid(), arrays.to_numpy(stored.array), np.nan)
        return MetricColumn(values, stored.layout.kind != "float")
    cells = (metrics.get(name) for metrics in whole.metrics)
    numbers = [cell if isinstance(cell, int | float) else None for cell in cells]
    is_integer = not any(isinstance(number, float) for number in numbers)
    return MetricColumn(np.array(numbers, np.float64), is_integer)


def _columns(measure: SampleMeasure, results: Results) -> FloatGrid:
    """Return a row for each input. A sample that lacks one input is NaN in every row."""
    columns = (metric_column(results.whole, name).values for name in inputs_of(measure))
    values = np.array([column[results.rows] for column in columns])
    values[:, np.isnan(values).any(axis=0)] = np.nan
    return values


def _sample_value(measure: SampleMeasure, results: Results) -> float | None:
    """Compute the measure on some samples. The result does not depend on their order."""
    columns = _columns(measure, results)
    columns = columns[:, ~np.isnan(columns[0])]
    if not (count := columns.shape[1]):
        return None
    if isinstance(measure, Quantile):
        value = _quantiles(np.sort(columns[0]), np.ones((1, count), np.int64), measure.q)[0]
    else:
        value, *others = map(_total, columns)
        if isinstance(measure, Mean):
            value /= count
        elif isinstance(measure, Ratio):
            value = value / others[0] if others[0] else math.nan
        elif metric_column(results.whole, inputs_of(measure)[0]).is_integer:
            return int(value)
    return None if math.isnan(value) else float(value)


def _total(values: Floats) -> float:
    try:
        return math.fsum(values.tolist())
    except (ValueError, OverflowError):  # Infinities of both signs, or beyond any float.
        return math.nan


def per_sample(measure: SampleMeasure, whole: BatchResult) -> Floats:
    """Compute the measure on each sample alone."""
    columns = _columns(measure, Results(whole))
    with np.errstate(invalid="ignore"):
        return ratio(*columns) if isinstance(measure, Ratio) else np.asarray(columns[0])


def _sample_resampler(measure: SampleMeasure, results: Results) -> Resampler:
    """Return a resampler whose one column is the measure."""
    columns = _columns(measure, results)
    is_defined = ~np.isnan(columns[0])
    if isinstance(measure, Quantile):
        order = np.argsort(columns[0])[: np.count_nonzero(is_defined)]
        ascending, q = columns[0, order], measure.q
        return lambda weights: _quantiles(ascending, weights.take(order, axis=1), q)[:, None]
    sums = sums_of([columns[0], columns[1] if isinstance(measure, Ratio) else is_defined * 1.0])

    def draw(weights: IntGrid) -> FloatGrid:
        numerators, denominators = sums(weights).T[:, :, None]
        if isinstance(measure, Mean | Ratio):
            with np.errstate(invalid="ignore"):
                return ratio(numerators, denominators)
        return np.where(denominators > 0, numerators, np.nan)

    return draw


def _quantiles(ascending: Floats, weights: IntGrid, q: float) -> Floats:
    """Return the quantile of the sorted values for each row of repeat counts."""
    quantiles = np.full(len(weights), np.nan)
    for row, running in enumerate(weights.cumsum(axis=1) if len(ascending) else ()):
        if total := int(running[-1]):
            position, fraction = divmod((total - 1) * q, 1)
            ranks = [int(position), int(position) + (fraction > 0)]
            low, high = ascending[np.searchsorted(running, ranks, "right")].tolist()
            is_exact = low == high or math.isinf(low)
            quantiles[row] = low if is_exact else low + (high - low) * fraction
    return quantiles
