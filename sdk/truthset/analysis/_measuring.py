"""A named number of an evaluation: its value, and its value in draws of samples."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from truthset._core.results.aggregator import Aggregator
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import PLAIN, Aggregation, Run
from truthset_evaluators.evaluator import Evaluator, definer_of, mean
from truthset_evaluators.measures import computing
from truthset_evaluators.measures.counts import RATES
from truthset_evaluators.measures.declared import measure_named
from truthset_evaluators.measures.definitions import Computed, Measure
from truthset_evaluators.measures.over_samples import metric_column
from truthset_evaluators.resampling import MetricKey, Resampler, draw_by_draw, means_of
from truthset_native import FloatGrid, Floats, Ints, in_threads
from truthset_schemas.errors import (
    InputError,
    NotFoundError,
    TruthsetWarning,
    UsageError,
    UserCodeError,
    listed,
    shown,
)
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.results import BatchResult, Results

T = TypeVar("T")
R = TypeVar("R")
SCORE, OF_SAMPLES = "score", "metrics."
_AVERAGE = re.compile(r"^(mean|macro)_|(_ovr)?_(macro|micro|weighted)$")


class UnknownMetricError(NotFoundError):
    """An evaluation has no such metric, class or test case."""


def checked_evaluation(place: str, evaluation: object) -> Evaluation:
    """Refuse anything else."""
    if not isinstance(evaluation, Evaluation):
        raise UsageError(
            f"{place} cannot be {shown(evaluation)}: it takes an Evaluation, such as "
            "Store().evaluation(name)"
        )
    return evaluation


def rows_of(evaluation: Evaluation) -> Ints:
    """Its samples' positions in the run."""
    rows = run_of(evaluation)[1]
    return np.arange(len(evaluation)) if rows is None else rows


def whole_of(evaluation: Evaluation) -> BatchResult:
    """The results of its whole run."""
    return run_of(evaluation)[0].scored.results


def part_of(evaluation: Evaluation, rows: Ints) -> Evaluation:
    """Some rows of the same run, which are in order and may repeat."""
    return Evaluation(run_of(evaluation)[0], rows)


def as_drawn(evaluation: Evaluation) -> Evaluation:
    """The samples, summed up as a draw of them is. A workflow's suite has other metrics."""
    run, rows = run_of(evaluation)
    is_suite = run.info.workflow is not None and rows is None
    return part_of(evaluation, rows_of(evaluation)) if is_suite else evaluation


def aggregator_of(evaluation: Evaluation) -> Aggregator:
    """What defines its metrics, and computes them."""
    return run_of(evaluation)[0].aggregator


def rules_of(evaluation: Evaluation) -> Evaluator:
    """Its evaluator, or else the built-in one that this extended."""
    return aggregator_of(evaluation).rules


def measure_of(evaluation: Evaluation, name: str) -> Measure | None:
    """A metric's declaration, or else that of a metric that sums it up over the classes."""
    declared = aggregator_of(evaluation).declared
    means = (one for one in declared.values() if getattr(one, "per_class", None) == name)
    return measure_named(declared, name) or next(means, None)


class _Known(NamedTuple):
    """The names of a run's metrics that are numbers, and those of each class's."""

    metrics: list[str]
    labels: dict[str, list[str]]


_KNOWN: WeakKeyDictionary[Run, _Known] = WeakKeyDictionary()


def _known(evaluation: Evaluation) -> _Known:
    """It takes only numbers that a store has at hand."""
    run = run_of(evaluation)[0]
    if run not in _KNOWN:
        whole = evaluation if evaluation._is_whole else Evaluation(run)
        parts = [whole] if run.info.workflow is None else [whole, *whole.cases.values()]
        metrics = dict.fromkeys(name for part in parts for name in _numeric(part.metrics))
        labels = {label: _numeric(row) for part in parts for label, row in part.labels.items()}
        _KNOWN[run] = _Known(list(metrics), labels)
    return _KNOWN[run]


def _numeric(metrics: Mapping[str, Any]) -> list[str]:
    return [name for name, value in metrics.items() if not isinstance(value, str)]


def metric_names(evaluation: Evaluation, label: str | None = None) -> list[str]:
    """The evaluator's metrics that are numbers, overall or of one class."""
    known = _known(evaluation)
    if label is not None and label not in known.labels:
        raise UnknownMetricError(
            f"{evaluation.model!r} has no class {label!r}. It has "
            f"{listed(known.labels, 12) or 'none'}"
        )
    return known.metrics if label is None else known.labels[label]


def label_names(evaluation: Evaluation) -> list[str]:
    """The classes of its whole run."""
    return list(_known(evaluation).labels)


def sample_column(evaluation: Evaluation, name: str) -> Floats | None:
    """For each sample of the run, its `score` or one of its `metrics.`, if any has a number."""
    whole = whole_of(evaluation)
    if (sample_column, name) not in whole.memo:
        if name == SCORE:
            values = np.array(list(whole.scores), np.float64)
        else:
            values = metric_column(whole, name.removeprefix(OF_SAMPLES)).values
        whole.memo[sample_column, name] = None if np.isnan(values).all() else values
    column: Floats | None = whole.memo[sample_column, name]
    return column


def _averaged(evaluation: Evaluation, wanted: MetricKey) -> Floats | None:
    """The column whose mean is wanted, unless it is the evaluator that gives the number."""
    name, label = wanted
    if label is None and run_of(evaluation)[0].info.aggregation == Aggregation(PLAIN):
        # The first release stored no measures for the default means.
        name = OF_SAMPLES + name if name in metric_names(evaluation) else name
    is_own = label is None and (name == SCORE or name.startswith(OF_SAMPLES))
    if not is_own or name in metric_names(evaluation):
        return None
    return sample_column(evaluation, name)


def resolved(evaluation: Evaluation, metric: str | None, label: str | None = None) -> MetricKey:
    """The number that a user means. With no metric, it is the evaluation's score."""
    if not isinstance(metric, str | None):
        raise InputError(f"metric cannot be {shown(metric)}: it takes a name, such as 'map'")
    names, name = metric_names(evaluation), SCORE if metric is None else metric
    if metric is None or (name == SCORE and name not in names):
        name = run_of(evaluation)[0].info.score_metric or SCORE
    if label is not None:
        return _of_class(evaluation, name, str(label))
    if name in names or _averaged(evaluation, MetricKey(name)) is not None:
        return MetricKey(name)
    if metric is None and len(names) == 1:
        return MetricKey(names[0])
    if run_of(evaluation)[0].evaluator is not None and name in evaluation.metrics:
        return MetricKey(name)  # Only this slice has it.
    lack = "score, so name a metric" if metric is None else f"metric {metric!r}"
    of_samples = [
        OF_SAMPLES + own
        for own, column in whole_of(evaluation).metrics.fields().items()
        if own not in names and column.layout.kind in ("bool", "int", "float")
    ]
    raise UnknownMetricError(
        f"{evaluation.model!r} has no {lack}. It has {listed(names + of_samples, 24) or 'none'}"
    )


def class_metric(evaluation: Evaluation, name: str) -> str | None:
    """What the classes have under this name, or are declared to have in its place."""
    held, measure = set().union(*_known(evaluation).labels.values()), measure_of(evaluation, name)
    declared = measure.per_class if isinstance(measure, Computed) else None
    if name not in held:  # A built-in task's classes have one `f1`, whatever the average.
        declared = next((key for key in RATES if type(RATES[key]) is type(measure)), declared)
    return next((one for one in (declared, name) if one in held), None)


def _of_class(evaluation: Evaluation, name: str, label: str) -> MetricKey:
    names = metric_names(evaluation, label)
    own = class_metric(evaluation, name)
    if own is None and (stem := _AVERAGE.sub("", name)) in names:  # The first release did so.
        own = stem
        warnings.warn(
            f"a class's {name!r} is assumed to be its {stem!r}: name that, or declare it with "
            f"measures = {{{name!r}: Computed(per_class={stem!r})}}",
            TruthsetWarning,
            stacklevel=4,
        )
    if own is None:
        raise UnknownMetricError(
            f"the classes of {evaluation.model!r} have no metric {name!r}. They have "
            f"{listed(names, 24)}: name one, or declare it with Computed(per_class=...)"
        )
    return MetricKey(own, label)


def _hook_of(wanted: MetricKey) -> str:
    return "aggregate" if wanted.label is None else "aggregate_labels"


def value_of(evaluation: Evaluation, wanted: MetricKey) -> float | None:
    """It is None where it is undefined, and for no samples."""
    if not len(evaluation):
        return None
    if (column := _averaged(evaluation, wanted)) is not None:
        values = column[rows_of(evaluation)]
        return mean(values[~np.isnan(values)].tolist())
    (name, label), aggregator = wanted, aggregator_of(evaluation)
    if evaluation._summary is None and computing.gives(aggregator.measures, wanted):
        own, results = {name: aggregator.measures[name]}, evaluation._results  # Runs no user code.
        if label is None:
            return computing.overall(own, results)[name]
        return computing.per_label(own, results).get(label, {}).get(name)
    if evaluation._summary is None:
        aggregator.require(_hook_of(wanted))
    value = (evaluation.metrics if label is None else evaluation.labels.get(label, {})).get(name)
    return value if isinstance(value, int | float) else None


def value_if_any(evaluation: Evaluation, wanted: MetricKey) -> float | None:
    """For a subset that no user chose. Their code may well fail on one, as if it lacks a class."""
    try:
        return value_of(evaluation, wanted)
    except UserCodeError:
        return None


def stated_value(evaluation: Evaluation, wanted: MetricKey) -> float | None:
    """The value as it was stored, if it was, so that it needs no evaluator."""
    if (value := value_of(evaluation, wanted)) is not None or as_drawn(evaluation) is evaluation:
        return value
    cases = list(evaluation.cases.values())
    return value_of(cases[0] if len(cases) == 1 else as_drawn(evaluation), wanted)


@dataclass(frozen=True)
class Meter:
    """Measures draws, with or without a user's code."""

    measure: Resampler
    is_built_in: bool

    def each(self, work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
        """Do jobs that measure, on all cores if that is safe."""
        return in_threads(work, jobs) if self.is_built_in else list(map(work, jobs))


def meter_of(evaluation: Evaluation, wanted: Sequence[MetricKey]) -> Meter:
    """Its weights have a column for each of the evaluation's samples."""
    measures, places = aggregator_of(evaluation).measures, defaultdict(list)
    for place, one in enumerate(wanted):
        if computing.gives(measures, one):
            places[_by_measures].append(place)
        else:
            places[_by_evaluator if _averaged(evaluation, one) is None else _by_means].append(place)
    meters = [make(evaluation, [wanted[at] for at in own]) for make, own in places.items()]
    if len(meters) == 1:
        return meters[0]
    order = np.argsort(np.concatenate(list(places.values())))
    return Meter(
        lambda weights: np.hstack([one.measure(weights) for one in meters])[:, order],
        all(one.is_built_in for one in meters),
    )


def _by_measures(evaluation: Evaluation, wanted: Sequence[MetricKey]) -> Meter:
    measures = aggregator_of(evaluation).measures
    return Meter(computing.resampler(measures, evaluation._results, wanted), True)


def _by_means(evaluation: Evaluation, wanted: Sequence[MetricKey]) -> Meter:
    columns, rows = (_averaged(evaluation, one) for one in wanted), rows_of(evaluation)
    return Meter(means_of([one[rows] for one in columns if one is not None]), True)


def _by_evaluator(evaluation: Evaluation, wanted: Sequence[MetricKey]) -> Meter:
    evaluator, whole, rows = rules_of(evaluation), whole_of(evaluation), rows_of(evaluation)
    hooks = set(map(_hook_of, wanted))
    aggregator_of(evaluation).require(*hooks)
    aggregator_of(evaluation).check_unedited()
    definer = definer_of(evaluator, "make_resampler", *hooks)
    is_unchanged = "make_resampler" in vars(definer) and not vars(evaluator).keys() & hooks
    if is_unchanged and (fast := evaluator.make_resampler(Results(whole, rows), wanted)):
        return Meter(fast, True)

    def measure(drawn: Ints) -> FloatGrid:
        part = part_of(evaluation, drawn)
        vars(part)["_results"] = _Remembered(whole, drawn)
        return np.array([[value_if_any(part, one) for one in wanted]], np.float64)

    return Meter(draw_by_draw(rows, measure), False)


class _Remembered(Results):
    """Makes each sample's objects once, however many draws hold it."""

    def _make(self, positions: Ints) -> list[SampleEvaluation]:
        made: dict[int, Any] = self.whole.memo.setdefault(_Remembered, {})
        rows = self.rows[positions].tolist()
        if new := sorted({row for row in rows if row not in made}):
            made.update(zip(new, self.whole.at(np.array(new)), strict=True))
        return [made[row] for row in rows]
