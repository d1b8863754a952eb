"""Tells whether a user's code has changed since it produced some stored numbers."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from truthset_schemas.declarations import is_built_in
from truthset_schemas.identity import digest

FUNCTION_CODE = "function_code"  # The setting that has the hash of a user's matching function.


def code_hash(owner: object, *methods: str) -> str:
    """A hash of an object's methods or, with none named, of a function.

    It follows the methods and the same module's functions that they name. Comments, docstrings and
    the values of variables play no part. Its prefix is Python's version, which bytecode depends on.
    """
    classes = [cls for cls in type(owner).__mro__ if not is_built_in(cls)]
    holders = [getattr(owner, "__dict__", {}), *map(vars, classes)]

    def members(name: str) -> list[Any]:
        return [holder[name] for holder in holders if name in holder]

    roots = [one for name in methods or ["__call__"] for one in members(name)]
    functions = list(_functions(roots if methods else [owner, *roots]))
    steps = []
    for function in functions:  # It grows as names are followed.
        for operation, argument in _instructions(function.__code__):
            steps.append(f"{operation} {argument}")
            nearby = _functions([function.__globals__.get(argument)])
            nearby = (one for one in nearby if one.__globals__ is function.__globals__)
            functions += [
                one for one in (*_functions(members(argument)), *nearby) if one not in functions
            ]
    return f"{sys.version_info.major}.{sys.version_info.minor}:{digest(ascii(steps))}"


def has_changed(before: str | None, after: str | None) -> bool:
    """Whether two hashes are known to be of different code."""
    if before is None or after is None:
        return False
    return before != after and before.partition(":")[0] == after.partition(":")[0]


def _functions(values: list[Any]) -> Iterator[FunctionType]:
    for value in values:
        while isinstance(value, functools.partial):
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
        elif step.opcode in dis.hasconst:
            value = (
                sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval
            )
            yield step.opname, f"= {value!r}"
        elif step.opname != "NOP":
            yield step.opname, f"# {step.arg}"
