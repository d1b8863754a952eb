"""Tells whether a user's code has changed since it produced some stored numbers."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from truthset_evaluators.evaluator import as_setting
from truthset_schemas.declarations import is_built_in
from truthset_schemas.identity import digest

FUNCTION_CODE = "function_code"  # The setting that has the hash of a user's matching function.
SCALARS = (str, float, int)


class Code:
    """An object's methods or, with none named, a function.

    It includes the methods that these name, and the functions and classes of the same module.

    Attributes
    ----------
    assigned
        The attributes and global variables that it assigns to, which are state and not settings.
    """

    def __init__(self, owner: object, *methods: str) -> None:
        classes = [vars(cls) for cls in type(owner).__mro__ if not is_built_in(cls)]
        holders = [getattr(owner, "__dict__", {}), *classes]
        roots = [one[name] for name in methods or ["__call__"] for one in holders if name in one]
        functions = list(_functions(roots if methods else [owner, *roots]))
        self._steps: list[tuple[str, str]] = []
        self._constants: list[tuple[str, Any]] = []
        for function in functions:  # It grows as names are followed.
            steps, module = list(_instructions(function.__code__)), function.__globals__
            self._steps += steps
            defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            self._constants += [("", value) for value in defaults]
            for operation, name in steps:
                if operation == "LOAD_GLOBAL":
                    named = values = [module.get(name)]
                    if isinstance(values[0], type):
                        named = list(vars(values[0]).values())
                    found = [one for one in _functions(named) if one.__globals__ is module]
                else:
                    values = [one[name] for one in classes if name in one]
                    found = list(_functions([one[name] for one in holders if name in one]))
                self._constants += [(name, value) for value in values]
                functions += [one for one in dict.fromkeys(found) if one not in functions]
        stores = ("STORE_ATTR", "STORE_GLOBAL")
        self.assigned = {name for operation, name in self._steps if operation in stores}

    def hash(self, *, constants: bool = True) -> str:
        """Comments and docstrings play no part. Its prefix is Python's version, as bytecode's is.

        `constants` are the numbers and texts that it reads from defaults, globals and classes.
        """
        values = [
            (name, value)
            for name, value in (self._constants if constants else ())
            if name not in self.assigned and _is_constant(value)
        ]
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"{python}:{digest(ascii([self._steps, values]))}"


def has_changed(before: str | None, after: str | None) -> bool:
    """Whether two hashes are known to be of different code."""
    if before is None or after is None:
        return False
    return before != after and before.partition(":")[0] == after.partition(":")[0]


def described(function: Any, kinds: tuple[type, ...] = SCALARS) -> tuple[str, str]:
    """A function's name, and a hash of its code, its partial arguments and its bound values.

    Of the values in its closure and in the object that it is a method of, only `kinds` count.
    """
    bound: list[Any] = []
    while isinstance(function, functools.partial):
        bound, function = [*bound, function.args, function.keywords], function.func
    inner = inspect.unwrap(function)
    values = list(getattr(getattr(inner, "__self__", inner), "__dict__", {}).values())
    for cell in getattr(inner, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # It is still empty.
            values.append(cell.cell_contents)
    bound += [value for value in values if isinstance(value, kinds)]
    code = Code(function).hash(constants=kinds == SCALARS)
    name = getattr(function, "__name__", type(function).__name__)
    return name, code + digest(ascii(as_setting(bound)), 8)


def _is_constant(value: Any) -> bool:
    return (
        all(map(_is_constant, value)) if type(value) is tuple else type(value) in (*SCALARS, bool)
    )


def _functions(values: list[Any]) -> Iterator[FunctionType]:
    for value in values:
        while isinstance(value, functools.partial | functools.cached_property):
            value = value.func
        if isinstance(value, property):
            value = value.fget
        if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
            value = value.__func__
        if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            value = inspect.unwrap(value)
        if isinstance(value, FunctionType):
            yield value


def _instructions(code: CodeType) -> Iterator[tuple[str, str]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opcode in dis.hasname:
            yield step.opname, step.argval
        elif isinstance(step.argval, str) and ".<locals>." in step.argval:
            continue  # Python 3.10 loads the full name of each inner function.
        elif step.opcode in dis.hasconst:
            value = (
                sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval
            )
            yield step.opname, f"= {value!r}"
        elif step.opname != "NOP":
            yield step.opname, f"# {step.arg}"
