"""Whether one model is really better than another, and where."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import Bootstrap, Interval, can_be_drawn, renumbered
from truthset.analysis._changes import TrueObject, changed_objects, changed_samples
from truthset.analysis._definitions import under_one_definition
from truthset.analysis._directions import direction_of
from truthset.analysis._measuring import (
    Meter,
    aggregator_of,
    as_drawn,
    checked_evaluation,
    class_metric,
    label_names,
    meter_of,
    resolved,
    value_of,
)
from truthset.analysis._pairing import Pairs, paired
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.resampling import MetricKey
from truthset_native import FloatGrid, IntGrid, Ints
from truthset_schemas.errors import TruthsetWarning


@dataclass(frozen=True)
class Difference:
    """A metric of two models on the same samples.

    Attributes
    ----------
    difference, interval
        The candidate's value less the baseline's, and the confidence interval of that.
    verdict
        `better` or `worse` if the whole interval says so of the candidate, and otherwise `unclear`.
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
    """What `compare` finds.

    Attributes
    ----------
    metric, baseline, candidate, samples
        The metric's name, its two values, and the number of samples that they are of.
    difference, interval
        The candidate's value less the baseline's, and the confidence interval of that.
    verdict
        `better` or `worse` if the whole interval says so of the candidate, and otherwise `unclear`.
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
    """Return the paired difference in a metric between two evaluations, or two slices.

    Both models are measured on the same draws. Evaluations of different samples are compared on
    those that they share, with a warning. Different tasks or settings are refused.

    Parameters
    ----------
    by
        Fields or SQL expressions, as in `Evaluation.by`. Their values are the candidate's.
    lower_is_better
        By default, as the evaluator's `measures` declare. If they do not, it is guessed from the
        metric's name, with a warning.
    metric, group_by, draws, confidence, seed, progress
        As for `interval`.
    """
    checked_evaluation("compare: baseline", baseline)
    checked_evaluation("compare: candidate", candidate)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    pairs, notes = paired(baseline, candidate)
    name = resolved(candidate, metric).name
    of_class = class_metric(candidate, name)
    if of_class and _lacks_classes(candidate, name, of_class):
        notes.append(f"the classes' {of_class} is not compared, since that needs the evaluator")
        of_class = None
    of_classes = [MetricKey(of_class, one) for one in label_names(candidate)] if of_class else []
    pairs, changed = under_one_definition(pairs, MetricKey(name), *of_classes)
    resolved(pairs.baseline, name)
    is_lower, assumed = direction_of(name, lower_is_better, candidate, baseline)
    notes += changed + assumed
    parts = {one: pairs.candidate.by(one) for one in ([by] if isinstance(by, str) else by or ())}
    units = bootstrap.units(pairs.candidate)
    for note in notes:
        warnings.warn(note, TruthsetWarning, stacklevel=2)

    sides = as_drawn(pairs.baseline), as_drawn(pairs.candidate)
    labels = list({**sides[1].labels, **sides[0].labels}) if of_class else []
    wanted = [MetricKey(name), *(MetricKey(str(of_class), label) for label in labels)]
    total = draws * (1 + sum(map(len, parts.values())))
    with Activity("comparing", total, shown=progress) as activity:

        def within(part: Evaluation) -> Difference:
            places = pairs.places_of(part)
            own = pairs.take(places), renumbered(units[places])
            return differences(*own, wanted[:1], is_lower, bootstrap, activity)[0]

        overall, *each = differences(pairs, units, wanted, is_lower, bootstrap, activity)
        slices = {
            one: {value: within(part) for value, part in found.items()}
            for one, found in parts.items()
        }
        samples, objects = changed_samples(pairs, name, is_lower), changed_objects(pairs)
    return Comparison(
        **vars(overall),
        lower_is_better=is_lower,
        labels=dict(zip(labels, each, strict=True)),
        slices=slices,
        fixed=samples[0],
        broken=samples[1],
        fixed_objects=objects[0],
        broken_objects=objects[1],
        warnings=notes,
    )


def _lacks_classes(evaluation: Evaluation, name: str, of_class: str) -> bool:
    """Whether a measure gives the metric, while its classes need an absent evaluator."""
    aggregator = aggregator_of(evaluation)
    is_measured = gives(aggregator.measures, MetricKey(name))
    is_by_code = not gives(aggregator.measures, MetricKey(of_class, ""))
    return is_measured and is_by_code and aggregator.lacks("aggregate_labels")


def differences(
    pairs: Pairs,
    units: Ints,
    wanted: Sequence[MetricKey],
    lower_is_better: bool,
    bootstrap: Bootstrap,
    activity: Activity,
) -> list[Difference]:
    """Several numbers of both models, from the same draws."""
    sides = as_drawn(pairs.baseline), as_drawn(pairs.candidate)
    values = [(value_of(sides[0], one), value_of(sides[1], one)) for one in wanted]
    gaps = [gap_between(*pair) for pair in values]
    found: Sequence[Interval | None] = [None] * len(wanted)
    if can_be_drawn(units) and any(gap is not None for gap in gaps):
        before, after = (meter_of(side, wanted) for side in sides)
        order = np.argsort(pairs.baseline_rows)

        def measure(weights: IntGrid) -> FloatGrid:
            with np.errstate(invalid="ignore"):
                return after.measure(weights) - before.measure(weights.take(order, axis=1))

        meter = Meter(measure, before.is_built_in and after.is_built_in)
        found = bootstrap.intervals(meter, units, gaps, activity, of_differences=True)
    return [
        Difference(one.name, *pair, gap, ends, len(pairs), _verdict(ends, lower_is_better))
        for one, pair, gap, ends in zip(wanted, values, gaps, found, strict=True)
    ]


def gap_between(before: float | None, after: float | None) -> float | None:
    """The change in a metric, if it is defined on both sides."""
    if before is None or after is None:
        return None
    return after - before if after != before else type(after)(0)  # Equal infinities, too.


def _verdict(ends: Interval | None, lower_is_better: bool) -> str:
    if ends is None or (ends[0] <= 1e-12 and ends[1] >= -1e-12):
        return "unclear"
    return "better" if (ends[0] > 0) != lower_is_better else "worse"
