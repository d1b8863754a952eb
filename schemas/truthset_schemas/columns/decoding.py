"""Decodes an Arrow array and its layout into Python values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.columns.layout import (
    KEYS,
    MEMBER,
    SCALAR_FORMS,
    TYPE,
    ClassRecord,
    Layout,
    type_tags,
)
from truthset_schemas.declarations import has_slots
from truthset_schemas.evolution import current_name, default_of
from truthset_schemas.frozen import FrozenDict, FrozenList


def decode(array: pa.Array, layout: Layout) -> list[Any]:
    """Return one value per row. The values were validated before encoding and are not again."""
    if array.null_count == len(array):
        return [None] * len(array)
    if layout.kind in SCALAR_FORMS:
        values: list[Any] = array.to_pylist()
        read = SCALAR_FORMS[layout.kind].read
        return [None if value is None else read(value) for value in values] if read else values
    values = _DECODERS[layout.kind](array, layout)
    if not array.null_count:
        return values
    valid = arrays.valid_rows(array).tolist()
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]


def _lists(array: pa.Array, layout: Layout) -> list[Any]:
    items, offsets = arrays.list_items(array)
    values = decode(items, layout.parts[0])
    container = FrozenList if layout.kind == "list" else tuple
    return [container(values[start:stop]) for start, stop in pairwise(offsets.tolist())]


def _maps(array: pa.Array, layout: Layout) -> list[Any]:
    entries, offsets = arrays.list_items(array)
    keys, items = map(decode, entries.flatten(), layout.parts)
    return [
        FrozenDict(zip(keys[start:stop], items[start:stop], strict=True))
        for start, stop in pairwise(offsets.tolist())
    ]


def _enums(array: pa.Array, layout: Layout) -> list[Any]:
    """Return enum members, or the stored value where the enum or the member is not defined."""
    stored = array.to_pylist()
    cls = layout.classes[0].enum_class
    members = {}
    for value in set(stored) - {None} if cls else ():
        try:
            members[value] = cls(value) if layout.names == ("value",) else cls[value]
        except (ValueError, KeyError):
            continue
    return [members.get(value, value) for value in stored]


def _rows(array: pa.Array, layout: Layout) -> list[tuple[Any, ...]]:
    parts = zip(array.flatten()[: len(layout.parts)], layout.parts, strict=True)
    children = [decode(*part) for part in parts]
    return list(zip(*children, strict=True)) if children else [()] * len(array)


def _bookkeeping(array: pa.Array, name: str) -> list[Any] | None:
    if array.type.get_field_index(name) < 0:
        return None
    values: list[Any] = array.field(name).to_pylist()
    return values


def _unions(array: pa.Array, layout: Layout) -> list[Any]:
    members = _bookkeeping(array, MEMBER) or []
    return [row[member or 0] for row, member in zip(_rows(array, layout), members, strict=True)]


def _records(array: pa.Array, layout: Layout) -> list[Any]:
    rows = (zip(layout.names, row, strict=True) for row in _rows(array, layout))
    keys = _bookkeeping(array, KEYS)
    if keys is None:
        return [FrozenDict([entry for entry in row if entry[1] is not None]) for row in rows]
    return [
        FrozenDict({key: values[key] for key in row_keys or ()})
        for values, row_keys in zip(map(dict, rows), keys, strict=True)
    ]


def _objects(array: pa.Array, layout: Layout) -> list[Any]:
    factories = [_factory(record, layout.names) for record in layout.classes]
    tags, rows = _bookkeeping(array, TYPE), _rows(array, layout)
    if tags is None:
        return list(map(factories[0], rows))
    class_tags = type_tags([record.name for record in layout.classes])
    by_tag = dict(zip(class_tags, factories, strict=True))
    return [by_tag[tag](row) if tag else None for tag, row in zip(tags, rows, strict=True)]


def _factory(record: ClassRecord, names: tuple[str, ...]) -> Callable[[tuple[Any, ...]], Any]:
    """Return a function from a row to an instance. It skips `__init__`, which already ran once."""
    cls = record.object_class
    fields = dataclasses.fields(cls)
    # A column of several classes has the fields of them all. The space hides those of other
    # classes, since one of them may match a name that this class has renamed.
    names = tuple(
        current_name(cls, name) if name in record.fields else f" {name}" for name in names
    )
    stored = [field.name for field in fields if field.name in names]
    positions = None if stored == list(names) else list(map(names.index, stored))
    defaults = {field.name: default_of(field) for field in fields if field.name not in names}
    slotted = has_slots(cls)

    def make(row: tuple[Any, ...]) -> Any:
        instance = object.__new__(cls)
        values = defaults.copy()
        cells = row if positions is None else [row[position] for position in positions]
        values.update(zip(stored, cells, strict=True))
        if slotted:
            for name, value in values.items():
                object.__setattr__(instance, name, value)
        else:
            object.__setattr__(instance, "__dict__", values)
        return instance

    return make


_DECODERS: dict[str, Callable[[pa.Array, Layout], list[Any]]] = {
    "list": _lists,
    "tuple": _lists,
    "map": _maps,
    "enum": _enums,
    "row": _rows,
    "union": _unions,
    "record": _records,
    "object": _objects,
}
