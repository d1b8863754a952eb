"""Kernels: Python functions that Numba compiles to machine code, once per install.

Numba's own cache needs Numba to be imported and started, which takes longer than scoring half a
million detections. So the machine code is saved here, and later processes load it with llvmlite
alone. Calls go through ctypes, which releases the GIL.

A kernel takes contiguous arrays, annotated with the names below, and `int` or `float` scalars. It
returns an `int` or nothing. It cannot allocate, raise or check bounds: callers pass it scratch
arrays and checked sizes. It may call the `@inline` functions of its own module.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
IntGrid = NDArray[np.int64]
FloatGrid = NDArray[np.float64]

# The element type and the number of dimensions that each annotation stands for.
ARRAY_TYPES = {
    "Bools": ("bool", 1),
    "Bytes": ("uint8", 1),
    "Int32s": ("int32", 1),
    "Ints": ("int64", 1),
    "Floats": ("float64", 1),
    "IntGrid": ("int64", 2),
    "FloatGrid": ("float64", 2),
}

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

KERNELS: dict[str, list[Kernel]] = {}
HELPERS: dict[str, list[Callable[..., Any]]] = {}
_FEW_ROWS = 50_000
_LOADING = threading.Lock()


class Kernel:
    """A compiled function. `function` is its source, which also runs as plain Python."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        annotations = dict(function.__annotations__)
        self.returns_int = annotations.pop("return") == "int"
        self.parameters: dict[str, str] = annotations
        self._arrays = [
            (np.dtype(ARRAY_TYPES[kind][0]), ARRAY_TYPES[kind][1]) if kind in ARRAY_TYPES else None
            for kind in annotations.values()
        ]
        self._entry: Any = None

    def bind(self, address: int) -> None:
        """Point at the machine code. An array is passed as its address and then its shape."""
        types: list[Any] = []
        for kind, array in zip(self.parameters.values(), self._arrays, strict=True):
            if array:
                types += [ctypes.c_void_p, *[ctypes.c_int64] * array[1]]
            else:
                types.append(ctypes.c_double if kind == "float" else ctypes.c_int64)
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(address)

    def __call__(self, *args: Any) -> Any:
        if self._entry is None:
            self._load()
        flat: list[Any] = []
        for name, array, value in zip(self.parameters, self._arrays, args, strict=True):
            if array is None:
                flat.append(value)
            elif (value.dtype, value.ndim) == array and value.flags.c_contiguous:
                flat += (value.ctypes.data, *value.shape)
            else:
                raise TypeError(f"{self.function.__name__}: {name} must be contiguous {array}")
        return self._entry(*flat)

    def _load(self) -> None:
        from truthset_native.loader import load_module

        with _LOADING:
            if self._entry is None:
                load_module(self.function.__module__)


def kernel(function: F) -> F:
    """Run this function as machine code."""
    compiled = Kernel(function)
    KERNELS.setdefault(function.__module__, []).append(compiled)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Let the kernels of this module call the function. Python can still call it too."""
    HELPERS.setdefault(function.__module__, []).append(function)
    return function


def core_count() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """Do the jobs on all cores, and return their results in order."""
    pending = list(jobs)
    workers = min(core_count(), len(pending))
    if workers < 2:
        return [work(job) for job in pending]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, pending))


def together(*steps: Callable[[], Any], size: int) -> list[Any]:
    """Take independent steps over `size` rows, on all cores if that pays for the threads.

    Of several that raise, the first one's error is seen.
    """
    if size < _FEW_ROWS:
        return [step() for step in steps]
    return in_threads(lambda step: step(), steps)


def split_by_cost(offsets: Ints, budget: int) -> list[tuple[int, int]]:
    """Cut items into runs that cost about `budget`. `offsets` is the running total of costs."""
    marks = np.arange(offsets[0] + budget, offsets[-1], budget)
    cuts = sorted({0, len(offsets) - 1, *np.searchsorted(offsets, marks).tolist()})
    return list(pairwise(cuts))
