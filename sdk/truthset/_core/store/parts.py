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
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import Encoded
from truthset_schemas.columns.joining import concatenate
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
    return Parts([part_entry(root, part_id)])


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


class Parts(Chain):
    """The inferences of whole parts. To get some rows, it reads only the groups that have them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        super().__init__([one.file("samples").column().fields()["inference"] for one in entries])

    @cached_property
    def _groups(self) -> Chain:
        groups = (group for entry in self.entries for group in entry.file("samples").groups())
        return Chain([group.fields()["inference"] for group in groups])

    def take(self, rows: Ints) -> Column:
        return self._groups.take(rows)

    def values_at(self, rows: Ints) -> list[Any]:
        return self._groups.values_at(rows)

    def positions(self, numbers: Ints, rows: Ints) -> Ints:
        """Return where some rows of some of the parts are in this column."""
        return self._offsets[numbers] + rows

    def row_bytes(self) -> Floats:
        """Return the mean size in memory of an inference in each part, without reading any."""
        sizes = np.array([entry.manifest["memory_bytes"] for entry in self.entries], np.float64)
        return sizes / np.diff(self._offsets)


class StoredInferences(Chain):
    """Inferences that know where they are stored, so that a new evaluation can refer to them.

    Inference `i` is in the part `part_ids[numbers[i]]`, at `rows[i]`. `whole` is those parts, if
    they are open already.
    """

    def __init__(
        self,
        root: Path,
        part_ids: Sequence[str],
        numbers: Ints,
        rows: Ints,
        held: Column | None = None,
        whole: Parts | None = None,
    ) -> None:
        self.root, self.part_ids, self.numbers, self.rows = root, part_ids, numbers, rows
        self.held, self._whole = held, None
        if held is None and len(rows):
            self._whole = whole or Parts([part_entry(root, part_id) for part_id in part_ids])
            super().__init__(list(self._blocks(self._whole)))
        else:
            super().__init__([Column.of([])] if held is None else parts_of(held))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredInferences, (self.root, *self.used(), self.rows, self.held)

    @classmethod
    def joined(cls, columns: Sequence[StoredInferences], *, is_held: bool) -> StoredInferences:
        """Return several of one store end to end, and in memory too if `is_held`."""
        root, rows = columns[0].root, np.concatenate([column.rows for column in columns])
        part_ids = [column.part_ids[number] for column in columns for number in column.numbers]
        held = concatenate(list(map(loaded, columns))) if is_held else None
        return stored_inferences(root, part_ids, rows, held)

    def used(self) -> tuple[list[str], Ints]:
        """Return `part_ids` and `numbers`, without the parts that no row is in."""
        used, numbers = np.unique(self.numbers, return_inverse=True)
        return [self.part_ids[number] for number in used.tolist()], numbers

    def row_bytes(self) -> Floats:
        """Return each row's share of the memory that its part takes, without reading any."""
        if self._whole is None:
            return np.full(len(self), loaded(self).array.nbytes / max(len(self), 1))
        return self._whole.row_bytes()[self.numbers]

    def _blocks(self, whole: Parts) -> Iterator[Column]:
        """Split the rows where each part is first used, and keep each block to a part's length."""
        positions = whole.positions(self.numbers, self.rows)
        longest = max(map(len, whole.parts))
        firsts = np.sort(np.unique(self.numbers, return_index=True)[1]).tolist()
        for first, last in pairwise([*firsts, len(positions)]):
            for start in range(first, last, longest):
                block, part = positions[start:last][:longest], whole.parts[self.numbers[start]]
                is_part = np.array_equal(block - block[0] + self.rows[start], np.arange(len(part)))
                yield part if is_part else _Rows(whole, block)

    def _read(self) -> Encoded:
        if self._whole is None:
            return super()._read()
        return _Rows(self._whole, self._whole.positions(self.numbers, self.rows))._read()

    def values_at(self, rows: Ints) -> list[Any]:
        if self._whole is None:
            return super().values_at(rows)
        return self._whole.values_at(self._whole.positions(self.numbers[rows], self.rows[rows]))

    def valid(self) -> Bools:
        if self._whole is None or self._encoded is not None:
            return super().valid()
        positions = self._whole.positions(self.numbers, self.rows)
        distinct, places = np.unique(positions, return_inverse=True)  # To read each part once.
        pieces = parts_of(self._whole.take(distinct))
        return np.concatenate([loaded(piece).valid() for piece in pieces])[places]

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
