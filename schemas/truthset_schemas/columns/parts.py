"""Columns that are not in memory, and are read by part and by field when they are needed."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import Encoded, assemble_struct
from truthset_schemas.columns.joining import (
    concatenate,
    fields_of,
    have_common_fields,
    with_fields,
)
from truthset_schemas.columns.layout import Layout
from truthset_schemas.declarations import PLAIN, FieldType

# The positions of a struct's child, at each depth. The empty path is the whole column.
Path = tuple[int, ...]

_RECENT_BYTES = 64 * 2**20
_RECENT_LOCK = threading.Lock()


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


class Chain(Lazy):
    """Columns end to end. It keeps the parts that it read last, for the rows asked for next."""

    def __init__(self, parts: Sequence[Column], declared: FieldType = PLAIN) -> None:
        self.parts, self._declared_type = list(parts), declared
        self._offsets = arrays.offsets_of(list(map(len, parts)))
        super().__init__(int(self._offsets[-1]))
        self._recent: dict[int, Column] = {}
        self._fields: dict[str, Column] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_encoded": None, "_recent": {}, "_fields": None}

    def _read(self) -> Encoded:
        parts = [self._recent.get(number, part) for number, part in enumerate(self.parts)]
        joined = concatenate(list(map(loaded, parts)), self._declared_type)
        return joined.array, joined.layout

    @functools.cached_property
    def layout(self) -> Layout:
        layouts = list(dict.fromkeys(part.layout for part in self.parts))
        if len(layouts) == 1:
            return layouts[0]
        if have_common_fields(layouts):
            return with_fields(layouts[0], self.fields())
        return self._encode()[1]

    def fields(self) -> dict[str, Column]:
        if self._fields is None:
            kinds = {part.layout.kind for part in self.parts} - {"none"}
            if kinds not in ({"object"}, {"record"}):
                is_struct = len(kinds) > 1 or kinds & {"row", "union"}
                return super().fields() if is_struct else {}
            found = fields_of(self.parts, self._declared_type)
            self._fields = {name: Chain(*field) for name, field in found.items()}
        return dict(self._fields)

    def __iter__(self) -> Iterator[Any]:
        for number in range(len(self.parts)):
            yield from self._part(number)

    def values_at(self, rows: Ints) -> list[Any]:
        values: list[Any] = [None] * len(rows)
        for number, places, local in self._by_part(rows):
            found = self._part(number).values_at(local)
            for place, value in zip(places.tolist(), found, strict=True):
                values[place] = value
        return values

    def take(self, rows: Ints) -> Column:
        """Ascending rows from many parts stay lazy. Others are read now."""
        if self._encoded is not None:
            return loaded(self).take(rows)
        groups = list(self._by_part(rows)) or [(0, rows, rows)]
        is_ascending = (np.diff(rows) >= 0).all()
        if is_ascending and len(groups) > 2:
            parts = [self.parts[number].take(local) for number, _, local in groups]
            return Chain(parts, self._declared_type)
        pieces = [self._part(number).take(local) for number, _, local in groups]
        joined = concatenate(pieces, self._declared_type)
        if is_ascending:
            return joined
        return joined.take(np.argsort(np.concatenate([places for _, places, _ in groups])))

    def _by_part(self, rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """Yield each needed part's number, the places of its rows in `rows`, and those rows."""
        numbers = np.searchsorted(self._offsets, rows, "right") - 1
        order = np.argsort(numbers, kind="stable")
        counts = np.bincount(numbers, minlength=len(self.parts))
        ends = arrays.offsets_of(counts)
        for number in np.flatnonzero(counts).tolist():
            places = order[ends[number] : ends[number + 1]]
            yield number, places, rows[places] - self._offsets[number]

    def _part(self, number: int) -> Column:
        if not isinstance(self.parts[number], Lazy):
            return self.parts[number]
        part = self._recent.get(number)
        part = loaded(self.parts[number]) if part is None else part
        with _RECENT_LOCK:
            recent = self._recent
            recent.pop(number, None)
            recent[number] = part
            while (
                len(recent) > 1 and sum(one.array.nbytes for one in recent.values()) > _RECENT_BYTES
            ):
                del recent[next(iter(recent))]
        return part


def chain(columns: Sequence[Column]) -> Column:
    """Return one or more columns end to end, without reading or copying any."""
    parts = [part for column in columns for part in parts_of(column)]
    if len(parts) == 1 and not isinstance(parts[0], Lazy):
        return parts[0]
    return Chain([part for part in parts if len(part)] or parts[:1])


def parts_of(column: Column) -> Sequence[Column]:
    """Return the parts of a chain. Any other column is its own single part."""
    return column.parts if isinstance(column, Chain) else [column]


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
        return with_fields(Layout("record"), self._fields)

    def fields(self) -> dict[str, Column]:
        return dict(self._fields)

    def take(self, rows: Ints) -> Column:
        return Records({name: field.take(rows) for name, field in self._fields.items()}, len(rows))


def pieces(table: Column) -> Iterator[Column]:
    """Yield a table in memory, in consecutive pieces of one layout, each within a part or two."""
    chains = list(_chains_in(table))
    is_uniform = all(len({part.layout for part in chain.parts}) == 1 for chain in chains)
    finest = max(chains, key=lambda chain: len(chain.parts), default=None)
    if finest is None or len(finest.parts) == 1 or not is_uniform:
        yield loaded(table)
        return
    for start, stop in pairwise(finest._offsets.tolist()):
        yield loaded(table.take(np.arange(start, stop)))


def _chains_in(column: Column) -> Iterator[Chain]:
    if isinstance(column, Records):
        for field in column.fields().values():
            yield from _chains_in(field)
    elif isinstance(column, Chain):
        yield column
