"""A column in parts, of which only those that are needed are read."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import Encoded
from truthset_schemas.columns.joining import common_layout, concatenate
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy, Records, loaded
from truthset_schemas.declarations import PLAIN, FieldType, field_types, union_of

_RECENT_BYTES = 64 * 2**20
_RECENT_LOCK = threading.Lock()


class Chain(Lazy):
    """Columns end to end. It keeps the parts that it read last, for the rows asked for next."""

    def __init__(self, parts: Sequence[Column], declared: FieldType = PLAIN) -> None:
        self.parts = list(parts)
        self._offsets = arrays.offsets_of(list(map(len, parts)))
        super().__init__(int(self._offsets[-1]))
        self._declared = declared
        self._recent: dict[int, tuple[Column, int]] = {}  # With their sizes in bytes.
        self._fields: dict[str, Column] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_encoded": None, "_recent": {}, "_fields": None}

    def _read(self) -> Encoded:
        parts = [self._recent.get(at, (part,))[0] for at, part in enumerate(self.parts)]
        joined = concatenate(list(map(loaded, parts)), self._declared)
        return joined.array, joined.layout

    @functools.cached_property
    def layout(self) -> Layout:
        return common_layout(self.parts, self._declared)

    def fields(self) -> dict[str, Column]:
        if self._fields is None:
            kinds = {part.layout.kind for part in self.parts} - {"none"}
            if kinds not in ({"object"}, {"record"}):
                return super().fields()  # A union, say, has fields only once it is joined.
            found = _fields_of(self.parts, self._declared)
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
        if (np.diff(rows) < 0).any():
            distinct, places = np.unique(rows, return_inverse=True)
            return loaded(self.take(distinct)).take(places)
        groups = [(at, local) for at, _, local in self._by_part(rows)] or [(0, rows)]
        if len(groups) > 2:  # Slices of loaded parts would keep them all in memory.
            return Chain([self.parts[at].take(local) for at, local in groups], self._declared)
        pieces = [self._part(at).take(local) for at, local in groups]
        return concatenate(pieces, self._declared)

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
        if (found := self._recent.get(number)) is None:
            found = (part := loaded(self.parts[number])), part.array.nbytes
        with _RECENT_LOCK:
            recent = self._recent
            recent.pop(number, None)
            recent[number] = found
            while len(recent) > 1 and sum(size for _, size in recent.values()) > _RECENT_BYTES:
                del recent[next(iter(recent))]
        return found[0]


def _fields_of(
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
                fields[name] if name in fields else build.nulls(len(column))
                for column, fields in zip(columns, children, strict=True)
            ],
            union_of([types[name] for types in owners if name in types] or values or [PLAIN]),
        )
        for name in dict.fromkeys(name for fields in children for name in fields)
    }


def chain(columns: Sequence[Column]) -> Column:
    """Return one or more columns end to end, without reading or copying any."""
    parts = [part for column in columns for part in parts_of(column)]
    if len(parts) == 1 and not isinstance(parts[0], Lazy):
        return parts[0]
    return Chain([part for part in parts if len(part)] or parts[:1])


def parts_of(column: Column) -> Sequence[Column]:
    """Return the parts of a chain. Any other column is its own single part."""
    return column.parts if isinstance(column, Chain) else [column]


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
