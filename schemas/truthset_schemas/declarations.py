"""Reads the fields that a data object's class declares, each into a small tree of types."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Union
from uuid import UUID

from truthset_schemas.errors import DeclarationError, UsageError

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
_SUPPORTED = (
    "bool, int, float, str, datetime, date, time, timedelta, UUID, Path, an enum, a Literal, "
    "a data object, or a list, tuple, dict or union of those"
)


class Structured:
    """A base of `DataObject`, for the modules below it to recognize data objects by."""

    __slots__ = ()


class _UnsupportedTypeError(Exception):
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


def union_of(members: Iterable[FieldType]) -> FieldType:
    """Return the union of types, flattened and without duplicates."""
    flat = tuple(dict.fromkeys(part for member in members for part in member.members))
    return flat[0] if len(flat) == 1 else FieldType("union", flat)


def _read_annotation(annotation: Any) -> FieldType:
    """Read a resolved annotation, or raise `_UnsupportedTypeError`."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is None or annotation is type(None):
        return NONE
    if origin is Annotated:
        return _read_annotation(args[0])
    if hasattr(annotation, "__supertype__"):  # NewType
        return _read_annotation(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return _read_annotation(annotation.__value__)
    if origin in (Union, types.UnionType):
        return union_of(map(_read_annotation, args))
    if origin is Literal and all(kind_of(type(choice)) for choice in args):
        choices = tuple(choice for choice in args if choice is not None)
        literal = FieldType("literal", choices=choices)
        return union_of([literal, NONE]) if None in args else literal
    if origin in (list, Sequence) and args:
        return FieldType("list", (_read_annotation(args[0]),))
    if origin is tuple and args[1:] == (...,):
        return FieldType("tuple", (_read_annotation(args[0]),))
    if origin is tuple and args:
        return FieldType("fixed", tuple(map(_read_annotation, args)))
    if origin in (dict, Mapping) and args:
        keys = _read_annotation(args[0])
        values = PLAIN if args[1] is Any else _read_annotation(args[1])
        if _is_key(keys):
            return FieldType("dict", (keys, values))
    if origin is None and isinstance(annotation, type):
        if annotation in SCALARS:
            return FieldType(SCALARS[annotation], cls=annotation)
        if issubclass(annotation, Structured):
            return FieldType("object", cls=annotation)
        if issubclass(annotation, enum.Enum):
            return FieldType("enum", cls=annotation)
    raise _UnsupportedTypeError(annotation)


def _is_key(keys: FieldType) -> bool:
    """Return whether a dict can have such keys. JSON writes them as text, so only one type."""
    if keys.kind == "literal":
        return {type(choice) for choice in keys.choices} in ({str}, {int})
    return keys.kind in ("str", "int", "enum")


def is_built_in(cls: type) -> bool:
    package = cls.__module__.partition(".")[0]
    return package in ("truthset", "truthset_schemas", "truthset_evaluators")


@functools.lru_cache(maxsize=1024)
def has_slots(cls: type) -> bool:
    """Return whether instances keep some of their fields outside `__dict__`."""
    return any(vars(base).get("__slots__") for base in cls.__mro__)


def annotation_scope(cls: type, scope: Mapping[str, Any]) -> dict[str, Any]:
    """Return the local variables that the class's string annotations refer to."""
    words = set(re.findall(r"\w+", repr(list(inspect.get_annotations(cls).values()))))
    return {name: scope[name] for name in words if name in scope}


def check_declaration(cls: type) -> None:
    """Raise if a new class has an unsupported field, skipping forward references."""
    for name, annotation in inspect.get_annotations(cls).items():
        try:
            resolved = _resolve(cls, annotation)
        except NameError:
            continue  # A forward reference: `field_types` looks again when the class is used.
        if _is_field(resolved):
            if vars(cls).get(name, ...) is None and resolved is not Any:
                resolved = typing.Optional[resolved]  # noqa: UP045  Older code writes `x: int = None`.
            _read_field(cls, name, resolved)
            cls.__annotations__[name] = resolved  # Pydantic's decorator cannot see local names.


def field_types(cls: Any) -> dict[str, FieldType]:
    """Return each field's type: positional fields in order, then keyword-only ones."""
    declared: dict[str, FieldType] | None = cls.__dict__.get("_field_types")
    if declared is not None:
        return declared
    for owner in cls.__mro__:
        if "__dataclass_fields__" not in vars(owner) and isinstance(owner, type(cls)):
            _check_has_no_fields(owner)
    declared = {}
    for field in sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True):
        owner = next(base for base in cls.__mro__ if field.name in inspect.get_annotations(base))
        try:
            resolved = _resolve(owner, field.type)
        except NameError as error:
            raise UsageError(
                f"{cls.__name__}.{field.name} has the type {field.type!r}, but {error}"
            ) from None
        field.type = resolved  # Pydantic cannot resolve the local names that we captured.
        declared[field.name] = _read_field(cls, field.name, resolved)
    cls._field_types = declared
    return declared


def _check_has_no_fields(cls: type) -> None:
    names = [
        name
        for name, annotation in inspect.get_annotations(cls).items()
        if "ClassVar" not in str(annotation)
    ]
    if names:
        raise UsageError(
            f"{cls.__name__} declares the field {names[0]!r} but is not a dataclass: "
            "decorate it with @dataclass(frozen=True)"
        )


def _resolve(owner: type, annotation: Any) -> Any:
    if "_stands_in_for" in vars(owner):
        return Any
    holder = type("Holder", (), {"__annotations__": {"field": annotation}})
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    nested = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
    local = {**vars(owner).get("_defining_scope", {}), **nested, owner.__name__: owner}
    try:
        return typing.get_type_hints(holder, module, local, include_extras=True)["field"]
    except (TypeError, SyntaxError, AttributeError) as error:
        raise UsageError(f"{owner.__name__}: {annotation!r} is not a type: {error}") from None


def _is_field(annotation: Any) -> bool:
    return not (
        typing.ClassVar in (annotation, typing.get_origin(annotation))
        or annotation is dataclasses.KW_ONLY
        or isinstance(annotation, dataclasses.InitVar)
    )


def _read_field(cls: Any, name: str, annotation: Any) -> FieldType:
    label = f"{cls.__name__}.{name}"
    if annotation is Any and hasattr(cls, "_stands_in_for"):
        return PLAIN  # A stand-in for a stored class does not know its fields' types.
    if name == "data_type" or name.startswith("_"):
        raise DeclarationError(f"{label}: 'data_type' and names that begin with '_' are reserved")
    if name in cls._derived:
        raise DeclarationError(
            f"{label}: {name!r} is computed from the other fields, so pick another name"
        )
    try:
        declared = _read_annotation(annotation)
    except _UnsupportedTypeError as error:
        part = inspect.formatannotation(error.args[0])
        whole = inspect.formatannotation(annotation)
        within = "" if part == whole else f" (in {whole})"
        raise DeclarationError(
            f"{label} has the unsupported type {part}{within}. A field can be {_SUPPORTED}"
        ) from None
    cls._check_field(name, declared)
    return declared
