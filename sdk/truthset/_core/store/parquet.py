"""Writes and reads tables as Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.tables import as_table, from_table


def write_table(file: BinaryIO, table: Column) -> None:
    """Write with Parquet's own types alone, so that every reader sees the same ones."""
    import pyarrow.parquet

    arrow = as_table(table)
    pyarrow.parquet.write_table(
        arrow,
        file,
        compression="snappy",
        # Dictionary encoding of coordinates and scores is slow, and saves little.
        use_dictionary=[
            path for field in arrow.schema for path in _dictionary_columns(field.type, field.name)
        ],
        write_statistics=["evaluation_id"],
        store_schema=False,
    )


def _dictionary_columns(kind: pa.DataType, path: str) -> Iterator[str]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _dictionary_columns(field.type, f"{path}.{field.name}")
    elif pa.types.is_list(kind):
        yield from _dictionary_columns(kind.value_type, f"{path}.list.element")
    elif not pa.types.is_floating(kind):
        yield path


def read_table(source: pa.NativeFile, layout: Layout) -> Column:
    """Read a table. `arrays.arrow_stream` says why the source is not a Python file."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(source).read()
    return from_table(table, layout)
