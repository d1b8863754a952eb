"""The events in a table of Raven, Audacity, DCASE or BirdNET."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from truthset.formats._folders import composed, files_under
from truthset.formats._sound.sheets import END, START, Sheet, plain_name, read_sheet
from truthset.formats._tables.table import as_label
from truthset_schemas.errors import InputError, listed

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
_TABLE_ENDING = re.compile(
    r"(\.(birdnet|table\.\d+|selections?|results)\b.*)?\.\w+(\.gz)?$", re.IGNORECASE
)
_NOT_TABLES = re.compile(r"(readme|licen[cs]e|birdnet_analysis_params)\b.*", re.IGNORECASE)
_CLOSE = 0.01  # Seconds, for times that were rounded.


class Event(NamedTuple):
    """One row. A frequency that is not given is NaN."""

    row: int
    recording: str
    start: float
    low: float
    end: float
    high: float
    score: float


@dataclass(frozen=True)
class EventTable:
    """`recordings` has each one's first row, silent ones too. Row -1 stands for the file's name."""

    sheet: Sheet
    events: list[Event]
    recordings: dict[str, int]

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.sheet.path}" + (f": row {self.sheet.lines[row]}" if row >= 0 else "")

    def label_columns(self, given: str | None) -> list[str]:
        """The columns that may have the classes, the likeliest first."""
        sheet = self.sheet
        found = [sheet.header[at] for at in sheet.find(_LABEL if given is None else [given])]
        if found or not self.events:
            return found
        known = set(map(plain_name, (*START, *END, *FILE, *_SCORE, *_LOW, *_HIGH, *_RAVEN)))
        others = [
            name
            for name in sheet.header
            if name and plain_name(name) not in known and not _MEASUREMENT.search(name)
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
        spelt = {cell: as_label(cell) or "" for cell in set(cells)}
        return [spelt[cells[event.row]] for event in self.events]


def files_at(path: Path) -> list[Path]:
    """A file, or the tables and AOEF files in a folder and its subfolders."""
    if not path.is_dir():
        return [path]
    files = [one for one in files_under(path, SUFFIXES) if not _NOT_TABLES.fullmatch(one.name)]
    if not files:
        raise InputError(f"{path}: it has no file that ends in {listed(SUFFIXES)}")
    return files


def without(files: Iterable[Path], others: Collection[Path]) -> list[Path]:
    """The files of a folder, less those that were named for another use."""
    used = {one.resolve() for one in others}
    return [one for one in files if one.resolve() not in used]


def read_event_table(path: Path, root: Path) -> EventTable:
    """A table with no column for its recordings is of the one that it is named after."""
    sheet = read_sheet(path)
    relative = path.relative_to(root).as_posix() if root.is_dir() else path.name
    own = composed(_TABLE_ENDING.sub("", relative) or relative)
    named = sheet.texts(FILE)
    if named is not None and not any(named) and sheet.rows:
        named = None
    names = [own] * len(sheet.rows) if named is None else [one.replace("\\", "/") for one in named]
    starts, ends, lows, highs, scores = map(sheet.numbers, (START, END, _LOW, _HIGH, _SCORE))
    is_birdnet = len(sheet.find(["confidence", "common name", "species code"])) == 3
    has_scores = not all(map(math.isnan, scores))
    silent = _silent_rows(sheet, starts, ends)
    offsets = _offsets_in_files(sheet, names, starts, silent)
    # An empty list of files says nothing of any, but Raven's empty table is of a silent one.
    is_of_one = named is None or (not named and bool(sheet.find(_RAVEN)))
    events, recordings = [], {own: -1} if is_of_one else {}
    for row in _distinct_selections(sheet):
        if not names[row]:
            raise sheet.error(row, "names no recording")
        recordings.setdefault(names[row], row)
        if row in silent:
            continue
        start, end, score = starts[row], ends[row], scores[row] if has_scores else 1.0
        low, high = (math.nan, math.nan) if is_birdnet else (lows[row], highs[row])
        if math.isnan(start) or math.isnan(end):
            raise sheet.error(row, "needs both a start and an end")
        if end < start:
            raise sheet.error(row, f"has its end, {end:g}, before its start, {start:g}")
        if not (0 <= low <= high or (math.isnan(low) and math.isnan(high))):
            raise sheet.error(
                row, f"has the frequencies {low:g} and {high:g}: it takes 0 <= low <= high"
            )
        if offsets is not None and offsets[row] != start:
            start, end = offsets[row], round(offsets[row] + end - start, 9)
        events.append(Event(row, names[row], start, low, end, high, score))
    return EventTable(sheet, events, recordings)


def _silent_rows(sheet: Sheet, starts: Sequence[float], ends: Sequence[float]) -> set[int]:
    """Those with no times and no label, and those where BirdNET says that it heard nothing."""
    columns, is_scored = sheet.find(_LABEL), bool(sheet.find(_SCORE))
    silent = set()
    for number, row in enumerate(sheet.rows):
        labels = [row[at].lower() for at in columns if row[at] not in ("", "NA")]
        is_bare = not labels and math.isnan(starts[number]) and math.isnan(ends[number])
        if is_bare or (is_scored and any(label in _NO_CALL for label in labels)):
            silent.add(number)
    return silent


def _offsets_in_files(
    sheet: Sheet, names: Sequence[str], starts: Sequence[float], silent: set[int]
) -> list[float] | None:
    """Where each selection starts in its own file. Raven's times run on through several."""
    if not sheet.find(["begin path", "begin file"]) or not any(sheet.texts(FILE) or ()):
        return None
    if not sheet.find(["file offset"]):
        if len(set(names)) > 1:
            raise InputError(
                f"{sheet.path}: its times run on through {listed(dict.fromkeys(names), 3)}: add "
                "the measurement 'File Offset (s)' in Raven"
            )
        return None
    offsets = sheet.numbers(["file offset"])
    for row, offset in enumerate(offsets):
        if row not in silent and math.isnan(offset):
            raise sheet.error(row, "has no file offset")
    # Raven writes an offset with fewer digits than a time.
    return [b if abs(a - b) < _CLOSE else a for a, b in zip(offsets, starts, strict=True)]


def _distinct_selections(sheet: Sheet) -> list[int]:
    """Raven lists a selection once for each view. That of the spectrogram is kept."""
    columns, views = sheet.find(["selection", *FILE, *START, *END]), sheet.texts(["view"])
    if views is None or not sheet.find(["selection"]):
        return list(range(len(sheet.rows)))
    selections: dict[tuple[str, ...], dict[str, list[int]]] = {}
    for number, row in enumerate(sheet.rows):
        own = selections.setdefault(tuple(row[at] for at in columns), {})
        own.setdefault(views[number], []).append(number)
    return sorted(
        number
        for own in selections.values()
        for number in own[min(own, key=lambda view: not view.lower().startswith("spectrogram"))]
    )
