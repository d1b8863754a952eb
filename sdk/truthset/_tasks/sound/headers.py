"""Recognises the header of a table of sound events, or infers one for Audacity and DCASE."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from truthset._io.numbers import as_number
from truthset._io.tables.ragged import column_key
from truthset._io.tables.rows import Row
from truthset_schemas.errors import InputError, shown

START = ("begin time (s)", "start (s)", "onset", "start time", "start", "begin time", "begin")
END = ("end time (s)", "end (s)", "offset", "end time", "end", "stop")

_START_KEYS, _END_KEYS = set(map(column_key, START)), set(map(column_key, END))


def is_header(cells: Sequence[str]) -> bool:
    """Whether the cells name both a start and an end."""
    keys = set(map(column_key, cells))
    return bool(keys & _START_KEYS and keys & _END_KEYS)


def infer_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return column names for a table that has none, and a row for each event."""
    first = next((row.cells for row in rows if len(row.cells) > 1), [] if rows else ["0", "0"])
    numeric = [not math.isnan(as_number(cell)) for cell in first]
    if numeric[:3] == [False, True, True] and first[0] != "\\":
        return ["filename", "onset", "offset", "label", "score"], rows
    if numeric[:2] != [True, True]:
        raise InputError(
            f"{path}: it is not a table of sound events, which has columns such as "
            "'Begin Time (s)' and 'End Time (s)', or 'onset' and 'offset'. "
            f"It begins with {shown(rows[0].cells)}"
        )
    # Audacity puts a label's frequencies on the next line, with -1 for none.
    events: list[Row] = []
    for row in itertools.dropwhile(_is_title, rows):
        cells = [*row.cells, "", ""]
        if cells[0] != "\\":
            events.append(row._replace(cells=[*cells[:2], "", "", *row.cells[2:]]))
        elif not events or row.width < 3:
            raise InputError(
                f"{path}: row {row.line} should follow a label, and have two frequencies"
            )
        elif not any(as_number(cell) < 0 for cell in cells[1:3]):
            events[-1].cells[2:4] = cells[1:3]
    return ["start", "end", "low freq", "high freq", "label", "score"], events


def _is_title(row: Row) -> bool:
    return len(row.cells) == 1 and not re.match(r"[\d\\]", row.cells[0])
