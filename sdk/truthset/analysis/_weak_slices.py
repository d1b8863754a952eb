"""Where a model is worse than chance would have it."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._io.progress import Activity
from truthset.analysis._bootstrap import Bootstrap, Interval
from truthset.analysis._conditions import conditions_of
from truthset.analysis._directions import direction_of
from truthset.analysis._fields import fields_of
from truthset.analysis._intervals import estimates
from truthset.analysis._measuring import (
    SCORE,
    Meter,
    as_drawn,
    checked_evaluation,
    class_metric,
    meter_of,
    part_of,
    resolved,
    rows_of,
    sample_column,
    value_if_any,
    value_of,
    whole_of,
)
from truthset.analysis._permutation_test import graded
from truthset.analysis._rare_classes import samples_by_class
from truthset.analysis._search import Search, Terms
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.resampling import MetricKey
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, TruthsetWarning, checked_count

# A rare class sways a small block less unevenly, and a rare event shows only in a large one.
_BLOCKS, _BLOCKS_FOR_USERS_CODE = (32, 256), (48,)
_SOUGHT = 20  # However few are asked for, since the surest may not be the most important.
_ROUNDING = 1e-12
_SUBSETS, _SHARE_TO_BE_WORSE_THAN = 100, 0.9
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class WeakSlice:
    """Samples on which a model is worse than on others.

    Attributes
    ----------
    where
        SQL that `Evaluation.where` takes.
    samples, value, interval
        How many samples that is, their metric, and its confidence interval.
    expected
        The metric's mean on random subsets of that size. It is what `value` falls short of.
    warning
        Why the interval is only rough, if it is.
    """

    where: str
    samples: int
    value: float
    interval: Interval | None
    expected: float
    warning: str | None = None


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
    """Search values of fields, ranges and pairs of them for where a model is worst.

    The most important slice is first, and near-duplicates are left out. If no field bears on the
    results, the chance of any finding is at most `1 - confidence`.

    Parameters
    ----------
    fields
        Names or SQL expressions. By default, all the fields of the samples and the ground truth.
    min_samples, limit
        The size of the smallest slice, and the most slices to return.
    lower_is_better
        As for `compare`.
    metric, label, group_by, draws, confidence, seed, progress
        As for `interval`.
    """
    checked_evaluation("weak_slices: evaluation", evaluation)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress)
    fewest, limit = checked_count("min_samples", min_samples, 2), checked_count("limit", limit)
    wanted = resolved(evaluation, metric, label)
    is_lower, assumed = direction_of(wanted.name, lower_is_better, evaluation)
    for note in assumed:
        warnings.warn(note, TruthsetWarning, stacklevel=2)
    sign = -1 if is_lower else 1
    subject, groups = as_drawn(evaluation), bootstrap.units(evaluation)
    if value_of(subject, wanted) is None:
        raise InputError(
            f"{wanted.name} is undefined on these {len(evaluation):,} samples of "
            f"{evaluation.model!r}, so no slice of them can be weak"
        )
    chosen = [fields] if isinstance(fields, str) else None if fields is None else list(fields)
    conditions = [
        one for field in fields_of(subject, chosen) for one in conditions_of(field, fewest)
    ]
    if not conditions:
        return []

    judge = _Judge(subject, wanted, sign, seed)
    grades = graded(judge.influences(progress))
    with Activity("searching", shown=progress):
        search = Search(conditions, grades, groups, judge.objects, fewest, 1 - confidence)
        found = list(itertools.islice(search.findings(judge.shortfall_of), max(limit, _SOUGHT)))
    weak = sorted((judge.confirmed[terms] for terms in found), key=_importance, reverse=True)
    measured = (estimates(subject.where(one.where), [wanted], bootstrap)[0] for one in weak)
    return [
        replace(one, interval=estimate.interval, warning=estimate.warning)
        for one, estimate in zip(weak[:limit], measured, strict=False)
    ]


def _importance(weak: WeakSlice) -> float:
    """A slice of 16 times the samples need fall only half as far short."""
    return float(abs(weak.expected - weak.value) * weak.samples**0.25)


class _Judge:
    """Puts questions to the metric itself. `sign` makes a higher number a better one."""

    def __init__(self, evaluation: Evaluation, wanted: MetricKey, sign: int, seed: int) -> None:
        self._evaluation, self._wanted, self._sign = evaluation, wanted, sign
        # A stream of its own: the same seed must not line it up with a user's random field.
        self._random = np.random.default_rng([seed, *b"weak slices"])
        self.confirmed: dict[Terms, WeakSlice] = {}

    @cached_property
    def _meter(self) -> Meter:
        return meter_of(self._evaluation, [self._wanted])

    def influences(self, progress: bool) -> Floats:
        """How much good each sample does the metric. The fields play no part in it."""
        sizes = _BLOCKS if self._meter.is_built_in else _BLOCKS_FOR_USERS_CODE
        total = np.zeros(len(self._evaluation))
        with Activity("weighing samples", len(sizes) * len(total), shown=progress) as activity:
            for size in sizes:
                found = self._left_out(size, activity)
                largest = np.abs(found[np.isfinite(found)]).max(initial=0) or 1
                found = np.nan_to_num(found / largest, posinf=1, neginf=-1)
                found -= found.mean()
                total += found / max(found.std(), 1e-6)
        # A sample with more objects has more sway, for good and for ill.
        evened: Floats = self._sign * total / np.sqrt(np.maximum(self.objects, 1))
        return evened

    def _left_out(self, size: int, activity: Activity) -> Floats:
        """How much higher the metric of a random block of samples is for holding each one."""
        rows, overall = rows_of(self._evaluation), value_of(self._evaluation, self._wanted)
        blocks = np.array_split(self._random.permutation(len(rows)), -(-len(rows) // size))
        found = np.zeros(len(rows))

        def leave_each_out(block: Ints) -> None:
            meter = meter_of(part_of(self._evaluation, rows[block]), [self._wanted])
            values = meter.measure(1 - np.eye(len(block) + 1, len(block), dtype=np.int64))[:, 0]
            # A sample that alone makes it defined is measured against the whole set.
            without = np.where(np.isnan(values[:-1]), np.float64(overall or 0), values[:-1])
            with np.errstate(invalid="ignore"):
                is_same = np.isclose(without, values[-1], rtol=_ROUNDING, atol=0)
                found[block] = np.where(is_same, 0, values[-1] - without)
            activity.done += len(block)

        self._meter.each(leave_each_out, map(np.sort, blocks))
        return found

    @cached_property
    def objects(self) -> Ints:
        """How many true objects each sample has."""
        whole, rows = whole_of(self._evaluation), rows_of(self._evaluation)
        if not whole.match_offsets[-1]:
            return np.zeros(len(rows), np.int64)
        is_target = has_status(whole, "matched", "false_negative")
        counts: Ints = np.diff(arrays.offsets_of(is_target)[whole.match_offsets])[rows]
        return counts

    def _is_only_one_sided(self, part: Evaluation) -> bool:
        """On one class alone, any model's macro F1 is low. So its samples must score low too."""
        whole, scores = self._evaluation, sample_column(self._evaluation, SCORE)
        if scores is None or self._wanted.label or not class_metric(whole, self._wanted.name):
            return False
        if len(samples_by_class(part)) != 1 or len(samples_by_class(whole)) == 1:
            return False
        own, every = (scores[rows_of(one)] for one in (part, whole))
        own, every = own[~np.isnan(own)], every[~np.isnan(every)]
        if not len(own):
            return False
        error = every.std() * np.sqrt(1 / len(own) - 1 / len(every))
        return bool(every.mean() - own.mean() < _STANDARD_ERRORS * error)

    def shortfall_of(self, terms: Terms) -> float:
        """From random subsets of its size, which share its bias, or 0 unless most are better."""
        where = " AND ".join(one.sql for one in terms)
        part = self._evaluation.where(where)
        if (value := value_if_any(part, self._wanted)) is None or self._is_only_one_sided(part):
            return 0
        taken = (np.arange(len(self._evaluation)) < len(part)).astype(np.int64)
        subsets = (self._random.permutation(taken)[None] for _ in range(_SUBSETS))
        others = np.array([self._meter.measure(one)[0, 0] for one in subsets])
        others = others[~np.isnan(others)]
        # Ties count half: of a few samples, the worst result may be a common one.
        beaten = (np.sign(self._sign * np.nan_to_num(others - value)) + 1) / 2
        if not len(others) or beaten.mean() < _SHARE_TO_BE_WORSE_THAN:
            return 0
        self.confirmed[terms] = WeakSlice(where, len(part), value, None, float(others.mean()))
        return self._sign * (float(others.mean()) - value)
