"""Settles whether a table's points and commas are decimal marks or separate thousands."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truthset._io.numbers import MARKS, SPACES, grouped_by, other_mark, written_with
from truthset_native import Bools, Floats
from truthset_schemas.columns import arrays

ADVICE = "which can be read as two numbers: save the file with no separator of thousands"

_EITHER = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_TO_JUDGE_BY = 100_000  # Cells of each column.


def matches(texts: pa.Array, pattern: str) -> Bools:
    """Which cells are as a pattern has them, from end to end."""
    return arrays.to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"), False)


def could_be_numbers(texts: pa.Array) -> bool:
    """Whether the cells have only what numbers are written with, which is quick to see."""
    fine = matches(texts, f"(?i)(?:[0-9.,e+-]|{SPACES}|inf|inity)+")
    return bool(fine[arrays.valid_rows(texts)].all())


def only(texts: pa.Array, kept: Bools) -> pa.Array:
    """The same cells, with null for those that are not kept."""
    if kept.all():
        return texts
    return pc.if_else(arrays.to_arrow(kept), texts, pa.nulls(len(texts), pa.string()))


@dataclass(frozen=True)
class _Proof:
    """The marks that some cell shows to be decimal, as 0,5 does, or to group, as in 1,234.5."""

    decimal: frozenset[str] = frozenset()
    grouping: frozenset[str] = frozenset()

    @classmethod
    def of(cls, columns: Iterable[pa.Array]) -> _Proof:
        decimal, grouping = set(), set()
        for texts in columns:
            fits = {mark: matches(texts, written_with(mark)) for mark in MARKS}
            for mark, other in zip(MARKS, MARKS[::-1], strict=True):
                sure = texts.filter(arrays.to_arrow(fits[mark] & ~fits[other]))
                if len(sure):
                    decimal.add(mark)
                if matches(sure, grouped_by(f"[{other}]", mark)).any():
                    grouping.add(other)
        return cls(frozenset(decimal), frozenset(grouping))


class Notation:
    """How a table writes numbers. Only 1,234 and 1.234 have two readings, so other cells decide.

    Their mark is decimal if no cell has the other as its decimal mark, and separates thousands if
    another cell plainly does so. A column's own cells count before the table's. With no sign either
    way a point is decimal, and so is a comma between semicolons.
    """

    def __init__(self, columns: Callable[[], Iterable[pa.Array]], separator: str = "") -> None:
        self._columns, self._separator = columns, separator

    def read(self, texts: pa.Array) -> tuple[pa.Array, Bools]:
        """Each number as a program writes it, or null, and which cells have two readings."""
        either, doubtful = matches(texts, _EITHER), np.zeros(len(texts), np.bool_)
        with_mark = {mark: matches(texts, written_with(mark)) & ~either for mark in MARKS}
        with_mark["."] |= matches(texts, "(?i)[+-]?inf(inity)?")
        own = _Proof.of([texts]) if either.any() else _Proof()
        for mark in MARKS:
            cells = either & arrays.to_numpy(pc.match_substring(texts, mark), False)
            if cells.any():
                decimal = self._decimal_mark(mark, own)
                (with_mark[decimal] if decimal else doubtful)[cells] = True
        spelt = [
            pc.replace_substring_regex(only(texts, kept), f"{SPACES}|[+{other_mark(mark)}]", "")
            for mark, kept in with_mark.items()
        ]
        return pc.replace_substring(pc.coalesce(*spelt), ",", "."), doubtful

    def floats(self, texts: pa.Array) -> tuple[Floats, Bools]:
        """The same as numbers, with NaN for other cells."""
        spelt, doubtful = self.read(texts)
        return arrays.to_numpy(spelt.cast(pa.float64()), np.nan), doubtful

    def first_doubt(self, texts: pa.Array) -> str | None:
        """The first cell with two readings, in a column that has only numbers."""
        doubtful = self.read(texts)[1] if could_be_numbers(texts) else np.zeros(0, np.bool_)
        return str(texts[int(doubtful.argmax())]) if doubtful.any() else None

    def is_plain(self, texts: pa.Array) -> bool:
        """Whether a column of a program's numbers surely means what it would to that program."""
        return not (self._has_decimal_commas and matches(texts, _EITHER).any())

    @cached_property
    def _has_decimal_commas(self) -> bool:
        heads = (one[:_TO_JUDGE_BY] for one in self._columns())
        return "," in _Proof.of(one for one in heads if ord(",") in arrays.bytes_of(one)[0]).decimal

    @cached_property
    def _proof(self) -> _Proof:
        return _Proof.of(one[:_TO_JUDGE_BY] for one in self._columns())

    def _decimal_mark(self, mark: str, own: _Proof) -> str | None:
        """That of the cells whose only mark this is, or None if it cannot be known."""
        proof, other = own if own.decimal else self._proof, other_mark(mark)
        if other not in proof.decimal:
            return mark if proof.decimal or mark == "." or self._separator == ";" else None
        if mark in proof.decimal:
            return None
        return other if mark in own.grouping | self._proof.grouping else None
