"""The values of some measures: overall, for each class, and in draws of samples."""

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
    declared: Measures, sample_metrics: Iterable[Any], taken: Iterable[str]
) -> dict[str, Measure]:
    """A mean of each numeric sample metric that is not taken, and no measure reads or is named."""
    read = {name for measure in declared.values() for name in inputs_of(measure)}.union(taken)
    return {
        name: Mean(name)
        for name in over_samples.numeric_names(sample_metrics)
        if name not in read and measure_named(declared, name) is None
    }


def gives(measures: Measures, wanted: MetricKey) -> bool:
    """Whether one of the measures gives this number, with no help from an evaluator."""
    kinds = MatchMeasure if wanted.label is not None else MatchMeasure | SampleMeasure
    return isinstance(measures.get(wanted.name), kinds)


def _of_matches(measures: Measures) -> dict[str, MatchMeasure]:
    return {name: one for name, one in measures.items() if isinstance(one, MatchMeasure)}


def has_classes(measures: Measures) -> bool:
    """Whether any is over the matches, and so has values for each class, and curves."""
    return bool(_of_matches(measures))


def _outcomes(results: Results) -> Outcomes:
    if Outcomes not in results.memo:
        results.memo[Outcomes] = Outcomes.of(results)
    outcomes: Outcomes = results.memo[Outcomes]
    return outcomes


def _measured(measure: MatchMeasure, results: Results) -> tuple[Floats, FloatGrid]:
    if measure not in results.memo:
        each_once = np.ones((1, len(results)), np.int64)
        results.memo[measure] = _outcomes(results).measuring(measure)(each_once)
    found: tuple[Floats, FloatGrid] = results.memo[measure]
    return found


def overall(measures: Measures, results: Results) -> Numbers:
    """The value of each measure but the `Computed` ones."""
    found: Numbers = {}
    for name, measure in measures.items():
        if isinstance(measure, SampleMeasure):
            found[name] = over_samples.value_of(measure, results)
        elif isinstance(measure, MatchMeasure):
            found[name] = as_numbers(_measured(measure, results)[0])[0]
    return found


def per_label(measures: Measures, results: Results) -> dict[str, Numbers]:
    """The measures over matches, for each class that has a prediction or a true object."""
    if not (of_matches := _of_matches(measures)):
        return {}
    outcomes = _outcomes(results)
    named = {name: at for at in outcomes.occurring() if (name := outcomes.names[at]) is not None}
    places = list(named.values())
    columns = {name: _measured(one, results)[1][0, places] for name, one in of_matches.items()}
    return by_label(list(named), columns)


def plots(measures: Measures, results: Results) -> list[Plot]:
    """The curves behind the measures over matches."""
    return _outcomes(results).plots() if has_classes(measures) else []


def resampler(measures: Measures, results: Results, wanted: Sequence[MetricKey]) -> Resampler:
    """Some numbers that the measures give, in draws of the results."""
    used = {one.name: measures[one.name] for one in wanted}
    of_samples = {
        name: over_samples.resampler(measure, results)
        for name, measure in used.items()
        if isinstance(measure, SampleMeasure)
    }
    of_matches = {
        name: _outcomes(results).measuring(measure) for name, measure in _of_matches(used).items()
    }
    pick = Picker(wanted, _outcomes(results).names if of_matches else ())

    def draw(weights: IntGrid) -> FloatGrid:
        values, by_class = {name: one(weights)[:, 0] for name, one in of_samples.items()}, {}
        for name, one in of_matches.items():
            values[name], by_class[name] = one(weights)
        return pick(len(weights), values, by_class)

    return draw
