"""Turns a module's kernels into one object file. Only this file imports Numba."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import register_jitable

from truthset_native import ARRAY_TYPES, HELPERS, KERNELS, Kernel

# Without reference counting and Python's division errors, kernels need no run-time support.
# The other two options skip work that kernels have no use for.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


def compile_module(module: str, machine: Any) -> tuple[bytes, list[str], list[str]]:
    """Return the object file, each kernel's symbol in it, and the symbols it refers to."""
    _register(module)
    entries = [_entry_point(kernel) for kernel in KERNELS[module]]
    linked, *rest = (llvm.parse_assembly(entry.inspect_llvm()) for entry in entries)
    for part in rest:
        linked.link_in(part)
    imports = [
        symbol.name
        for symbol in (*linked.functions, *linked.global_variables)
        if symbol.is_declaration and not symbol.name.startswith("llvm.")
    ]
    return machine.emit_object(linked), [entry.native_name for entry in entries], imports


@functools.cache
def _register(module: str) -> None:
    for helper in HELPERS.get(module, []):
        register_jitable(forceinline=True, **_OPTIONS)(helper)
    for kernel in KERNELS[module]:
        register_jitable(**_OPTIONS)(kernel.function)


def _entry_point(kernel: Kernel) -> Any:
    """Wrap a kernel in a C function that takes each array as an address and a shape."""
    names, types, arguments = [], [], []
    for name, kind in kernel.parameters.items():
        names.append(name)
        if kind in ARRAY_TYPES:
            element, dimensions = ARRAY_TYPES[kind]
            shape = [f"{name}_shape{axis}" for axis in range(dimensions)]
            names += shape
            types += [
                numba.types.CPointer(numba.from_dtype(np.dtype(element))),
                *[numba.int64] * dimensions,
            ]
            arguments.append(f"carray({name}, ({', '.join(shape)},))")
        else:
            types.append(numba.float64 if kind == "float" else numba.int64)
            arguments.append(name)
    scope: dict[str, Any] = {"carray": numba.carray, "body": kernel.function, "__name__": __name__}
    call = f"body({', '.join(arguments)})"
    statements = f"return {call}" if kernel.returns_int else f"{call}; return 0"
    exec(f"def {kernel.function.__name__}({', '.join(names)}): {statements}", scope)
    return numba.cfunc(numba.int64(*types))(scope[kernel.function.__name__])
