"""The kernel compiler, array type aliases and thread helpers that the other packages build on."""

from truthset_native.arrays import Bools, Bytes, FloatGrid, Floats, Int32s, IntGrid, Ints
from truthset_native.kernels import Kernel, inline, kernel
from truthset_native.threads import core_count, in_threads, split_by_cost, together

__all__ = [
    "Bools",
    "Bytes",
    "FloatGrid",
    "Floats",
    "Int32s",
    "IntGrid",
    "Ints",
    "Kernel",
    "core_count",
    "in_threads",
    "inline",
    "kernel",
    "split_by_cost",
    "together",
]
