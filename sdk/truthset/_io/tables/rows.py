"""Splits delimited text into rows and cells. Every reader of CSV and TSV files starts here."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from truthset_schemas.errors import InputError

SEPARATORS = "\t;,|"
ABSENT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
COMMENT = "# "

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
