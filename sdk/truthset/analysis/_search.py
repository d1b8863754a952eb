"""Searches conditions, and pairs of them, for samples whose grades are too low to be chance."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from truthset.analysis._conditions import Condition
from truthset.analysis._permutation_test import log_chance_by_groups, log_chances, standardized
from truthset_native import Bools, FloatGrid, Floats, Ints

# The shares of the chance of a false finding that each form of slice may use up.
_SHARES = {"value": 1.0, "side": 1.0, "band": 0.3}
_SHARE_OF_PAIRS = 1 / 3
_MOST_PAIRED, _MOST_TESTED, _MOST_REFUSALS = 1200, 20_000, 25
_CELLS_AT_ONCE = 8_000_000
_NEARLY_ALL, _MUCH, _MUCH_FURTHER, _A_TRACE = 0.9, 2 / 3, 1.5, 0.1
# Both go by a slice's fit, which is its shortfall in standard deviations, squared.
_WORTH_A_FINER_CUT, _ENOUGH_FOR_A_HALF = 4, 0.7

Terms = tuple[Condition, ...]


def flags_of(terms: Terms) -> Bools:
    """Which samples meet all of some conditions."""
    flags: Bools = np.logical_and.reduce([one.flags for one in terms])
    return flags


@dataclass(frozen=True)
class _Lead:
    """A candidate that stands out among some samples, by so much more than it must, in logs."""

    margin: float
    fit: float
    candidate: int
    among: Bools


class Search:
    """A candidate is two conditions, or the same one twice. Each has its own bar to clear.

    The bars are chances that add up to `risk`, so that is the chance of any false finding. Each
    sample has a grade, a group and a number of true objects.
    """

    def __init__(
        self,
        conditions: Sequence[Condition],
        grades: Floats,
        groups: Ints,
        objects: Ints,
        fewest: int,
        risk: float,
    ) -> None:
        self._conditions, self._grades, self._groups = conditions, grades, groups
        self._objects = objects
        self._fewest, self._has_groups = fewest, groups.max() + 1 < len(groups)
        self._bits = np.array([one.bits for one in conditions])
        everyone = np.ones(len(grades), np.bool_)
        singles = np.arange(len(conditions))
        first, second, shares, totals = self._pairs(everyone)
        self._first, self._second = np.append(singles, first), np.append(singles, second)
        share = _SHARE_OF_PAIRS if len(shares) else 0
        self._bars = np.log(risk * np.append(self._single_shares() * (1 - share), shares * share))
        totals = np.hstack([self._tally(singles, everyone), totals])
        self._sizes = totals[0]
        self._leads = self._leading(np.arange(len(self._bars)), everyone, totals)

    def findings(self, shortfall_of: Callable[[Terms], float]) -> Iterator[Terms]:
        """The slices whose metric itself falls short, the surest first.

        A later one must also stand out among the samples that no earlier one holds, or else within
        an earlier one, and then fall much further short than that.
        """
        open_ = np.array([lead.candidate for lead in self._leads], np.int64)
        rest, leads, inner = np.ones(len(self._grades), np.bool_), self._leads, list[_Lead]()
        shown: list[tuple[Terms, Bools, float]] = []
        refused: list[Bools] = []
        while leads and len(refused) < _MOST_REFUSALS:
            lead = self._simplest(leads)
            leads = [one for one in leads if one is not lead]
            terms = self._terms(lead.candidate)
            flags = flags_of(terms)
            if (
                any(_is_like(terms, flags, *one[:2]) for one in shown)
                or any(_overlap(flags, one) > _MUCH for one in refused)
                or not self._is_robust(lead, terms, flags)
            ):
                continue
            terms = self._sharpened(terms, lead.among)
            outer = max((one[2] for one in shown if one[1] is lead.among), default=0)
            if not (shortfall := shortfall_of(terms)) > _MUCH_FURTHER * outer:
                refused.append(flags)
                continue
            yield terms
            flags = flags_of(terms)
            shown.append((terms, flags, shortfall))
            rest, open_ = rest & ~flags, open_[open_ != lead.candidate]
            held = self._tally(open_, flags)[0] >= _NEARLY_ALL * self._sizes[open_]
            inner = [one for one in inner if not self._is_mostly_in(one.candidate, flags)]
            inner += self._leading(open_[held], flags)
            leads = sorted(self._leading(open_, rest) + inner, key=lambda one: -one.margin)

    def _simplest(self, leads: Sequence[_Lead]) -> _Lead:
        """The first or, if it is a pair, a half of it that fits nearly as well."""
        top = leads[0]
        halves = self._first[top.candidate], self._second[top.candidate]
        own = (one for one in leads if one.candidate in halves and one.among is top.among)
        return next((one for one in own if self._explains(one, top)), top)

    def _explains(self, half: _Lead, pair: _Lead) -> bool:
        """A weakness shows best where there are objects, so their number can seem a part of it."""
        if half.fit >= _ENOUGH_FOR_A_HALF * pair.fit:
            return True
        own = self._conditions[half.candidate]
        (other,) = (one for one in self._terms(pair.candidate) if one is not own)
        objects = self._objects * (own.flags & pair.among)
        if not other.field.is_of_objects or objects[other.flags].sum() <= _MUCH * objects.sum():
            return False

        def shortfall(among: Bools) -> float:
            held = self._grades[among & own.flags]
            return float(self._grades[among].mean() - held.mean()) if len(held) else 0

        inside, outside = (shortfall(pair.among & one) for one in (other.flags, ~other.flags))
        return outside > _A_TRACE * inside

    def _terms(self, candidate: int) -> Terms:
        numbers = dict.fromkeys((self._first[candidate], self._second[candidate]))
        return tuple(self._conditions[number] for number in numbers)

    def _is_mostly_in(self, candidate: int, flags: Bools) -> bool:
        return bool(flags[flags_of(self._terms(candidate))].mean() > _MUCH)

    def _single_shares(self) -> Floats:
        """Each field has an equal share, however many values it has."""
        families = [(id(one.field), one.form) for one in self._conditions]
        sizes, totals = Counter(families), defaultdict[int, float](float)
        for field, form in sizes:
            totals[field] += _SHARES[form]
        shares = [_SHARES[form] / totals[field] / sizes[field, form] for field, form in families]
        return np.array([share / len(totals) for share in shares])

    def _pairs(self, everyone: Bools) -> tuple[Ints, Ints, Floats, FloatGrid]:
        """Their halves, their shares and their `_tally`. Each two fields have an equal share."""
        simple = [at for at, one in enumerate(self._conditions) if one.form != "band"]
        simple.sort(key=lambda at: self._conditions[at].rank)
        used = np.sort(np.array(simple[:_MOST_PAIRED], np.int64))
        sizes, sums = self._products(used, used, everyone)
        halves = np.minimum.outer(sizes.diagonal(), sizes.diagonal())
        numbers: dict[int, int] = {}
        owners = [self._conditions[at].field for at in used.tolist()]
        fields = np.array([numbers.setdefault(id(one), len(numbers)) for one in owners], np.int64)
        is_list = np.array([one.kind == "list" for one in owners], np.bool_)
        is_apt = (sizes >= self._fewest) & (sizes <= _NEARLY_ALL * halves)
        first, second = np.nonzero(np.triu(is_apt & ((fields[:, None] != fields) | is_list)))
        keys = fields[first] * len(numbers) + fields[second]
        counts = np.bincount(keys)
        shares = 1 / (counts[keys] * np.count_nonzero(counts))
        totals = np.array([sizes[first, second], sums[first, second]])
        return used[first], used[second], shares, totals

    def _runs(self, used: Ints, among: Bools) -> Iterator[tuple[FloatGrid, Floats]]:
        """Which samples meet some conditions, and their grades, a part at a time."""
        step = 8 * max(min(_CELLS_AT_ONCE // max(len(used), 1), 2**18) // 8, 1)
        for start in range(0, len(among), step):
            kept = np.flatnonzero(among[start : start + step])
            flags = np.unpackbits(self._bits[used, start // 8 : (start + step) // 8], axis=1)
            # Sums of so few small whole numbers are exact in 32 bits.
            yield flags[:, kept].astype("f4"), self._grades[start + kept].astype("f4")

    def _products(self, rows: Ints, columns: Ints, among: Bools) -> FloatGrid:
        """For each two conditions, how many samples meet both, and the sum of their grades."""
        totals = np.zeros((2, len(rows), len(columns)))
        for flags, grades in self._runs(np.append(rows, columns), among):
            left, right = np.split(flags, [len(rows)])
            totals += [left @ right.T, (left * grades) @ right.T]
        return totals

    def _tally(self, candidates: Ints, among: Bools) -> FloatGrid:
        """The size of each candidate, and the sum of its grades."""
        first, second = self._first[candidates], self._second[candidates]
        totals, is_single = np.zeros((2, len(candidates))), first == second
        for flags, grades in self._runs(first[is_single], among):
            totals[:, is_single] += [flags.sum(axis=1), flags @ grades]
        (rows, in_rows), (columns, in_columns) = (
            np.unique(one[~is_single], return_inverse=True) for one in (first, second)
        )
        totals[:, ~is_single] = self._products(rows, columns, among)[:, in_rows, in_columns]
        return totals

    def _leading(
        self, candidates: Ints, among: Bools, totals: FloatGrid | None = None
    ) -> list[_Lead]:
        """Those that clear their bars among some samples, by falling margin."""
        if not len(candidates) or not among.any():
            return []
        sizes, sums = self._tally(candidates, among) if totals is None else totals
        grades = self._grades[among]
        scores, bars = standardized(grades, sizes, sums), self._bars[candidates]
        hopes = scores**2 / 2 + bars
        tested = np.flatnonzero((scores < 0) & (hopes > 0.7 * bars) & (sizes >= self._fewest))
        tested = tested[np.argsort(-hopes[tested], kind="stable")[:_MOST_TESTED]]
        margins = bars[tested] - log_chances(grades, sizes[tested], sums[tested])
        order = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > 0)]
        found = margins[order], scores[tested[order]] ** 2, candidates[tested[order]]
        return [_Lead(*one, among) for one in zip(*found, strict=True)]

    def _is_robust(self, lead: _Lead, terms: Terms, flags: Bools) -> bool:
        """A sample with many objects, or a rare one, sways a metric more in both directions."""
        is_of_objects, among = any(one.field.is_of_objects for one in terms), lead.among
        if not self._has_groups and not is_of_objects:
            return True
        grades = self._grades[among]
        if is_of_objects:
            grades = _forgiving_few(grades, self._objects[among])
        chance = log_chance_by_groups(grades, flags[among], self._groups[among])
        return bool(chance < self._bars[lead.candidate])

    def _sharpened(self, terms: Terms, among: Bools) -> Terms:
        """With the ends of its ranges moved to finer cuts, where that fits clearly better."""
        grades = self._grades[among]

        def fit(option: Terms) -> float:
            own = grades[flags_of(option)[among]]
            score = standardized(grades, np.array([len(own)]), own.sum(keepdims=True))[0]
            return float(min(score, 0) ** 2) if len(own) >= self._fewest else 0

        for place, side in ((place, side) for place in range(len(terms)) for side in (0, 1)):
            scale, (low, high) = terms[place].scale, terms[place].ends
            if scale is not None and math.isfinite(end := (low, high)[side]):
                moved = (
                    scale.between(*((low, cut) if side else (cut, high))) for cut in scale.near(end)
                )
                options = [(*terms[:place], one, *terms[place + 1 :]) for one in moved]
                best = max(options, key=fit, default=terms)
                terms = best if fit(best) > fit(terms) + _WORTH_A_FINER_CUT else terms
        return terms


def _forgiving_few(grades: Floats, objects: Ints) -> Floats:
    """Raise samples with few objects to the mean of those with more.

    The same false alarms cost more precision where there is less to find, whatever the model.
    """
    edges = np.unique(np.quantile(objects, np.linspace(0, 0.9, 10), method="lower"))
    strata, raised = np.searchsorted(edges, objects), grades.copy()
    for stratum in np.unique(strata)[-2::-1].tolist():
        own = strata == stratum
        raised[own] += max(raised[strata > stratum].mean() - raised[own].mean(), 0)
    return raised


def _overlap(one: Bools, other: Bools) -> float:
    return float(np.count_nonzero(one & other) / np.count_nonzero(one | other))


def _is_like(terms: Terms, flags: Bools, other_terms: Terms, other_flags: Bools) -> bool:
    """Whether two slices hold much the same samples, or differ only in where their ranges end."""
    same_fields = len(terms) == len(other_terms) and all(map(Condition.touches, terms, other_terms))
    return same_fields or _overlap(flags, other_flags) > _MUCH
