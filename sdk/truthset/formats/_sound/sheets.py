"""Splits a table of sound events into named cells. Unlike other tables, its rows may be short."""

from __future__ import annotations

import contextlib
import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from truthset.formats._files import read_string
from truthset.formats._folders import composed
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.native import Bools, Floats

START = ("begin time (s)", "start (s)", "onset", "start time", "start", "begin time", "begin")
END = ("end time (s)", "end (s)", "offset", "end time", "end", "stop")

_SEPARATORS = "\t,;|"
_HEAD_LINES = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d*")
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")
_ABSENT = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")

Row = tuple[int, tuple[str, ...]]  # A line's number, and its cells.


def plain_name(name: str) -> str:
    """A column's name without case, spacing, or the brackets that R and pandas drop."""
    name = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return re.sub(r" (s|sec|secs|seconds|hz)$", "", name)


def as_number(text: str) -> float:
    """The number in a cell, or NaN. A comma alone is a decimal one."""
    text = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


def _as_numbers(texts: Sequence[str]) -> Floats:
    if _PLAIN_NUMBERS.fullmatch("".join(texts)):  # `float` alone also takes "1_0" and "inf".
        with contextlib.suppress(ValueError):
            return np.array([float(text) if text else math.nan for text in texts], np.float64)
    return np.array(list(map(as_number, texts)), np.float64)


@dataclass(frozen=True)
class Sheet:
    """A column for each name in the header, and the line that each row is on."""

    path: Path
    header: Sequence[str]
    columns: list[list[str]]
    lines: list[int]
    warnings: list[str]

    @cached_property
    def _names(self) -> list[str]:
        return list(map(plain_name, self.header))

    def find(self, names: Sequence[str]) -> list[int]:
        """The columns that have these names, in the names' order."""
        own = self._names
        return [own.index(one) for one in dict.fromkeys(map(plain_name, names)) if one in own]

    def texts(self, names: Sequence[str]) -> list[str] | None:
        """The cells of the first of these columns that is there."""
        return next((self.columns[at] for at in self.find(names)), None)

    def numbers(self, names: Sequence[str]) -> Floats:
        """The same as numbers, with NaN for a blank cell or an absent column."""
        texts = self.texts(names)
        if texts is None:
            return np.full(len(self.lines), np.nan)
        values = _as_numbers(texts)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if texts[row] not in _ABSENT:
                name = self.header[self.find(names)[0]]
                raise self.error(row, f"has {shown(texts[row])} for {name!r}, which takes a number")
        return values

    def error(self, row: int, fault: str) -> InputError:
        """The error for one row."""
        return InputError(f"{self.path}: row {self.lines[row]} {fault}")


def first_of(marked: Bools) -> int | None:
    """The first row that is marked, if any is."""
    return int(marked.argmax()) if marked.any() else None


def read_sheet(path: Path) -> Sheet:
    """Read a table whose header has a start and an end, or Audacity's or DCASE's with none."""
    text, warnings = read_string(path)
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    text = composed(text).replace("\x1a", "").replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    starts, ends = (set(map(plain_name, names)) for names in (START, END))
    for first, line in enumerate(lines[:_HEAD_LINES]):
        for separator in _SEPARATORS:
            header = next(_split(path, [line], separator, 0), (0, ()))[1]
            names = set(map(plain_name, header))
            if names & starts and names & ends:
                if separator == "\t" and (plain := _plain_columns(lines, first, header)):
                    return Sheet(path, header, *plain, warnings)
                rows = _split(path, lines[first + 1 :], separator, first + 1)
                return _sheet(path, header, [row for row in rows if row[1] != header], warnings)
    return _without_header(path, list(_split(path, lines, "\t", 0)), warnings)


def _plain_columns(
    lines: list[str], first: int, header: Sequence[str]
) -> tuple[list[list[str]], list[int]] | None:
    """The columns and line numbers below a header of tabs, in one split, unless a row is odd."""
    width = len(header)
    numbers = [at for at, line in enumerate(lines[first + 1 :], first + 2) if line.strip()]
    rows = (lines[at - 1] for at in numbers)
    text = "\t".join([row + "\t" * (width - 1 - row.count("\t")) for row in rows])
    cells = list(map(str.strip, text.split("\t")))
    if len(cells) != width * len(numbers) or '"' in text or "# " in text:
        return None
    columns = [cells[at::width] for at in range(width)]
    return (columns, numbers) if header[-1] and header[0] not in columns[0] else None


def _split(path: Path, lines: list[str], separator: str, skipped: int) -> Iterator[Row]:
    """Each row that has anything, with its line's number."""
    rows: Iterator[Row]
    if separator == "\t":  # Raven and Audacity quote nothing, so a stray quote ends with its cell.
        rows = enumerate(
            [tuple(map(_unquoted if '"' in one else str.strip, one.split("\t"))) for one in lines],
            1,
        )
    else:
        ended = (f"{line}\n" for line in lines)
        reader = csv.reader(
            ended, delimiter=separator, skipinitialspace=True, strict=len(lines) > 1
        )
        rows = ((reader.line_num, tuple(map(str.strip, cells))) for cells in reader)
    try:
        for number, cells in rows:
            if any(cells) and not (cells[0].startswith("# ") and not any(cells[1:])):
                yield number + skipped, cells
    except csv.Error as error:
        if len(lines) > 1:
            raise InputError(
                f"{path}: row {reader.line_num + skipped} is not CSV: {error}"
            ) from None


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if is_quoted else cell


def _sheet(path: Path, header: Sequence[str], rows: list[Row], warnings: list[str]) -> Sheet:
    while not header[-1]:
        header = header[:-1]
    width = len(header)
    for number, cells in rows:
        if len(cells) > width and any(cells[width:]):
            raise InputError(
                f"{path}: row {number} has more cells than the {width} columns, "
                f"{listed(header, 9)}: {shown(list(cells))}"
            )
    columns = [[cells[at] if at < len(cells) else "" for _, cells in rows] for at in range(width)]
    return Sheet(path, header, columns, [number for number, _ in rows], warnings)


def _without_header(path: Path, rows: list[Row], warnings: list[str]) -> Sheet:
    first = next((cells for _, cells in rows if len(cells) > 1), ("0", "0") if not rows else ())
    numeric = [not math.isnan(as_number(cell)) for cell in first]
    if numeric[:3] == [False, True, True] and first[0] != "\\":
        return _sheet(path, ["filename", "onset", "offset", "label", "score"], rows, warnings)
    if numeric[:2] != [True, True]:
        raise InputError(
            f"{path}: it is not a table of sound events, which has columns such as "
            "'Begin Time (s)' and 'End Time (s)', or 'onset' and 'offset'. "
            f"It begins with {shown(list(rows[0][1]))}"
        )
    # Audacity puts a label's frequencies on the next line, where -1 is none.
    events: list[Row] = []
    for number, cells in rows:
        if cells[0] != "\\":
            events.append((number, (*(*cells, "")[:2], "", "", *cells[2:])))
        elif not events or len(cells) < 3:
            raise InputError(
                f"{path}: row {number} should follow a label, and have two frequencies"
            )
        elif not any(as_number(cell) < 0 for cell in cells[1:3]):
            line, label = events[-1]
            events[-1] = line, label[:2] + cells[1:3] + label[4:]
    return _sheet(
        path, ["start", "end", "low freq", "high freq", "label", "score"], events, warnings
    )
