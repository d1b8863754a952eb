"""Splits a file of sound events into named columns of text, whatever it was saved as."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from truthset._io.audio import is_audio
from truthset._io.files import detect_format
from truthset._io.json.documents import read_document
from truthset._io.numbers import as_number
from truthset._io.spelling import to_nfc
from truthset._io.tables.arrow import read_parquet
from truthset._io.tables.rows import RaggedTable, Row, read_ragged_table
from truthset._tasks.sound.layouts import AUDACITY_HEADER, SUBMISSION_HEADER, header_test
from truthset._tasks.sound.reading import Reading
from truthset_schemas.errors import InputError, shown

_CALL_KEYS = ("start_time", "end_time", "low_freq", "high_freq", "class", "det_prob", "class_prob")


class NotEventsError(InputError):
    """A file has no columns of times. `first_row` has the cells that it begins with."""

    first_row: Sequence[str] = ()


def is_batdetect_json(path: Path) -> bool:
    """Whether a file is named as BatDetect2 names its JSON, such as `night.wav.json`."""
    return path.suffix.lower() == ".json" and is_audio(path.stem)


def read_event_sheet(path: Path, reading: Reading) -> RaggedTable:
    """Read text, a workbook, Parquet or BatDetect2's JSON. Raises `NotEventsError` for others."""
    kind, is_header = detect_format(path), header_test(reading)
    if kind == "json":
        return _read_calls(path, reading)
    if kind != "parquet":
        return read_ragged_table(path, is_header, lambda _, rows: _infer(path, rows, reading))
    columns = read_parquet(path)[0]
    if not is_header(list(columns)):
        raise _not_events(path, list(columns), reading)
    return _from_values(path, {name: column[:] for name, column in columns.items()}, [])


def _not_events(path: Path, first_row: Sequence[str], reading: Reading) -> NotEventsError:
    error = NotEventsError(
        f"{path}: it is not a table of sound events, which has columns such as 'Begin Time (s)' "
        f"and 'End Time (s)', 'onset' and 'offset', or 'start' and 'duration'. It begins with "
        f"{shown(first_row)}. Name its start and its end or duration, as in "
        f"{reading.advice('start')}, or leave it out with exclude (--exclude)"
    )
    error.first_row = first_row
    return error


def _read_calls(path: Path, reading: Reading) -> RaggedTable:
    document, warnings = read_document(path)
    calls = document.get("annotation") if isinstance(document, dict) else None
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise _not_events(path, list(document) if isinstance(document, dict) else [], reading)
    keys = dict.fromkeys([*_CALL_KEYS, *(key for call in calls for key in call)])
    return _from_values(path, {key: [call.get(key) for call in calls] for key in keys}, warnings)


def _from_values(
    path: Path, columns: Mapping[str, Sequence[object]], warnings: list[str]
) -> RaggedTable:
    texts = [
        ["" if value is None else to_nfc(str(value)).strip() for value in values]
        for values in columns.values()
    ]
    return RaggedTable(path, list(columns), texts, list(range(1, len(texts[0]) + 1)), warnings, ",")


def _infer(path: Path, rows: list[Row], reading: Reading) -> tuple[list[str], list[Row]]:
    """Return column names for a table that has none, and a row for each event."""
    first = next((row.cells for row in rows if len(row.cells) > 1), [] if rows else ["0", "0"])
    numeric = [not math.isnan(as_number(cell)) for cell in first]
    if numeric[:3] == [False, True, True] and first[0] != "\\":
        return SUBMISSION_HEADER, rows
    if numeric[:2] != [True, True]:
        raise _not_events(path, rows[0].cells, reading)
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
    return AUDACITY_HEADER, events


def _is_title(row: Row) -> bool:
    return len(row.cells) == 1 and not re.match(r"[\d\\]", row.cells[0])
