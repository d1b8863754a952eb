"""Sums, means, ratios and quantiles of the samples' metrics."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from truthset_evaluators.measures.definitions import Mean, Quantile, Ratio, SampleMeasure, inputs_of
from truthset_evaluators.ratios import ratio
from truthset_evaluators.resampling import Resampler, sums_of
from truthset_native import FloatGrid, Floats, IntGrid
from truthset_schemas.columns import arrays
from truthset_schemas.results import BatchResult, Results


class MetricColumn(NamedTuple):
    """One metric of every sample, with NaN where a sample has no number for it."""

    values: Floats
    is_integer: bool


def metric_column(whole: BatchResult, name: str) -> MetricColumn:
    """Read one of the samples' metrics, once for all slices."""
    return whole.cached((MetricColumn, name), lambda: _read(whole, name))


def _read(whole: BatchResult, name: str) -> MetricColumn:
    stored = whole.metrics.fields().get(name) if whole.metrics.is_encoded else None
    if stored is not None and stored.layout.kind in ("bool", "int", "float"):
        values = np.where(stored.valid(), arrays.to_numpy(stored.array), np.nan)
        return MetricColumn(values, stored.layout.kind != "float")
    cells = (metrics.get(name) for metrics in whole.metrics)
    numbers = [cell if isinstance(cell, int | float) else None for cell in cells]
    is_integer = not any(isinstance(number, float) for number in numbers)
    return MetricColumn(np.array(numbers, np.float64), is_integer)


def numeric_names(metrics: Iterable[Any]) -> list[str]:
    """Return the names for which any sample's metrics have a number or None."""
    cells = (cell for row in metrics for cell in row.items())
    return list({name: 0 for name, value in cells if isinstance(value, int | float | None)})


def _columns(measure: SampleMeasure, results: Results) -> FloatGrid:
    """Return a row for each input. A sample that lacks one input is NaN in every row."""
    columns = (metric_column(results.whole, name).values for name in inputs_of(measure))
    values = np.array([column[results.rows] for column in columns])
    values[:, np.isnan(values).any(axis=0)] = np.nan
    return values


def value_of(measure: SampleMeasure, results: Results) -> float | None:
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


def resampler(measure: SampleMeasure, results: Results) -> Resampler:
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
            ends = np.searchsorted(
                running, [int(position), int(position) + (fraction > 0)], "right"
            )
            low, high = ascending[ends].tolist()
            is_exact = low == high or math.isinf(low)
            quantiles[row] = low if is_exact else low + (high - low) * fraction
    return quantiles
