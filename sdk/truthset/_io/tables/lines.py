"""Splits lines of text into cells, for tables whose rows may be short or have no header."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from truthset_schemas.errors import InputError

SEPARATORS = "\t;,|"
ABSENT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

Row = tuple[int, tuple[str, ...]]  # A line's number, and its cells.

_KIND = r"(?i)((class|label|category|common|display|new|old|species)[\W_]?)?"
_NAME_HEADING = re.compile(f"{_KIND}(names?|labels?|class|classes|category|species)")
_CODE_HEADING = re.compile(f"{_KIND}(id|idx|index|number|code|from|to|old|new|#)")


def split_lines(
    path: Path, lines: Sequence[str], separator: str, skipped: int = 0
) -> Iterator[Row]:
    """Each row that is not blank or a comment. `skipped` lines of the file came before these."""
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


def commonest(separators: str, lines: Sequence[str]) -> str:
    """The separator that most lines have, or the first of several."""
    return max(separators, key=lambda one: sum(one in line for line in lines))


def is_heading(cell: str) -> bool:
    """Whether a cell is a usual name for a column of classes or of their numbers."""
    return bool(_NAME_HEADING.fullmatch(cell) or _CODE_HEADING.fullmatch(cell))


def list_of_names(path: Path, text: str) -> tuple[tuple[str, ...], list[Row]]:
    """The header, if there is one, and the rows below it, of a table of classes and their codes."""
    lines = text.split("\n")
    rows = [
        (number, cells[: max(at for at, cell in enumerate(cells) if cell) + 1])
        for number, cells in split_lines(path, lines, commonest(f"{SEPARATORS}=", lines))
        if not re.fullmatch(r"sep=.?", lines[number - 1].strip())
    ]
    width = min(len(rows[-1][1]), 2) if rows else 0
    for at, (_, cells) in enumerate(rows):
        headings = sum(map(is_heading, cells)) + (not cells[0])  # pandas names no index.
        is_header = headings > 1 if width > 1 else _NAME_HEADING.fullmatch(cells[0])
        if is_header and len(rows) > at + 1:
            return cells, rows[at + 1 :]
        if len(cells) >= width:  # Only a title can come before a header.
            break
    return (), rows
