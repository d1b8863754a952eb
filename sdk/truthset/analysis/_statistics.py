"""Metrics as functions of sample weights, which is how the bootstrap computes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset.analysis._metrics import (
    aggregator_of,
    averaged_column,
    method_for,
    metric_value_or_none,
    rows_of,
    run_results,
    subset_of,
)
from truthset_evaluators.evaluator import definer_of
from truthset_evaluators.measures import computing
from truthset_evaluators.resampling import MetricKey, Resampler, draw_by_draw, means_of
from truthset_native import FloatGrid, IntGrid, Ints, in_threads
from truthset_schemas.errors import UsageError
from truthset_schemas.results import DrawnResults, Results

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Statistic:
    """Some metrics of weighted samples.

    `compute` maps counts of shape (n_draws, n_samples) to values of shape (n_draws, n_metrics). If
    it `is_vectorized`, it is fast and thread-safe. Otherwise it calls `aggregate` for each draw.
    """

    compute: Resampler
    is_vectorized: bool

    def map(self, function: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
        """Run jobs that call `compute`, in parallel if that is safe."""
        return in_threads(function, jobs) if self.is_vectorized else list(map(function, jobs))


def make_statistic(evaluation: Evaluation, keys: Sequence[MetricKey]) -> Statistic:
    """Return the statistic of some metrics, using the fastest method for each."""
    measures, columns = aggregator_of(evaluation).measures, defaultdict(list)
    for column, key in enumerate(keys):
        if computing.gives(measures, key):
            columns[_from_measures].append(column)
        elif averaged_column(evaluation, key) is not None:
            columns[_from_means].append(column)
        else:
            columns[_from_evaluator].append(column)
    parts = [make(evaluation, [keys[i] for i in indexes]) for make, indexes in columns.items()]
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate(list(columns.values())))
    return Statistic(
        lambda weights: np.hstack([part.compute(weights) for part in parts])[:, order],
        all(part.is_vectorized for part in parts),
    )


def _from_measures(evaluation: Evaluation, keys: Sequence[MetricKey]) -> Statistic:
    measures = aggregator_of(evaluation).measures
    return Statistic(computing.resampler(measures, evaluation._results, keys), True)


def _from_means(evaluation: Evaluation, keys: Sequence[MetricKey]) -> Statistic:
    columns, rows = (averaged_column(evaluation, key) for key in keys), rows_of(evaluation)
    return Statistic(means_of([column[rows] for column in columns if column is not None]), True)


def _from_evaluator(evaluation: Evaluation, keys: Sequence[MetricKey]) -> Statistic:
    aggregator, methods = aggregator_of(evaluation), set(map(method_for, keys))
    aggregator.require(*methods)
    aggregator.check_unedited()
    evaluator, results, rows = aggregator.rules, run_results(evaluation), rows_of(evaluation)
    # An inherited resampler knows nothing of an override of `aggregate`.
    definer = definer_of(evaluator, "make_resampler", *methods)
    is_current = "make_resampler" in vars(definer) and not vars(evaluator).keys() & methods
    if is_current and (resampler := evaluator.make_resampler(Results(results, rows), keys)):
        return Statistic(_checking_shape(resampler, type(evaluator).__name__, len(keys)), True)

    def aggregate(drawn: Ints) -> FloatGrid:
        draw = subset_of(evaluation, drawn)
        vars(draw)["_results"] = DrawnResults(results, drawn)
        return np.array([[metric_value_or_none(draw, key) for key in keys]], np.float64)

    return Statistic(draw_by_draw(rows, aggregate), False)


def _checking_shape(resampler: Resampler, owner: str, n_metrics: int) -> Resampler:
    def compute(weights: IntGrid) -> FloatGrid:
        values, expected = np.asarray(resampler(weights), np.float64), (len(weights), n_metrics)
        if values.shape != expected:
            raise UsageError(
                f"the function from {owner}.make_resampler must return an array of shape "
                f"(n_draws, n_metrics), which is {expected} here, not {values.shape}"
            )
        return values

    return compute
