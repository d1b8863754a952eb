"""Turns an Arrow column back into values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import type_names
from truthset_schemas.columns.layout import KEYS, MEMBER, TYPE, ClassRecord
from truthset_schemas.columns.scalar_forms import SCALAR_FORMS
from truthset_schemas.declarations import has_slots
from truthset_schemas.evolution import current_name, default_of
from truthset_schemas.frozen import FrozenDict, FrozenList


def decode(column: Column) -> list[Any]:
    """Return one value a row. They were validated when first made, and are not again."""
    array, kind = column.array, column.layout.kind
    if array.null_count == len(array):
        return [None] * len(array)
    if kind in SCALAR_FORMS:
        values: list[Any] = array.to_pylist()
        read = SCALAR_FORMS[kind].read
        return [None if one is None else read(one) for one in values] if read else values
    values = _DECODERS[kind](column)
    if not array.null_count:
        return values
    return [one if ok else None for one, ok in zip(values, column.valid().tolist(), strict=True)]


def _lists(column: Column) -> list[Any]:
    items, offsets = column.items()
    values = decode(items)
    make = FrozenList if column.layout.kind == "list" else tuple
    return [make(values[start:stop]) for start, stop in pairwise(offsets.tolist())]


def _maps(column: Column) -> list[Any]:
    offsets = arrays.raw_offsets(column.array)
    entries = column.array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))
    keys, items = map(decode, map(Column, entries.flatten(), column.layout.parts))
    return [
        FrozenDict(zip(keys[start:stop], items[start:stop], strict=True))
        for start, stop in pairwise((offsets - offsets[0]).tolist())
    ]


def _enums(column: Column) -> list[Any]:
    """Members where the enum is defined and still has them, and otherwise what was stored."""
    held = column.array.to_pylist()
    cls = column.layout.classes[0].enum_class
    members = {}
    for value in set(held) - {None} if cls else ():
        try:
            members[value] = cls(value) if column.layout.names == ("value",) else cls[value]
        except (ValueError, KeyError):
            continue
    return [members.get(value, value) for value in held]


def _rows(column: Column) -> list[tuple[Any, ...]]:
    children = [decode(child) for child in column.fields().values()]
    return list(zip(*children, strict=True)) if children else [()] * len(column)


def _bookkeeping(column: Column, name: str) -> list[Any] | None:
    if column.array.type.get_field_index(name) < 0:
        return None
    values: list[Any] = column.array.field(name).to_pylist()
    return values


def _unions(column: Column) -> list[Any]:
    chosen = _bookkeeping(column, MEMBER) or []
    return [row[member or 0] for row, member in zip(_rows(column), chosen, strict=True)]


def _records(column: Column) -> list[Any]:
    rows = (zip(column.layout.names, row, strict=True) for row in _rows(column))
    keys = _bookkeeping(column, KEYS)
    if keys is None:
        return [FrozenDict([entry for entry in row if entry[1] is not None]) for row in rows]
    return [
        FrozenDict({key: values[key] for key in own or ()})
        for values, own in zip(map(dict, rows), keys, strict=True)
    ]


def _objects(column: Column) -> list[Any]:
    layout = column.layout
    makers = [_maker(record, layout.names) for record in layout.classes]
    tags = _bookkeeping(column, TYPE)
    if tags is None:
        return list(map(makers[0], _rows(column)))
    by_tag = dict(zip(type_names([one.name for one in layout.classes]), makers, strict=True))
    return [by_tag[tag](row) if tag else None for tag, row in zip(tags, _rows(column), strict=True)]


def _maker(record: ClassRecord, names: tuple[str, ...]) -> Callable[[tuple[Any, ...]], Any]:
    """Makes instances without their constructor, whose effects the stored fields already show."""
    cls = record.object_class
    fields = dataclasses.fields(cls)
    # A column of several classes has the fields of all, and an old name may be another's.
    names = tuple(
        current_name(cls, name) if name in record.fields else f" {name}" for name in names
    )
    stored = [(one.name, names.index(one.name)) for one in fields if one.name in names]
    defaults = {one.name: default_of(one) for one in fields if one.name not in names}
    slotted = has_slots(cls)

    own_names = [name for name, _ in stored]
    pick = None if own_names == list(names) else [position for _, position in stored]

    def make(row: tuple[Any, ...]) -> Any:
        instance = object.__new__(cls)
        values = defaults.copy()
        values.update(
            zip(own_names, row if pick is None else [row[at] for at in pick], strict=True)
        )
        if slotted:
            for name, value in values.items():
                object.__setattr__(instance, name, value)
        else:
            object.__setattr__(instance, "__dict__", values)
        return instance

    return make


_DECODERS: dict[str, Callable[[Column], list[Any]]] = {
    "list": _lists,
    "tuple": _lists,
    "map": _maps,
    "enum": _enums,
    "row": _rows,
    "union": _unions,
    "record": _records,
    "object": _objects,
}
