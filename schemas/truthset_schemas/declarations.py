"""Reads and checks the fields that a data object's class declares."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
import sys
import typing
from collections.abc import Mapping
from typing import Any

from truthset_schemas.errors import DeclarationError, UsageError
from truthset_schemas.field_types import (
    PLAIN,
    SUPPORTED,
    FieldType,
    UnsupportedTypeError,
    read_annotation,
)


def is_built_in(cls: type) -> bool:
    """Return whether truthset itself defines the class."""
    return cls.__module__.partition(".")[0] in (
        "truthset",
        "truthset_schemas",
        "truthset_evaluators",
    )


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
    types: dict[str, FieldType] | None = cls.__dict__.get("_field_types")
    if types is not None:
        return types
    for owner in cls.__mro__:
        if "__dataclass_fields__" not in vars(owner) and isinstance(owner, type(cls)):
            _check_has_no_fields(owner)
    types = {}
    for field in sorted(dataclasses.fields(cls), key=lambda field: field.kw_only is True):
        owner = next(base for base in cls.__mro__ if field.name in inspect.get_annotations(base))
        try:
            resolved = _resolve(owner, field.type)
        except NameError as error:
            raise UsageError(
                f"{cls.__name__}.{field.name} has the type {field.type!r}, but {error}"
            ) from None
        field.type = resolved  # Pydantic cannot resolve the local names that we captured.
        types[field.name] = _read_field(cls, field.name, resolved)
    cls._field_types = types
    return types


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
        declared = read_annotation(annotation)
    except UnsupportedTypeError as error:
        part = inspect.formatannotation(error.args[0])
        whole = inspect.formatannotation(annotation)
        within = "" if part == whole else f" (in {whole})"
        raise DeclarationError(
            f"{label} has the unsupported type {part}{within}. A field can be {SUPPORTED}"
        ) from None
    cls._check_field(name, declared)
    return declared
