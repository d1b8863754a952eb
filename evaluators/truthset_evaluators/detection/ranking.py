"""Stable sorts by class and by confidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from truthset_evaluators.detection import kernels
from truthset_native import Floats, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays

_ROWS_PER_JOB = 100_000


def shared_codes(*sides: tuple[Ints, Sequence[str]]) -> tuple[list[Ints], list[str]]:
    """Renumber labels by one sorted list of names. No label, which came as -1, goes last."""
    names = sorted({name for _, side_names in sides for name in side_names})
    numbers = {name: number for number, name in enumerate(names)}
    tables = [np.array([*map(numbers.__getitem__, own), len(names)]) for _, own in sides]
    return [table[codes] for table, (codes, _) in zip(tables, sides, strict=True)], names


def group(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """Positions by code and then in their own order, and where each of `count` codes starts."""
    offsets = arrays.offsets_of(np.bincount(codes, minlength=count))
    order = np.empty(len(codes), np.int64)
    kernels.group_stably(codes, offsets.copy(), order)
    return order, offsets


def sort_runs(order: Ints, offsets: Ints, scores: Floats) -> None:
    """Sort each run of `order` in place by falling score. Ties keep their order."""
    bits = np.ascontiguousarray(scores).view(np.int64)

    def sort(runs: tuple[int, int]) -> None:
        own = offsets[runs[0] : runs[1] + 1]
        scratch = np.empty((3, np.diff(own).max()), np.int64)
        kernels.sort_by_falling_score(bits, own, order, scratch, np.empty(257, np.int64))

    in_threads(sort, split_by_cost(offsets, _ROWS_PER_JOB))


def run_offsets(keys: Ints) -> Ints:
    """Where each run of equal keys starts, and then where the last one stops."""
    starts = np.ones(len(keys) + 1, np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    return np.flatnonzero(starts)
