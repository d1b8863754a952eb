"""Converts a table's cells to the types of the fields that they fill."""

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
    """Return the kinds of value that a field takes. A `Literal` of strings counts as `str`."""
    has_text_choice = any(
        isinstance(choice, str) for member in declared.members for choice in member.choices
    )
    return {member.kind for member in declared.members} | ({"str"} if has_text_choice else set())


def convert_cell(cell: Any, declared: FieldType) -> Any:
    """Return a cell in the JSON form of its field. The class validates it later."""
    kinds = kinds_of(declared)
    if isinstance(cell, str) and kinds & NESTED and "str" not in kinds:
        try:
            cell = literal_value(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell
    members = [member for member in declared.members if member.kind != "none"]
    single = members[0] if len(members) == 1 else declared
    if isinstance(cell, list | tuple):
        is_uniform = single.kind in ("list", "tuple")
        return [convert_cell(item, single.parts[0]) for item in cell] if is_uniform else list(cell)
    if isinstance(cell, Mapping) and single.kind == "object":
        cells = {current_name(single.cls, name): value for name, value in cell.items()}
        return convert_row(single.cls, dict.fromkeys(required_keys(single.cls)) | cells)
    if isinstance(cell, Mapping) and single.kind == "dict":
        # A struct gives each row the keys of all.
        takes_none = {"none", "plain"} & kinds_of(single.parts[1])
        pairs = ((key, item) for key, item in cell.items() if item is not None or takes_none)
        return {key: convert_cell(item, single.parts[1]) for key, item in pairs}
    return cell


def convert_row(cls: Any, cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON form of an object. An empty cell is None, or omitted if it has a default."""
    declared, data = field_types(cls), dict[str, Any]()
    for name, cell in cells.items():
        if name not in declared:
            data |= {} if cell is None else {name: cell}
        elif cell is not None or "none" in kinds_of(declared[name]) or name in required_keys(cls):
            data[name] = convert_cell(cell, declared[name])
    return data


def settable_fields(cls: Any) -> dict[str, FieldType]:
    """Return the fields that the constructor takes."""
    computed = {field.name for field in dataclasses.fields(cls) if not field.init}
    return {name: declared for name, declared in field_types(cls).items() if name not in computed}
