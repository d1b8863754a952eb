"""Matches the names of recordings between files, and reads their durations and metadata."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from truthset._io.audio import ends_with, file_stem, stem
from truthset._io.joining import by_file_name
from truthset._io.spelling import to_nfc
from truthset._io.table_paths import parse_table_path
from truthset._io.tables.table import Table, as_label, read_table
from truthset._tasks.sound.reading import Reading
from truthset_schemas.errors import InputError, counted, listed

FILE = (
    *("begin path", "begin file", "filename", "file name", "file", "path", "filepath"),
    *("recording", "in file", "audiofilename"),
)

_DURATION = ("duration", "duration (s)", "duration_s", "length", "seconds")
_TABLE_SUFFIX = re.compile(
    r"(\.(birdnet|table\.\d+|selections?|results)\b[^/]*)?\.\w+(\.gz)?$", re.IGNORECASE
)


def recording_of(table: Path, root: Path) -> str:
    """The recording that a table is named after, with its folders below `root`."""
    file = parse_table_path(table).file
    relative = file.relative_to(root).as_posix() if root.is_dir() else file.name
    return to_nfc(_TABLE_SUFFIX.sub("", relative) or relative)


def is_named_after(name: str, recording: str) -> bool:
    """Whether a file's name holds a recording's, as `dawn_checked` does that of `site/dawn.wav`."""
    part = re.escape(bare_name(recording))
    return bool(re.search(rf"(?<![^\W_]){part}(?![^\W_])", bare_name(name)))


def bare_name(path: str) -> str:
    """A file's name without its folders, its audio suffix or its case."""
    return file_stem(path).casefold()


def match_recordings(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Map names to known recordings, where one matches. Suffixes and outer folders may differ."""
    exact = set(known)
    if exact.issuperset(names):
        return {name: name for name in names}
    by_stem = {stem(path): path for path in known}
    stems = list(dict.fromkeys(map(stem, names)))
    matched = dict(zip(stems, by_file_name(stems, list(by_stem)), strict=True))
    by_target: dict[str, list[str]] = {}
    for key, target in matched.items():
        by_target.setdefault(target, []).append(key)
    # Several names may match one, as north/1.wav and south/1.wav do where 1 is known.
    for target, rivals in by_target.items():
        longest = max(rivals, key=len)
        if not all(ends_with(longest, rival) for rival in rivals):
            for key in rivals:
                if key != target and not ("/" in target and ends_with(key, target)):
                    matched[key] = ""
    targets = {name: name if name in exact else by_stem.get(matched[stem(name)]) for name in names}
    return {name: target for name, target in targets.items() if target is not None}


def short_ids(names: Sequence[str]) -> list[str]:
    """Each recording's file name, or the whole paths if any file name repeats."""
    files = [name.rpartition("/")[2] for name in names]
    return files if len(set(files)) == len(files) else list(names)


def _recording_names(table: Table, title: str, reading: Reading) -> tuple[str, list[str]]:
    column = table.find(None, [*FILE, "id", "name"])
    if column is None:
        raise InputError(f"{table.path}: it needs a column 'filename', but has {listed(table, 12)}")
    table.check(table.cells(column).valid(), column, "a recording's name")
    reading.note(f"file column of the {title}", repr(column), assumed=False)
    reading.note_all(replace(c, subject=f"{c.subject} of the {title}") for c in table.choices)
    cells = table.cells(column)[:]
    names = {cell: str(as_label(cell)) for cell in set(cells)}
    return column, [names[cell] for cell in cells]


def read_durations(path: Path, reading: Reading) -> dict[str, float]:
    """Return seconds by recording. A row may repeat if its duration is the same."""
    table = read_table(path)
    column = table.require(None, _DURATION, "duration")
    seconds, durations = table.numbers(column), dict[str, float]()
    table.check((seconds > 0) & (seconds < float("inf")), column, "seconds above 0")
    names = _recording_names(table, "durations", reading)[1]
    reading.note("column of the durations", repr(column), assumed=False)
    for row, (name, duration) in enumerate(zip(names, seconds.tolist(), strict=True), 2):
        if durations.setdefault(name, duration) != duration:
            raise InputError(
                f"{path}: row {row} gives {name!r} the duration {duration:g}, but an earlier "
                f"one gives it {durations[name]:g}"
            )
    return durations


def read_metadata(
    path: Path, known: Sequence[str], reading: Reading
) -> dict[str, Mapping[str, Any]]:
    """Return the other columns of each known recording's row."""
    table = read_table(path)
    column, names = _recording_names(table, "metadata", reading)
    targets, rows = match_recordings(names, known), dict[str, Mapping[str, Any]]()
    for number, (name, row) in enumerate(zip(names, table.others([column])[:], strict=True), 2):
        if name in targets and rows.setdefault(targets[name], row) != row:
            raise InputError(f"{path}: row {number} describes {name!r} again, and differently")
    if not rows:
        raise InputError(
            f"{path}: it describes {listed(names, 3)}, but the recordings are {listed(known, 3)}"
        )
    if missing := [name for name in known if name not in rows]:
        reading.warnings.append(
            f"{path}: it has no row for {counted(len(missing), 'recording')}: {listed(missing)}"
        )
    reading.warnings += table.warnings
    return rows
