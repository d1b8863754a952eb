"""Assembles list and struct arrays, with their layouts, from encoded children."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa

from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.layout import EMPTY, KEYS, ClassRecord, Layout

Encoded = tuple[pa.Array, Layout]


def lists(items: Encoded, offsets: Ints, valid: Bools | None, kind: str) -> Encoded:
    """Return lists or tuples of `items`. A row that is not `valid` must be empty."""
    values, layout = items
    buffers = [arrays.validity(valid), arrays.offsets_buffer(offsets)]
    array = pa.Array.from_buffers(
        pa.list_(values.type), len(offsets) - 1, buffers, children=[values]
    )
    return array, Layout(kind, (layout,))


def struct(
    kind: str,
    fields: Mapping[str, Encoded],
    length: int,
    valid: Bools | None,
    classes: Sequence[type] = (),
    bookkeeping: Mapping[str, pa.Array] | None = None,
) -> Encoded:
    """Return a struct of any layout kind. The `bookkeeping` children follow the fields."""
    parts = tuple(layout for _, layout in fields.values())
    records = tuple(map(ClassRecord.of, classes))
    layout = Layout(kind, parts, tuple(fields), records, KEYS in (bookkeeping or ()))
    children = dict(zip(layout.column_names, (array for array, _ in fields.values()), strict=True))
    children.update(bookkeeping or {})
    children = children or {EMPTY: pa.nulls(length, pa.bool_())}
    arrow_type = pa.struct([(name, child.type) for name, child in children.items()])
    buffers = [arrays.validity(valid)]
    array = pa.Array.from_buffers(arrow_type, length, buffers, children=list(children.values()))
    return array, layout
