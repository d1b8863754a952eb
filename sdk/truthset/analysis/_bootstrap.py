"""Seeded draws of samples, and the interval that a number's values in them give."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from truthset._progress import Activity
from truthset._results.evaluation import Evaluation
from truthset.analysis._measuring import Meter, rows_of
from truthset_schemas.errors import InputError, checked_count, shown
from truthset_schemas.native import FloatGrid, Floats, IntGrid, Ints

Interval = tuple[float, float]

_FEWEST_DRAWS = 20
_DRAWS_PER_JOB, _WEIGHTS_PER_JOB = 25, 1_000_000
# A metric such as mAP reads high on few samples, by about twice as much as the draws show.
_BIAS_FACTOR = 2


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
        step = max(1, min(_DRAWS_PER_JOB, _WEIGHTS_PER_JOB // len(units)))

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
        times = [np.bincount(random.integers(0, size, size), minlength=size) for _ in range(count)]
        return np.array(times, np.int64).take(units, axis=1)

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
        drawn, size = self.run(meter, units, activity), int(units.max()) + 1
        found = []
        for value, column in zip(values, drawn.T, strict=True):
            ends = interval_of(value, column, size, self.confidence, of_differences)
            if ends and not of_differences:
                ends = _as_a_share(ends, value, column, size, self.confidence)
            found.append(ends)
        return found


def renumbered(units: Ints) -> Ints:
    """The same groups, counted from 0 with no gaps."""
    return np.unique(units, return_inverse=True)[1]


def can_be_drawn(units: Ints) -> bool:
    """One group says nothing of how groups differ."""
    return bool(units.any())


def interval_of(
    value: float | None, drawn: Floats, size: int, confidence: float, is_a_difference: bool
) -> Interval | None:
    """Percentiles of draws of `size` groups, corrected for few groups, for skew and for bias."""
    from scipy.special import stdtrit

    defined = drawn[~np.isnan(drawn)]
    if value is None or 2 * len(defined) < len(drawn):
        return None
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


def _as_a_share(
    ends: Interval, value: float | None, drawn: Floats, size: int, confidence: float
) -> Interval:
    """Keep within 0 and 1 if the draws do. A perfect record gets the exact binomial bound."""
    (low, high), least, most = ends, np.nanmin(drawn), np.nanmax(drawn)
    if low == high and isinstance(value, float) and value in (0, 1):
        doubt = 1 - ((1 - confidence) / 2) ** (1 / size)
        return (1 - doubt, 1.0) if value else (0.0, doubt)
    assert value is not None
    return (
        max(low, 0.0) if min(least, value) >= 0 else low,
        min(high, 1.0) if max(most, value) <= 1 else high,
    )
