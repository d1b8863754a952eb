"""Bootstrap confidence intervals for metrics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import BOOTSTRAP_SETTINGS, Bootstrap, Interval
from truthset.analysis._metrics import (
    as_subset,
    has_matches,
    match_rows,
    measure_of,
    metric_names,
    metric_value,
    require_evaluation,
    resolve_metric,
    rows_of,
    run_results,
    warn_caller,
)
from truthset.analysis._statistics import make_statistic
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.measures.definitions import AveragePrecision, Computed
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.settings import validate_settings

# With a larger fraction of rare classes, intervals under-covered the true mAP in simulations.
_RARE_BELOW, _MAX_RARE_FRACTION = 10, 1 / 3
_BIAS_OF_ONE_SAMPLE = 0.5  # Times AP (1 - AP), as fitted to simulated detectors.


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and the bounds of its confidence interval.

    The bounds are None if the metric depends on too few samples or groups. `warning` says why the
    interval is only approximate, if it is.
    """

    value: float | None
    low: float | None
    high: float | None
    warning: str | None = None

    @property
    def interval(self) -> Interval | None:
        """`(low, high)`, or None if there is no interval."""
        return None if self.low is None or self.high is None else (self.low, self.high)


@validate_settings(**BOOTSTRAP_SETTINGS)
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

    Returns an `Estimate` with a bias-corrected percentile interval. Raises `NotFoundError` for an
    unknown metric or class, and `UsageError` if the metric needs a custom evaluator that is
    missing.

    Parameters
    ----------
    metric
        A name in the evaluation's `metrics`, or `metrics.x` for the mean of a per-sample metric.
        By default, the evaluation's score.
    label
        Take the metric of this class.
    group_by
        A field or SQL expression, as in `Evaluation.by`. Samples with the same value, such as the
        frames of one video, are resampled together.
    draws, confidence, seed
        The number of bootstrap draws, the confidence level, and the random seed.
    progress
        Whether to report the progress of long work on standard error.

    Examples
    --------
    >>> interval(evaluation, "map_50", group_by="video").interval  # doctest: +SKIP
    """
    require_evaluation("interval: evaluation", evaluation)
    key = resolve_metric(evaluation, metric, label)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    return _with_warnings(estimate_metrics(evaluation, [key], bootstrap))[0]


@validate_settings(**BOOTSTRAP_SETTINGS)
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
    """Return a dict of `interval`'s result for several metrics, by default all, in one pass."""
    require_evaluation("intervals: evaluation", evaluation)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    if metrics is None:
        metrics = metric_names(evaluation, None if label is None else str(label))
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    keys = [resolve_metric(evaluation, name, label) for name in names]
    estimates = _with_warnings(estimate_metrics(evaluation, keys, bootstrap))
    return dict(zip(names, estimates, strict=True))


def _with_warnings(estimates: list[Estimate]) -> list[Estimate]:
    warn_caller(*dict.fromkeys(estimate.warning for estimate in estimates if estimate.warning))
    return estimates


def estimate_metrics(
    evaluation: Evaluation, keys: Sequence[MetricKey], bootstrap: Bootstrap
) -> list[Estimate]:
    """Estimate several metrics from the same draws."""
    subset, groups = as_subset(evaluation), bootstrap.groups(evaluation)
    values = [metric_value(subset, key) for key in keys]
    bounds: Sequence[Interval | None] = [None] * len(values)
    if groups.max(initial=0) > 0 and any(value is not None for value in values):
        with Activity("resampling", bootstrap.draws, shown=bootstrap.progress) as activity:
            bounds = bootstrap.intervals(make_statistic(subset, keys), groups, values, activity)
    if subset is not evaluation:  # A metric of a workflow's whole suite cannot be resampled.
        pairs = zip(keys, values, strict=True)
        values = [metric_value(evaluation, key) if value is None else value for key, value in pairs]
    return [_estimate(subset, *row) for row in zip(keys, values, bounds, strict=True)]


def _estimate(
    evaluation: Evaluation, key: MetricKey, value: float | None, ends: Interval | None
) -> Estimate:
    """Allow for the upward bias of average precision on rare classes, which no draw shows."""
    if value is None or ends is None:
        return Estimate(value, None, None)
    if not (_is_average_precision(evaluation, key) and 0 <= value <= 1):
        return Estimate(value, *ends)
    counts = samples_by_class(evaluation, key.label)
    if (rare := np.count_nonzero(counts < _RARE_BELOW)) <= _MAX_RARE_FRACTION * len(counts):
        return Estimate(value, *ends)
    bias = _BIAS_OF_ONE_SAMPLE * value * (1 - value) * float(np.mean(1 / counts))
    classes = f"{rare:,} of {len(counts):,} classes are" if len(counts) > 1 else "the class is"
    warning = (
        f"{classes} in fewer than {_RARE_BELOW} samples, so average precision reads higher than "
        "on a larger test set, and its interval is rough"
    )
    return Estimate(value, max(ends[0] - bias, 0.0), ends[1], warning)


def _is_average_precision(evaluation: Evaluation, key: MetricKey) -> bool:
    """Whether it is one class's average precision, or the mean of all classes'."""
    measure = measure_of(evaluation, key.name)
    if isinstance(measure, AveragePrecision):
        return measure.average == "macro" or key.label is not None
    return isinstance(measure, Computed) and measure.is_average_precision


def samples_by_class(evaluation: Evaluation, label: str | None = None) -> Ints:
    """Count the samples that contain each true class that occurs, or only the class `label`."""
    results = run_results(evaluation)
    if not has_matches(evaluation):
        return np.zeros(0, np.int64)
    labels = results.matches.fields()["target_label"].array
    codes, names = arrays.codes_of(labels)
    is_true = has_status(results, "matched", "false_negative") & (codes >= 0)
    if label is not None:
        is_true &= arrays.is_among(labels, label)
    matches, owners = match_rows(results, rows_of(evaluation))
    pairs = np.unique((owners * len(names) + codes[matches])[is_true[matches]])
    return np.unique(pairs % max(len(names), 1), return_counts=True)[1]
