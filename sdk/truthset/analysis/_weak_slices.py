"""Finds the slices on which a model is significantly worse than on random subsets."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import BOOTSTRAP_SETTINGS, Bootstrap, Interval
from truthset.analysis._conditions import candidate_conditions, slice_fields
from truthset.analysis._directions import direction_of
from truthset.analysis._intervals import estimate_metrics, samples_by_class
from truthset.analysis._metrics import (
    SCORE,
    as_subset,
    has_matches,
    metric_value,
    metric_value_or_none,
    per_class_metric,
    require_evaluation,
    resolve_metric,
    rows_of,
    run_results,
    sample_column,
    subset_of,
    warn_caller,
)
from truthset.analysis._permutation_test import quantize
from truthset.analysis._slice_search import SliceSearch, Terms
from truthset.analysis._statistics import Statistic, make_statistic
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.resampling import MetricKey
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError
from truthset_schemas.settings import COUNT, Setting, validate_settings

# Small blocks even out the influence of rare classes, and only large ones reveal rare events.
_BLOCK_SIZES, _BLOCK_SIZES_IF_SLOW = (32, 256), (48,)
_MIN_FOUND = 20  # Find at least this many: the most significant may not be the most important.
_TOLERANCE = 1e-12
_SUBSETS, _MIN_FRACTION_BETTER = 100, 0.9
_STANDARD_ERRORS = 2
_MIN_SAMPLES = Setting(int, "a whole number from 2 up", ge=2)


@dataclass(frozen=True)
class WeakSlice:
    """Samples on which a model is worse than on others.

    Attributes
    ----------
    where
        SQL that `Evaluation.where` takes.
    samples, value, interval
        The number of samples, their metric, and its confidence interval.
    expected
        The metric's mean on random subsets of that size, to compare `value` with.
    warning
        Why the interval is only approximate, if it is.
    """

    where: str
    samples: int
    value: float
    interval: Interval | None
    expected: float
    warning: str | None = None


@validate_settings(**BOOTSTRAP_SETTINGS, min_samples=_MIN_SAMPLES, limit=COUNT)
def weak_slices(
    evaluation: Evaluation,
    metric: str | None = None,
    *,
    label: str | None = None,
    fields: str | Iterable[str] | None = None,
    min_samples: int = 10,
    limit: int = 10,
    lower_is_better: bool | None = None,
    group_by: str | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: bool = True,
) -> list[WeakSlice]:
    """Search field values, ranges and pairs of them for the slices where a model is worst.

    Each slice gets a permutation test, with a Bonferroni correction. If no field is related to the
    results, the probability of reporting any slice is at most `1 - confidence`.

    Returns a list of `WeakSlice`, the most important first, without near-duplicates. Raises
    `InputError` if the metric is unknown or undefined, or a field cannot be sliced on.

    Parameters
    ----------
    fields
        Names or SQL expressions. By default, all the fields of the samples and the ground truth.
    min_samples, limit
        The minimum size of a slice, and the maximum number of slices to return.
    lower_is_better
        As for `compare`.
    metric, label, group_by, draws, confidence, seed, progress
        As for `interval`.

    Examples
    --------
    >>> worst = evaluation.where(weak_slices(evaluation)[0].where)  # doctest: +SKIP
    """
    require_evaluation("weak_slices: evaluation", evaluation)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    key = resolve_metric(evaluation, metric, label)
    is_lower, direction_warnings = direction_of(key.name, lower_is_better, evaluation)
    warn_caller(*direction_warnings)
    sign = -1 if is_lower else 1
    subset, groups = as_subset(evaluation), bootstrap.groups(evaluation)
    if metric_value(subset, key) is None:
        raise InputError(
            f"{key.name} is undefined on these {len(evaluation):,} samples of "
            f"{evaluation.model!r}, so no slice of them can be weak"
        )
    chosen = [fields] if isinstance(fields, str) else None if fields is None else list(fields)
    conditions = [
        condition
        for field in slice_fields(subset, chosen)
        for condition in candidate_conditions(field, min_samples)
    ]
    if not conditions:
        return []

    scorer = _SliceScorer(subset, key, sign, seed)
    scores = quantize(scorer.influences(progress))
    with Activity("searching", shown=progress):
        alpha = 1 - confidence
        search = SliceSearch(conditions, scores, groups, scorer.n_objects, min_samples, alpha)
        slices = list(itertools.islice(search.find(scorer.shortfall_of), max(limit, _MIN_FOUND)))
    ranked = sorted((scorer.confirmed[terms] for terms in slices), key=_importance, reverse=True)
    estimates = (estimate_metrics(subset.where(weak.where), [key], bootstrap)[0] for weak in ranked)
    return [
        replace(weak, interval=estimate.interval, warning=estimate.warning)
        for weak, estimate in zip(ranked[:limit], estimates, strict=False)
    ]


def _importance(weak: WeakSlice) -> float:
    """A slice with 16 times the samples ranks the same with half the shortfall."""
    return float(abs(weak.expected - weak.value) * weak.samples**0.25)


class _SliceScorer:
    """Computes the metric on subsets. Multiplying it by `sign` makes higher values better."""

    def __init__(self, evaluation: Evaluation, key: MetricKey, sign: int, seed: int) -> None:
        self._evaluation, self._key, self._sign = evaluation, key, sign
        # The suffix keeps this stream independent of a user's that has the same seed.
        self._rng = np.random.default_rng([seed, *b"weak slices"])
        self.confirmed: dict[Terms, WeakSlice] = {}

    @cached_property
    def _statistic(self) -> Statistic:
        return make_statistic(self._evaluation, [self._key])

    def influences(self, progress: bool) -> Floats:
        """Estimate how much each sample improves the metric, independently of its fields."""
        sizes = _BLOCK_SIZES if self._statistic.is_vectorized else _BLOCK_SIZES_IF_SLOW
        total = np.zeros(len(self._evaluation))
        with Activity("weighing samples", len(sizes) * len(total), shown=progress) as activity:
            for size in sizes:
                influence = self._jackknife(size, activity)
                largest = np.abs(influence[np.isfinite(influence)]).max(initial=0) or 1
                influence = np.nan_to_num(influence / largest, posinf=1, neginf=-1)
                influence -= influence.mean()
                total += influence / max(influence.std(), 1e-6)
        # Influence has a larger variance in samples with more objects.
        scaled: Floats = self._sign * total / np.sqrt(np.maximum(self.n_objects, 1))
        return scaled

    def _jackknife(self, size: int, activity: Activity) -> Floats:
        """Return each sample's leave-one-out effect on the metric of a random block of samples."""
        rows, overall = rows_of(self._evaluation), metric_value(self._evaluation, self._key)
        blocks = np.array_split(self._rng.permutation(len(rows)), -(-len(rows) // size))
        influence = np.zeros(len(rows))

        def leave_each_out(block: Ints) -> None:
            statistic = make_statistic(subset_of(self._evaluation, rows[block]), [self._key])
            values = statistic.compute(1 - np.eye(len(block) + 1, len(block), dtype=np.int64))[:, 0]
            # If the metric is undefined without a sample, use its value on all samples.
            without = np.where(np.isnan(values[:-1]), np.float64(overall or 0), values[:-1])
            with np.errstate(invalid="ignore"):
                is_same = np.isclose(without, values[-1], rtol=_TOLERANCE, atol=0)
                influence[block] = np.where(is_same, 0, values[-1] - without)
            activity.done += len(block)

        self._statistic.map(leave_each_out, map(np.sort, blocks))
        return influence

    @cached_property
    def n_objects(self) -> Ints:
        """The number of true objects in each sample."""
        results, rows = run_results(self._evaluation), rows_of(self._evaluation)
        if not has_matches(self._evaluation):
            return np.zeros(len(rows), np.int64)
        is_target = has_status(results, "matched", "false_negative")
        counts: Ints = np.diff(arrays.offsets_of(is_target)[results.match_offsets])[rows]
        return counts

    def _is_single_class_artefact(self, part: Evaluation) -> bool:
        """Whether a slice has one class and normal sample scores. Any macro F1 is low there."""
        whole, scores = self._evaluation, sample_column(self._evaluation, SCORE)
        if scores is None or self._key.label or not per_class_metric(whole, self._key.name):
            return False
        if len(samples_by_class(part)) != 1 or len(samples_by_class(whole)) == 1:
            return False
        inside, overall = (scores[rows_of(subset)] for subset in (part, whole))
        inside, overall = inside[~np.isnan(inside)], overall[~np.isnan(overall)]
        if not len(inside):
            return False
        standard_error = overall.std() * np.sqrt(1 / len(inside) - 1 / len(overall))
        return bool(overall.mean() - inside.mean() < _STANDARD_ERRORS * standard_error)

    def shortfall_of(self, terms: Terms) -> float:
        """Return how much worse a slice is than random subsets of its size, which share its bias.

        It is 0 unless most of those subsets are better.
        """
        where = " AND ".join(term.sql for term in terms)
        part = self._evaluation.where(where)
        value = metric_value_or_none(part, self._key)
        if value is None or self._is_single_class_artefact(part):
            return 0
        indicator = (np.arange(len(self._evaluation)) < len(part)).astype(np.int64)
        subsets = (self._rng.permutation(indicator)[None] for _ in range(_SUBSETS))
        null_values = np.array([self._statistic.compute(weights)[0, 0] for weights in subsets])
        null_values = null_values[~np.isnan(null_values)]
        # Ties count half, since small subsets often share the worst possible value.
        is_better = (np.sign(self._sign * np.nan_to_num(null_values - value)) + 1) / 2
        if not len(null_values) or is_better.mean() < _MIN_FRACTION_BETTER:
            return 0
        self.confirmed[terms] = WeakSlice(where, len(part), value, None, float(null_values.mean()))
        return self._sign * (float(null_values.mean()) - value)
