"""Splits delimited text into rows and cells, and reads tables whose rows may be short.

Every reader of CSV and TSV files starts here. `delimited` then gives rectangular tables to Arrow,
which is faster on large files, but refuses short rows and does not number lines.
"""

from __future__ import annotations

import contextlib
import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from truthset._io.files import read_string
from truthset._io.limits import MAX_VALUES, require_within
from truthset_native import Bools, Floats
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, listed, shown

if TYPE_CHECKING:
    from truthset._io.tables.notation import Notation

SEPARATORS = "\t;,|"
ABSENT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
COMMENT = "# "

_HEAD_LINES = 50
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")  # `float` alone also takes "1_0" and "inf".
_SEPARATOR_LINE = re.compile(r'"?sep=.?"?\s*', re.IGNORECASE)


class Row(NamedTuple):
    """A row's trimmed cells up to the last that is not blank, and its first and last line numbers.

    `width` counts the blank cells at the end too.
    """

    cells: list[str]
    line: int
    last_line: int
    width: int


def lines_of(text: str, source: object) -> list[str]:
    """Split text into lines. Comments and Excel's `sep=;` become blank, to keep line numbers."""
    if "\0" in text:
        raise InputError(f"{source}: this is not a text file: it takes CSV")
    text = text.removeprefix("\ufeff").rstrip("\x1a")
    lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
    if _SEPARATOR_LINE.fullmatch(lines[0]):
        lines[0] = ""
    return ["" if line.startswith(COMMENT) else line for line in lines]


def split_rows(
    source: object,
    lines: Iterable[str],
    separator: str,
    *,
    quote: str = '"',
    strict: bool = False,
    raw_tabs: bool = False,
    first_line: int = 1,
) -> Iterator[Row]:
    """Yield each row that is not blank or a comment.

    Parameters
    ----------
    strict
        Refuse a quote that is never closed, or that has text after it.
    raw_tabs
        A tab always ends a cell, even after a stray quote, as in files whose writer quotes nothing.
    """
    is_raw = raw_tabs and separator == "\t"
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=separator,
        quotechar=quote,
        quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )
    line = first_line
    try:
        for fields in reader:
            cells = list(map(_unquote if is_raw and '"' in "".join(fields) else str.strip, fields))
            while cells and not cells[-1]:
                cells.pop()
            next_line = first_line + reader.line_num
            if cells and (len(cells) > 1 or not cells[0].startswith(COMMENT)):
                yield Row(cells, line, next_line - 1, len(fields))
            line = next_line
    except csv.Error as error:
        raise InputError(f"{source}: row {line} is not CSV: {error}") from None


def _unquote(cell: str) -> str:
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if is_quoted else cell


def column_at(rows: Iterable[Row], index: int) -> list[str]:
    """The cells of one column, with a blank for each row that is too short."""
    return [row.cells[index] if index < len(row.cells) else "" for row in rows]


def commonest_separator(separators: str, lines: Sequence[str]) -> str:
    """The separator that occurs in the most lines. The first wins a tie."""
    return max(separators, key=lambda separator: sum(separator in line for line in lines))


def column_key(name: str) -> str:
    """A column's name without case, spacing, a unit, or the brackets that R and pandas drop."""
    name = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return re.sub(r" (s|sec|secs|seconds|hz)$", "", name)


def first_true(mask: Bools) -> int | None:
    """The index of the first true value, or None."""
    return int(mask.argmax()) if mask.any() else None


@dataclass(frozen=True)
class RaggedTable:
    """A column of text for each name in the header, and the line number of each row."""

    path: Path
    header: Sequence[str]
    columns: list[list[str]]
    lines: list[int]
    warnings: list[str]
    separator: str

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(column_key, self.header))

    def find(self, names: Sequence[str]) -> list[int]:
        """The indices of the columns that have these names, in the order of `names`."""
        wanted = dict.fromkeys(map(column_key, names))
        return [self._keys.index(key) for key in wanted if key in self._keys]

    def texts(self, names: Sequence[str]) -> list[str] | None:
        """The cells of the first of these columns that exists."""
        return next((self.columns[index] for index in self.find(names)), None)

    def numbers(self, names: Sequence[str]) -> Floats:
        """Like `texts`, as numbers, with NaN for a blank cell or a missing column."""
        texts = self.texts(names)
        if texts is None:
            return np.full(len(self.lines), np.nan)
        name = self.header[self.find(names)[0]]
        values = self._parse_numbers(texts, name)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if texts[row] and texts[row] not in ABSENT:
                raise self.error(row, f"has {shown(texts[row])} for {name!r}, which takes a number")
        return values

    def _parse_numbers(self, texts: Sequence[str], name: str) -> Floats:
        if not self._has_commas_in_numbers and _PLAIN_NUMBERS.fullmatch("".join(texts)):
            with contextlib.suppress(ValueError):
                return np.array([float(text) if text else math.nan for text in texts], np.float64)
        from truthset._io.tables.notation import ADVICE

        values, ambiguous = self._notation.floats(arrays.text_to_arrow(texts))
        if (row := first_true(ambiguous)) is not None:
            raise self.error(row, f"has {texts[row]!r} for {name!r}, {ADVICE}")
        return values

    @cached_property
    def _has_commas_in_numbers(self) -> bool:
        joined = (text for text in map(" ".join, self.columns) if "," in text)
        return any(re.search(r"\d,\d", text) for text in joined)

    @cached_property
    def _notation(self) -> Notation:
        from truthset._io.tables.notation import Notation

        return Notation(lambda: map(arrays.text_to_arrow, self.columns), self.separator)

    def error(self, row: int, problem: str) -> InputError:
        """An error that names the file and the row's line."""
        return InputError(f"{self.path}: row {self.lines[row]} {problem}")


def read_ragged_table(
    path: Path,
    is_header: Callable[[Sequence[str]], bool],
    infer_header: Callable[[Path, list[Row]], tuple[list[str], list[Row]]],
) -> RaggedTable:
    """Read the rows below the first line that `is_header` accepts, skipping repeats of that line.

    If there is no such line, `infer_header` gets all the rows, and returns a header and the data.
    """
    text, warnings = read_string(path)
    lines = text.split("\n")
    if located := _find_header(path, lines, is_header):
        header, start, separator = located
        if separator == "\t" and (split := _split_plain_tabs(lines, start, header)):
            return RaggedTable(path, header, *split, warnings, separator)
    else:
        header, start = [], 0
        separator = "\t" if "\t" in text else commonest_separator(SEPARATORS, lines[:_HEAD_LINES])
    body = lines[start:]
    every_row = split_rows(
        path, body, separator, strict=len(body) > 1, raw_tabs=True, first_line=start + 1
    )
    rows = [row for row in every_row if row.cells != header]
    if not header:
        header, rows = infer_header(path, rows)
    require_within(path, len(header) * len(rows), MAX_VALUES, "cells")
    for row in rows:
        if len(row.cells) > len(header):
            raise InputError(
                f"{path}: row {row.line} has more cells than the {len(header)} columns, "
                f"{listed(header, 9)}: {shown(row.cells)}"
            )
    columns = [column_at(rows, index) for index in range(len(header))]
    return RaggedTable(path, header, columns, [row.line for row in rows], warnings, separator)


def _find_header(
    path: Path, lines: list[str], is_header: Callable[[Sequence[str]], bool]
) -> tuple[list[str], int, str] | None:
    """Return the header, its line number and its separator."""
    for number, line in enumerate(lines[:_HEAD_LINES], 1):
        for separator in SEPARATORS:
            for row in split_rows(path, [line], separator, raw_tabs=True, first_line=number):
                if is_header(row.cells):
                    return row.cells, number, separator
    return None


def _split_plain_tabs(
    lines: list[str], start: int, header: Sequence[str]
) -> tuple[list[list[str]], list[int]] | None:
    """Return columns and line numbers from a single fast split, or None if any row is unusual."""
    width = len(header)
    numbers = [number for number, line in enumerate(lines[start:], start + 1) if line.strip()]
    if width * len(numbers) > MAX_VALUES:
        return None
    rows = (lines[number - 1] for number in numbers)
    text = "\t".join([row + "\t" * (width - 1 - row.count("\t")) for row in rows])
    cells = list(map(str.strip, text.split("\t")))
    if len(cells) != width * len(numbers) or '"' in text or COMMENT in text:
        return None
    columns = [cells[index::width] for index in range(width)]
    return None if header[0] in columns[0] else (columns, numbers)
