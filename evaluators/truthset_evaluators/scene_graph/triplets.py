"""The rules for triplets, for any number of images at once. They need NumPy alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Keys:
    """A number for each pair and each triplet, which is -1 if an end is unmatched."""

    pairs: Ints
    triplets: Ints

    @classmethod
    def of(cls, subjects: Ints, objects: Ints, predicates: Ints, sizes: tuple[int, int]) -> Keys:
        """`sizes` bounds the objects and the predicates. Subjects must tell the images apart."""
        is_whole = (subjects >= 0) & (objects >= 0)
        pairs = np.where(is_whole, subjects * sizes[0] + objects, -1)
        return cls(pairs, np.where(is_whole, pairs * sizes[1] + predicates, -1))


def firsts(keys: Ints) -> Ints:
    """The position of the first of each key that is not -1, in order."""
    kept = np.flatnonzero(keys >= 0)
    return np.sort(kept[np.unique(keys[kept], return_index=True)[1]])


def first_of(wanted: Ints, keys: Ints) -> Ints:
    """The position of the first key that equals each wanted one, or -1."""
    distinct, codes = np.unique(wanted, return_inverse=True)
    kept = np.flatnonzero(keys >= 0)
    places = np.searchsorted(distinct, keys[kept])
    is_wanted = np.append(distinct, -1)[places] == keys[kept]
    found = np.full(len(distinct), len(keys))
    np.minimum.at(found, places[is_wanted], kept[is_wanted])
    positions: Ints = np.where(found < len(keys), found, -1)[codes]
    return positions


def predicate_ranks(true: Keys, found: Keys) -> NDArray[np.float64]:
    """How many other predicates came before each true triplet for its pair. NaN if it is absent."""
    relevant = np.flatnonzero(first_of(found.pairs, true.pairs) >= 0)
    distinct = relevant[firsts(found.triplets[relevant])]
    distinct = distinct[np.argsort(found.pairs[distinct], kind="stable")]
    pairs = found.pairs[distinct]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
    return np.append(ranks, np.nan)[first_of(true.triplets, found.triplets[distinct])]


def cut_off(k: float, true_count: Any) -> Any:
    """An integer is k itself. A float is that many for each true triplet or pair."""
    return np.rint(k * true_count) if isinstance(k, float) and np.isfinite(k) else k


def means(groups: Ints, values: NDArray[Any], count: int) -> NDArray[np.float64]:
    """The mean of each group's values that are not NaN, or NaN if there is none."""
    kept = ~np.isnan(values)
    sizes = np.bincount(groups[kept], minlength=count)
    totals = np.bincount(groups[kept], values[kept], count)
    found: NDArray[np.float64] = totals / np.where(sizes > 0, sizes, np.nan)
    return found
