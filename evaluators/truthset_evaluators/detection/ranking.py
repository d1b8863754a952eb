"""Stable sorts by class and by confidence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from truthset_evaluators.detection import kernels
from truthset_native import Floats, Int32s, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays

_ROWS_PER_JOB = 100_000


def shared_codes(
    *sides: tuple[Ints | Int32s, Sequence[str]], also: Iterable[str] = ()
) -> tuple[list[Ints], list[str]]:
    """Recode labels as indexes into one sorted list of names. -1 becomes `len(names)`."""
    names = sorted({name for _, side_names in sides for name in side_names}.union(also))
    numbers = {name: number for number, name in enumerate(names)}
    tables = [np.array([*map(numbers.__getitem__, labels), len(names)]) for _, labels in sides]
    return [table[codes] for table, (codes, _) in zip(tables, sides, strict=True)], names


def group(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """Return the positions stably sorted by code, and the offsets of at least `count` codes."""
    offsets = arrays.offsets_of(np.bincount(codes, minlength=count))
    order = np.empty(len(codes), np.int64)
    kernels.group_stably(codes, offsets.copy(), order)
    return order, offsets


def sort_runs(order: Ints, offsets: Ints, scores: Floats) -> None:
    """Stably sort each run of `order` in place, by descending score."""
    bits = np.ascontiguousarray(scores).view(np.int64)

    def sort(runs: tuple[int, int]) -> None:
        bounds = offsets[runs[0] : runs[1] + 1]
        scratch = np.empty((3, np.diff(bounds).max()), np.int64)
        kernels.sort_descending(bits, bounds, order, scratch, np.empty(257, np.int64))

    in_threads(sort, split_by_cost(offsets, _ROWS_PER_JOB))


def run_offsets(keys: Ints) -> Ints:
    """Return the start of each run of equal keys, followed by the total length."""
    starts = np.ones(len(keys) + 1, np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    return np.flatnonzero(starts)
