"""The cluster bootstrap, and percentile intervals with small-sample corrections."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._metrics import rows_of
from truthset.analysis._statistics import Statistic
from truthset_evaluators.resampling import count_draws
from truthset_native import FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.errors import InputError
from truthset_schemas.settings import COUNT_FROM_ZERO, Setting

Interval = tuple[float, float]

BOOTSTRAP_SETTINGS = {
    "draws": Setting(int, "a whole number from 20 up", ge=20),
    "confidence": Setting(float, "a number between 0 and 1, such as 0.95", gt=0, lt=1),
    "seed": COUNT_FROM_ZERO,
}

_DRAWS_PER_JOB, _WEIGHTS_PER_JOB = 25, 1_000_000
# The small-sample bias of a metric such as mAP is about twice its bootstrap bias.
_BIAS_FACTOR = 2
# Five groups all fall on one side of the truth with probability 1/16, which is over 5%.
_MIN_GROUPS = 6
_MAX_UNDEFINED, _BLOCKS, _CHECKS = 0.1, 100, 200


@dataclass(frozen=True)
class Bootstrap:
    """The settings of a bootstrap. Samples that share a value of `group_by` are drawn together."""

    group_by: str | None = None
    draws: int = 1000
    confidence: float = 0.95
    seed: int = 0
    progress: bool = True

    def groups(self, evaluation: Evaluation) -> Ints:
        """Return each sample's group number. A sample with no value is a group of its own."""
        rows = rows_of(evaluation)
        group_ids, seen = np.arange(len(rows)), np.zeros(len(rows), np.bool_)
        for value, part in {} if self.group_by is None else evaluation.by(self.group_by).items():
            positions = np.searchsorted(rows, rows_of(part))
            if seen[positions].any():
                raise InputError(
                    f"samples cannot be grouped by {self.group_by!r}: some have several values"
                )
            seen[positions] = True
            if value is not None:
                group_ids[positions] = positions[0]
        return np.unique(group_ids, return_inverse=True)[1]

    def replicates(self, statistic: Statistic, groups: Ints, activity: Activity) -> FloatGrid:
        """Return the statistic of each draw, with shape (n_draws, n_metrics)."""
        step = _draws_per_job(groups)

        def run_job(start: int) -> FloatGrid:
            weights = self.weights(groups, start, min(step, self.draws - start))
            values = statistic.compute(weights)
            activity.done += len(weights)
            return values

        return np.vstack(statistic.map(run_job, range(0, self.draws, step)))

    def weights(self, groups: Ints, start: int, count: int) -> IntGrid:
        """Return how often each sample occurs in `count` draws, starting at draw `start`."""
        n_groups = int(groups.max()) + 1
        # The suffix keeps this stream independent of a user's that has the same seed.
        rng = np.random.default_rng([self.seed, start, *b"draws"])
        counts = np.zeros((count, n_groups), np.int64)
        for row in counts:
            count_draws(rng.integers(0, n_groups, n_groups), row)
        is_ungrouped = np.array_equal(groups, np.arange(n_groups))
        return counts if is_ungrouped else counts.take(groups, axis=1)

    def intervals(
        self,
        statistic: Statistic,
        groups: Ints,
        values: Sequence[float | None],
        activity: Activity,
        *,
        of_differences: bool = False,
    ) -> list[Interval | None]:
        """Return a confidence interval for each of the statistic's `values`, or None."""
        replicates = self.replicates(statistic, groups, activity)
        sizes = self._effective_sizes(statistic, groups, replicates).tolist()
        columns = np.ascontiguousarray(replicates.T)
        return [
            None if value is None else self._interval(value, column, n_groups, of_differences)
            for value, column, n_groups in zip(values, columns, sizes, strict=True)
        ]

    def _interval(
        self, value: float, replicates: Floats, n_groups: int, is_difference: bool
    ) -> Interval | None:
        defined = replicates[~np.isnan(replicates)]
        if n_groups < 2 or len(defined) < (1 - _MAX_UNDEFINED) * len(replicates):
            return None
        is_constant = bool((defined == value).all())
        if is_difference and is_constant and value == 0:
            return 0.0, 0.0
        # A proportion at either extreme in every draw gets the Clopper-Pearson bound.
        minimum = -1.0 if is_difference else 0.0
        is_extreme = is_constant and isinstance(value, float) and value in (minimum, 1)
        if n_groups < _MIN_GROUPS and (is_difference or not is_extreme):
            return None
        if is_extreme:
            width = (1 - minimum) * (1 - ((1 - self.confidence) / 2) ** (1 / n_groups))
            return (1 - width, 1.0) if value == 1 else (minimum, minimum + width)
        low, high = _percentile_interval(value, defined, n_groups, self.confidence, is_difference)
        if is_difference:
            return low, high
        return (  # Keep a proportion within [0, 1].
            max(low, 0.0) if min(defined.min(), value) >= 0 else low,
            min(high, 1.0) if max(defined.max(), value) <= 1 else high,
        )

    def _effective_sizes(self, statistic: Statistic, groups: Ints, replicates: FloatGrid) -> Ints:
        """Estimate the number of groups that each metric depends on.

        For a class's recall, those are the groups that contain the class. The groups are split
        into random blocks. If a metric is undefined without the blocks that define it on their
        own, it depends only on those. Otherwise it depends on all.
        """
        n_groups = int(groups.max()) + 1
        sizes = np.full(replicates.shape[1], n_groups)
        is_degenerate = np.isnan(replicates).any(axis=0) | (replicates == replicates[0]).all(axis=0)
        if not (statistic.is_vectorized or is_degenerate.any()):
            return sizes  # A user's `aggregate` may fail on tiny subsets.
        count, step = min(n_groups, _BLOCKS), _draws_per_job(groups)
        blocks = (
            np.random.default_rng([self.seed, *b"blocks"]).permutation(n_groups)[groups] % count
        )

        def is_defined(kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
            jobs = [kept[start : start + step] for start in range(0, len(kept), step)]
            rows = statistic.map(lambda job: statistic.compute(job.take(blocks, axis=1) * 1), jobs)
            return ~np.isnan(np.vstack(rows))

        def dependent_among(metrics: Ints) -> Ints:
            complements, positions = np.unique(~defined_alone[metrics], axis=0, return_inverse=True)
            found: Ints = metrics[~is_defined(complements)[positions.ravel(), metrics]]
            return found

        defined_alone = is_defined(np.eye(count, dtype=np.bool_)).T
        if len(partial := np.flatnonzero(defined_alone.any(axis=1) & ~defined_alone.all(axis=1))):
            # Each check computes all the metrics. So if a spread of them passes, so do the rest.
            spread = partial[np.unique(np.linspace(0, len(partial) - 1, _CHECKS).astype(np.int64))]
            dependent = dependent_among(spread)
            if len(spread) < len(partial):
                dependent = partial if len(dependent) == len(spread) else dependent_among(partial)
            # Estimate from the empty blocks, since a block may hold several such groups.
            empty_fraction = 1 - defined_alone[dependent].mean(axis=1)
            sizes[dependent] = np.rint(n_groups * (1 - empty_fraction ** (count / n_groups)))
        return sizes


def _draws_per_job(groups: Ints) -> int:
    return max(1, min(_DRAWS_PER_JOB, _WEIGHTS_PER_JOB // len(groups)))


def _percentile_interval(
    value: float, defined: Floats, n_groups: int, confidence: float, is_difference: bool
) -> Interval:
    """Return the percentile interval, corrected for few groups, skewness and bias."""
    from scipy.special import stdtrit

    dof = n_groups - 1
    critical = float(stdtrit(dof, (1 + confidence) / 2)) * math.sqrt(n_groups / dof)
    skew, shifts = 0.0, [0.0]
    if np.isfinite(defined).all() and (std := float(defined.std())) > 1e-12 * abs(value):
        mean = float(defined.mean())
        standardized = (defined - mean) / std
        skew = float(np.mean(standardized * standardized * standardized)) / 6
        bias, noise = mean - value, 3 * std / math.sqrt(len(defined))
        if abs(bias) > noise:  # Recentre, and extend towards the population's value.
            shifts = [bias, bias * (1 + _BIAS_FACTOR)]
    # BCa levels, with z0 and the acceleration both set to skewness / 6, as they are for a mean.
    levels = [skew + (skew + z) / max(1 - skew * (skew + z), 1e-9) for z in (-critical, critical)]
    if is_difference:  # Only widen: a few changes in one direction would look like skew.
        levels = [min(levels[0], -critical), max(levels[1], critical)]
    below, above = map(NormalDist().cdf, levels)
    ascending, last = np.sort(defined), len(defined) - 1
    low = float(ascending[math.floor(below * last)]) - max(shifts)
    high = float(ascending[math.ceil(above * last)]) - min(shifts)
    return min(low, float(value)), max(high, float(value))
