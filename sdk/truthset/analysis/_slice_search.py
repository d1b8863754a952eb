"""Searches conditions, and pairs of them, for slices with significantly low scores."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truthset.analysis._conditions import Condition
from truthset.analysis._permutation_test import grouped_log_p_value, log_p_values, z_scores
from truthset_native import Bools, FloatGrid, Floats, Ints

# Bonferroni weights: of each form of condition within a field, and of all pairs together.
_WEIGHTS = {"value": 1.0, "side": 1.0, "band": 0.3}
_WEIGHT_OF_PAIRS = 1 / 3
_MAX_PAIRED, _MAX_TESTED, _MAX_REJECTED = 1200, 20_000, 25
_CELLS_PER_CHUNK = 8_000_000
_NEARLY_ALL, _MOST = 0.9, 2 / 3  # Fractions of a slice.
_NESTED_SHORTFALL_RATIO, _MIN_SHORTFALL_RATIO = 1.5, 0.1
# Thresholds on a slice's fit, which is its squared z-score.
_MIN_FIT_GAIN, _MIN_FIT_RATIO = 4, 0.7

Terms = tuple[Condition, ...]


def mask_of(terms: Terms) -> Bools:
    """Return the mask of the samples that meet all the conditions."""
    mask: Bools = np.logical_and.reduce([term.mask for term in terms])
    return mask


@dataclass(frozen=True)
class _Hit:
    """A candidate that is significant within a population of samples.

    `margin` is the log of its alpha over its p-value, and `fit` is its squared z-score.
    """

    margin: float
    fit: float
    candidate: int
    population: Bools


class _Reported(NamedTuple):
    terms: Terms
    mask: Bools
    shortfall: float


class SliceSearch:
    """Tests candidate slices, with a weighted Bonferroni correction.

    `alpha` is the family-wise error rate. A candidate is a pair of conditions, or the same one
    twice. `scores`, `groups` and `n_objects` have a value for each sample.
    """

    def __init__(
        self,
        conditions: Sequence[Condition],
        scores: Floats,
        groups: Ints,
        n_objects: Ints,
        min_samples: int,
        alpha: float,
    ) -> None:
        self._conditions, self._scores, self._groups = conditions, scores, groups
        self._n_objects = n_objects
        self._min_samples, self._has_groups = min_samples, groups.max() + 1 < len(groups)
        self._bits = np.array([condition.bits for condition in conditions])
        all_samples = np.ones(len(scores), np.bool_)
        singles = np.arange(len(conditions))
        first, second, weights, totals = self._pairs(all_samples)
        self._first, self._second = np.append(singles, first), np.append(singles, second)
        weight = _WEIGHT_OF_PAIRS if len(weights) else 0
        weights = np.append(self._single_weights() * (1 - weight), weights * weight)
        self._log_alphas = np.log(alpha * weights)
        totals = np.hstack([self._totals(singles, all_samples), totals])
        self._sizes = totals[0]
        self._hits = self._significant(np.arange(len(self._log_alphas)), all_samples, totals)

    def find(self, shortfall_of: Callable[[Terms], float]) -> Iterator[Terms]:
        """Yield the slices whose metric also falls short, the most significant first.

        A later slice must be significant among the samples that no earlier one covers. Or it must
        be significant within an earlier one, and fall much further short than that one.
        """
        remaining = np.array([hit.candidate for hit in self._hits], np.int64)
        uncovered, hits, nested = np.ones(len(self._scores), np.bool_), self._hits, list[_Hit]()
        reported: list[_Reported] = []
        rejected: list[Bools] = []
        while hits and len(rejected) < _MAX_REJECTED:
            hit = self._simplest(hits)
            hits = [other for other in hits if other is not hit]
            terms = self._terms(hit.candidate)
            mask = mask_of(terms)
            if (
                any(_is_duplicate(terms, mask, old.terms, old.mask) for old in reported)
                or any(_jaccard(mask, old) > _MOST for old in rejected)
                or not self._is_robust(hit, terms, mask)
            ):
                continue
            terms = self._refine_bounds(terms, hit.population)
            enclosing = [old.shortfall for old in reported if old.mask is hit.population]
            required = _NESTED_SHORTFALL_RATIO * max(enclosing, default=0)
            if not (shortfall := shortfall_of(terms)) > required:
                rejected.append(mask)
                continue
            yield terms
            mask = mask_of(terms)
            reported.append(_Reported(terms, mask, shortfall))
            uncovered, remaining = uncovered & ~mask, remaining[remaining != hit.candidate]
            is_nested = self._totals(remaining, mask)[0] >= _NEARLY_ALL * self._sizes[remaining]
            nested = [hit for hit in nested if not self._is_mostly_in(hit.candidate, mask)]
            nested += self._significant(remaining[is_nested], mask)
            hits = self._significant(remaining, uncovered) + nested
            hits.sort(key=lambda hit: -hit.margin)

    def _simplest(self, hits: Sequence[_Hit]) -> _Hit:
        """Return the top hit or, if it is a pair, one of its conditions that explains it."""
        top = hits[0]
        halves = self._first[top.candidate], self._second[top.candidate]
        singles = (
            hit for hit in hits if hit.candidate in halves and hit.population is top.population
        )
        return next((hit for hit in singles if self._explains(hit, top)), top)

    def _explains(self, half: _Hit, pair: _Hit) -> bool:
        """Whether one condition fits nearly as well, or the other only selects for objects.

        A weakness is clearest where there are many objects, so their number can look like a cause.
        """
        if half.fit >= _MIN_FIT_RATIO * pair.fit:
            return True
        condition = self._conditions[half.candidate]
        (other,) = (term for term in self._terms(pair.candidate) if term is not condition)
        n_objects = self._n_objects * (condition.mask & pair.population)
        has_most_objects = n_objects[other.mask].sum() > _MOST * n_objects.sum()
        if not (other.field.summarizes_objects and has_most_objects):
            return False

        def shortfall(population: Bools) -> float:
            inside = self._scores[population & condition.mask]
            return float(self._scores[population].mean() - inside.mean()) if len(inside) else 0

        inside, outside = (shortfall(pair.population & side) for side in (other.mask, ~other.mask))
        return outside > _MIN_SHORTFALL_RATIO * inside

    def _terms(self, candidate: int) -> Terms:
        numbers = dict.fromkeys((self._first[candidate], self._second[candidate]))
        return tuple(self._conditions[number] for number in numbers)

    def _is_mostly_in(self, candidate: int, mask: Bools) -> bool:
        return bool(mask[mask_of(self._terms(candidate))].mean() > _MOST)

    def _single_weights(self) -> Floats:
        """Give each field the same total weight, however many conditions it has."""
        families = [(id(term.field), term.form) for term in self._conditions]
        sizes, totals = Counter(families), defaultdict[int, float](float)
        for field, form in sizes:
            totals[field] += _WEIGHTS[form]
        weights = [_WEIGHTS[form] / totals[field] / sizes[field, form] for field, form in families]
        return np.array([weight / len(totals) for weight in weights])

    def _pairs(self, all_samples: Bools) -> tuple[Ints, Ints, Floats, FloatGrid]:
        """Return the pairs' conditions, weights and `_totals`. Pairs of fields weigh the same."""
        simple = [index for index, term in enumerate(self._conditions) if term.form != "band"]
        simple.sort(key=lambda index: self._conditions[index].rank)
        used = np.sort(np.array(simple[:_MAX_PAIRED], np.int64))
        sizes, sums = self._products(used, used, all_samples)
        halves = np.minimum.outer(sizes.diagonal(), sizes.diagonal())
        numbers: dict[int, int] = {}
        owners = [self._conditions[index].field for index in used.tolist()]
        fields = np.array([numbers.setdefault(id(f), len(numbers)) for f in owners], np.int64)
        is_list = np.array([field.kind == "list" for field in owners], np.bool_)
        is_eligible = (sizes >= self._min_samples) & (sizes <= _NEARLY_ALL * halves)
        first, second = np.nonzero(np.triu(is_eligible & ((fields[:, None] != fields) | is_list)))
        keys = fields[first] * len(numbers) + fields[second]
        counts = np.bincount(keys)
        weights = 1 / (counts[keys] * np.count_nonzero(counts))
        totals = np.array([sizes[first, second], sums[first, second]])
        return used[first], used[second], weights, totals

    def _chunks(self, used: Ints, population: Bools) -> Iterator[tuple[FloatGrid, Floats]]:
        """Yield the masks of some conditions and the samples' scores, in chunks of samples."""
        step = 8 * max(min(_CELLS_PER_CHUNK // max(len(used), 1), 2**18) // 8, 1)
        for start in range(0, len(population), step):
            kept = np.flatnonzero(population[start : start + step])
            mask = np.unpackbits(self._bits[used, start // 8 : (start + step) // 8], axis=1)
            # A chunk's sums are small integers, which float32 holds exactly.
            yield mask[:, kept].astype("f4"), self._scores[start + kept].astype("f4")

    def _products(self, rows: Ints, columns: Ints, population: Bools) -> FloatGrid:
        """For each pair of conditions, count the samples that meet both and sum their scores."""
        totals = np.zeros((2, len(rows), len(columns)))
        for mask, scores in self._chunks(np.append(rows, columns), population):
            left, right = np.split(mask, [len(rows)])
            totals += [left @ right.T, (left * scores) @ right.T]
        return totals

    def _totals(self, candidates: Ints, population: Bools) -> FloatGrid:
        """Return the size of each candidate, and the sum of its scores."""
        first, second = self._first[candidates], self._second[candidates]
        totals, is_single = np.zeros((2, len(candidates))), first == second
        for mask, scores in self._chunks(first[is_single], population):
            totals[:, is_single] += [mask.sum(axis=1), mask @ scores]
        (rows, in_rows), (columns, in_columns) = (
            np.unique(half[~is_single], return_inverse=True) for half in (first, second)
        )
        totals[:, ~is_single] = self._products(rows, columns, population)[:, in_rows, in_columns]
        return totals

    def _significant(
        self, candidates: Ints, population: Bools, totals: FloatGrid | None = None
    ) -> list[_Hit]:
        """Return the candidates that are significant in a population, by falling margin."""
        if not len(candidates) or not population.any():
            return []
        sizes, sums = self._totals(candidates, population) if totals is None else totals
        scores = self._scores[population]
        z, log_alphas = z_scores(scores, sizes, sums), self._log_alphas[candidates]
        # The normal approximation screens out candidates that are far from significant.
        approximate = z**2 / 2 + log_alphas
        tested = np.flatnonzero(
            (z < 0) & (approximate > 0.7 * log_alphas) & (sizes >= self._min_samples)
        )
        tested = tested[np.argsort(-approximate[tested], kind="stable")[:_MAX_TESTED]]
        margins = log_alphas[tested] - log_p_values(scores, sizes[tested], sums[tested])
        order = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > 0)]
        columns = margins[order], z[tested[order]] ** 2, candidates[tested[order]]
        return [_Hit(*row, population) for row in zip(*columns, strict=True)]

    def _is_robust(self, hit: _Hit, terms: Terms, mask: Bools) -> bool:
        """Retest if samples are grouped, or if the slice is by objects, which affect variance."""
        summarizes_objects = any(term.field.summarizes_objects for term in terms)
        population = hit.population
        if not self._has_groups and not summarizes_objects:
            return True
        scores = self._scores[population]
        if summarizes_objects:
            scores = _adjust_for_object_count(scores, self._n_objects[population])
        log_p = grouped_log_p_value(scores, mask[population], self._groups[population])
        return bool(log_p < self._log_alphas[hit.candidate])

    def _refine_bounds(self, terms: Terms, population: Bools) -> Terms:
        """Move the bounds of its ranges to finer cuts, where that clearly improves the fit."""
        scores = self._scores[population]

        def fit(option: Terms) -> float:
            inside = scores[mask_of(option)[population]]
            score = z_scores(scores, np.array([len(inside)]), inside.sum(keepdims=True))[0]
            return float(min(score, 0) ** 2) if len(inside) >= self._min_samples else 0

        for position, side in itertools.product(range(len(terms)), (0, 1)):
            axis, (low, high) = terms[position].axis, terms[position].bounds
            if axis is not None and math.isfinite(end := (low, high)[side]):
                moved = (
                    axis.between(*((low, cut) if side else (cut, high))) for cut in axis.near(end)
                )
                options = [(*terms[:position], term, *terms[position + 1 :]) for term in moved]
                best = max(options, key=fit, default=terms)
                terms = best if fit(best) > fit(terms) + _MIN_FIT_GAIN else terms
        return terms


def _adjust_for_object_count(scores: Floats, n_objects: Ints) -> Floats:
    """Raise the mean score of samples with few objects to that of samples with more.

    The same false positives cost more precision where there are fewer objects, for any model.
    """
    edges = np.unique(np.quantile(n_objects, np.linspace(0, 0.9, 10), method="lower"))
    strata, raised = np.searchsorted(edges, n_objects), scores.copy()
    for stratum in np.unique(strata)[-2::-1].tolist():
        inside = strata == stratum
        raised[inside] += max(raised[strata > stratum].mean() - raised[inside].mean(), 0)
    return raised


def _jaccard(first: Bools, second: Bools) -> float:
    return float(np.count_nonzero(first & second) / np.count_nonzero(first | second))


def _is_duplicate(terms: Terms, mask: Bools, other_terms: Terms, other_mask: Bools) -> bool:
    """Whether two slices have mostly the same samples, or differ only in their ranges' bounds."""
    same_fields = len(terms) == len(other_terms) and all(map(Condition.adjoins, terms, other_terms))
    return same_fields or _jaccard(mask, other_mask) > _MOST
