"""Columns that are not in memory, and are read by field when they are needed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import Encoded, assemble_struct
from truthset_schemas.columns.layout import Layout
from truthset_schemas.declarations import PLAIN

# The positions of a struct's child, at each depth. The empty path is the whole column.
Path = tuple[int, ...]


class Lazy(Column):
    """A column that makes its array on first use of `array`, and only then keeps it."""

    def __init__(self, length: int) -> None:
        self._encoded, self._values, self._declared = None, None, PLAIN
        self._length = length

    def _read(self) -> Encoded:
        raise NotImplementedError

    def _encode(self) -> Encoded:
        if self._encoded is None:
            self._encoded = self._read()
        return self._encoded

    @property
    def is_encoded(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return iter(loaded(self))

    def values_at(self, rows: Ints) -> list[Any]:
        return loaded(self.take(rows)).values_at(np.arange(len(rows)))


def loaded(column: Column) -> Column:
    """Return a column's values in memory, without making the column itself keep them."""
    return Column(*(column._encoded or column._read())) if isinstance(column, Lazy) else column


class Deferred(Lazy):
    """A column from a function, which returns the array of the whole or of any struct child."""

    def __init__(self, length: int, layout: Layout, read: Callable[[Path], pa.Array]) -> None:
        super().__init__(length)
        self._layout, self._read_path = layout, read

    def _read(self) -> Encoded:
        return self._read_path(()), self._layout

    @property
    def layout(self) -> Layout:
        return self._layout

    def take(self, rows: Ints) -> Column:
        if self._encoded is not None:
            return loaded(self).take(rows)
        read = functools.partial(_read_rows, self._read_path, rows)
        return Deferred(len(rows), self._layout, read)

    def fields(self) -> dict[str, Column]:
        if self._encoded is not None or not self._layout.is_struct:
            return super().fields()
        names, parts = self._layout.names, self._layout.parts
        return {
            name: Deferred(len(self), part, functools.partial(_read_child, self._read_path, place))
            for place, (name, part) in enumerate(zip(names, parts, strict=True))
        }


def _read_rows(read: Callable[[Path], pa.Array], rows: Ints, path: Path) -> pa.Array:
    return read(path).take(arrays.to_arrow(rows))  # A copy, since a slice would keep all the rows.


def _read_child(read: Callable[[Path], pa.Array], place: int, path: Path) -> pa.Array:
    return read((place, *path))


class Records(Lazy):
    """A column of dicts, from a column for each key. `fields` returns those as they are."""

    def __init__(self, fields: Mapping[str, Column], length: int) -> None:
        super().__init__(length)
        self._fields = dict(fields)

    def _read(self) -> Encoded:
        children = {name: loaded(field)._encode() for name, field in self._fields.items()}
        return assemble_struct("record", children, len(self), None)

    @property
    def layout(self) -> Layout:
        parts = tuple(field.layout for field in self._fields.values())
        return Layout("record", parts, tuple(self._fields))

    def fields(self) -> dict[str, Column]:
        return dict(self._fields)

    def take(self, rows: Ints) -> Column:
        return Records({name: field.take(rows) for name, field in self._fields.items()}, len(rows))
