"""Runs work in threads. Kernels, NumPy and Arrow release the GIL, so it uses every core."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from truthset_native.arrays import Ints

T = TypeVar("T")
R = TypeVar("R")

_MIN_ROWS_FOR_THREADS = 25_000


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(work: Callable[[T], R], jobs: Iterable[T], *, at_most: int | None = None) -> list[R]:
    """Call `work` on each job, on all cores or `at_most` some, and return the results in order."""
    pending = list(jobs)
    workers = min(core_count(), len(pending), at_most or len(pending))
    if workers < 2:
        return [work(job) for job in pending]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, pending))


def together(*steps: Callable[[], Any], size: int) -> list[Any]:
    """Call independent functions and return their results, in threads if `size` rows is many.

    If several raise, the error of the first in argument order propagates.
    """
    if size < _MIN_ROWS_FOR_THREADS:
        return [step() for step in steps]
    return in_threads(lambda step: step(), steps)


def split_by_cost(offsets: Ints, budget: int) -> list[tuple[int, int]]:
    """Return (start, stop) ranges that each cost about `budget`, given the cumulative costs."""
    targets = np.arange(offsets[0] + budget, offsets[-1], budget)
    cuts = sorted({0, len(offsets) - 1, *np.searchsorted(offsets, targets).tolist()})
    return list(pairwise(cuts))
