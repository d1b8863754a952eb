"""The rows of a MOTChallenge file, which begin `frame,id,left,top,width,height`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from truthset._io.files import read_string
from truthset._io.limits import MAX_COORDINATE
from truthset._io.numbers import as_number
from truthset._io.tables.rows import (
    ABSENT,
    SEPARATORS,
    Row,
    column_at,
    column_key,
    commonest_separator,
    first_true,
    lines_of,
    split_rows,
)
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.tracking import TrackedBox

FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, CONFIDENCE, CLASS, VISIBILITY = range(9)
_FORM = "frame,id,left,top,width,height"
_MAX_COLUMNS = 10  # Some trackers append a feature vector.
_HEAD_LINES = 50
# What a header may call each column. The seventh and eighth have too many names to list.
_NAMES = (
    r"(frame|fr|image|img|t).*",
    r".*(id|identity|track|object|target).*",
    r"(bb|bbox|box)? ?(left|x ?[01]?|x ?min|l)",
    r"(bb|bbox|box)? ?(top|y ?[01]?|y ?min|t)",
    r"(bb|bbox|box)? ?(width|w)",
    r"(bb|bbox|box)? ?(height|h)",
    r"(?!cl|cat|label|vis).*",
    r"(?!conf|score|flag|vis).*",
)


@dataclass(frozen=True)
class Rows:
    """A file's numbers, with NaN for an optional cell that is blank, and each row's line."""

    path: Path
    values: FloatGrid
    lines: Ints
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, index: int, default: float) -> Floats:
        """An optional column, with a default where a row lacks it."""
        if index >= self.values.shape[1]:
            return np.full(len(self), default, np.float64)
        return np.where(np.isnan(self.values[:, index]), default, self.values[:, index])

    def refuse(self, is_wrong: Bools, index: int, problem: str) -> None:
        """Raise `InputError` for the first wrong row. `{}` in the problem is the column's value."""
        if (row := first_true(is_wrong)) is not None:
            text = problem.format(f"{self.column(index, math.nan)[row]:.15g}")
            raise InputError(f"{self.path}: row {self.lines[row]} {text}")


def read_rows(path: Path, frame_count: int | None, untracked: bool, advice: str = "") -> Rows:
    """Read and validate a file. The id -1 is refused with `advice`, unless `untracked` is set."""
    text, warnings = read_string(path)
    values = _plain_numbers(text)
    if values is None:
        values, lines = _parsed_numbers(path, text)
    else:
        lines = np.arange(1, len(values) + 1)
    if not len(values):
        warnings.append(f"{path}: it has no rows, so its sequence has no boxes on this side")
    rows = Rows(path, values, lines, warnings)

    frames, ids = values[:, FRAME], values[:, ID]
    for index, name in ((FRAME, "frame"), (ID, "id")):
        is_whole = (values[:, index] == np.floor(values[:, index])) & (
            abs(values[:, index]) < 2**53
        )
        rows.refuse(~is_whole, index, f"has the {name} {{}}, but it takes a whole number")
    rows.refuse(frames < 1, FRAME, "has the frame {}, but frames count from 1")
    if frame_count is not None:
        problem = f"has the frame {{}}, past the sequence's end at frame {frame_count}"
        rows.refuse(frames > frame_count, FRAME, problem)
    rows.refuse(ids < -1, ID, "has the id {}, but ids count from 0")
    if not untracked:
        rows.refuse(
            ids == -1, ID, f"has the id {{}}, which marks a box that is in no track{advice}"
        )
    for index, name in ((WIDTH, "width"), (HEIGHT, "height")):
        rows.refuse(values[:, index] < 0, index, f"has the negative {name} {{}}")
        largest = abs(values[:, [index - 2, index]]).max(axis=1)
        rows.refuse(largest > MAX_COORDINATE, index, "is out of range")

    order = np.lexsort((ids, frames))
    repeats = (np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0) & (ids[order[1:]] >= 0)
    if (at := first_true(repeats)) is not None:
        first, second = order[at : at + 2]
        raise InputError(
            f"{path}: row {lines[second]} has the id {ids[second]:.0f} in frame "
            f"{frames[second]:.0f}, and so does row {lines[first]}: an id occurs once in a frame"
        )
    return rows


def _plain_numbers(text: str) -> FloatGrid | None:
    """Read a file that is nothing but full rows of numbers and commas, or else return None."""
    width = text[: text.find("\n")].count(",") + 1
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            arrays.arrow_stream(text.rstrip().encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.columns[:_MAX_COLUMNS]
    values = np.array([arrays.to_numpy(column.combine_chunks(), np.nan) for column in columns]).T
    return values if width > HEIGHT and np.isfinite(values).all() else None


def _parsed_numbers(path: Path, text: str) -> tuple[FloatGrid, Ints]:
    from truthset._io.tables.notation import ADVICE, Notation

    lines = lines_of(text, path)
    head = list(itertools.islice(filter(str.strip, lines), _HEAD_LINES))
    separator = commonest_separator(SEPARATORS, head)
    if not any(len(re.findall(re.escape(separator), line)) >= HEIGHT for line in head):
        separator, lines = " ", [" ".join(line.split()) for line in lines]
    rows = _without_heading(path, list(split_rows(path, lines, separator)))
    width = min(max((len(row.cells) for row in rows), default=HEIGHT + 1), _MAX_COLUMNS)
    for row in rows:
        if len(row.cells) <= HEIGHT:
            raise InputError(
                f"{path}: row {row.line} is {shown(separator.join(row.cells))}, but a row begins "
                f"with the six numbers {_FORM}"
            )
    cells = [column_at(rows, index) for index in range(width)]
    texts = list(map(arrays.text_to_arrow, cells))
    notation, values = Notation(lambda: texts, separator), np.zeros((len(rows), width))
    for index in range(width if rows else 0):
        values[:, index], ambiguous = notation.floats(texts[index])
        for at in np.flatnonzero(~np.isfinite(values[:, index])).tolist():
            if index <= HEIGHT or cells[index][at] not in ("", *ABSENT):
                raise InputError(
                    f"{path}: row {rows[at].line} has {shown(cells[index][at])} in column "
                    f"{index + 1}, {ADVICE if ambiguous[at] else 'which is not a finite number'}"
                )
    # A cut line, or a decimal comma between commas, would shift or lose the later columns.
    for row in (row for row in rows if row.width != rows[0].width):
        if len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"{path}: row {row.line} has {counted(len(row.cells), 'cell')}, but row "
                f"{rows[0].line} has {len(rows[0].cells)}"
            )
    return values, np.array([row.line for row in rows], np.int64)


def _without_heading(path: Path, rows: list[Row]) -> list[Row]:
    """Drop any titles and header above the numbers, and the index column of a data frame."""

    def is_heading(row: Row) -> bool:
        numbers = sum(not math.isnan(as_number(cell)) for cell in row.cells)
        return 2 * numbers <= len(row.cells) and math.isnan(as_number(row.cells[0]))

    heading = list(itertools.takewhile(is_heading, rows))
    body = rows[len(heading) :]
    if not heading or len(heading[-1].cells) <= HEIGHT:
        return body or rows  # With no numbers at all, the text is refused as a row.
    names = heading[-1].cells
    if not names[0]:
        names, body = names[1:], [row._replace(cells=row.cells[1:]) for row in body]
    if not all(map(re.fullmatch, _NAMES, map(column_key, names))):
        raise InputError(
            f"{path}: row {heading[-1].line} names the columns {listed(names, 10)}, but they must "
            f"be in the order {_FORM}, then the confidence or flag, then the class"
        )
    return body


def objects_column(cls: type, files: Sequence[Rows], fields: Mapping[str, Column]) -> Column:
    """A ground truth or an inference for each file. `fields` are more fields of all their boxes."""
    values = np.concatenate([rows.values[:, : HEIGHT + 1] for rows in files])
    ids, corners = values[:, ID].astype(np.int64), values[:, [LEFT, TOP]]
    boxes = {
        "top_left": build.pairs(corners),
        "bottom_right": build.pairs(corners + values[:, [WIDTH, HEIGHT]]),
        "frame": build.numbers(values[:, FRAME].astype(np.int64)),
        "track_id": build.numbers(ids, ids >= 0),
    }
    objects = build.objects(TrackedBox, {**boxes, **fields})
    return build.objects(
        cls, {"objects": build.lists(objects, arrays.offsets_of(list(map(len, files))))}
    )
