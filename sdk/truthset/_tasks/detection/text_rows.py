"""Splits rows of words and numbers, and tells DOTA's and KITTI's text files from YOLO's."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from truthset._io.files import read_string
from truthset._io.folders import files_under
from truthset._io.numbers import as_number
from truthset_schemas.errors import InputError

DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:\s*(.*)", re.IGNORECASE)
_FILES_PER_FOLDER = 3
# The first row of each format, with `n` for a number and `w` for a word.
_FORMS = {"dota": "n{8}w+n?", "dota results": "wn{9}", "kitti": "w+n{14,15}", "yolo": "n{5,}"}
_READERS = {
    "dota": "DOTA's labels. They are a ground truth, for read_dota (--truth-format dota)",
    "dota results": "DOTA's results: read them with read_dota_predictions (--row-format dota)",
    "kitti": "KITTI's rows: read them with read_kitti (--truth-format kitti), or with "
    "read_kitti_predictions",
}


def lines_of(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is neither blank nor a comment."""
    for number, line in enumerate(read_string(file)[0].split("\n"), 1):
        if (row := line.strip().rstrip(",;")) and not row.startswith("#"):
            yield number, row


def cells_of(row: str) -> list[str]:
    """Split a row of eight cells or more at its spaces, semicolons or commas."""
    cells = row.replace(";", " ").replace(", ", " ").replace('"', " ").split()
    return cells if len(cells) >= 8 else " ".join(cells).replace(",", " ").split()


def form_of(file: Path) -> str:
    """Return the first row with `n` for each number and `w` for each word."""
    row = next(lines_of(file), (0, ""))[1]
    if DOTA_HEADER.match(row):
        return "n" * 8 + "w"
    return "".join("w" if math.isnan(as_number(cell)) else "n" for cell in cells_of(row))


def format_of_rows(file: Path) -> str | None:
    """Return the format that a file's name or first row shows: one of `_FORMS`."""
    if file.name.startswith("Task1_"):
        return "dota results"
    form = form_of(file)
    return next((name for name, pattern in _FORMS.items() if re.fullmatch(pattern, form)), None)


def formats_in(folder: Path) -> set[str]:
    """Return the formats of the first few text files in each folder below this one."""
    formats = set()
    for _, files in groupby(files_under(folder, [".txt"]), lambda file: file.parent):
        filled = (file for file in files if file.name.startswith("Task1_") or _has_bytes(file))
        formats |= set(map(_format_if_text, islice(filled, _FILES_PER_FOLDER)))
    return {name for name in formats if name}


def _has_bytes(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0


def _format_if_text(file: Path) -> str | None:
    try:
        return format_of_rows(file)
    except InputError:  # It is for a reader to report, if the file is one of its own.
        return None


def refuse_other_format(file: Path, own: str | None = None) -> None:
    """Refuse a file of DOTA's or KITTI's that was given to another reader, and name its own."""
    if (name := format_of_rows(file)) in _READERS and name != own:
        raise InputError(f"{file}: it has {_READERS[name]}")
