"""Looks up an evaluation's metrics by name, and computes their values."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from truthset._core.results.aggregator import Aggregator
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import Run
from truthset._core.results.run_data import Aggregation
from truthset._core.tasks import NO_TASK
from truthset_evaluators.evaluator import mean
from truthset_evaluators.measures import computing
from truthset_evaluators.measures.computing import metric_column
from truthset_evaluators.measures.counts import RATES
from truthset_evaluators.measures.declared import measure_named
from truthset_evaluators.measures.definitions import Computed, Measure
from truthset_evaluators.resampling import MetricKey
from truthset_native import Floats, Ints
from truthset_schemas.errors import (
    NotFoundError,
    ParameterError,
    TruthsetWarning,
    UsageError,
    UserCodeError,
    listed,
    shown,
)
from truthset_schemas.results import BatchResult

SCORE, SAMPLE_PREFIX = "score", "metrics."
_INTERNAL_MODULES = (
    "truthset.analysis.",
    "truthset._core.store.store",
    "truthset_schemas.settings",
)
_AVERAGE = re.compile(r"^(mean|macro)_|(_ovr)?_(macro|micro|weighted)$")


class UnknownMetricError(NotFoundError):
    """An evaluation has no such metric, class or test case."""


def require_evaluation(place: str, evaluation: object) -> None:
    if not isinstance(evaluation, Evaluation):
        raise UsageError(
            f"{place} cannot be {shown(evaluation)}: it takes an Evaluation, such as "
            "Store().evaluation(name)"
        )


def warn_caller(*messages: str) -> None:
    """Warn at the call of the public function, however many frames lie in between."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INTERNAL_MODULES):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, TruthsetWarning, stacklevel=level)


def rows_of(evaluation: Evaluation) -> Ints:
    """Return the positions of its samples in the run."""
    rows = run_of(evaluation)[1]
    return np.arange(len(evaluation)) if rows is None else rows


def run_results(evaluation: Evaluation) -> BatchResult:
    """Return the results of its whole run."""
    return run_of(evaluation)[0].scored.results


def has_matches(evaluation: Evaluation) -> bool:
    return bool(run_results(evaluation).match_offsets[-1])


def match_rows(results: BatchResult, rows: Ints) -> tuple[Ints, Ints]:
    """Return the matches of some samples, and for each the position of its sample in `rows`."""
    counts = np.diff(results.match_offsets)[rows]
    return results.match_rows(rows), np.repeat(np.arange(len(rows)), counts)


def subset_of(evaluation: Evaluation, rows: Ints) -> Evaluation:
    """Return some rows of the same run. They must be sorted, and may repeat."""
    return Evaluation(run_of(evaluation)[0], rows)


def as_subset(evaluation: Evaluation) -> Evaluation:
    """Return it as a subset of samples, since a workflow's whole suite has different metrics."""
    run, rows = run_of(evaluation)
    is_suite = run.info.workflow is not None and rows is None
    return subset_of(evaluation, rows_of(evaluation)) if is_suite else evaluation


def aggregator_of(evaluation: Evaluation) -> Aggregator:
    return run_of(evaluation)[0].aggregator


def measure_of(evaluation: Evaluation, name: str) -> Measure | None:
    """Return a metric's measure, or else the measure that averages it over the classes."""
    declared = aggregator_of(evaluation).declared
    means = (other for other in declared.values() if getattr(other, "per_class", None) == name)
    return measure_named(declared, name) or next(means, None)


class _MetricNames(NamedTuple):
    """The names of a run's numeric metrics, overall and for each class."""

    metrics: list[str]
    labels: dict[str, list[str]]


_NAMES: WeakKeyDictionary[Run, _MetricNames] = WeakKeyDictionary()


def _all_names(evaluation: Evaluation) -> _MetricNames:
    """Read only stored metrics, which needs no evaluator."""
    run = run_of(evaluation)[0]
    if run not in _NAMES:
        whole = evaluation if evaluation._is_whole else Evaluation(run)
        parts = [whole] if run.info.workflow is None else [whole, *whole.cases.values()]
        metrics = dict.fromkeys(name for part in parts for name in _numeric(part.metrics))
        labels = {label: _numeric(row) for part in parts for label, row in part.labels.items()}
        _NAMES[run] = _MetricNames(list(metrics), labels)
    return _NAMES[run]


def _numeric(metrics: Mapping[str, Any]) -> list[str]:
    return [name for name, value in metrics.items() if not isinstance(value, str)]


def metric_names(evaluation: Evaluation, label: str | None = None) -> list[str]:
    """Return the names of the numeric metrics, overall or of one class."""
    available = _all_names(evaluation)
    if label is not None and label not in available.labels:
        raise UnknownMetricError(
            f"{evaluation.model!r} has no class {label!r}. It has "
            f"{listed(available.labels, 12) or 'none'}"
        )
    return available.metrics if label is None else available.labels[label]


def label_names(evaluation: Evaluation) -> list[str]:
    """Return the classes of the whole run."""
    return list(_all_names(evaluation).labels)


def sample_metric_names(evaluation: Evaluation) -> list[str]:
    columns = run_results(evaluation).metrics.fields().items()
    return [name for name, column in columns if column.layout.kind in ("bool", "int", "float")]


def sample_column(evaluation: Evaluation, name: str) -> Floats | None:
    """Return `score` or `metrics.x` for each sample of the run, or None if it is all NaN."""
    results = run_results(evaluation)

    def compute() -> Floats | None:
        if name == SCORE:
            values = np.array(list(results.scores), np.float64)
        else:
            values = metric_column(results, name.removeprefix(SAMPLE_PREFIX)).values
        return None if np.isnan(values).all() else values

    return results.cached((sample_column, name), compute)


def averaged_column(evaluation: Evaluation, key: MetricKey) -> Floats | None:
    """Return the per-sample values whose mean is the metric, or None if it is not a mean."""
    name, label = key
    if label is None and run_of(evaluation)[0].info.aggregation == Aggregation(NO_TASK):
        # Stores of format 1 have no measures for the default means.
        name = SAMPLE_PREFIX + name if name in metric_names(evaluation) else name
    is_per_sample = label is None and (name == SCORE or name.startswith(SAMPLE_PREFIX))
    if not is_per_sample or name in metric_names(evaluation):
        return None
    return sample_column(evaluation, name)


def resolve_metric(
    evaluation: Evaluation, metric: str | None, label: str | None = None
) -> MetricKey:
    """Return the key of the metric that a user names, by default the evaluation's score."""
    if not isinstance(metric, str | None):
        raise ParameterError("metric", f"cannot be {shown(metric)}: it takes a name, such as 'map'")
    names, name = metric_names(evaluation), SCORE if metric is None else metric
    if metric is None or (name == SCORE and name not in names):
        name = run_of(evaluation)[0].info.score_metric or SCORE
    if label is not None:
        return _resolve_for_class(evaluation, name, str(label))
    if name in names or averaged_column(evaluation, MetricKey(name)) is not None:
        return MetricKey(name)
    if metric is None and len(names) == 1:
        return MetricKey(names[0])
    if run_of(evaluation)[0].evaluator is not None and name in evaluation.metrics:
        return MetricKey(name)  # Only this slice has it.
    missing = "score, so name a metric" if metric is None else f"metric {metric!r}"
    per_sample = [
        SAMPLE_PREFIX + name for name in sample_metric_names(evaluation) if name not in names
    ]
    raise UnknownMetricError(
        f"{evaluation.model!r} has no {missing}. It has {listed(names + per_sample, 24) or 'none'}"
    )


def per_class_metric(evaluation: Evaluation, name: str) -> str | None:
    """Return the name of a metric's per-class counterpart, if it has one."""
    available = set().union(*_all_names(evaluation).labels.values())
    measure = measure_of(evaluation, name)
    declared = measure.per_class if isinstance(measure, Computed) else None
    if name not in available:  # Classes have a single `f1`, whatever the average is called.
        declared = next((key for key in RATES if type(RATES[key]) is type(measure)), declared)
    return next((candidate for candidate in (declared, name) if candidate in available), None)


def _resolve_for_class(evaluation: Evaluation, name: str, label: str) -> MetricKey:
    names = metric_names(evaluation, label)
    per_class = per_class_metric(evaluation, name)
    if per_class is None and (stem := _AVERAGE.sub("", name)) in names:
        per_class = stem
        warn_caller(
            f"a class's {name!r} is assumed to be its {stem!r}: name that, or declare it with "
            f"measures = {{{name!r}: Computed(per_class={stem!r})}}"
        )
    if per_class is None:
        raise UnknownMetricError(
            f"the classes of {evaluation.model!r} have no metric {name!r}. They have "
            f"{listed(names, 24)}: name one, or declare it with Computed(per_class=...)"
        )
    return MetricKey(per_class, label)


def method_for(key: MetricKey) -> str:
    """Return the name of the evaluator's method that gives the metric."""
    return "aggregate" if key.label is None else "aggregate_labels"


def metric_value(evaluation: Evaluation, key: MetricKey) -> float | None:
    """Return a metric's value, or None if it is undefined or there are no samples."""
    if not len(evaluation):
        return None
    if (column := averaged_column(evaluation, key)) is not None:
        values = column[rows_of(evaluation)]
        return mean(values[~np.isnan(values)].tolist())
    (name, label), aggregator = key, aggregator_of(evaluation)
    if evaluation._summary is None and computing.gives(aggregator.measures, key):
        measures, results = {name: aggregator.measures[name]}, evaluation._results
        if label is None:
            return computing.overall(measures, results)[name]
        key_of_all = metric_value, measures[name], name
        labels = results.cached(key_of_all, lambda: computing.per_label(measures, results))
        return labels.get(label, {}).get(name)
    if evaluation._summary is None:
        aggregator.require(method_for(key))
    value = (evaluation.metrics if label is None else evaluation.labels.get(label, {})).get(name)
    return value if isinstance(value, int | float) else None


def metric_value_or_none(evaluation: Evaluation, key: MetricKey) -> float | None:
    """Also return None if the user's code raises, as it may on a subset that lacks a class."""
    try:
        return metric_value(evaluation, key)
    except UserCodeError:
        return None


def stored_value(evaluation: Evaluation, key: MetricKey) -> float | None:
    """Return a metric's value, preferring a stored one, which needs no evaluator."""
    if (value := metric_value(evaluation, key)) is not None or as_subset(evaluation) is evaluation:
        return value
    cases = list(evaluation.cases.values())
    return metric_value(cases[0] if len(cases) == 1 else as_subset(evaluation), key)
