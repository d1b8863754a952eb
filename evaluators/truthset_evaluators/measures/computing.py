"""Computes measures: overall, for each class, and for bootstrap draws."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.measures import over_samples
from truthset_evaluators.measures.declared import Measures, measure_named
from truthset_evaluators.measures.definitions import (
    MatchMeasure,
    Mean,
    Measure,
    SampleMeasure,
    inputs_of,
)
from truthset_evaluators.measures.over_matches import Outcomes
from truthset_evaluators.ratios import Numbers, as_numbers, by_label
from truthset_evaluators.resampling import MetricKey, Picker, Resampler
from truthset_native import FloatGrid, Floats, IntGrid
from truthset_schemas.plot import Plot
from truthset_schemas.results import Results


def default_means(
    declared: Measures, sample_metrics: Iterable[Any], skipped: Iterable[str]
) -> dict[str, Measure]:
    """Return a `Mean` for each numeric sample metric that no measure reads or is named after.

    The metrics in `skipped` are left out.
    """
    read = {name for measure in declared.values() for name in inputs_of(measure)}.union(skipped)
    return {
        name: Mean(name)
        for name in over_samples.numeric_names(sample_metrics)
        if name not in read and measure_named(declared, name) is None
    }


def gives(measures: Measures, wanted: MetricKey) -> bool:
    """Whether one of the measures computes this metric without the evaluator."""
    kinds = MatchMeasure if wanted.label is not None else MatchMeasure | SampleMeasure
    return isinstance(measures.get(wanted.name), kinds)


def _of_matches(measures: Measures) -> dict[str, MatchMeasure]:
    return {
        name: measure for name, measure in measures.items() if isinstance(measure, MatchMeasure)
    }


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
            values[name] = over_samples.value_of(measure, results)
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
        name: over_samples.resampler(measure, results)
        for name, measure in used.items()
        if isinstance(measure, SampleMeasure)
    }
    of_matches = {
        name: _outcomes(results).resampler(measure) for name, measure in _of_matches(used).items()
    }
    pick = Picker(wanted, _outcomes(results).names if of_matches else ())

    def draw(weights: IntGrid) -> FloatGrid:
        values, by_class = (
            {name: compute(weights)[:, 0] for name, compute in of_samples.items()},
            {},
        )
        for name, compute in of_matches.items():
            values[name], by_class[name] = compute(weights)
        return pick(len(weights), values, by_class)

    return draw
