"""Fits a table's cells to the types of the fields that they fill."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from truthset._io.tables.delimited import literal_value
from truthset_schemas.declarations import field_types
from truthset_schemas.evolution import current_name
from truthset_schemas.field_types import FieldType
from truthset_schemas.json_form import required_keys

NESTED = frozenset(("list", "tuple", "fixed", "dict", "object"))


def kinds_of(declared: FieldType) -> set[str]:
    """The kinds of value that a field takes. A choice of words is text."""
    words = any(isinstance(one, str) for member in declared.members for one in member.choices)
    return {member.kind for member in declared.members} | ({"str"} if words else set())


def fitted(cell: Any, declared: FieldType) -> Any:
    """A cell in the JSON form of its field. What does not fit is left for the class to refuse."""
    kinds = kinds_of(declared)
    if isinstance(cell, str) and kinds & NESTED and "str" not in kinds:
        try:
            cell = literal_value(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell
    members = [member for member in declared.members if member.kind != "none"]
    only = members[0] if len(members) == 1 else declared
    if isinstance(cell, list | tuple):
        is_uniform = only.kind in ("list", "tuple")
        return [fitted(item, only.parts[0]) for item in cell] if is_uniform else list(cell)
    if isinstance(cell, Mapping) and only.kind == "object":
        cells = {current_name(only.cls, name): value for name, value in cell.items()}
        return filled(only.cls, dict.fromkeys(required_keys(only.cls)) | cells)
    if isinstance(cell, Mapping) and only.kind == "dict":
        # A struct gives each row the keys of all.
        takes_none = {"none", "plain"} & kinds_of(only.parts[1])
        pairs = ((key, one) for key, one in cell.items() if one is not None or takes_none)
        return {key: fitted(one, only.parts[1]) for key, one in pairs}
    return cell


def filled(cls: Any, cells: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON form of an object. A missing cell is None or, if that will not do, left out."""
    declared, data = field_types(cls), dict[str, Any]()
    for name, cell in cells.items():
        if name not in declared:
            data |= {} if cell is None else {name: cell}
        elif cell is not None or "none" in kinds_of(declared[name]) or name in required_keys(cls):
            data[name] = fitted(cell, declared[name])
    return data


def settable_fields(cls: Any) -> dict[str, FieldType]:
    """The fields that the constructor takes."""
    computed = {field.name for field in dataclasses.fields(cls) if not field.init}
    return {name: one for name, one in field_types(cls).items() if name not in computed}
