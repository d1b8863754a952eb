"""Seeded draws of samples, and the interval that a number's values in them give."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._measuring import Meter, rows_of
from truthset_evaluators.resampling import count_draws
from truthset_native import FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.errors import InputError, checked_count, shown

Interval = tuple[float, float]

_FEWEST_DRAWS = 20
_DRAWS_PER_JOB, _WEIGHTS_PER_JOB = 25, 1_000_000
# A metric such as mAP reads high on few samples, by about twice as much as the draws show.
_BIAS_FACTOR = 2
# Five groups all err on the same side once in 16 times, which is too often for a 95% interval.
_FEWEST_GROUPS = 6
_MOST_UNDEFINED, _BLOCKS = 0.1, 100


@dataclass(frozen=True)
class Bootstrap:
    """How to draw, and how sure an interval is to be."""

    group_by: str | None = None
    draws: int = 1000
    confidence: float = 0.95
    seed: int = 0
    progress: bool = True

    def __post_init__(self) -> None:
        checked_count("draws", self.draws, _FEWEST_DRAWS)
        checked_count("seed", self.seed, 0)
        if not (isinstance(self.confidence, numbers.Real) and 0 < float(self.confidence) < 1):
            raise InputError(
                f"confidence cannot be {shown(self.confidence)}: it takes a number between 0 and "
                "1, such as 0.95"
            )

    def units(self, evaluation: Evaluation) -> Ints:
        """Each sample's group, counted from 0. One with no value is a group of its own."""
        rows = rows_of(evaluation)
        firsts, seen = np.arange(len(rows)), np.zeros(len(rows), np.bool_)
        for value, part in {} if self.group_by is None else evaluation.by(self.group_by).items():
            places = np.searchsorted(rows, rows_of(part))
            if seen[places].any():
                raise InputError(
                    f"samples cannot be grouped by {self.group_by!r}: some have several values"
                )
            seen[places] = True
            if value is not None:
                firsts[places] = places[0]
        return renumbered(firsts)

    def run(self, meter: Meter, units: Ints, activity: Activity) -> FloatGrid:
        """A row of the meter's numbers for each draw."""
        step = _draws_per_job(units)

        def measure(start: int) -> FloatGrid:
            weights = self.weights(units, start, min(step, self.draws - start))
            found = meter.measure(weights)
            activity.done += len(weights)
            return found

        return np.vstack(meter.each(measure, range(0, self.draws, step)))

    def weights(self, units: Ints, start: int, count: int) -> IntGrid:
        """How often each sample is in some draws, each of as many groups as there are."""
        size = int(units.max()) + 1
        random = np.random.default_rng([self.seed, start, *b"draws"])  # Not a user's own stream.
        times = np.zeros((count, size), np.int64)
        for row in times:
            count_draws(random.integers(0, size, size), row)
        return times if np.array_equal(units, np.arange(size)) else times.take(units, axis=1)

    def intervals(
        self,
        meter: Meter,
        units: Ints,
        values: Sequence[float | None],
        activity: Activity,
        *,
        of_differences: bool = False,
    ) -> list[Interval | None]:
        """An interval around each of the meter's numbers."""
        drawn = self.run(meter, units, activity)
        sizes = self._bearing(meter, units, drawn).tolist()
        return [
            None if value is None else self._interval(value, column, size, of_differences)
            for value, column, size in zip(values, drawn.T, sizes, strict=True)
        ]

    def _interval(
        self, value: float, drawn: Floats, size: int, is_a_difference: bool
    ) -> Interval | None:
        defined = drawn[~np.isnan(drawn)]
        if size < 2 or len(defined) < (1 - _MOST_UNDEFINED) * len(drawn):
            return None
        is_constant = bool((defined == value).all())
        if is_a_difference and is_constant and value == 0:
            return 0.0, 0.0
        # A perfect record, or a change from none to all, gets the exact binomial bound.
        least = -1.0 if is_a_difference else 0.0
        is_extreme = is_constant and isinstance(value, float) and value in (least, 1)
        if size < _FEWEST_GROUPS and (is_a_difference or not is_extreme):
            return None
        if is_extreme:
            doubt = (1 - least) * (1 - ((1 - self.confidence) / 2) ** (1 / size))
            return (1 - doubt, 1.0) if value == 1 else (least, least + doubt)
        low, high = interval_of(value, defined, size, self.confidence, is_a_difference)
        if is_a_difference:
            return low, high
        return (  # What is a share in every draw stays one.
            max(low, 0.0) if min(defined.min(), value) >= 0 else low,
            min(high, 1.0) if max(defined.max(), value) <= 1 else high,
        )

    def _bearing(self, meter: Meter, units: Ints, drawn: FloatGrid) -> Ints:
        """About how many groups bear on each number, as those that hold a class do on its recall.

        The groups are dealt into blocks. If a number is undefined without the blocks that define
        it on their own, it rests on those. Otherwise, it rests on all.
        """
        size = int(units.max()) + 1
        sizes = np.full(drawn.shape[1], size)
        is_odd = np.isnan(drawn).any(axis=0) | (drawn == drawn[0]).all(axis=0)
        if not (meter.is_built_in or is_odd.any()):  # Spare a user's code such small subsets.
            return sizes
        count, step = min(size, _BLOCKS), _draws_per_job(units)
        blocks = np.random.default_rng([self.seed, *b"blocks"]).permutation(size)[units] % count

        def is_defined(kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
            jobs = [kept[start : start + step] for start in range(0, len(kept), step)]
            found = meter.each(lambda job: meter.measure(job.take(blocks, axis=1) * 1), jobs)
            return ~np.isnan(np.vstack(found))

        alone = is_defined(np.eye(count, dtype=np.bool_)).T
        if len(partial := np.flatnonzero(alone.any(axis=1) & ~alone.all(axis=1))):
            others, places = np.unique(~alone[partial], axis=0, return_inverse=True)
            resting = partial[~is_defined(others)[places.ravel(), partial]]
            empty = 1 - alone[resting].mean(axis=1)  # A block may hold several that bear.
            sizes[resting] = np.rint(size * (1 - empty ** (count / size)))
        return sizes


def _draws_per_job(units: Ints) -> int:
    return max(1, min(_DRAWS_PER_JOB, _WEIGHTS_PER_JOB // len(units)))


def renumbered(units: Ints) -> Ints:
    """The same groups, counted from 0 with no gaps."""
    return np.unique(units, return_inverse=True)[1]


def can_be_drawn(units: Ints) -> bool:
    """One group says nothing of how groups differ."""
    return bool(units.any())


def interval_of(
    value: float, defined: Floats, size: int, confidence: float, is_a_difference: bool
) -> Interval:
    """Percentiles of draws of `size` groups, corrected for few groups, for skew and for bias."""
    from scipy.special import stdtrit

    reach = float(stdtrit(size - 1, (1 + confidence) / 2)) * math.sqrt(size / (size - 1))
    skew, shifts = 0.0, [0.0]
    if np.isfinite(defined).all() and (spread := float(defined.std())) > 1e-12 * abs(value):
        skew = float(np.mean(((defined - defined.mean()) / spread) ** 3)) / 6
        bias, noise = float(defined.mean()) - value, 3 * spread / math.sqrt(len(defined))
        if abs(bias) > noise:  # Back to the value, and on to that of endless samples.
            shifts = [bias, bias * (1 + _BIAS_FACTOR)]
    # BCa's levels, with both of its constants taken from the skew, as they are for a mean.
    ends = [skew + (skew + z) / max(1 - skew * (skew + z), 1e-9) for z in (-reach, reach)]
    if is_a_difference:  # A few changes that happen to go one way look like skew.
        ends = [min(ends[0], -reach), max(ends[1], reach)]
    below, above = map(NormalDist().cdf, ends)
    low = float(np.quantile(defined, below, method="lower")) - max(shifts)
    high = float(np.quantile(defined, above, method="higher")) - min(shifts)
    return min(low, float(value)), max(high, float(value))
