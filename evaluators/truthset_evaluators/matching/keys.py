"""Matching rules for items that must be equal, such as ids or triplets. They need only NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from truthset_native import Ints


def first_occurrences(keys: Ints) -> Ints:
    """The index of the first occurrence of each key, in increasing order. -1 is not a key."""
    kept = np.flatnonzero(keys >= 0)
    return np.sort(kept[np.unique(keys[kept], return_index=True)[1]])


def first_equal(queries: Ints, keys: Ints) -> Ints:
    """The index of the first key that equals each query, or -1. A key of -1 equals nothing."""
    unique, inverse = np.unique(queries, return_inverse=True)
    kept = np.flatnonzero(keys >= 0)
    positions = np.searchsorted(unique, keys[kept])
    is_queried = np.append(unique, -1)[positions] == keys[kept]
    first = np.full(len(unique), len(keys))
    np.minimum.at(first, positions[is_queried], kept[is_queried])
    indexes: Ints = np.where(first < len(keys), first, -1)[inverse]
    return indexes


def pair_equal(
    source_keys: Sequence[Hashable], target_keys: Sequence[Hashable], order: Ints, chosen: Ints
) -> Ints:
    """In `order`, each source takes the first free target with an equal key. None is not a key.

    `chosen` has the target that each source already has, or -1. Returns it with the new pairs.
    """
    targets, free = chosen.tolist(), defaultdict(list)
    taken = set(targets)
    for target in reversed(range(len(target_keys))):
        if target_keys[target] is not None and target not in taken:
            free[target_keys[target]].append(target)
    for source in order.tolist():
        if targets[source] < 0 and (equal := free.get(source_keys[source])):
            targets[source] = equal.pop()
    return np.array(targets, np.int64)
