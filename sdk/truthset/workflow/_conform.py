"""Gives stored objects the workflow's types, where those have moved or gained fields since."""

from __future__ import annotations

import dataclasses
from typing import Any

from truthset_schemas.columns.column import Column
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, TruthsetError, listed, shown
from truthset_schemas.field_types import FieldType


def conformed(value: Any, cls: Any) -> Any:
    """An instance of the class: the value itself if it fits, or else one made from its fields."""
    try:
        return _conformed(value, FieldType("object", cls=cls))
    except TruthsetError as error:
        raise InputError(
            f"the stored {shown(value)} does not fit {cls.__name__} as it is now: {error}"
        ) from None


def _conformed(value: Any, declared: FieldType) -> Any:
    if isinstance(value, list | tuple):
        member = next((one for one in declared.members if one.kind in ("list", "tuple")), None)
        items = [_conformed(item, member.parts[0]) for item in value] if member else value
        return value if _unchanged(value, items) else items
    classes = [one.cls for one in declared.members if one.kind == "object"]
    if not isinstance(value, DataObject) or not classes:
        return value
    cls = type(value)
    if not isinstance(value, tuple(classes)):
        cls = next((one for one in classes if one.__name__ == cls.__name__), classes[0])
    types = field_types(cls)
    if lost := [
        name
        for name in field_types(type(value))
        if name not in types and getattr(value, name) is not None
    ]:
        raise InputError(f"{cls.__name__} has no field {listed(lost)}, whose values would be lost")
    names = [one.name for one in dataclasses.fields(cls) if one.init and hasattr(value, one.name)]
    held = [getattr(value, name) for name in names]
    fitted = [_conformed(item, types[name]) for name, item in zip(names, held, strict=True)]
    if cls is type(value) and _unchanged(held, fitted):
        return value
    return cls(**dict(zip(names, fitted, strict=True)))


def _unchanged(before: Any, after: Any) -> bool:
    return all(old is new for old, new in zip(before, after, strict=True))


def conformed_column(column: Column, cls: Any) -> Column:
    """A column that holds conformed objects."""
    if column.layout.is_defined() and column.layout.is_of(cls):
        return Column.of(list(column))
    return Column.of([conformed(value, cls) for value in column])
