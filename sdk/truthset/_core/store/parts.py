"""Inferences in a store. Each part is stored once, under its hash, for all that refer to it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.folder import PARTS
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import Encoded
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy, loaded
from truthset_schemas.columns.parts import Chain, parts_of


def part_entry(root: Path, part_id: str) -> Entry:
    """Return the entry of a part. The id comes from a file, so it is validated first."""
    if not re.fullmatch("[0-9a-f]{32}", part_id):
        raise ValueError("the id of a part is not a hash")
    return Entry(root / PARTS / part_id)


def parts_in(root: Path, entry: Entry) -> list[Entry]:
    """Return the parts that an entry refers to. In format 1 there are none."""
    with entry.reading(MANIFEST):
        return [part_entry(root, part_id) for part_id in entry.manifest.get("parts", ())]


def read_part(root: Path, part_id: str) -> Column:
    """Return a part's inferences, which are read when they are needed."""
    return part_entry(root, part_id).file("samples").column().fields()["inference"]


def places_of(parts: Sequence[tuple[str, int]]) -> tuple[list[str], Ints]:
    """Return the part and the row of each inference in some whole parts, given their lengths."""
    lengths = np.array([length for _, length in parts], np.int64)
    part_ids = [part_id for part_id, length in parts for _ in range(length)]
    return part_ids, arrays.ranges(np.zeros_like(lengths), lengths)


def stored_inferences(
    root: Path, part_ids: Sequence[str], rows: Ints, held: Column | None = None
) -> StoredInferences:
    """Return the inferences at these rows of these parts. `held` is the same values in memory."""
    numbers = {part_id: number for number, part_id in enumerate(dict.fromkeys(part_ids))}
    codes = np.fromiter(map(numbers.__getitem__, part_ids), np.int64, len(part_ids))
    return StoredInferences(root, list(numbers), codes, np.asarray(rows, np.int64), held)


class StoredInferences(Chain):
    """Inferences that know where they are stored, so that a new evaluation can refer to them.

    Inference `i` is in the part `part_ids[numbers[i]]`, at `rows[i]`.
    """

    def __init__(
        self,
        root: Path,
        part_ids: Sequence[str],
        numbers: Ints,
        rows: Ints,
        held: Column | None = None,
        whole: Chain | None = None,
    ) -> None:
        self.root, self.part_ids, self.numbers, self.rows = root, part_ids, numbers, rows
        self.held, self._whole = held, None
        if held is None and len(rows):
            self._whole = whole or Chain([read_part(root, part_id) for part_id in part_ids])
            super().__init__(list(self._blocks(self._whole)))
        else:
            super().__init__([Column.of([])] if held is None else parts_of(held))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredInferences, (self.root, *self.used(), self.rows, self.held)

    def used(self) -> tuple[list[str], Ints]:
        """Return `part_ids` and `numbers`, without the parts that no row is in."""
        used, numbers = np.unique(self.numbers, return_inverse=True)
        return [self.part_ids[number] for number in used.tolist()], numbers

    def row_bytes(self) -> Floats:
        """Return each row's share of the memory that its part takes, without reading any."""
        part_ids, numbers = self.used()
        manifests = (part_entry(self.root, part_id).manifest for part_id in part_ids)
        shares = [one["memory_bytes"] / one["tables"]["samples"]["rows"] for one in manifests]
        return np.array(shares, np.float64)[numbers]

    def _positions(self, whole: Chain) -> Ints:
        return arrays.offsets_of(list(map(len, whole.parts)))[self.numbers] + self.rows

    def _blocks(self, whole: Chain) -> Iterator[Column]:
        """Split the rows where each part is first used, and keep each block to a part's length."""
        positions, longest = self._positions(whole), max(map(len, whole.parts))
        firsts = np.sort(np.unique(self.numbers, return_index=True)[1]).tolist()
        for first, last in pairwise([*firsts, len(positions)]):
            for start in range(first, last, longest):
                block, part = positions[start:last][:longest], whole.parts[self.numbers[start]]
                is_part = np.array_equal(block - block[0] + self.rows[start], np.arange(len(part)))
                yield part if is_part else _Rows(whole, block)

    def _read(self) -> Encoded:
        if self._whole is None:
            return super()._read()
        return _Rows(self._whole, self._positions(self._whole))._read()

    def take(self, rows: Ints) -> Column:
        places = self.part_ids, self.numbers[rows], self.rows[rows]
        is_held = self.held is not None or self._encoded is not None or not len(rows)
        held = super().take(rows) if is_held else None
        return StoredInferences(self.root, *places, held, self._whole)

    def replace_parts(self, new_ids: Mapping[str, str]) -> None:
        """Refer to other parts, which have the same values in the same rows."""
        part_ids = [new_ids.get(part_id, part_id) for part_id in self.part_ids]
        replaced = StoredInferences(self.root, part_ids, self.numbers, self.rows, self.held)
        self.__dict__ = vars(replaced)


class _Rows(Lazy):
    """Some rows of a chain, in any order. Unlike the chain's own `take`, this reads nothing."""

    def __init__(self, whole: Column, rows: Ints) -> None:
        super().__init__(len(rows))
        self._whole, self._rows = whole, rows

    def _read(self) -> Encoded:
        taken = loaded(self._whole.take(self._rows))
        return taken.array, taken.layout

    @cached_property
    def _has_one_layout(self) -> bool:
        return len({part.layout for part in parts_of(self._whole)}) == 1

    @cached_property
    def layout(self) -> Layout:
        return (self._whole if self._has_one_layout else loaded(self)).layout

    def take(self, rows: Ints) -> Column:
        return _Rows(self._whole, self._rows[rows])

    def fields(self) -> dict[str, Column]:
        if not self._has_one_layout:
            return loaded(self).fields()
        return {name: _Rows(field, self._rows) for name, field in self._whole.fields().items()}
