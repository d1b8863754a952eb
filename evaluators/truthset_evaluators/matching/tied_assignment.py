"""The assignment that SciPy finds for a matrix, where the matrix is too large to make.

Among equally good assignments, SciPy's depends on every row and column, even on those with no
pair. So neither `sparse.optimal` nor SciPy on each connected group of pairs would give the same.
"""

from __future__ import annotations

import math

import numpy as np

from truthset_evaluators.matching.pairs import Pairs
from truthset_native import FloatGrid, Floats, IntGrid, Ints, kernel

# The rows of the scratch tables, which have an entry for each column of the matrix.
OWNER, PARENT, OPEN, SETTLED = range(4)
PRICE, DISTANCE, WEIGHT = range(3)


def assign(pairs: Pairs, source_kinds: Ints, target_kinds: Ints, unlisted: float) -> Ints:
    """Return each source's target, or -1. The smaller side is assigned in full, even at weight 0.

    A pair that is not listed weighs `unlisted` if its kinds agree, and otherwise 0.
    """
    if len(target_kinds) < len(source_kinds):
        turned = Pairs(pairs.targets, pairs.sources, pairs.overlaps).in_order()
        chosen = np.full(len(source_kinds), -1)
        chosen[assign(turned, target_kinds, source_kinds, unlisted)] = np.arange(len(target_kinds))
        return chosen
    rows, columns = len(source_kinds), len(target_kinds)
    marks, numbers = np.full((4, columns), -1, np.int64), np.zeros((3, columns))
    offsets, chosen = np.searchsorted(pairs.sources, np.arange(rows + 1)), np.full(rows, -1)
    weights = offsets, pairs.targets, pairs.overlaps, source_kinds, target_kinds, unlisted
    _augment(*weights, np.zeros(rows), marks, numbers, chosen)
    return chosen


@kernel
def _augment(
    offsets: Ints,
    columns: Ints,
    weights: Floats,
    row_kinds: Ints,
    column_kinds: Ints,
    unlisted: float,
    profits: Floats,
    marks: IntGrid,
    numbers: FloatGrid,
    chosen: Ints,
) -> None:
    """Add each row by its shortest augmenting path (Crouse, 2016), making matrix rows as needed."""
    owners, parents, unsettled, settled = marks[OWNER], marks[PARENT], marks[OPEN], marks[SETTLED]
    prices, distances, listed = numbers[PRICE], numbers[DISTANCE], numbers[WEIGHT]
    count = len(owners)
    for first in range(len(chosen)):
        # Most rows have one best column, which is free. They need no search.
        column, nearest, runner_up = -1, -unlisted, -unlisted
        for pair in range(offsets[first], offsets[first + 1]):
            distance = -weights[pair] - prices[columns[pair]]
            runner_up = min(runner_up, max(distance, nearest))
            if distance < nearest:
                column, nearest = columns[pair], distance
        if nearest < runner_up and owners[column] < 0:
            profits[first], chosen[first], owners[column] = nearest, column, first
            continue

        for at in range(count):
            unsettled[at], distances[at] = count - 1 - at, math.inf
        row, reached, steps = first, 0.0, 0
        while row >= 0:
            for pair in range(offsets[row], offsets[row + 1]):
                listed[columns[pair]] = weights[pair]
            kind, profit, nearest, place = row_kinds[row], profits[row], math.inf, 0
            for at in range(count - steps):
                other = unsettled[at] & 0x7FFFFFFF  # The mask skips the wraparound check.
                weight, its_kind = listed[other], column_kinds[other]
                if unlisted and not weight and min(kind, its_kind) >= 0:
                    weight = unlisted * (kind == its_kind or kind == 0 or its_kind == 0)
                distance = reached - weight - profit - prices[other]
                if distance < distances[other]:
                    distances[other], parents[other] = distance, row
                distance = distances[other]
                if distance < nearest or (distance == nearest and owners[other] < 0):
                    nearest, place = distance, at
            for pair in range(offsets[row], offsets[row + 1]):
                listed[columns[pair]] = 0
            column = settled[steps] = unsettled[place]
            steps += 1
            unsettled[place], reached, row = unsettled[count - steps], nearest, owners[column]

        profits[first] += reached
        for other in settled[: steps - 1]:
            profits[owners[other]] += reached - distances[other]
            prices[other] -= reached - distances[other]
        while column >= 0:
            row = owners[column] = parents[column]
            column, chosen[row] = chosen[row], column
