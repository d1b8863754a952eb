"""Makes a table from a file or from another library's data frame."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from truthset._io.files import as_path
from truthset._io.tables.arrow import columns_of, require_named_once
from truthset._io.tables.table import Table, read_table
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.plain import plain


def table_of(source: Any, title: str) -> Table:
    """Convert a path, a data frame or a list of dicts. Messages call an unnamed table `title`."""
    if isinstance(source, str | os.PathLike):
        return read_table(as_path(source))
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        # Not through Arrow, since pandas' cells may hold annotations, or values of several types.
        has_names = any(name not in (None, *source.columns) for name in source.index.names)
        frame = source.reset_index() if has_names else source
        require_named_once(title, map(str, frame.columns))
        return _from_cells({str(name): cells.tolist() for name, cells in frame.items()}, title)
    if hasattr(source, "__arrow_c_stream__"):
        try:
            table = pa.table(source)
        except (TypeError, ValueError, OSError, pa.ArrowException) as error:
            raise InputError(f"{title} cannot be read: {error}") from error
        columns, unread = columns_of(title, table)
        return Table(title, columns, [], unread=unread)
    if isinstance(source, Sequence) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _from_cells({str(name): [row.get(name) for row in source] for name in names}, title)
    raise UsageError(
        f"{title} cannot be {shown(source)}: it takes a pandas or Polars DataFrame, an Arrow "
        "table, a DuckDB relation, a list of dicts, or a CSV, Parquet or JSON Lines file"
    )


def _from_cells(cells: Mapping[str, list[Any]], title: str) -> Table:
    columns, unread = {}, {}
    for name, values in cells.items():
        try:
            columns[name] = Column.of([_plain(value) for value in values])
        except InputError as error:
            unread[name] = f"cannot be read ({error})"
    return Table(title, columns, [], unread=unread)


def _plain(value: Any) -> Any:
    if hasattr(value, "to_pydatetime") and value == value:
        return value.to_pydatetime(warn=False)
    return plain(float(value) if isinstance(value, Decimal) else value)
