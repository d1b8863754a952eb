"""Joins columns that were encoded apart, in the layout that encoding them at once would give.

No objects are made, and finding the layout needs only one column in memory at a time.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import (
    MAX_STRUCT_KEYS,
    MAX_TYPED_STRUCT_KEYS,
    assemble_struct,
)
from truthset_schemas.columns.layout import KEYS, MEMBER, SCALAR_FORMS, TYPE, Layout, type_tags
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.declarations import PLAIN, FieldType, field_types, union_of
from truthset_schemas.evolution import default_of

_WIDE_INT = Layout("int", names=("wide",))  # Integers that floats would round.
_SLOTS = {"record": "dict", "map": "dict", "row": "tuple"}


def concatenate(
    columns: Sequence[Column], declared: FieldType = PLAIN, pool: pa.MemoryPool | None = None
) -> Column:
    """Return one or more columns end to end, in memory."""
    if len(columns) == 1:
        return columns[0]
    columns = list(map(loaded, columns))
    layout, first = common_layout(columns, declared), columns[0].array.type
    are_alike = all(column.layout == layout and column.array.type == first for column in columns)
    pieces = [column.array if are_alike else _as(column, layout) for column in columns]
    return Column(pa.concat_arrays(pieces, pool), layout)


def common_layout(columns: Sequence[Column], declared: FieldType = PLAIN) -> Layout:
    """Return a layout that fits all the columns. They are read only if their layouts differ."""
    if all(column.layout == columns[0].layout for column in columns):
        return columns[0].layout
    return _common([_observed(loaded(column)) for column in columns], declared)


def _observed(column: Column) -> Layout:
    """Return what the values need. Where there are none, the declared layout is a last resort."""
    layout = column.layout
    if not column.valid().any():
        return Layout("none", (layout,))
    if layout.kind == "int":
        values = arrays.to_numpy(column.array)
        return _WIDE_INT if max(int(values.max()), -int(values.min())) > 2**53 else layout
    if layout.kind == "enum" or not layout.parts:
        return layout
    children = column.fields().values() if layout.is_struct else _entries(column)[0]
    return replace(layout, parts=tuple(map(_observed, children)))


def _slot(layout: Layout) -> str:
    """Return the name that a union gives to a member of this layout."""
    return layout.classes[0].name if layout.kind == "enum" else _SLOTS.get(layout.kind, layout.kind)


def _common(layouts: Sequence[Layout], declared: FieldType) -> Layout:
    slots: dict[str, list[Layout]] = defaultdict(list)
    for layout in dict.fromkeys(layouts):
        for member in layout.parts if layout.kind == "union" else [layout]:
            slots[_slot(member)].append(member)
    unused = [part for layout in slots.pop("none", ()) for part in layout.parts]
    if not slots:
        return next((layout for layout in unused if layout.kind != "none"), Layout("none"))
    is_exact = _WIDE_INT not in layouts and all(layout.kind != "union" for layout in layouts)
    if slots.keys() == {"int", "float"} and declared == PLAIN and is_exact:
        return Layout("float")
    members = {name: _of_one_slot(slots[name], declared) for name in sorted(slots)}
    if len(members) == 1:
        return members.popitem()[1]
    return Layout("union", tuple(members.values()), tuple(members))


def _of_one_slot(layouts: Sequence[Layout], declared: FieldType) -> Layout:
    first, slot = layouts[0], _slot(layouts[0])
    if first.kind in SCALAR_FORMS:
        return Layout(first.kind)
    if first.kind == "enum":
        return first
    if slot == "object":
        return _common_objects(layouts)
    kinds = ("tuple", "fixed") if slot == "tuple" else (slot,)
    members = [member for member in declared.members if member.kind in kinds]
    if slot == "dict":
        return _common_dicts(layouts, _any_of(member.parts[1] for member in members))
    items = _any_of(part for member in members for part in member.parts)
    if all(layout.kind == "row" and layout.names == first.names for layout in layouts):
        places = zip(*(layout.parts for layout in layouts), strict=True)
        types = members[0].parts if len(members) == 1 else [items] * len(first.parts)
        return replace(first, parts=tuple(map(_common, places, types)))
    return Layout(slot, (_common([part for layout in layouts for part in layout.parts], items),))


def _any_of(types: Iterable[FieldType]) -> FieldType:
    return union_of(list(types) or [PLAIN])


def _common_objects(layouts: Sequence[Layout]) -> Layout:
    classes = tuple(dict.fromkeys(record for layout in layouts for record in layout.classes))
    owners = [field_types(record.object_class) for record in classes]
    stored = dict.fromkeys(name for layout in layouts for name in layout.names)
    declared = [name for types in owners for name in types if name in stored]
    parts = {
        name: _common(
            [layout.part(name) or _observed(_defaults(layout, name)) for layout in layouts],
            _any_of(types[name] for types in owners if name in types),
        )
        for name in dict.fromkeys([*declared, *stored])
    }
    return Layout("object", tuple(parts.values()), tuple(parts), classes)


def _defaults(layout: Layout, name: str) -> Column:
    """Return the value, for each class, of a field that has no column."""
    fields = (vars(record.object_class)["__dataclass_fields__"] for record in layout.classes)
    values = (default_of(known[name]) if name in known else None for known in fields)
    return Column.of([None if value is dataclasses.MISSING else value for value in values])


def _common_dicts(layouts: Sequence[Layout], items: FieldType) -> Layout:
    names = tuple(dict.fromkeys(name for layout in layouts for name in layout.names))
    max_keys = MAX_STRUCT_KEYS if items == PLAIN else MAX_TYPED_STRUCT_KEYS
    if len(names) > max_keys or any(layout.kind == "map" for layout in layouts):
        maps = [layout.parts for layout in layouts if layout.kind == "map"]
        fields = [part for layout in layouts if layout.kind == "record" for part in layout.parts]
        keys = _common([*(key for key, _ in maps), *[build.TEXT] * bool(fields)], FieldType("str"))
        return Layout("map", (keys, _common([*(item for _, item in maps), *fields], items)))
    places = {name: place for place, name in enumerate(names)}
    has_keys = any(
        layout.has_keys or list(layout.names) != sorted(layout.names, key=places.__getitem__)
        for layout in layouts
    )
    by_name = [dict(zip(layout.names, layout.parts, strict=True)) for layout in layouts]
    parts = (_common([own[name] for own in by_name if name in own], items) for name in names)
    return Layout("record", tuple(parts), names, has_keys=has_keys)


def conformed(column: Column, layout: Layout) -> Column:
    """Return a column in the `common_layout` of some columns, of which it is one."""
    column = loaded(column)
    return column if column.layout == layout else Column(_as(column, layout), layout)


def _as(column: Column, layout: Layout) -> pa.Array:
    count, absent = len(column), build.nulls(len(column))
    members = column.fields().values() if column.layout.kind == "union" else [column]
    filled = {_slot(member.layout): member for member in members if member.valid().any()}
    if layout.kind == "union":
        chosen = np.full(count, -1, np.int32)
        for name, member in filled.items():
            chosen[member.valid()] = layout.names.index(name)
        return _struct(column, filled, layout, {MEMBER: arrays.to_arrow(chosen)})
    column = next(iter(filled.values()), absent)
    if layout.kind == "enum" or layout.kind in SCALAR_FORMS:
        kind = SCALAR_FORMS[(layout.parts or [layout])[0].kind].type
        return column.array.cast(kind) if filled else pa.nulls(count, kind)
    if not layout.is_struct:
        children, offsets = _entries(column)
        return _lists(column, list(map(_as, children, layout.parts)), offsets)
    fields, bookkeeping = column.fields(), {}
    if layout.kind == "object":
        codes = _class_codes(column)
        for name in set(layout.names) - fields.keys() if filled else ():
            defaults = _defaults(column.layout, name)
            taken = defaults.array.take(arrays.to_arrow(codes, codes >= 0))
            fields[name] = Column(taken, defaults.layout)
        if len(layout.classes) > 1:
            tags = type_tags([record.name for record in layout.classes])
            own = [tags[layout.classes.index(record)] for record in column.layout.classes]
            bookkeeping[TYPE] = arrays.coded_text(codes, own).dictionary_decode()
    elif layout.has_keys:
        places, offsets = _key_places(column)
        keys = arrays.coded_text(places, column.layout.names).dictionary_decode()
        bookkeeping[KEYS] = build.lists(Column(keys, build.TEXT), offsets).array
    return _struct(column, fields, layout, bookkeeping)


def _struct(
    column: Column, fields: dict[str, Column], layout: Layout, bookkeeping: dict[str, pa.Array]
) -> pa.Array:
    children = {
        name: (_as(fields.get(name, build.nulls(len(column))), part), part)
        for name, part in zip(layout.names, layout.parts, strict=True)
    }
    return assemble_struct(layout.kind, children, len(column), column.valid(), (), bookkeeping)[0]


def _lists(column: Column, children: Sequence[pa.Array], offsets: Ints) -> pa.Array:
    """Return lists of one child, or maps from one to another."""
    starts = arrays.to_arrow(offsets.astype(np.int32), np.append(column.valid(), True))
    return (pa.ListArray if len(children) == 1 else pa.MapArray).from_arrays(starts, *children)


def _entries(column: Column) -> tuple[list[Column], Ints]:
    """Return the items of lists or tuples, or the keys and values of dicts, and their offsets."""
    layout = column.layout
    if layout.kind == "none":
        return [build.nulls(0)] * 2, np.zeros(len(column) + 1, np.int64)
    if not layout.is_struct:
        items, offsets = arrays.list_items(column.array)
        children = items.flatten() if layout.kind == "map" else [items]
        return list(map(Column, children, layout.parts)), offsets
    places, offsets = _key_places(column)
    fields = list(column.fields().values()) or [build.nulls(0)]
    # Not as plain data, in which these integers would become floats among only some of the values.
    item = _common(list(map(_observed, fields)), FieldType("union"))
    values = pa.concat_arrays([_as(field, item) for field in fields])
    cells = arrays.to_arrow(places * len(column) + arrays.owners_of(offsets))
    keys = [build.coded_texts(places, layout.names)] if layout.kind == "record" else []
    return [*keys, Column(values.take(cells), item)], offsets


def _key_places(column: Column) -> tuple[Ints, Ints]:
    """Return the position among a struct's fields of each row's keys, and the rows' offsets."""
    if column.layout.has_keys:
        keys, offsets = arrays.list_items(column.array.field(KEYS))
        return _places(keys, column.layout.names), offsets
    is_tuple, fields = column.layout.kind == "row", column.fields().values()
    present = np.array([(column if is_tuple else field).valid() for field in fields], np.bool_)
    present = present.reshape(len(fields), len(column)).T
    return np.nonzero(present)[1], arrays.offsets_of(present.sum(axis=1))


def _class_codes(column: Column) -> Ints:
    """Return the position of each row's class in the layout, or -1 if it is None."""
    names = [record.name for record in column.layout.classes]
    codes = _places(column.array.field(TYPE), type_tags(names)) if len(names) > 1 else 0
    return np.where(column.valid(), codes, -1)


def _places(texts: pa.Array, names: Sequence[str]) -> Any:
    codes, distinct = arrays.codes_of(texts)
    return np.array([*map(names.index, distinct), -1])[codes]
