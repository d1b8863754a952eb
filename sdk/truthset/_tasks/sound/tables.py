"""Reads the events in a table of Raven, Audacity, DCASE or BirdNET."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truthset._io.folders import files_under
from truthset._io.numbers import as_number
from truthset._io.spelling import to_nfc
from truthset._io.tables.rows import RaggedTable, Row, column_key, first_true, read_ragged_table
from truthset._io.tables.table import as_label
from truthset_native import Bools, Floats, Ints
from truthset_schemas.errors import InputError, listed, shown

START = ("begin time (s)", "start (s)", "onset", "start time", "start", "begin time", "begin")
END = ("end time (s)", "end (s)", "offset", "end time", "end", "stop")
FILE = (
    "begin path",
    "begin file",
    "filename",
    "file name",
    "file",
    "path",
    "filepath",
    "recording",
)
SUFFIXES = (".txt", ".csv", ".tsv", ".json")

_START_KEYS, _END_KEYS = set(map(column_key, START)), set(map(column_key, END))
_LABEL = (
    "event label",
    "species",
    "label",
    "common name",
    "scientific name",
    "species code",
    "annotation",
    "class",
    "tag",
    "tags",
)
_SCORE = ("confidence", "score", "probability", "prob")
_LOW, _HIGH = (f"{side} freq,{side} frequency,{side}".split(",") for side in ("low", "high"))
_RAVEN = ("selection", "view", "channel", "file offset", "end file", "end path")
_MEASUREMENT = re.compile(r"\(.+\)$")
_NO_CALL = ("nocall", "no call")
_TABLE_SUFFIX = re.compile(
    r"(\.(birdnet|table\.\d+|selections?|results)\b[^/]*)?\.\w+(\.gz)?$", re.IGNORECASE
)
_NOT_TABLES = re.compile(
    r"(readme|licen[cs]e|birdnet_analysis_params|birdnet_selectiontable\.list)\b.*", re.IGNORECASE
)
_TOLERANCE = 0.01  # Seconds, for times that were rounded.


@dataclass(frozen=True)
class EventTable:
    """The events of a table, as columns.

    `recordings` has the first row of each recording, silent ones included, or -1 if its name comes
    from the file's name. `rows`, `names`, `bounds` and `scores` have an entry for each event.
    The bounds are start, low, end and high, with NaN for a missing frequency.
    """

    sheet: RaggedTable
    recordings: dict[str, int]
    rows: Ints
    names: list[str]
    bounds: Floats
    scores: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.sheet.path}" + (f": row {self.sheet.lines[row]}" if row >= 0 else "")

    def label_columns(self, given: str | None) -> list[str]:
        """The columns that may have the classes, the likeliest first."""
        sheet = self.sheet
        named = [sheet.header[index] for index in sheet.find(_LABEL if given is None else [given])]
        if named or not len(self):
            return named
        known = set(map(column_key, (*START, *END, *FILE, *_SCORE, *_LOW, *_HIGH, *_RAVEN)))
        others = [
            name
            for name in sheet.header
            if name and column_key(name) not in known and not _MEASUREMENT.search(name)
        ]
        if given is not None:
            raise InputError(
                f"{sheet.path}: it has no column {given!r}, but {listed(sheet.header, 12)}"
            )
        if len(others) > 1:
            raise InputError(
                f"{sheet.path}: any of {listed(others)} could have its labels: name the column "
                "(--label-column, --prediction-column)"
            )
        return others

    def labels(self, column: str) -> list[str]:
        """Each event's cell in a column."""
        cells = self.sheet.texts([column]) or []
        labels = {cell: as_label(cell) or "" for cell in set(cells)}
        return [labels[cells[row]] for row in self.rows.tolist()]


def list_files(path: Path, others: Iterable[object] = ()) -> list[Path]:
    """The file itself, or a folder's tables and AOEF files except those in `others`."""
    if not path.is_dir():
        return [path]
    used = {Path(other).resolve() for other in others if isinstance(other, str | os.PathLike)}
    files = [
        file
        for file in files_under(path, SUFFIXES)
        if not _NOT_TABLES.fullmatch(file.name) and not (used and file.resolve() in used)
    ]
    if not files:
        raise InputError(f"{path}: it has no file that ends in {listed(SUFFIXES)}")
    return files


def read_event_table(path: Path, root: Path, *, predicted: bool) -> EventTable:
    """Read a table. Without a column of recordings, the file's name gives the recording."""
    sheet = read_ragged_table(path, _is_header, _infer_header)
    relative = path.relative_to(root).as_posix() if root.is_dir() else path.name
    default_name = to_nfc(_TABLE_SUFFIX.sub("", relative) or relative)
    named = sheet.texts(FILE)
    if named is not None and not any(named) and sheet.lines:
        named = None
    names = [name.replace("\\", "/") for name in named or ()] or [default_name] * len(sheet.lines)
    bounds = np.column_stack([sheet.numbers(column) for column in (START, _LOW, END, _HIGH)])
    if _has_birdnets_band(sheet, bounds):
        bounds[:, 1::2] = np.nan
    # An annotator's confidence may be a word, and is ignored.
    scores = sheet.numbers(_SCORE if predicted else ())
    if np.isnan(scores).all():
        scores = np.ones(len(scores))
    silent = _silent_rows(sheet, bounds)
    offsets = _offsets_in_files(sheet, names, bounds[:, 0], silent)
    distinct = _distinct_selections(sheet)
    recordings: dict[str, int] = {}
    for row in distinct:
        recordings.setdefault(names[row], row)
    if "" in recordings:
        raise sheet.error(recordings[""], "names no recording")
    # An empty list of files names no recording, but an empty Raven table means a silent one.
    if named is None or (not named and sheet.find(_RAVEN)):
        recordings = {default_name: -1}
    rows = np.array(distinct, np.int64)[~silent[distinct]]
    _check_bounds(sheet, rows, bounds[rows])
    moved = np.flatnonzero(offsets != bounds[:, 0])
    bounds[moved, 2] = np.round(offsets[moved] + bounds[moved, 2] - bounds[moved, 0], 9)
    bounds[:, 0] = offsets
    names = [names[row] for row in rows.tolist()]
    return EventTable(sheet, recordings, rows, names, bounds[rows], scores[rows])


def event_location(tables: Sequence[EventTable], event: int) -> str:
    """The file and row of an event, given its index among the events of all the tables."""
    for table in tables:
        if event < len(table):
            break
        event -= len(table)
    return table.place(table.rows[event])


def first_repeat(
    tables: Sequence[EventTable], keys: Iterable[Iterable[Hashable]]
) -> tuple[EventTable, int, EventTable] | None:
    """Find the first event whose key is in an earlier table: its table, row and that table."""
    seen: dict[Hashable, EventTable] = {}
    for table, table_keys in zip(tables, keys, strict=True) if len(tables) > 1 else ():
        for row, key in zip(table.rows.tolist(), table_keys, strict=True):
            if seen.setdefault(key, table) is not table:
                return table, row, seen[key]
    return None


def _is_header(cells: Sequence[str]) -> bool:
    """Whether the cells name both a start and an end."""
    keys = set(map(column_key, cells))
    return bool(keys & _START_KEYS and keys & _END_KEYS)


def _infer_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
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


def _has_birdnets_band(sheet: RaggedTable, bounds: Floats) -> bool:
    """BirdNET gives every window the band that it analysed, which says nothing of the call."""
    names = len(sheet.find(["common name", "species code", "scientific name"]))
    is_constant = len(bounds) > 1 and bool((bounds[:, 1::2] == bounds[0, 1::2]).all())
    has_both = len(sheet.find(["common name", "species code"])) == 2
    return bool(sheet.find(["confidence"])) and (has_both or (names > 0 and is_constant))


def _check_bounds(sheet: RaggedTable, rows: Ints, bounds: Floats) -> None:
    starts, lows, ends, highs = bounds.T
    has_band = ((lows >= 0) & (lows <= highs)) | (np.isnan(lows) & np.isnan(highs))
    index = first_true(~((starts <= ends) & has_band))
    if index is None:
        return
    start, low, end, high = bounds[index]
    if np.isnan(start) or np.isnan(end):
        raise sheet.error(rows[index], "needs both a start and an end")
    if end < start:
        raise sheet.error(rows[index], f"has its end, {end:.12g}, before its start, {start:.12g}")
    raise sheet.error(
        rows[index], f"has the frequencies {low:g} and {high:g}: it takes 0 <= low <= high"
    )


def _silent_rows(sheet: RaggedTable, bounds: Floats) -> Bools:
    """Mask of the rows with no times and no label, and of BirdNET's `nocall` rows."""
    columns, silent = sheet.find(_LABEL), np.zeros(len(bounds), np.bool_)
    for row in np.flatnonzero(np.isnan(bounds[:, ::2]).all(axis=1)).tolist():
        silent[row] = all(sheet.columns[index][row] in ("", "NA") for index in columns)
    for index in columns if sheet.find(_SCORE) else ():
        silent |= np.array([cell.lower() in _NO_CALL for cell in sheet.columns[index]], np.bool_)
    return silent


def _offsets_in_files(
    sheet: RaggedTable, names: Sequence[str], starts: Floats, silent: Bools
) -> Floats:
    """Where each selection starts in its own file. Raven's times continue across files."""
    if not any(sheet.texts(FILE) or ()):
        return starts
    if not sheet.find(["file offset"]):
        if sheet.find(["begin path", "begin file"]) and len(set(names)) > 1:
            raise InputError(
                f"{sheet.path}: its times run on through {listed(dict.fromkeys(names), 3)}: add "
                "the measurement 'File Offset (s)' in Raven"
            )
        return starts
    offsets = sheet.numbers(["file offset"])
    if (row := first_true(np.isnan(offsets) & ~silent)) is not None:
        raise sheet.error(row, "has no file offset")
    # Raven writes an offset with fewer digits than a time.
    return np.where(abs(offsets - starts) < _TOLERANCE, starts, offsets)


def _distinct_selections(sheet: RaggedTable) -> list[int]:
    """Raven lists a selection once for each view and channel. Its first spectrogram is kept."""
    views = sheet.texts(["view"])
    if views is None or not sheet.find(["selection"]):
        return list(range(len(sheet.lines)))
    columns = (sheet.columns[index] for index in sheet.find(["selection", *FILE, *START, *END]))
    view_keys = zip(views, sheet.texts(["channel"]) or views, strict=True)
    selections: dict[tuple[str, ...], dict[tuple[str, str], list[int]]] = {}
    for row, (key, view) in enumerate(zip(zip(*columns, strict=True), view_keys, strict=True)):
        selections.setdefault(key, {}).setdefault(view, []).append(row)
    return sorted(
        row
        for by_view in selections.values()
        for row in by_view[
            min(by_view, key=lambda view: not view[0].lower().startswith("spectrogram"))
        ]
    )
