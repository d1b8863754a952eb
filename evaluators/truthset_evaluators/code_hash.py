"""Hashes a user's code, to detect edits made since its results were stored."""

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
from truthset_schemas.identity import digest

FUNCTION_CODE = "function_code"  # The setting that holds the hash of a user's matching function.
SCALARS = (str, float, int)


class Code:
    """The bytecode of some of an object's methods or, if none is named, of a function.

    It includes the methods that these refer to, and the functions and classes of the same module.
    It leaves out the methods of `base`, so that upgrading a library does not count as an edit.

    Attributes
    ----------
    assigned
        The attributes and global variables that the code assigns to. These are state, not settings.
    """

    def __init__(self, owner: object, *methods: str, base: type = object) -> None:
        classes = [vars(cls) for cls in type(owner).__mro__ if cls not in base.__mro__]
        scopes = [getattr(owner, "__dict__", {}), *classes]
        roots = [
            scope[name] for name in methods or ["__call__"] for scope in scopes if name in scope
        ]
        functions = list(_functions(roots if methods else [owner, *roots]))
        self._steps: list[tuple[str, str]] = []
        self._constants: list[tuple[str, Any]] = []
        for function in functions:  # The list grows as references are followed.
            steps, module = list(_instructions(function.__code__)), function.__globals__
            self._steps += steps
            defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            self._constants += [("", value) for value in defaults]
            for operation, name in steps:
                if operation == "LOAD_GLOBAL":
                    named = values = [module.get(name)]
                    if isinstance(values[0], type):
                        named = list(vars(values[0]).values())
                    callees = [
                        callee for callee in _functions(named) if callee.__globals__ is module
                    ]
                else:
                    values = [scope[name] for scope in classes if name in scope]
                    callees = list(_functions([scope[name] for scope in scopes if name in scope]))
                self._constants += [(name, value) for value in values]
                functions += [
                    callee for callee in dict.fromkeys(callees) if callee not in functions
                ]
        stores = ("STORE_ATTR", "STORE_GLOBAL")
        self.assigned = {name for operation, name in self._steps if operation in stores}

    def hash(self, *, constants: bool = True) -> str:
        """Return a hash that ignores comments and docstrings, prefixed with the Python version.

        With `constants`, it covers the numbers and strings read from defaults, globals and classes.
        """
        values = [
            (name, value)
            for name, value in (self._constants if constants else ())
            if name not in self.assigned and _is_constant(value)
        ]
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"{python}:{digest(ascii([self._steps, values]))}"


def has_changed(before: str | None, after: str | None) -> bool:
    """Whether the code is known to differ. Hashes from different Python versions cannot tell."""
    if before is None or after is None:
        return False
    return before != after and before.partition(":")[0] == after.partition(":")[0]


def described(function: Any, kinds: tuple[type, ...] = SCALARS) -> tuple[str, str]:
    """Return a function's name, and a hash of its code, partial arguments and bound values.

    Values in its closure or on its instance count only if they are of one of `kinds`.
    """
    bound: list[Any] = []
    while isinstance(function, functools.partial):
        bound, function = [*bound, function.args, function.keywords], function.func
    inner = inspect.unwrap(function)
    values = list(getattr(getattr(inner, "__self__", inner), "__dict__", {}).values())
    for cell in getattr(inner, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The cell is still empty.
            values.append(cell.cell_contents)
    bound += [value for value in values if isinstance(value, kinds)]
    code = Code(function).hash(constants=kinds == SCALARS)
    name = getattr(function, "__name__", type(function).__name__)
    return name, code + digest(ascii(as_setting(bound)), 8)


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in (*SCALARS, bool)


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
            is_set = type(step.argval) is frozenset
            yield step.opname, f"= {sorted(map(repr, step.argval)) if is_set else step.argval!r}"
        elif step.opname != "NOP":
            yield step.opname, f"# {step.arg}"
