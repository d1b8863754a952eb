"""How far a metric would move on other samples of the same kind."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import Bootstrap, Interval, can_be_drawn
from truthset.analysis._measuring import (
    as_drawn,
    checked_evaluation,
    meter_of,
    metric_names,
    resolved,
    value_of,
)
from truthset.analysis._rare_classes import bias_of
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.errors import TruthsetWarning


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and the ends of its confidence interval.

    The ends are None if too few samples or groups bear on the metric. `warning` says why an
    interval is only rough, if it is.
    """

    value: float | None
    low: float | None
    high: float | None
    warning: str | None = None

    @property
    def interval(self) -> Interval | None:
        """Both ends, or None."""
        return None if self.low is None or self.high is None else (self.low, self.high)


def interval(
    evaluation: Evaluation,
    metric: str | None = None,
    *,
    label: str | None = None,
    group_by: str | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> Estimate:
    """Return a metric of an evaluation or a slice, with its bootstrap confidence interval.

    Parameters
    ----------
    metric
        One of the evaluation's `metrics`, or `metrics.x` for the mean of one of the samples'. By
        default, the evaluation's score.
    label
        The class whose metric is wanted.
    group_by
        A field or SQL expression, as in `Evaluation.by`. Samples with the same value, such as the
        frames of one video, are drawn together.
    progress
        Whether long work is reported on standard error.
    """
    wanted = resolved(checked_evaluation("interval: evaluation", evaluation), metric, label)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    return _warned_of(estimates(evaluation, [wanted], bootstrap))[0]


def intervals(
    evaluation: Evaluation,
    metrics: Iterable[str] | None = None,
    *,
    label: str | None = None,
    group_by: str | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> dict[str, Estimate]:
    """Return what `interval` does for several metrics, by default all, from the same draws."""
    checked_evaluation("intervals: evaluation", evaluation)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    if metrics is None:
        metrics = metric_names(evaluation, None if label is None else str(label))
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    wanted = [resolved(evaluation, name, label) for name in names]
    return dict(zip(names, _warned_of(estimates(evaluation, wanted, bootstrap)), strict=True))


def _warned_of(found: list[Estimate]) -> list[Estimate]:
    for note in dict.fromkeys(one.warning for one in found if one.warning):
        warnings.warn(note, TruthsetWarning, stacklevel=3)
    return found


def estimates(
    evaluation: Evaluation, wanted: Sequence[MetricKey], bootstrap: Bootstrap
) -> list[Estimate]:
    """Several numbers from the same draws."""
    subject, units = as_drawn(evaluation), bootstrap.units(evaluation)
    values = [value_of(subject, one) for one in wanted]
    found: Sequence[Interval | None] = [None] * len(values)
    if can_be_drawn(units) and any(value is not None for value in values):
        with Activity("resampling", bootstrap.draws, shown=bootstrap.progress) as activity:
            found = bootstrap.intervals(meter_of(subject, wanted), units, values, activity)
    if subject is not evaluation:  # A metric of a workflow's whole suite cannot be resampled.
        pairs = zip(wanted, values, strict=True)
        values = [value_of(evaluation, one) if value is None else value for one, value in pairs]
    return [_estimate(subject, *one) for one in zip(wanted, values, found, strict=True)]


def _estimate(
    evaluation: Evaluation, wanted: MetricKey, value: float | None, ends: Interval | None
) -> Estimate:
    if value is None or ends is None:
        return Estimate(value, None, None)
    if bias := bias_of(evaluation, wanted, value):
        return Estimate(value, max(ends[0] - bias.size, 0.0), ends[1], bias.warning)
    return Estimate(value, *ends)
