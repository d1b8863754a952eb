"""Paired bootstrap comparison of two models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import (
    BOOTSTRAP_SETTINGS,
    Bootstrap,
    Interval,
)
from truthset.analysis._changes import TrueObject, changed_objects, changed_rows
from truthset.analysis._directions import direction_of
from truthset.analysis._metrics import (
    aggregator_of,
    as_subset,
    label_names,
    metric_value,
    per_class_metric,
    require_evaluation,
    resolve_metric,
    run_results,
    warn_caller,
)
from truthset.analysis._pairing import Pairs, align_definitions, pair_samples
from truthset.analysis._statistics import Statistic, make_statistic
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.resampling import MetricKey
from truthset_native import FloatGrid, IntGrid, Ints
from truthset_schemas.settings import validate_settings


@dataclass(frozen=True)
class Difference:
    """A metric of two models on the same samples.

    Attributes
    ----------
    difference, interval
        The candidate's value minus the baseline's, and the confidence interval of that.
    verdict
        `better` or `worse` for the candidate if the interval excludes 0, and otherwise `unclear`.
    """

    metric: str
    baseline: float | None
    candidate: float | None
    difference: float | None
    interval: Interval | None
    samples: int
    verdict: str


@dataclass(frozen=True)
class Comparison(Difference):
    """The result of `compare`.

    Attributes
    ----------
    metric, baseline, candidate, samples
        The metric's name, its two values, and the number of samples compared.
    difference, interval
        The candidate's value minus the baseline's, and the confidence interval of that.
    verdict
        `better` or `worse` for the candidate if the interval excludes 0, and otherwise `unclear`.
    labels, slices
        The same seven attributes for each class, and for each value of each field in `by`, as in
        `slices["weather"]["fog"].difference`.
    fixed, broken
        The ids of the samples that got better, and that got worse, the largest change first.
    fixed_objects, broken_objects
        The true objects that only the candidate finds, and that only the baseline does. Each has
        `sample_id`, `field`, `target_index` and `label`.
    """

    lower_is_better: bool
    labels: Mapping[str, Difference] = field(repr=False)
    slices: Mapping[str, Mapping[Any, Difference]] = field(repr=False)
    fixed: Sequence[str] = field(repr=False)
    broken: Sequence[str] = field(repr=False)
    fixed_objects: Sequence[TrueObject] = field(repr=False)
    broken_objects: Sequence[TrueObject] = field(repr=False)
    warnings: Sequence[str] = field(repr=False)


@validate_settings(**BOOTSTRAP_SETTINGS)
def compare(
    baseline: Evaluation,
    candidate: Evaluation,
    metric: str | None = None,
    *,
    by: str | Iterable[str] = (),
    lower_is_better: bool | None = None,
    group_by: str | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Compare a metric between two evaluations, or two slices, with a paired bootstrap.

    Evaluations of different samples are compared on those that they share, with a warning.

    Returns a `Comparison`. Raises `InputError` if the evaluations differ in task, evaluator or
    settings, or share no sample.

    Parameters
    ----------
    by
        Fields or SQL expressions, as in `Evaluation.by`. Their values are the candidate's.
    lower_is_better
        By default, as the evaluator's `measures` declare. If they do not, it is guessed from the
        metric's name, with a warning.
    metric, group_by, draws, confidence, seed, progress
        As for `interval`.

    Examples
    --------
    >>> compare(old, new, "map", by="weather").slices["weather"]["fog"].verdict  # doctest: +SKIP
    """
    require_evaluation("compare: baseline", baseline)
    require_evaluation("compare: candidate", candidate)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    pairs, notes = pair_samples(baseline, candidate)
    name = resolve_metric(candidate, metric).name
    class_metric = per_class_metric(candidate, name)
    if class_metric and _classes_need_evaluator(candidate, name, class_metric):
        notes.append(f"the classes' {class_metric} is not compared, since that needs the evaluator")
        class_metric = None
    class_keys = (
        [MetricKey(class_metric, label) for label in label_names(candidate)] if class_metric else []
    )
    pairs, recomputed = align_definitions(pairs, MetricKey(name), *class_keys)
    resolve_metric(pairs.baseline, name)
    is_lower, direction_warnings = direction_of(name, lower_is_better, candidate, baseline)
    notes += recomputed + direction_warnings
    columns = [by] if isinstance(by, str) else by or ()
    parts = {column: pairs.candidate.by(column) for column in columns}
    groups = bootstrap.groups(pairs.candidate)
    warn_caller(*notes)

    sides = as_subset(pairs.baseline), as_subset(pairs.candidate)
    labels = list({**sides[1].labels, **sides[0].labels}) if class_metric else []
    keys = [MetricKey(name), *(MetricKey(str(class_metric), label) for label in labels)]
    total = draws * (1 + sum(map(len, parts.values())))
    with Activity("comparing", total, shown=progress) as activity:

        def within(part: Evaluation) -> Difference:
            positions = pairs.positions_of(part)
            subset = pairs.take(positions), np.unique(groups[positions], return_inverse=True)[1]
            return paired_differences(*subset, keys[:1], is_lower, bootstrap, activity)[0]

        overall, *by_class = paired_differences(pairs, groups, keys, is_lower, bootstrap, activity)
        slices = {
            column: {value: within(part) for value, part in by_value.items()}
            for column, by_value in parts.items()
        }
        fixed, broken = changed_rows(pairs, name, is_lower)
        objects = changed_objects(pairs)
    ids = run_results(candidate).batch.sample_ids
    return Comparison(
        **vars(overall),
        lower_is_better=is_lower,
        labels=dict(zip(labels, by_class, strict=True)),
        slices=slices,
        fixed=[ids[row] for row in fixed.tolist()],
        broken=[ids[row] for row in broken.tolist()],
        fixed_objects=objects[0],
        broken_objects=objects[1],
        warnings=notes,
    )


def _classes_need_evaluator(evaluation: Evaluation, name: str, class_metric: str) -> bool:
    """Whether a stored measure gives the metric, but its classes need a missing evaluator."""
    aggregator = aggregator_of(evaluation)
    is_measured = gives(aggregator.measures, MetricKey(name))
    needs_code = not gives(aggregator.measures, MetricKey(class_metric, ""))
    return is_measured and needs_code and aggregator.lacks("aggregate_labels")


def paired_differences(
    pairs: Pairs,
    groups: Ints,
    keys: Sequence[MetricKey],
    lower_is_better: bool,
    bootstrap: Bootstrap,
    activity: Activity,
) -> list[Difference]:
    """Compare several metrics of both models, from the same draws."""
    sides = as_subset(pairs.baseline), as_subset(pairs.candidate)
    values = [(metric_value(sides[0], key), metric_value(sides[1], key)) for key in keys]
    changes = [difference_between(*pair) for pair in values]
    bounds: Sequence[Interval | None] = [None] * len(keys)
    if groups.max(initial=0) > 0 and any(change is not None for change in changes):
        before, after = (make_statistic(side, keys) for side in sides)
        order = np.argsort(pairs.baseline_rows)

        def compute(weights: IntGrid) -> FloatGrid:
            with np.errstate(invalid="ignore"):
                return after.compute(weights) - before.compute(weights.take(order, axis=1))

        statistic = Statistic(compute, before.is_vectorized and after.is_vectorized)
        bounds = bootstrap.intervals(statistic, groups, changes, activity, of_differences=True)
    return [
        Difference(
            key.name, *pair, change, interval, len(pairs), _verdict(interval, lower_is_better)
        )
        for key, pair, change, interval in zip(keys, values, changes, bounds, strict=True)
    ]


def difference_between(before: float | None, after: float | None) -> float | None:
    """Return the change in a metric, or None if it is undefined on either side."""
    if before is None or after is None:
        return None
    return after - before if after != before else type(after)(0)  # inf - inf would be NaN.


def _verdict(interval: Interval | None, lower_is_better: bool) -> str:
    if interval is None or (interval[0] <= 1e-12 and interval[1] >= -1e-12):
        return "unclear"
    return "better" if (interval[0] > 0) != lower_is_better else "worse"
