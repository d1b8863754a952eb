"""Concatenates columns, giving the layout that encoding all their values at once would."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import assemble_lists, assemble_struct
from truthset_schemas.columns.layout import KEYS, TYPE, Layout
from truthset_schemas.declarations import PLAIN, FieldType, field_types, union_of

_FEW_KEYS = 100  # Dicts with more keys may be encoded as maps.


def concatenate(columns: Sequence[Column], declared: FieldType = PLAIN) -> Column:
    """Concatenate columns in Arrow. Only a field whose kinds of value differ goes via objects."""
    first = columns[0]
    if len(columns) == 1:
        return first
    filled = [one for one in columns if one.array.null_count < len(one)] or [first]
    layouts = [one.layout for one in filled]
    layout = layouts[0]
    if layout.kind == "str" and len({one.array.type for one in filled}) > 1:
        return concatenate([_as_plain_text(one) for one in columns])
    if all(one.layout == layout and one.array.type == filled[0].array.type for one in filled):
        kind = filled[0].array.type
        pieces = [
            one.array if one.array.type == kind else pa.nulls(len(one), kind) for one in columns
        ]
        return Column(pa.concat_arrays(pieces), layout)
    valid = np.concatenate([one.valid() for one in columns])
    if layout.kind in ("list", "tuple") and all(other.kind == layout.kind for other in layouts):
        items, offsets = zip(*(one.items() for one in filled), strict=True)
        lengths = np.zeros(len(valid), np.int64)
        lengths[valid] = np.concatenate(
            [np.diff(ends)[one.valid()] for one, ends in zip(filled, offsets, strict=True)]
        )
        types = [part for member in declared.members for part in member.parts]
        joined = concatenate(items, union_of(types or [PLAIN]))
        encoded = joined.array, joined.layout
        return Column(*assemble_lists(encoded, arrays.offsets_of(lengths), valid, layout.kind))
    if len(filled) < len(columns) or not have_common_fields(layouts):
        return Column.of([value for column in columns for value in column], declared)
    children = {name: concatenate(*field) for name, field in fields_of(columns, declared).items()}
    bookkeeping = {
        name: pa.concat_arrays([one.array.field(name) for one in columns])
        for name in (TYPE, KEYS)
        if first.array.type.get_field_index(name) >= 0
    }
    encoded_children = {name: (child.array, child.layout) for name, child in children.items()}
    array, _ = assemble_struct(
        layout.kind, encoded_children, len(valid), valid, bookkeeping=bookkeeping
    )
    return Column(array, with_fields(layout, children))


def _as_plain_text(column: Column) -> Column:
    is_coded = pa.types.is_dictionary(column.array.type)
    return Column(column.array.dictionary_decode(), column.layout) if is_coded else column


def have_common_fields(layouts: Sequence[Layout]) -> bool:
    """Whether structs can be joined field by field."""
    first = layouts[0]
    shapes = {(layout.kind, layout.classes, layout.has_keys) for layout in layouts}
    if len(shapes) > 1 or first.kind not in ("object", "record"):
        return False
    if first.kind == "object":
        return all(layout.names == first.names for layout in layouts)
    names = list(dict.fromkeys(name for layout in layouts for name in layout.names))
    return len(names) <= _FEW_KEYS and all(
        list(layout.names) == sorted(layout.names, key=names.index) for layout in layouts
    )


def with_fields(layout: Layout, fields: dict[str, Column]) -> Layout:
    """Return the layout of the same kind of struct, with these fields."""
    parts = tuple(field.layout for field in fields.values())
    return Layout(layout.kind, parts, tuple(fields), layout.classes, layout.has_keys)


def fields_of(
    columns: Sequence[Column], declared: FieldType
) -> dict[str, tuple[list[Column], FieldType]]:
    """Return each field's column in every struct, null where it is absent, and its type."""
    children = [column.fields() for column in columns]
    classes = dict.fromkeys(record for column in columns for record in column.layout.classes)
    owners = [field_types(record.object_class) for record in classes if record.bases]
    values = [member.parts[1] for member in declared.members if member.kind == "dict"]
    return {
        name: (
            [
                fields[name] if name in fields else Column(pa.nulls(len(column)), Layout("none"))
                for column, fields in zip(columns, children, strict=True)
            ],
            union_of([types[name] for types in owners if name in types] or values or [PLAIN]),
        )
        for name in dict.fromkeys(name for fields in children for name in fields)
    }
