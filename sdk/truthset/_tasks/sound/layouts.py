"""Decides which column of a table holds the recording, the times and the frequencies."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from truthset._io.audio import is_audio, stem
from truthset._io.tables.rows import RaggedTable, column_key
from truthset._tasks.sound.reading import NO_COLUMN, ROLES, Reading
from truthset._tasks.sound.recordings import FILE, is_named_after, recording_of
from truthset_schemas.errors import InputError, listed

# The headers that tables without one are given.
AUDACITY_HEADER = ["start", "end", "low freq", "high freq", "label", "score"]
SUBMISSION_HEADER = ["filename", "onset", "offset", "label", "score"]

AUDACITY, BIRDNET, KALEIDOSCOPE, RAVEN = "Audacity", "BirdNET", "Kaleidoscope", "Raven"
SPECIES_NAMES = ("common name", "scientific name", "species code")
LABEL = ("event label", "species", "label", *SPECIES_NAMES, "annotation", "class", "tag", "tags")
SCORE = ("confidence", "score", "probability", "prob")
FOLDERS = ("indir", "folder")
RAVEN_COLUMNS = ("selection", "view", "channel", "file offset", "end file", "end path")

# The usual names of each role, the likeliest first, as `column_key` gives them.
_NAMES = {
    "file": FILE,
    "start": ("begin time", "start", "onset", "start time", "begin", "starttime", "onset time"),
    "end": ("end time", "end", "offset", "stop", "endtime", "stop time", "offset time"),
    "duration": ("duration", "delta time", "dur", "length"),
    "low": ("low freq", "low frequency", "low"),
    "high": ("high freq", "high frequency", "high"),
    "file_offset": ("file offset",),
}
_STARTS_BESIDE_DURATION = ("offset", "start offset", "file offset", "time")
_OTHER_UNIT = re.compile(r"\b(ms|msec|milliseconds|min|minutes|samples|frames|khz)$")
_BIRDNETS_KALEIDOSCOPE = {
    *FOLDERS,
    *("in file", "offset", "duration", "scientific name", "top1match", "top1dist"),
}
# Each tool, and columns that its tables have. The first that fits is taken.
_TOOLS = (
    (BIRDNET, {"confidence", "common name"}),
    (BIRDNET, {"confidence", "scientific name"}),
    (KALEIDOSCOPE, {"in file", "offset", "duration"}),
    ("BatDetect2", {"det prob", "class prob", "start time", "end time"}),
    (RAVEN, {"selection", "begin time"}),
    ("DCASE", {"filename", "onset", "offset"}),
)


@dataclass(frozen=True)
class Layout:
    """The tool whose format a header is in, if any, and the column of each role that it has."""

    tool: str | None
    columns: dict[str, str]

    def names(self, *roles: str) -> list[str]:
        """The columns of those of the roles that have one."""
        return [self.columns[role] for role in roles if role in self.columns]


def header_test(reading: Reading) -> Callable[[Sequence[str]], bool]:
    """Return a test of whether some cells name a start, and an end or a duration."""

    def is_header(cells: Sequence[str]) -> bool:
        roles = _roles(tuple(cells), tuple(reading.columns.items()))
        return "start" in roles and ("end" in roles or "duration" in roles)

    return is_header


@functools.lru_cache(64)
def _roles(header: tuple[str, ...], given: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """The column of each role. A role whose declared column is missing has none."""
    declared, free = dict(given), {column_key(name): name for name in reversed(header) if name}
    roles = {role: free[key] for role, name in given if (key := column_key(name)) in free}
    taken = [name for role, name in roles.items() if role != "file_offset"]
    free = {key: name for key, name in free.items() if name not in taken}

    def find(role: str, keys: Sequence[str]) -> None:
        key = next((key for key in keys if key in free), None)
        if key is not None and role not in declared and role not in roles:
            roles[role] = free.pop(key)

    find("start", _NAMES["start"])
    # An offset is an end after an onset, but Kaleidoscope's is a start before a duration.
    if "duration" in roles or free.keys() & _NAMES["duration"]:
        find("start", _STARTS_BESIDE_DURATION)
    if "duration" not in roles:
        find("end", _NAMES["end"])
    if "end" not in roles:
        find("duration", _NAMES["duration"])
    for role in ("file", "low", "high", "file_offset"):
        find(role, _NAMES[role])
    if NO_COLUMN in (declared.get("low"), declared.get("high")):
        roles = {role: name for role, name in roles.items() if role not in ("low", "high")}
    return {role: roles[role] for role in ROLES if role in roles}


def layout_of(sheets: Sequence[RaggedTable], root: Path, reading: Reading) -> Layout:
    """Return and record the layout of some tables that have the same header."""
    sheet, declared = sheets[0], reading.columns
    columns, tool = dict(_roles(tuple(sheet.header), tuple(declared.items()))), _tool(sheet.header)
    filled = next((other for other in sheets if other.lines), None)
    if filled is None:
        return Layout(tool, columns)
    for role in ROLES:
        name = declared.get(role, NO_COLUMN)
        if name != NO_COLUMN and not sheet.find([name]):
            raise missing_column(filled, name)
        if role != "file" and _OTHER_UNIT.search(column_key(name)):
            raise InputError(f"{filled.path}: {name!r} must be converted to seconds or hertz")
    if "start" not in columns or not columns.keys() & {"end", "duration"}:
        raise InputError(f"{filled.path}: it needs a column of starts, and of ends or durations")
    has_file = "file" in columns or "file" in declared
    if guessed := "" if has_file else _column_of_recordings(sheets, root, columns.values()):
        columns["file"] = guessed
    reading.note("format", tool or "a plain table", assumed=False)
    for role, name in columns.items():
        is_assumed = role not in declared and (tool is None or name == guessed)
        subject = f"{role.replace('_', ' ')} column"
        reading.note(subject, repr(name), reading.columns_flag, assumed=is_assumed)
    return Layout(tool, columns)


def missing_column(sheet: RaggedTable, name: str) -> InputError:
    """The error for a declared column that a table lacks."""
    return InputError(f"{sheet.path}: it has no column {name!r}, but {listed(sheet.header, 12)}")


def unexplained_columns(sheet: RaggedTable, used: Collection[str]) -> list[str]:
    """The columns that have no role, no name of one, and no unit as Raven's measurements have."""
    names = (name for names in _NAMES.values() for name in names)
    known = set(map(column_key, (*names, *SCORE, *RAVEN_COLUMNS, *used)))
    return [
        name
        for name in sheet.header
        if name and column_key(name) not in known and not re.search(r"\([^%]+\)$", name)
    ]


def _tool(header: Sequence[str]) -> str | None:
    keys = set(map(column_key, header))
    if list(header) == AUDACITY_HEADER:
        return AUDACITY
    if "top1dist" in keys and keys <= _BIRDNETS_KALEIDOSCOPE:
        return BIRDNET
    return next((tool for tool, columns in _TOOLS if columns <= keys), None)


def _column_of_recordings(sheets: Sequence[RaggedTable], root: Path, used: Collection[str]) -> str:
    """A column that names several audio files, unless they were cut from the table's recording."""
    for name in unexplained_columns(sheets[0], used):
        for sheet in sheets:
            cells, own = set(sheet.texts([name]) or ()), recording_of(sheet.path, root)
            if len(cells) > 1 and all(
                is_audio(cell) and not is_named_after(stem(cell), own) for cell in cells
            ):
                return name
    return ""
