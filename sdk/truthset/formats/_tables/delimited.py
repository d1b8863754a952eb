"""Reads CSV as spreadsheets and people save it."""

from __future__ import annotations

import ast
import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from truthset.formats._files import PADDING, read_text
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.plain import plain

_SEPARATORS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 2**22, 50
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_COMMENTED_HEADER = re.compile(r"# id([,;\t]\w+)+", re.IGNORECASE)  # As `np.savetxt` writes it.
_ABSENT = "^(NA|N/A|n/a|#N/A|<NA>|NaN|nan|NULL|null|None)$"


def read_delimited(path: Path) -> tuple[dict[str, pa.Array], list[str]]:
    """Return each column's text by name, trimmed and with null for a blank, and any warnings."""
    data, warnings = read_text(path)
    text = pa.py_buffer(data[:-PADDING])
    separator, header, start = _find_header(path, text[:_HEAD_BYTES].to_pybytes())
    ragged: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            ragged.append(row)
        return "error" if ragged else "skip"

    keys = [str(position) for position in range(len(header))]
    if not text[start:][:_HEAD_BYTES].to_pybytes().strip():
        raise InputError(f"{path}: it has a header and no rows")
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text[start:]),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowException as error:
        if ragged:
            raise InputError(
                f"{path}: the row {shown(ragged[0].text)} has {ragged[0].actual_columns} cells, "
                f"but the header has {len(header)}"
            ) from None
        raise InputError(f"{path}: not a CSV file: {error}") from None
    return _named(
        path, header, [_trimmed(column.combine_chunks()) for column in table.columns]
    ), warnings


def _find_header(path: Path, head: bytes) -> tuple[str, list[str], int]:
    """The separator that gives most rows one width, the first such row, and where it ends."""
    if b"\0" in head:
        raise InputError(f"{path}: this is not a text file. Tables are CSV, Parquet or JSON Lines")
    best: tuple[tuple[int, int], str, list[str], int] | None = None
    for separator in (one for one in _SEPARATORS if one.encode() in head):
        # A title, or Excel's `sep=;`, has nothing after its first cell.
        rows = (row for row in _rows(head, separator) if any(row[0][1:]))
        sample = list(itertools.islice(rows, _HEAD_ROWS))
        for width, uses in Counter(len(cells) for cells, _ in sample).most_common(1):
            if best is None or (uses, width) > best[0]:
                best = (
                    (uses, width),
                    separator,
                    *next(row for row in sample if len(row[0]) == width),
                )
    if best is None:
        fault = "it needs a header and two or more columns" if head.strip() else "the file is empty"
        raise InputError(f"{path}: {fault}")
    return best[1:]


def _rows(head: bytes, separator: str) -> Iterator[tuple[list[str], int]]:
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
    texts = pc.utf8_trim_whitespace(texts)
    return _only(texts, arrays.to_numpy(pc.binary_length(texts)) > 0)


def _only(texts: pa.Array, kept: Any) -> pa.Array:
    return (
        texts
        if kept.all()
        else pc.if_else(arrays.to_arrow(kept), texts, pa.nulls(len(texts), pa.string()))
    )


def _named(path: Path, header: list[str], columns: list[pa.Array]) -> dict[str, pa.Array]:
    filled = arrays.valid_rows(columns[0])
    for column in columns[1:]:
        filled = filled | arrays.valid_rows(column)
    named = [
        (name or ("index" if not position else f"column_{position + 1}"), column)
        for position, (name, column) in enumerate(zip(header, columns, strict=True))
        if name or column.null_count < len(column)
    ]
    if repeated := [name for name, uses in Counter(name for name, _ in named).items() if uses > 1]:
        raise InputError(f"{path}: more than one column is named {listed(repeated)}")
    return {
        name: column if filled.all() else column.filter(arrays.to_arrow(filled))
        for name, column in named
    }


def _matches(texts: pa.Array, pattern: str) -> Any:
    return arrays.to_numpy(pc.match_substring_regex(texts, pattern), False)


def typed(texts: pa.Array) -> Column:
    """Numbers, truth values, or lists and dicts if every cell is one, and otherwise the text."""
    if (numbers := _numbers(texts)) is not None:
        return numbers
    present = _only(texts, ~_matches(texts, _ABSENT))
    valid = arrays.valid_rows(present)
    if not valid.any():
        return Column(texts, Layout("str"))
    if _matches(present, "(?i)^(true|false)$")[valid].all():
        return Column(arrays.to_arrow(_matches(present, "(?i)^t"), valid), Layout("bool"))
    if _matches(present, r"^[\[{]")[valid].all():
        try:
            return Column.of([cell and plain(_literal(cell)) for cell in present.to_pylist()])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return Column(texts, Layout("str"))
    # A comma is a decimal one, unless it could separate thousands in every cell that has one.
    commas = _matches(present, ",")
    if (
        commas.any()
        and not _matches(present, r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")[commas].all()
    ):
        present = pc.replace_substring(present, ",", ".")
    return _numbers(present) or Column(texts, Layout("str"))


def _numbers(texts: pa.Array) -> Column | None:
    try:
        floats = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if _matches(texts, r"^[+-]?0\d").any():  # Such as a postcode.
        return None
    values = arrays.to_numpy(floats, float("nan"))
    if _matches(texts, r"^-?\d+$")[values == values].all():
        try:
            return Column(_only(texts, values == values).cast(pa.int64()), Layout("int"))
        except pa.ArrowInvalid:  # Too wide, so a float would change it.
            return None
    return Column(arrays.to_arrow(values, values == values), Layout("float"))


def _literal(text: str) -> Any:
    """JSON, or Python's form, in which pandas writes a list or, without commas, an array."""
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(
            re.sub(r"(?<=[\d.])\s+(?=[-\d])", ",", text) if "," not in text else text
        )
