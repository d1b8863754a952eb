"""Parses one SAIL-ON result file: a row for each sample, with its id first and no header."""

from __future__ import annotations

import difflib
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truthset._io.joining import MissingSamplesError
from truthset._io.numbers import as_number
from truthset._io.spelling import folded
from truthset._io.tables.notation import matches, only
from truthset._io.tables.rows import lines_of, split_rows
from truthset._io.tables.table import as_label, snake_case
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, shown

DETECTION, CLASSIFICATION = "detection", "classification"
CHARACTERIZATION, TRANSCRIPTION = "characterization", "transcription"
SCORED = (DETECTION, CLASSIFICATION, CHARACTERIZATION)
KINDS = (*SCORED, TRANSCRIPTION)
LONGEST_TEXT = 10_000
_ROUNDING = 1e-6  # How far a single-precision probability may fall outside 0 to 1.
_HEADING = re.compile(r"(.*_)?(ids?|vid|file|filename|name|image|video|path|sample|index|0|)")
_SAMPLE_LINES = 20
_SEPARATORS = ",;\t"  # Not `|`, which is SAIL-ON's quote.


@dataclass(frozen=True)
class Answers:
    """One type of result for some rows of a test, in their order.

    A value is a list of scores, a text or, for an annotation, the sample's rows of cells.
    """

    rows: Ints
    values: Column

    @property
    def scores(self) -> Floats:
        """A row of scores for each sample."""
        return arrays.to_numpy(self.values.items()[0].array).reshape(len(self.rows), -1)


class _Line(NamedTuple):
    number: int
    id: str
    rest: str | list[str]  # Still joined where nothing is quoted, to be split all at once.


def parse_result_type(name: object) -> str:
    """Normalise the name of a result type. Refuse a likely typo, which would go unscored."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise InputError(
            f"a type of result cannot be {shown(name)}: it takes {listed(KINDS)}, or an "
            "annotation's name of up to 64 letters, digits, _ and -"
        )
    kind = name.lower()
    if kind not in KINDS and (near := difflib.get_close_matches(kind, KINDS, 1, 0.88)):
        raise InputError(f"there is no type of result {name!r}: did you mean {near[0]!r}?")
    return kind


def parse_answers(
    text: str, kind: str, ids: Sequence[str], source: str, scope: str, *, whole: bool = True
) -> Answers:
    """Join a file's rows to `ids`, which messages call `scope`. `whole` requires every id."""
    find = _id_finder(ids)
    text_lines = lines_of(text, source)
    head, separators = sample_lines(text_lines, _SAMPLE_LINES)
    separator = max(separators, key=lambda option: _count_known_ids(head, option, find))
    if kind in SCORED and '"' not in text:
        lines = _plain_lines(text_lines, separator)
    else:
        rows = split_rows(source, text_lines, separator)
        lines = [_Line(row.line, row.cells[0], row.cells[1:]) for row in rows]
    lines = lines[_heading_count(lines, separator, kind, find) :]

    places = [find(line.id) for line in lines]
    if None in places:
        line = lines[places.index(None)]
        raise InputError(f"{source}, row {line.number}: {shown(line.id)} is not an id of {scope}")
    positions = np.array(places, np.int64)
    if kind not in KINDS:
        return _annotations(lines, positions)
    _check_coverage(lines, positions, ids, source, scope, whole)
    order = np.argsort(positions)
    if kind == TRANSCRIPTION:
        return Answers(positions[order], _texts(lines, source).take(order))
    scores = _scores(lines, separator, kind, source)
    if (np.diff(positions) < 0).any():
        scores = scores[order]
    offsets = np.arange(len(lines) + 1) * scores.shape[1]
    return Answers(positions[order], build.lists(build.numbers(scores.ravel()), offsets))


def sample_lines(lines: list[str], count: int) -> tuple[list[str], str]:
    """Return the first lines that are not blank, and the separators that occur in them."""
    head = list(itertools.islice((line for line in lines if line.strip(f" {_SEPARATORS}")), count))
    text = "".join(head)
    return head, "".join(separator for separator in _SEPARATORS if separator in text) or ","


def is_range_header(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 or 1, 2, 3 and so on, as in the header that pandas writes."""
    return len(cells) > 1 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )


def _id_finder(ids: Sequence[str]) -> Callable[[str], int | None]:
    exact = {sample_id: place for place, sample_id in enumerate(ids)}
    by_key: dict[str, int | None] = {}

    def find(written: str) -> int | None:
        if written in exact:
            return exact[written]
        if not by_key:
            for sample_id, place in exact.items():
                by_key[_id_key(sample_id)] = None if _id_key(sample_id) in by_key else place
        return by_key.get(_id_key(written))

    return find


def _id_key(name: str) -> str:
    """An id without the differences that a spreadsheet or Windows may introduce."""
    return folded(as_label(name.replace("\\", "/")) or "")


def _count_known_ids(head: list[str], separator: str, find: Callable[[str], int | None]) -> int:
    first = re.compile(f' *"([^"]*)"[ ]*(?={separator}|$)|[^{separator}]*')
    cells = filter(None, map(first.match, head))
    return sum(find((cell[1] or cell[0]).strip()) is not None for cell in cells)


def _plain_lines(lines: list[str], separator: str) -> list[_Line]:
    parts = (line.rstrip(f" \t{separator}").partition(separator) for line in lines)
    return [
        _Line(number, first.strip(), rest)
        for number, (first, _, rest) in enumerate(parts, 1)
        if rest or first.strip()
    ]


def _cells(line: _Line, separator: str) -> list[str]:
    if isinstance(line.rest, list):
        return line.rest
    return [cell.strip() for cell in line.rest.split(separator)] if line.rest else []


def _heading_count(
    lines: list[_Line], separator: str, kind: str, find: Callable[[str], int | None]
) -> int:
    """The number of title and header lines at the top."""
    for count, line in enumerate(lines):
        if find(line.id) is not None:
            return count
        cells = _cells(line, separator)
        has_no_numbers = kind in SCORED and not any(map(math.isfinite, map(as_number, cells)))
        is_header = _HEADING.fullmatch(snake_case(line.id)) and (
            kind not in SCORED or is_range_header(cells) or cells in (["0"], ["1"])
        )
        if cells and not (has_no_numbers or is_header):
            return count
    return 0  # With no answer after them, the lines are more likely answers under the wrong ids.


def _check_coverage(
    lines: list[_Line], positions: Ints, ids: Sequence[str], source: str, scope: str, whole: bool
) -> None:
    first: dict[int, int] = {}
    for line, place in zip(lines, positions.tolist(), strict=True):
        if first.setdefault(place, line.number) != line.number:
            raise InputError(
                f"{source}, row {line.number}: {shown(line.id)} is also in row {first[place]}: "
                "each id takes one row"
            )
    if not lines or (whole and len(lines) < len(ids)):
        missing = [sample_id for place, sample_id in enumerate(ids) if place not in first]
        raise MissingSamplesError(
            f"{source}: it has {counted(len(lines), 'row')}, but {scope} has "
            f"{counted(len(ids), 'id')}: there is no row for {listed(missing)}",
            missing,
        )


def _texts(lines: list[_Line], source: str) -> Column:
    for line in lines:
        if len(line.rest) > 1:
            raise InputError(
                f"{source}, row {line.number}: it has {len(line.rest)} cells after the id, and "
                'takes one: put " around text that holds the separator'
            )
        if line.rest and len(line.rest[0]) > LONGEST_TEXT:
            raise InputError(
                f"{source}, row {line.number}: its text is longer than the limit of "
                f"{LONGEST_TEXT:,} characters"
            )
    return build.texts(["".join(line.rest) for line in lines])


def _annotations(lines: list[_Line], positions: Ints) -> Answers:
    ordered = [lines[index].rest for index in np.argsort(positions, kind="stable").tolist()]
    rows, counts = np.unique(positions, return_counts=True)
    cells = build.texts([cell for rest in ordered for cell in rest])
    each = build.lists(cells, arrays.offsets_of(list(map(len, ordered))))
    return Answers(rows, build.lists(each, arrays.offsets_of(counts)))


def _scores(lines: list[_Line], separator: str, kind: str, source: str) -> Floats:
    joined = [line.rest if isinstance(line.rest, str) else "\0".join(line.rest) for line in lines]
    delimiter = separator if isinstance(lines[0].rest, str) else "\0"
    split = pc.split_pattern(arrays.text_to_arrow(joined), delimiter)
    lengths = arrays.to_numpy(split.value_lengths()).tolist()
    widths = [length if text else 0 for text, length in zip(joined, lengths, strict=True)]
    width = Counter(widths).most_common(1)[0][0]
    for line, count in zip(lines, widths, strict=True):
        if not count:
            problem = "it takes one or more"
        elif kind == DETECTION and count > 2:
            problem = (
                "it takes the probability that the world has changed, and may add one that the "
                "sample is novel"
            )
        elif width and count != width:
            problem = f"other rows have {width:,}"
        else:
            continue
        raise InputError(
            f"{source}, row {line.number}: it has {counted(count, 'score')} after the id "
            f"{shown(line.id)}, but {problem}"
        )

    cells = split.flatten()
    values = _as_numbers(cells)
    is_probability = kind != CHARACTERIZATION
    if values.min() >= 0 and values.max() <= 1:
        return values.reshape(len(lines), width)
    valid = np.abs(values - 0.5) <= 0.5 + _ROUNDING if is_probability else np.isfinite(values)
    if not valid.all():
        row, column = divmod(place := int(valid.argmin()), width)
        raise InputError(
            f"{source}, row {lines[row].number}: column {column + 1} of {shown(lines[row].id)} "
            f"cannot be {shown(cells[place].as_py())}: it takes "
            f"{'a number from 0 to 1' if is_probability else 'a finite number'}"
        )
    return (values.clip(0, 1) if is_probability else values).reshape(len(lines), width)


def _as_numbers(cells: pa.Array) -> Floats:
    """Parse cells as floats, with NaN for a cell that is not a number."""
    try:
        return arrays.to_numpy(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
    readable = matches(cells, r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?")
    return arrays.to_numpy(only(cells, readable).cast(pa.float64()), np.nan)
