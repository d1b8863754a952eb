"""Finds the number that says how well a model did on each single sample."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._directions import direction_of
from truthset.analysis._metrics import (
    SAMPLE_PREFIX,
    SCORE,
    UnknownMetricError,
    aggregator_of,
    has_matches,
    measure_of,
    resolve_metric,
    run_results,
    sample_column,
    sample_metric_names,
)
from truthset_evaluators.measures.computing import metric_column, per_sample
from truthset_evaluators.measures.counts import ClassCounts
from truthset_evaluators.measures.definitions import (
    CountMeasure,
    MatchMeasure,
    Ratio,
    SampleMeasure,
    inputs_of,
)
from truthset_evaluators.measures.over_matches import Outcomes
from truthset_native import Floats
from truthset_schemas.results import BatchResult, Results


class SampleMetric(NamedTuple):
    """A name that `per_sample_values` knows, its direction, and whether that is a guess.

    `advice` says how to do without the guess.
    """

    name: str
    lower_is_better: bool
    is_assumed: bool = False
    advice: str | None = None

    def __str__(self) -> str:
        way = "lower" if self.lower_is_better else "higher"
        assumed = "assumed to be " if self.is_assumed else ""
        return f"{self.name.removeprefix(SAMPLE_PREFIX)} ({way} is {assumed}better)"


def per_sample_values(evaluation: Evaluation, metric: str) -> Floats | None:
    """Return a metric's value on each sample of the run alone, if it has one."""
    measure, results = measure_of(evaluation, metric), run_results(evaluation)
    if isinstance(measure, Ratio):  # Words heard in silence are the worst error rate there is.
        part, whole = (metric_column(results, name).values for name in inputs_of(measure))
        return np.where((whole == 0) & (part > 0), np.inf, per_sample(measure, results))
    if isinstance(measure, SampleMeasure):
        return per_sample(measure, results)
    if isinstance(measure, CountMeasure) and metric in aggregator_of(evaluation).measures:
        return _rates(measure, results) if has_matches(evaluation) else None
    is_per_sample = metric == SCORE or metric.startswith(SAMPLE_PREFIX)
    return sample_column(evaluation, metric if is_per_sample else SAMPLE_PREFIX + metric)


def stand_ins(evaluation: Evaluation, metric: SampleMetric) -> Iterator[SampleMetric]:
    """Yield what may judge single samples in place of a metric, the most faithful first.

    These are the metric itself, the sample's score, a sample's metric of which it is the mean, and
    one that is part of its name, as `error` is of `median_error`.
    """
    yield metric
    yield _score_for(evaluation, metric)
    is_of_matches = isinstance(measure_of(evaluation, metric.name), MatchMeasure)
    names = [] if is_of_matches else sample_metric_names(evaluation)
    means = [name for name in names if _is_mean_of(evaluation, metric.name, SAMPLE_PREFIX + name)]
    for name in *means, *(name for name in names if f"_{name}_" in f"_{metric.name}_"):
        yield metric._replace(name=SAMPLE_PREFIX + name)


def ranking_metrics(evaluation: Evaluation) -> list[SampleMetric]:
    """Return what ranks an evaluation's samples: the stand-in for its score, if it has one.

    With no matches to count errors in, the other metrics follow, the declared ones first.
    """

    def is_known(metric: SampleMetric) -> bool:
        return per_sample_values(evaluation, metric.name) is not None

    first = islice(filter(is_known, stand_ins(evaluation, score_metric(evaluation))), 1)
    names = [
        *aggregator_of(evaluation).declared,
        *(SAMPLE_PREFIX + name for name in sample_metric_names(evaluation)),
    ]
    others = [] if has_matches(evaluation) else [_directed(name, evaluation) for name in names]
    return [*first, *sorted(filter(is_known, others), key=lambda metric: metric.is_assumed)]


def score_metric(evaluation: Evaluation, *others: Evaluation) -> SampleMetric:
    """Return the metric that is an evaluation's score. `others` may declare its direction."""
    try:
        return _directed(resolve_metric(evaluation, None).name, evaluation, *others)
    except UnknownMetricError:
        return _directed(SCORE, evaluation, *others)


def _score_for(evaluation: Evaluation, metric: SampleMetric) -> SampleMetric:
    """Return the samples' score, as a stand-in for a metric."""
    if _is_mean_of(evaluation, metric.name, SCORE):
        return metric._replace(name=SCORE)
    score, info = _directed(SCORE, evaluation), run_of(evaluation)[0].info
    is_own_score = metric.name == info.score_metric and "aggregate" in info.aggregation.overrides
    if score.lower_is_better or not (is_own_score and metric.lower_is_better):
        return score
    # A pooled error rate is near the mean of the samples' rates, and far from their complement's.
    value, mean = _value_and_mean(evaluation, metric.name, SCORE)
    is_lower = 4 * abs(value - mean) < min(abs(value - (1 - mean)), abs(value))
    advice = (
        f"A sample's score is assumed to be better when {'lower' if is_lower else 'higher'}. To "
        f"judge samples by their own {metric.name} instead, return that from evaluate_sample, as "
        f"in SampleResult(metrics={{{metric.name!r}: ...}})."
    )
    return SampleMetric(SCORE, is_lower, is_assumed=True, advice=advice)


def _directed(name: str, *evaluations: Evaluation) -> SampleMetric:
    is_lower, warnings = direction_of(name, None, *evaluations)
    return SampleMetric(name, is_lower, bool(warnings))


def _is_mean_of(evaluation: Evaluation, metric: str, column: str) -> bool:
    """Whether a user's `aggregate` gave a column's mean. A value of 0, 1/2 or 1 is no evidence."""
    value, mean = _value_and_mean(evaluation, metric, column)
    return value not in (0, 0.5, 1) and math.isclose(value, mean)


def _value_and_mean(evaluation: Evaluation, metric: str, column: str) -> tuple[float, float]:
    """Return what a user's `aggregate` gave for the whole run, and a column's mean. Or NaN."""
    run = run_of(evaluation)[0]
    is_own = "aggregate" in run.info.aggregation.overrides
    value = Evaluation(run).metrics.get(metric) if is_own else None
    values = sample_column(evaluation, column)
    if values is None or not isinstance(value, int | float):
        return math.nan, math.nan
    with np.errstate(invalid="ignore"):
        return value, float(np.nanmean(values))


def _rates(measure: CountMeasure, whole: BatchResult) -> Floats:
    """Compute precision, recall or F1 on each sample, with its classes pooled."""
    outcomes, threshold = Outcomes.of(Results(whole)), measure.confidence_threshold
    kept = True if threshold is None else outcomes.confidences >= threshold
    masks = outcomes.is_hit & kept, (outcomes.predicted >= 0) & kept, outcomes.true >= 0
    counts = (np.bincount(outcomes.samples[mask], minlength=len(whole)) for mask in masks)
    return ClassCounts(*counts).rate(measure)
