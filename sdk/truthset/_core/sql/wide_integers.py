"""Finds the columns of integers that SQL must not read as floats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy
from truthset_schemas.columns.parts import pieces

WIDE_INT = "wide_int"  # A kind of layout that only SQL sees, and is never stored.
_LARGEST_EXACT = 2**53

# Where a column is in a layout: its position among `parts`, at each depth.
Place = Sequence[int]


def marked_layout(column: Column) -> Layout:
    """Return a column's layout, with the kind `WIDE_INT` wherever floats would round a value."""
    return marked(column.layout, _wide_places_in(column))


def _wide_places_in(column: Column) -> Iterator[Place]:
    """Of a column that is not in memory, read only the fields with integers, a piece at a time."""
    if not has_integers(column.layout):
        return
    if isinstance(column, Lazy) and column.layout.kind in ("object", "record"):
        fields = column.fields()
        for position, name in enumerate(column.layout.names):
            yield from ([position, *place] for place in _wide_places_in(fields[name]))
    else:
        for piece in pieces(column):
            yield from wide_places(piece.array, piece.layout)


def marked(layout: Layout, places: Iterable[Place]) -> Layout:
    """Return a layout with the kind `WIDE_INT` in these places."""
    for place in places:
        if not place:
            return Layout(WIDE_INT)
        parts = list(layout.parts)
        parts[place[0]] = marked(parts[place[0]], [place[1:]])
        layout = replace(layout, parts=tuple(parts))
    return layout


def has_integers(layout: Layout) -> bool:
    return layout.kind == "int" or any(map(has_integers, layout.parts))


def wide_places(array: pa.Array, layout: Layout) -> Iterator[Place]:
    """Yield the places of the columns that hold an integer which floats would round."""
    if layout.kind == "int" and array.type == pa.int64():
        values = arrays.to_numpy(array)
        if np.any((values > _LARGEST_EXACT) | (values < -_LARGEST_EXACT)):
            yield []
    elif layout.kind != "enum" and layout.parts and has_integers(layout):
        items = array if layout.is_struct else arrays.list_items(array)[0]
        children = items.flatten() if layout.is_struct or layout.kind == "map" else [items]
        for position, (child, part) in enumerate(zip(children, layout.parts, strict=False)):
            yield from ([position, *place] for place in wide_places(child, part))
