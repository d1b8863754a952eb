"""Splits SAIL-ON's CSV, whose columns go by position, into rows of cells."""

from __future__ import annotations

import csv
import itertools
import math
import re
from typing import NamedTuple

from truthset._io.numbers import as_number
from truthset_schemas.errors import InputError

_SEPARATORS = ",;\t"
_SEPARATOR_LINE = re.compile(r'"?sep=.?"?\s*', re.IGNORECASE)


class Row(NamedTuple):
    """The trimmed cells of a row, up to the last that is not blank, and its line from 1."""

    line: int
    cells: list[str]


def lines_of(text: str, source: object) -> list[str]:
    """The lines, in which a comment or Excel's `sep=;` at the top is made blank."""
    if "\0" in text:
        raise InputError(f"{source}: this is not a text file: it takes CSV")
    text = text.removeprefix("\ufeff").rstrip("\x1a")
    lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
    if _SEPARATOR_LINE.fullmatch(lines[0]):
        lines[0] = ""
    return ["" if line.startswith("# ") else line for line in lines]


def head_of(lines: list[str], count: int) -> tuple[list[str], str]:
    """The first lines that are not blank, and the separators that they may have."""
    head = list(itertools.islice((one for one in lines if one.strip(f" {_SEPARATORS}")), count))
    text = "".join(head)
    return head, "".join(one for one in _SEPARATORS if one in text) or ","


def rows_of(
    lines: list[str], separator: str, source: object, quote: str = '"', *, strict: bool = False
) -> list[Row]:
    """The rows that are not blank."""
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        quotechar=quote,
        skipinitialspace=True,
        strict=strict,
    )
    rows, line = [], 1
    try:
        for written in reader:
            cells = list(map(str.strip, written))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, row {line}: this is not CSV: {error}") from None
    return rows


def number_in(cell: str) -> float | None:
    """A finite number, with a decimal point or comma."""
    return number if math.isfinite(number := as_number(cell)) else None


def counts_up(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 or 1, 2, 3 and so on, as in the header that pandas writes."""
    return len(cells) > 1 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )
