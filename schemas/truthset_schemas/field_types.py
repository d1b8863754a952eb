"""The field types that data objects support, read from annotations into a small tree."""

from __future__ import annotations

import collections.abc
import enum
import types
import typing
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Union
from uuid import UUID

SCALARS: dict[type, str] = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    datetime: "datetime",
    date: "date",
    time: "time",
    timedelta: "timedelta",
    UUID: "uuid",
    Path: "path",
}
SUPPORTED = (
    "bool, int, float, str, datetime, date, time, timedelta, UUID, Path, an enum, a Literal, "
    "a data object, or a list, tuple, dict or union of those"
)


class Structured:
    """A base of `DataObject`, for the modules below it to recognize data objects by."""

    __slots__ = ()


class UnsupportedTypeError(Exception):
    """An annotation is not supported. `args[0]` is the offending part."""


@dataclass(frozen=True)
class FieldType:
    """One node of a declared type.

    `kind` is a scalar's name or one of: none, enum, literal, object, list, tuple (of any length),
    fixed (a tuple of set length), dict, union, and plain (any JSON-like value).
    """

    kind: str
    parts: tuple[FieldType, ...] = ()
    cls: Any = None
    choices: tuple[Any, ...] = ()

    @property
    def members(self) -> tuple[FieldType, ...]:
        """The alternatives of a union, or this type alone."""
        return self.parts if self.kind == "union" else (self,)

    def holds(self, value: object) -> bool:
        """Return whether a validated value is of this type."""
        if self.kind == "union":
            return any(member.holds(value) for member in self.parts)
        if self.kind in ("object", "enum"):
            return isinstance(value, self.cls)
        if self.kind == "literal":
            return any(type(value) is type(choice) and value == choice for choice in self.choices)
        if self.kind == "fixed" and isinstance(value, tuple):
            same_length = len(value) == len(self.parts)
            return same_length and all(map(FieldType.holds, self.parts, value))
        if self.kind == "dict" and isinstance(value, dict):
            keys, items = self.parts
            return all(map(keys.holds, value)) and all(map(items.holds, value.values()))
        if self.kind in ("list", "tuple") and isinstance(value, list | tuple):
            return kind_of(type(value)) == self.kind and all(map(self.parts[0].holds, value))
        return self.kind in ("plain", kind_of(type(value)))

    def __str__(self) -> str:
        parts = [str(part) for part in self.parts]
        if self.kind == "union":
            return " | ".join(parts)
        if self.kind == "literal":
            return " | ".join(map(repr, self.choices))
        if self.kind == "tuple":
            return f"tuple[{parts[0]}, ...]"
        if parts:
            return f"{'tuple' if self.kind == 'fixed' else self.kind}[{', '.join(parts)}]"
        if self.cls:
            return str(self.cls.__name__)
        return "None" if self.kind == "none" else "plain data"


NONE = FieldType("none")
PLAIN = FieldType("plain")


def kind_of(cls: type) -> str | None:
    """Return the `FieldType.kind` for a Python class, or None if it is not supported."""
    for base, kind in _KINDS:
        if issubclass(cls, base):
            return kind
    return None


_KINDS: list[tuple[type, str]] = [
    (Structured, "object"),
    (enum.Enum, "enum"),
    *SCALARS.items(),
    (PurePath, "path"),
    (list, "list"),
    (tuple, "tuple"),
    (dict, "dict"),
    (type(None), "none"),
]


def union_of(members: collections.abc.Iterable[FieldType]) -> FieldType:
    """Return the union of types, flattened and without duplicates."""
    flat = tuple(dict.fromkeys(part for member in members for part in member.members))
    return flat[0] if len(flat) == 1 else FieldType("union", flat)


def read_annotation(annotation: Any) -> FieldType:
    """Read a resolved annotation, or raise `UnsupportedTypeError`."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is None or annotation is type(None):
        return NONE
    if origin is Annotated:
        return read_annotation(args[0])
    if hasattr(annotation, "__supertype__"):  # NewType
        return read_annotation(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return read_annotation(annotation.__value__)
    if origin in (Union, types.UnionType):
        return union_of(map(read_annotation, args))
    if origin is Literal and all(kind_of(type(choice)) for choice in args):
        choices = tuple(choice for choice in args if choice is not None)
        literal = FieldType("literal", choices=choices)
        return union_of([literal, NONE]) if None in args else literal
    if origin in (list, collections.abc.Sequence) and args:
        return FieldType("list", (read_annotation(args[0]),))
    if origin is tuple and args[1:] == (...,):
        return FieldType("tuple", (read_annotation(args[0]),))
    if origin is tuple and args:
        return FieldType("fixed", tuple(map(read_annotation, args)))
    if origin in (dict, collections.abc.Mapping) and args:
        keys = read_annotation(args[0])
        values = PLAIN if args[1] is Any else read_annotation(args[1])
        if _is_key(keys):
            return FieldType("dict", (keys, values))
    if origin is None and isinstance(annotation, type):
        if annotation in SCALARS:
            return FieldType(SCALARS[annotation], cls=annotation)
        if issubclass(annotation, Structured):
            return FieldType("object", cls=annotation)
        if issubclass(annotation, enum.Enum):
            return FieldType("enum", cls=annotation)
    raise UnsupportedTypeError(annotation)


def _is_key(keys: FieldType) -> bool:
    """Return whether a dict can have such keys. JSON writes them as text, so only one type."""
    if keys.kind == "literal":
        return {type(choice) for choice in keys.choices} in ({str}, {int})
    return keys.kind in ("str", "int", "enum")
