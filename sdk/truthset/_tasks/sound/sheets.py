"""Splits a table of sound events into named cells. Unlike other tables, its rows may be short."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from truthset._io.files import read_string
from truthset._io.limits import MOST_VALUES, require_within
from truthset._io.numbers import as_number
from truthset._io.tables.lines import ABSENT, SEPARATORS, Row, commonest, split_lines
from truthset_native import Bools, Floats
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, listed, shown

if TYPE_CHECKING:
    from truthset._io.tables.notation import Notation

START = ("begin time (s)", "start (s)", "onset", "start time", "start", "begin time", "begin")
END = ("end time (s)", "end (s)", "offset", "end time", "end", "stop")

_HEAD_LINES = 50
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")  # `float` alone also takes "1_0" and "inf".


def plain_name(name: str) -> str:
    """A column's name without case, spacing, or the brackets that R and pandas drop."""
    name = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return re.sub(r" (s|sec|secs|seconds|hz)$", "", name)


@dataclass(frozen=True)
class Sheet:
    """A column for each name in the header, and the line that each row is on."""

    path: Path
    header: Sequence[str]
    columns: list[list[str]]
    lines: list[int]
    warnings: list[str]
    separator: str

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
        name = self.header[self.find(names)[0]]
        values = self._as_numbers(texts, name)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if texts[row] and texts[row] not in ABSENT:
                raise self.error(row, f"has {shown(texts[row])} for {name!r}, which takes a number")
        return values

    def _as_numbers(self, texts: Sequence[str], name: str) -> Floats:
        if not self._has_commas and _PLAIN_NUMBERS.fullmatch("".join(texts)):
            with contextlib.suppress(ValueError):
                return np.array([float(text) if text else math.nan for text in texts], np.float64)
        from truthset._io.tables.notation import ADVICE

        values, doubtful = self._notation.floats(arrays.text_to_arrow(texts))
        if (row := first_of(doubtful)) is not None:
            raise self.error(row, f"has {texts[row]!r} for {name!r}, {ADVICE}")
        return values

    @cached_property
    def _has_commas(self) -> bool:
        """Whether any is between digits."""
        joined = (text for text in map(" ".join, self.columns) if "," in text)
        return any(re.search(r"\d,\d", text) for text in joined)

    @cached_property
    def _notation(self) -> Notation:
        from truthset._io.tables.notation import Notation

        return Notation(lambda: map(arrays.text_to_arrow, self.columns), self.separator)

    def error(self, row: int, fault: str) -> InputError:
        """The error for one row."""
        return InputError(f"{self.path}: row {self.lines[row]} {fault}")


def first_of(marked: Bools) -> int | None:
    """The first row that is marked, if any is."""
    return int(marked.argmax()) if marked.any() else None


def read_sheet(path: Path) -> Sheet:
    """Read a table whose header has a start and an end, or Audacity's or DCASE's with none."""
    text, warnings = read_string(path)
    lines = text.split("\n")
    starts, ends = (set(map(plain_name, names)) for names in (START, END))
    for first, line in enumerate(lines[:_HEAD_LINES]):
        for separator in SEPARATORS:
            header = next(split_lines(path, [line], separator), (0, ()))[1]
            names = set(map(plain_name, header))
            if names & starts and names & ends:
                if separator == "\t" and (plain := _plain_columns(lines, first, header)):
                    return Sheet(path, header, *plain, warnings, separator)
                below = split_lines(path, lines[first + 1 :], separator, first + 1)
                rows = [row for row in below if row[1] != header]
                return _sheet(path, header, rows, warnings, separator)
    separator = commonest(SEPARATORS, lines[:_HEAD_LINES]) if "\t" not in text else "\t"
    rows = list(split_lines(path, lines, separator))
    return _sheet(path, *_without_header(path, rows), warnings, separator)


def _plain_columns(
    lines: list[str], first: int, header: Sequence[str]
) -> tuple[list[list[str]], list[int]] | None:
    """The columns and line numbers below a header of tabs, in one split, unless a row is odd."""
    width = len(header)
    numbers = [at for at, line in enumerate(lines[first + 1 :], first + 2) if line.strip()]
    if width * len(numbers) > MOST_VALUES:
        return None
    rows = (lines[at - 1] for at in numbers)
    text = "\t".join([row + "\t" * (width - 1 - row.count("\t")) for row in rows])
    cells = list(map(str.strip, text.split("\t")))
    if len(cells) != width * len(numbers) or '"' in text or "# " in text:
        return None
    columns = [cells[at::width] for at in range(width)]
    return (columns, numbers) if header[-1] and header[0] not in columns[0] else None


def _sheet(
    path: Path, header: Sequence[str], rows: list[Row], warnings: list[str], separator: str
) -> Sheet:
    require_within(path, len(header) * len(rows), MOST_VALUES, "cells")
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
    return Sheet(path, header, columns, [number for number, _ in rows], warnings, separator)


def _without_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The names of the columns, and a row for each event."""
    first = next((cells for _, cells in rows if any(cells[1:])), ("0", "0") if not rows else ())
    numeric = [not math.isnan(as_number(cell)) for cell in first]
    if numeric[:3] == [False, True, True] and first[0] != "\\":
        return ["filename", "onset", "offset", "label", "score"], rows
    if numeric[:2] != [True, True]:
        raise InputError(
            f"{path}: it is not a table of sound events, which has columns such as "
            "'Begin Time (s)' and 'End Time (s)', or 'onset' and 'offset'. "
            f"It begins with {shown(list(rows[0][1]))}"
        )
    # Audacity puts a label's frequencies on the next line, where -1 is none.
    events: list[Row] = []
    for number, cells in itertools.dropwhile(_is_a_title, rows):
        if cells[0] != "\\":
            events.append((number, (*(*cells, "")[:2], "", "", *cells[2:])))
        elif not events or len(cells) < 3:
            raise InputError(
                f"{path}: row {number} should follow a label, and have two frequencies"
            )
        elif not any(as_number(cell) < 0 for cell in cells[1:3]):
            line, label = events[-1]
            events[-1] = line, label[:2] + cells[1:3] + label[4:]
    return ["start", "end", "low freq", "high freq", "label", "score"], events


def _is_a_title(row: Row) -> bool:
    return not any(row[1][1:]) and not re.match(r"[\d\\]", row[1][0])
