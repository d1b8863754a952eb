"""Finds the files of events in a folder, and records each file that it leaves out."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from truthset._io.audio import is_audio
from truthset._io.files import detect_format, read_string
from truthset._io.folders import files_under
from truthset._io.table_paths import WORKBOOK_SUFFIXES, parse_table_path
from truthset._io.tables.rows import RaggedTable, column_key
from truthset._tasks.sound.reading import Reading
from truthset._tasks.sound.recordings import recording_of
from truthset._tasks.sound.sheets import NotEventsError, is_batdetect_json, read_event_sheet
from truthset_schemas.errors import InputError, listed

BINARY_SUFFIXES = (*WORKBOOK_SUFFIXES, ".parquet")

_SUFFIXES = (".txt", ".csv", ".tsv", ".json", *BINARY_SUFFIXES)
# What BirdNET and BatDetect2 write beside their results. Some of these could pass for events.
_BY_PRODUCT = re.compile(
    r"(readme|licen[cs]e|birdnet_selectiontable\.list|error_log)\b.*"
    r"|.*birdnet[._](analysis|analyze|train)[_-]params\.csv|.*_(spec|cnn)_features\.csv",
    re.IGNORECASE,
)
_SETTINGS_NAME = re.compile(
    r"\b(params?|parameters?|settings?|config|configuration|args|options|logs?|meta|metadata"
    r"|(id)?summary|gps|species list)\b"
)
_SETTINGS_HEADER = re.compile("(param|parameter|setting|option|key|name) value")


class Contents(NamedTuple):
    """A file's or a folder's AOEF files or tables. One of the two is empty."""

    documents: list[Path]
    sheets: list[RaggedTable]


def read_contents(
    root: Path,
    others: Iterable[object],
    reading: Reading,
    is_recording: Callable[[str], bool] | None = None,
) -> Contents:
    """Read the tables of a file or a folder, or else list its AOEF files.

    `others` are files that the caller reads for another purpose. A file that is no table of events
    is refused if it could be that of a recording, which `is_recording` tells by its name.
    Without it, any file could.
    """
    files = _list_files(root, others, reading) if root.is_dir() else [root]
    texts = [file for file in files if file.suffix.lower() not in BINARY_SUFFIXES]
    jsons = [file for file in texts if detect_format(file) == "json"]
    is_plain_json = jsons == texts and not any(map(is_batdetect_json, jsons))
    documents = [
        file for file in jsons if is_plain_json or "collection_type" in read_string(file)[0]
    ]
    if not root.is_dir():
        return Contents(documents, [] if documents else [read_event_sheet(root, reading)])
    if documents:
        _leave_out([file for file in files if file not in texts], root, reading)
        files = [file for file in texts if file not in documents]
    sheets, refusals = list[RaggedTable](), list[InputError]()
    for file in files:
        try:
            sheets.append(read_event_sheet(file, reading))
        except InputError as error:
            is_named = is_recording and is_recording(recording_of(file, root))
            is_known = not is_named and _holds_settings(file, error)
            # Workbooks of sites and the like are often kept beside the text tables.
            is_aside = bool(texts) and file not in texts
            if not (is_known or is_aside or (is_named is False and _is_unrelated(file, error))):
                raise
            refusals.append(error)
            _leave_out([file], root, reading)
            if not is_known:
                reading.warnings.append(f"{file} was left out. {error}")
    if documents and sheets:
        raise InputError(
            f"{documents[0]}: it is JSON, and {sheets[0].path} is a table: name one file, or a "
            "folder of one kind, or leave some out with exclude (--exclude)"
        )
    if not documents and not sheets:
        raise refusals[0]
    return Contents(documents, sheets)


def _list_files(root: Path, others: Iterable[object], reading: Reading) -> list[Path]:
    paths = (Path(other) for other in others if isinstance(other, str | os.PathLike))
    used = {parse_table_path(path).file.resolve() for path in paths}
    files, found = [], files_under(root, _SUFFIXES)
    for file in found:
        names = file.name, file.relative_to(root).as_posix()
        is_excluded = any(fnmatch.filter(names, pattern) for pattern in reading.exclude)
        if is_excluded or (used and file.resolve() in used):
            reading.note_names("files excluded", names[1:], "--exclude", assumed=False)
        elif _BY_PRODUCT.fullmatch(file.name):
            _leave_out([file], root, reading)
        else:
            files.append(file)
    if not files:
        besides = f", besides {listed(file.name for file in found)}" if found else ""
        raise InputError(f"{root}: it has no file that ends in {listed(_SUFFIXES, 12)}{besides}")
    return files


def _leave_out(files: Iterable[Path], root: Path, reading: Reading) -> None:
    names = (file.relative_to(root).as_posix() for file in files)
    reading.note_names("files left out", names, "--exclude", assumed=True)


def _holds_settings(file: Path, error: InputError) -> bool:
    """Whether a file has no events, and is named or headed as a tool's settings or log."""
    return isinstance(error, NotEventsError) and bool(
        _SETTINGS_NAME.search(column_key(file.stem))
        or _SETTINGS_HEADER.fullmatch(column_key(" ".join(error.first_row)))
    )


def _is_unrelated(file: Path, error: InputError) -> bool:
    """Whether a file is text that has no columns of times and mentions no audio file."""
    if not isinstance(error, NotEventsError) or file.suffix.lower() in BINARY_SUFFIXES:
        return False
    return not any(map(is_audio, re.findall(r"\.\w+", read_string(file)[0])))
