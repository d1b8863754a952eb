"""Encodes and ranks the triplets of any number of images at once. Needs only NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.matching.keys import first_equal, first_occurrences
from truthset_evaluators.ratios import ratio
from truthset_native import Floats, Ints


@dataclass(frozen=True)
class Keys:
    """An integer for each (subject, object) pair and each triplet, or -1 if an end is unmatched."""

    pairs: Ints
    triplets: Ints

    @classmethod
    def of(cls, subjects: Ints, objects: Ints, predicates: Ints, sizes: tuple[int, int]) -> Keys:
        """`sizes` counts the objects and predicates. Subjects must be unique across images."""
        is_matched = (subjects >= 0) & (objects >= 0)
        pairs = np.where(is_matched, subjects * sizes[0] + objects, -1)
        return cls(pairs, np.where(is_matched, pairs * sizes[1] + predicates, -1))


def predicate_ranks(true: Keys, predicted: Keys) -> Floats:
    """The number of other predicates ranked above each true one for its pair, or NaN."""
    relevant = np.flatnonzero(first_equal(predicted.pairs, true.pairs) >= 0)
    distinct = relevant[first_occurrences(predicted.triplets[relevant])]
    distinct = distinct[np.argsort(predicted.pairs[distinct], kind="stable")]
    pairs = predicted.pairs[distinct]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
    return np.append(ranks, np.nan)[first_equal(true.triplets, predicted.triplets[distinct])]


def cut_off(k: float, true_count: Any) -> Any:
    """Resolve k: an integer is absolute, and a float is a multiple of `true_count`."""
    return np.rint(k * true_count) if isinstance(k, float) and np.isfinite(k) else k


def means(groups: Ints, values: NDArray[Any], count: int) -> Floats:
    """The mean of each group's values that are not NaN, or NaN if there is none."""
    kept = ~np.isnan(values)
    totals = np.bincount(groups[kept], values[kept], count)
    return ratio(totals, np.bincount(groups[kept], minlength=count))
