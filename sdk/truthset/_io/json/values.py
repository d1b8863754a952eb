"""Columns of JSON values, such as one key of every record, that know their place in the file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from truthset._io.json.kernels import ARRAY, FLOAT, HALF, KIND, LONG, NULL, OBJECT, STRING
from truthset._io.json.tape import Tape, parse, unescape
from truthset._io.limits import MAX_VALUES, require_within
from truthset._io.spelling import array_to_nfc
from truthset_native import Bools, Bytes, FloatGrid, Floats, Int32s, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.encoding import MAX_STRUCT_KEYS
from truthset_schemas.errors import InputError, shown


class TooManyKeysError(InputError):
    """Objects have too many different keys to be records."""


@dataclass(frozen=True)
class Values:
    """Nodes of a tape. A missing value is null.

    `place` gives a row's path, for messages. That of a file's records does not keep the tape.
    """

    tape: Tape
    nodes: Ints
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def kinds(self) -> Int32s:
        """Each value's kind."""
        kinds = self.tape.tags.take(self.nodes)
        kinds &= KIND
        return kinds

    @cached_property
    def lengths(self) -> Ints:
        """Each array's length, and 0 for other values."""
        lengths = self.payloads()
        lengths >>= HALF
        lengths[self.kinds != ARRAY] = 0
        return lengths

    def is_blank(self) -> Bools:
        """Which values are the empty string."""
        blank: Bools = (self.kinds == STRING) & (self.payloads() >> HALF == 0)
        return blank

    def payloads(self) -> Ints:
        """Each value's payload, which for an integer is the value itself."""
        return self.tape.payloads.take(self.nodes)

    def value(self, row: int) -> Any:
        """One value, in Python."""
        return self.tape.value(self.nodes[row])

    def take(self, rows: Ints) -> Values:
        """Select rows by index."""
        return Values(self.tape, self.nodes[rows], lambda row: self.place(rows[row]))

    def only(self, kept: Bools) -> Values:
        """Replace the rows that are not kept with missing values."""
        return Values(self.tape, self.nodes * kept, self.place)

    def error(self, row: int, wanted: str) -> InputError:
        """An error that says what a value is and what it should be."""
        node = self.nodes[row]
        value = shown(self.tape.value(node, most=8)) if node else "missing"
        value = {"None": "null", "nan": "NaN"}.get(value, value)
        place = self.place(row) or "the top level"
        return InputError(f"{self.tape.path}: {place} is {value}, but should be {wanted}")

    def require(self, valid: Bools, wanted: str) -> None:
        """Raise an error for the first value that is not valid."""
        if not valid.all():
            raise self.error(int(valid.argmin()), wanted)

    def elements(self) -> tuple[Values, Ints]:
        """Return the concatenated elements of all the arrays, and their offsets."""
        offsets, owner_place = arrays.offsets_of(self.lengths), self.place

        def place(row: int) -> str:
            owner = int(np.searchsorted(offsets, row, side="right")) - 1
            return f"{owner_place(owner)}[{row - offsets[owner]}]"

        return Values(self.tape, self.tape.siblings(self.nodes + 1, offsets), place), offsets

    def members(self) -> Members:
        """The objects' values by key. Values that are not objects have none."""
        tape = self.tape
        for capacity in (8, 64, MAX_STRUCT_KEYS):
            rows = np.full(len(tape.names), -1)
            room = min(capacity, len(rows), MAX_VALUES // max(len(self), 1))
            table = np.zeros((room, len(self)), np.int64)
            used = tape.members(self.nodes, rows, table)
            if used >= 0:
                names = np.argsort(rows)[len(rows) - used :]
                return Members(self, {tape.names[name]: table[rows[name]] for name in names})
            cells = (room + 1) * len(self)
            require_within(tape.path, cells, MAX_VALUES, "values, counting absent keys")
        raise TooManyKeysError(
            f"{tape.path}: {self.place(0) or 'the top level'} and its siblings have more than "
            f"{MAX_STRUCT_KEYS:,} different keys, which is the limit"
        )

    def records(self, wanted: str) -> Members:
        """Like `members`, where every value must be an object."""
        self.require(self.kinds == OBJECT, wanted)
        return self.members()

    def floats(self) -> tuple[Floats, bool]:
        """The numbers, with NaN for other values, and whether all are finite."""
        values, none = np.empty((len(self), 1)), np.empty((len(self), 0))
        all_finite = self.tape.numbers(self.nodes, np.arange(len(self) + 1), values, none)
        return values.ravel(), all_finite

    def number_rows(
        self, left: int, right: int, may_be_null: Callable[[FloatGrid], Bools] | None = None
    ) -> tuple[FloatGrid, FloatGrid, Ints]:
        """Reshape arrays of finite numbers into rows of `left + right` columns.

        Returns the left columns, the right columns and each array's row offset. `may_be_null` marks
        the cells that may hold null or NaN, which is then read as 0.
        """
        offsets = arrays.offsets_of(self.lengths // (left + right))
        parts = np.empty((offsets[-1], left)), np.empty((offsets[-1], right))
        if not self.tape.numbers(self.nodes + 1, offsets, *parts):
            elements, read = self.elements()[0], np.hstack(parts)
            blank = np.zeros(len(elements), np.bool_)
            if may_be_null:
                blank = (may_be_null(read) & np.isnan(read)).ravel() & (elements.kinds <= FLOAT)
            rows = np.zeros_like(read)
            rows.reshape(-1)[~blank] = elements.take(np.flatnonzero(~blank)).numbers()
            parts = rows[:, :left].copy(), rows[:, left:].copy()
        return *parts, offsets

    def numbers(self, wanted: str = "a finite number", *, optional: bool = False) -> Floats:
        """Finite numbers, quoted or not. If they are optional, a null is NaN."""
        values, all_finite = self.floats()
        if all_finite:
            return values
        for row in np.flatnonzero((self.kinds == STRING) | (self.kinds == LONG)).tolist():
            try:
                values[row] = float(self.value(row))
            except (ValueError, OverflowError):
                raise self.error(row, wanted) from None
        self.require(np.isfinite(values) | (optional & (self.kinds == NULL)), wanted)
        return values

    def strings(self) -> pa.Array:
        """The strings, with null for other values."""
        is_string = self.kinds == STRING
        places = self.payloads() * is_string
        return array_to_nfc(arrays.bytes_to_arrow(*unescape(self.tape.text, places), is_string))


@dataclass(frozen=True)
class Members:
    """The values of some objects, by key."""

    owners: Values
    _nodes: dict[str, Ints]

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, name: str) -> Values:
        nodes = self._nodes[name] if name in self else np.zeros(len(self), np.int64)

        def place(row: int) -> str:
            owner = self.owners.place(row)
            return f"{owner}.{name}" if owner else name

        return Values(self.owners.tape, nodes, place)

    @property
    def names(self) -> list[str]:
        """The keys, in the order they first appear."""
        return list(self._nodes)

    def take(self, rows: Ints) -> Members:
        """Select objects by index."""
        by_key = {name: nodes[rows] for name, nodes in self._nodes.items()}
        return Members(self.owners.take(rows), by_key)


def read_json(path: Path, contents: tuple[Bytes, list[str]] | None = None) -> Values:
    """The top-level values of a file: one, or one for each line of JSON Lines."""
    return roots_of(parse(path, contents))


def roots_of(tape: Tape) -> Values:
    """The top-level values of a tape."""
    count = tape.root_count
    nodes = tape.siblings(np.array([1]), np.array([0, count]))
    return Values(tape, nodes, lambda row: "" if count == 1 else f"[{row}]")
