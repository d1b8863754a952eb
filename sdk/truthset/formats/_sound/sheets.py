"""Splits a table of sound events into named cells. Unlike other tables, its rows may be short."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from truthset.formats._files import read_string
from truthset.formats._folders import composed
from truthset_schemas.errors import InputError, listed, shown

START = ("begin time (s)", "start (s)", "onset", "start time", "start", "begin time", "begin")
END = ("end time (s)", "end (s)", "offset", "end time", "end", "stop")

_SEPARATORS = "\t,;|"
_HEAD_LINES = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d*")
_ABSENT = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")


def plain_name(name: str) -> str:
    """A column's name without case, spacing, or the brackets that R and pandas drop."""
    name = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return re.sub(r" (s|sec|secs|seconds|hz)$", "", name)


def as_number(text: str) -> float:
    """The number in a cell, or NaN. A comma alone is a decimal one."""
    text = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


@dataclass(frozen=True)
class Sheet:
    """Rows that are as wide as the header, and the line that each is on."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    warnings: list[str]

    def find(self, names: Sequence[str]) -> list[int]:
        """The columns that have these names, in the names' order."""
        own = list(map(plain_name, self.header))
        return [own.index(one) for one in dict.fromkeys(map(plain_name, names)) if one in own]

    def texts(self, names: Sequence[str]) -> list[str] | None:
        """The cells of the first of these columns that is there."""
        return next(([row[at] for row in self.rows] for at in self.find(names)), None)

    def numbers(self, names: Sequence[str]) -> list[float]:
        """The same as numbers, with NaN for a blank cell or an absent column."""
        texts = self.texts(names) or [""] * len(self.rows)
        values = list(map(as_number, texts))
        for row, (text, value) in enumerate(zip(texts, values, strict=True)):
            if not math.isfinite(value) and text not in _ABSENT:
                name = self.header[self.find(names)[0]]
                raise self.error(row, f"has {shown(text)} for {name!r}, which takes a number")
        return values

    def error(self, row: int, fault: str) -> InputError:
        """The error for one row."""
        return InputError(f"{self.path}: row {self.lines[row]} {fault}")


def read_sheet(path: Path) -> Sheet:
    """Read a table whose header has a start and an end, or Audacity's or DCASE's with none."""
    text, warnings = read_string(path)
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    lines = re.split(r"\r\n|\r|\n", composed(text).replace("\x1a", ""))
    starts, ends = (set(map(plain_name, names)) for names in (START, END))
    for first, line in enumerate(lines[:_HEAD_LINES]):
        for separator in _SEPARATORS:
            header = next(_split(path, [line], separator, 0), (0, []))[1]
            names = set(map(plain_name, header))
            if names & starts and names & ends:
                rows = _split(path, lines[first + 1 :], separator, first + 1)
                return _sheet(path, header, [row for row in rows if row[1] != header], warnings)
    return _without_header(path, list(_split(path, lines, "\t", 0)), warnings)


def _split(
    path: Path, lines: list[str], separator: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row that has anything, with its line's number."""
    if separator == "\t":  # Raven and Audacity quote nothing, so a stray quote ends with its cell.
        rows = ((at, list(map(_unquoted, line.split("\t")))) for at, line in enumerate(lines, 1))
    else:
        ended = (f"{line}\n" for line in lines)
        reader = csv.reader(
            ended, delimiter=separator, skipinitialspace=True, strict=len(lines) > 1
        )
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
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


def _sheet(
    path: Path, header: list[str], rows: list[tuple[int, list[str]]], warnings: list[str]
) -> Sheet:
    while not header[-1]:
        header = header[:-1]
    width = len(header)
    for number, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}: row {number} has more cells than the {width} columns, "
                f"{listed(header, 9)}: "
                f"{shown(cells)}"
            )
    padded = [(cells + [""] * width)[:width] for _, cells in rows]
    return Sheet(path, header, padded, [number for number, _ in rows], warnings)


def _without_header(path: Path, rows: list[tuple[int, list[str]]], warnings: list[str]) -> Sheet:
    first = next((cells for _, cells in rows if len(cells) > 1), ["0", "0"] if not rows else [])
    numeric = [not math.isnan(as_number(cell)) for cell in first]
    if numeric[:3] == [False, True, True] and first[0] != "\\":
        return _sheet(path, ["filename", "onset", "offset", "label", "score"], rows, warnings)
    if numeric[:2] != [True, True]:
        raise InputError(
            f"{path}: it is not a table of sound events, which has columns such as 'Begin Time "
            "(s)' "
            f"and 'End Time (s)', or 'onset' and 'offset'. It begins with {shown(rows[0][1])}"
        )
    # Audacity puts a label's frequencies on the next line, where -1 is none.
    events: list[tuple[int, list[str]]] = []
    for number, cells in rows:
        if cells[0] != "\\":
            events.append((number, [*(cells + [""] * 2)[:2], "", "", *cells[2:]]))
        elif not events or len(cells) < 3:
            raise InputError(
                f"{path}: row {number} should follow a label, and have two frequencies"
            )
        elif not any(as_number(cell) < 0 for cell in cells[1:3]):
            events[-1][1][2:4] = cells[1:3]
    return _sheet(
        path, ["start", "end", "low freq", "high freq", "label", "score"], events, warnings
    )
