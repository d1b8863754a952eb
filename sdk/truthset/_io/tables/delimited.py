"""Reads CSV as spreadsheets and people save it."""

from __future__ import annotations

import ast
import csv
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from truthset._io.files import PADDING, read_text
from truthset._io.limits import DEEPEST, MOST_COLUMNS, require_within
from truthset._io.numbers import as_number
from truthset._io.spelling import all_composed
from truthset._io.tables.arrow import require_named_once
from truthset._io.tables.lines import ABSENT, SEPARATORS
from truthset._io.tables.notation import Notation, could_be_numbers, matches, only
from truthset._io.tables.table import ID_NAMES, simplified
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, counted, shown
from truthset_schemas.plain import plain

_BLOCK_BYTES = 2**24
_HEAD_BYTES, _HEAD_ROWS = 2**22, 50
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_COMMENTED_HEADER = re.compile(r"# id([,;\t]\w+)+", re.IGNORECASE)  # As `np.savetxt` writes it.
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""")
_ABSENT = "|".join([*ABSENT, "None"])

_Row = tuple[list[str], int]  # Its cells, and the position after it.


def read_delimited(path: Path) -> tuple[dict[str, pa.Array], list[str], Notation]:
    """Return each column's text by name, any warnings, and how the file writes numbers.

    Cells are trimmed, and a blank one is null.
    """
    data, warnings = read_text(path)
    text = pa.py_buffer(data[:-PADDING])
    separator, header, start = _find_header(path, text[:_HEAD_BYTES].to_pybytes())
    require_within(path, len(header), MOST_COLUMNS, "columns")
    ragged: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if row.text.strip(f" \t\x1a`{separator}") and not row.text.startswith("# "):
            ragged.append(row)
        return "error" if ragged else "skip"

    keys = [str(position) for position in range(len(header))]
    if not text[start:][:_HEAD_BYTES].to_pybytes().strip():
        raise InputError(f"{path}: it has a header and no rows")
    try:
        table = pyarrow.csv.read_csv(
            arrays.arrow_stream(text[start:]),
            pyarrow.csv.ReadOptions(
                column_names=keys, block_size=_BLOCK_BYTES, use_threads=len(text) > _BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowException as error:
        if ragged:
            raise _ragged_error(path, text.to_pybytes(), ragged[0], separator) from None
        raise InputError(f"{path}: not a CSV file: {error}") from None
    texts = _named(path, header, [_trimmed(column.combine_chunks()) for column in table.columns])
    return texts, warnings, Notation(texts.values, separator)


def _ragged_error(path: Path, text: bytes, row: Any, separator: str) -> InputError:
    found = re.search(rb"[\r\n]%b(?![^\r\n])" % re.escape(row.text.encode()), text)
    line = f" on line {len(text[: found.end()].splitlines())}" if found else ""
    advice = ""
    if row.actual_columns > row.expected_columns:
        advice = f": put quotes around a cell that has {separator!r} in it"
        advice += ", as with a decimal comma" * (separator == ",")
    return InputError(
        f"{path}: the row {shown(row.text)}{line} has {counted(row.actual_columns, 'cell')}, but "
        f"the header has {row.expected_columns}{advice}"
    )


def _find_header(path: Path, head: bytes) -> tuple[str, list[str], int]:
    """The separator that gives most rows one width, the header, and where that ends."""
    if b"\0" in head:
        raise InputError(f"{path}: this is not a text file. Tables are CSV, Parquet or JSON Lines")
    best: tuple[tuple[int, int], str, list[_Row]] | None = None
    for separator in (one for one in SEPARATORS if one.encode() in head):
        # A title, or Excel's `sep=;`, has nothing after its first cell.
        rows = (row for row in _rows(head, separator) if any(row[0][1:]))
        sample = list(itertools.islice(rows, _HEAD_ROWS))
        for width, uses in Counter(len(cells) for cells, _ in sample).most_common(1):
            if best is None or (uses, width) > best[0]:
                best = (uses, width), separator, sample
    if best is None:
        fault = "it needs a header and two or more columns" if head.strip() else "the file is empty"
        raise InputError(f"{path}: {fault}")
    (_, width), separator, sample = best
    return separator, *_header_among(sample, width)


def _header_among(rows: list[_Row], width: int) -> _Row:
    """The first row of the usual width, unless it is plainly not one and another names an id."""
    first = next(at for at, (cells, _) in enumerate(rows) if len(cells) == width)
    cells = rows[first][0]

    def has_numbers(cells: list[str]) -> bool:
        return not all(math.isnan(as_number(cell)) for cell in cells)

    def names_an_id(row: _Row) -> bool:
        return any(simplified(cell) in ID_NAMES for cell in row[0])

    if names_an_id(rows[first]):
        return rows[first]
    if first and has_numbers(cells) and names_an_id(rows[first - 1]):  # Its rows are ragged.
        return rows[first - 1]
    # A spreadsheet pads its notes, and the names of groups of columns, to the table's width.
    is_padded = "" in cells[1:] or cells[0].endswith(":")
    later = (row for row in rows[first + 1 :] if len(row[0]) == width and all(row[0][1:]))
    below = next((row for row in later if not row[0][0].endswith(":")), None)
    return below if is_padded and below and names_an_id(below) else rows[first]


def _rows(head: bytes, separator: str) -> Iterator[_Row]:
    """Each row that is not a comment, with the position after it."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(head):
            end = line.end()
            text = line[0].decode(errors="replace")
            if _COMMENTED_HEADER.fullmatch(text.rstrip()) and not line.start():
                yield text[2:]
            elif not text.startswith("# "):
                yield text

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            yield [cell.strip() for cell in cells], end
    except csv.Error:  # Such as an endless quoted cell, under the wrong separator.
        return


def _trimmed(texts: pa.Array) -> pa.Array:
    texts = all_composed(pc.utf8_trim_whitespace(texts))
    return only(texts, arrays.to_numpy(pc.binary_length(texts)) > 0)


def _named(path: Path, header: list[str], columns: list[pa.Array]) -> dict[str, pa.Array]:
    filled = arrays.valid_rows(columns[0])
    for column in columns[1:]:
        filled = filled | arrays.valid_rows(column)
    named = [
        (name or ("index" if not position else f"column_{position + 1}"), column)
        for position, (name, column) in enumerate(zip(header, columns, strict=True))
        if name or column.null_count < len(column)
    ]
    require_named_once(path, (name for name, _ in named))
    return {
        name: column if filled.all() else column.filter(arrays.to_arrow(filled))
        for name, column in named
    }


def typed(texts: pa.Array, notation: Notation | None = None) -> Column:
    """Numbers, truth values, or lists and dicts if every cell is one, and otherwise the text."""
    notation = notation or Notation(lambda: [texts])
    if (numbers := _numbers(texts)) is not None and notation.is_plain(texts):
        return numbers
    present = only(texts, ~matches(texts, _ABSENT))
    valid = arrays.valid_rows(present)
    if not valid.any():
        return Column(texts, Layout("str"))
    if matches(present, "(?i)true|false")[valid].all():
        return Column(arrays.to_arrow(matches(present, "(?i)true"), valid), Layout("bool"))
    if matches(present, r"(?s)[\[{].*")[valid].all():
        try:
            return Column.of([cell and plain(literal_value(cell)) for cell in present.to_pylist()])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            return Column(texts, Layout("str"))
    if could_be_numbers(present):
        spelt = notation.read(present)[0]
        if spelt.null_count == present.null_count and (numbers := _numbers(spelt)) is not None:
            return numbers
    return Column(texts, Layout("str"))


def _numbers(texts: pa.Array) -> Column | None:
    try:
        floats = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if matches(texts, r"[+-]?0\d.*").any():  # Such as a postcode.
        return None
    values = arrays.to_numpy(floats, float("nan"))
    if matches(texts, r"-?\d+")[values == values].all():
        try:
            return Column(only(texts, values == values).cast(pa.int64()), Layout("int"))
        except pa.ArrowInvalid:  # Too wide, so a float would change it.
            return None
    return Column(arrays.to_arrow(values, values == values), Layout("float"))


def literal_value(text: str) -> Any:
    """JSON, or Python's form, in which pandas writes a list or, without commas, an array."""
    steps = (1 if one in "[{(" else -1 for one in re.findall(r"[][{}()]", text))
    if max(itertools.accumulate(steps)) > DEEPEST:
        raise ValueError("it is nested too deeply")
    try:
        return json.loads(text)
    except ValueError:
        spelt = re.sub(r"(?<=[\d.])\s+(?=[-\d])", ",", text) if "," not in text else text
        # Python would join the texts of an array, which have no commas between them, into one.
        return ast.literal_eval(_QUOTED.sub(lambda found: found[1] + "," * bool(found[2]), spelt))
