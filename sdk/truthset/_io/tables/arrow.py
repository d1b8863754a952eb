"""Converts other programs' Arrow and Parquet columns to truthset's columns."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from truthset._io.limits import MAX_COLUMNS, MAX_VALUES, require_within
from truthset._io.spelling import array_to_nfc
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed
from truthset_schemas.plain import plain


def read_parquet(path: Path) -> tuple[dict[str, Column], dict[str, str]]:
    """Return a file's columns by name, and the reason for each that is left out."""
    with _opened(path) as source:
        _check_size(path, source.metadata)
        table = source.read()
        table.validate(full=True)
    return columns_of(path, table)


def parquet_batches(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows, a few at a time."""
    with _opened(path, buffer_size=2**20, pre_buffer=False) as source:
        for batch in source.iter_batches(rows, use_threads=False):
            batch.validate(full=True)
            yield batch


@contextlib.contextmanager
def _opened(path: Path, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pa.OSFile(os.fsencode(path)) as file:  # Not Python's: see `arrays.arrow_stream`.
            source = pyarrow.parquet.ParquetFile(file, **options)
            require_within(path, source.metadata.num_columns, MAX_COLUMNS, "columns")
            require_named_once(path, source.schema_arrow.names)  # Fails unless they are UTF-8.
            yield source
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path}: this Parquet file is damaged or cut short: {error}") from None


def columns_of(path: Path | str, table: pa.Table) -> tuple[dict[str, Column], dict[str, str]]:
    """Return a table's columns by name, and the reason for each that is left out."""
    columns, unread = {}, {}
    require_named_once(path, table.column_names)
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        if _holds_bytes(chunks.type):
            unread[name] = "holds bytes"
            continue
        try:
            column = column_of(chunks.combine_chunks())
        except (ValueError, OverflowError, pa.ArrowException) as error:  # Such as the year 10000.
            raise InputError(f"{path}: the column {name!r} cannot be read: {error}") from None
        columns["index" if name == "__index_level_0__" else name] = column
    return columns, unread


def _holds_bytes(kind: pa.DataType) -> bool:
    inner = [kind.field(index).type for index in range(kind.num_fields)]
    return any(map(_holds_bytes, inner)) if inner else "binary" in str(kind)


def require_named_once(path: Path | str, names: Iterable[str]) -> None:
    """Raise `InputError` if two columns have the same name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: more than one column is named {listed(repeated)}")


def _check_size(path: Path, metadata: Any) -> None:
    """Check the declared size, since a few bytes of Parquet can expand to any number of values."""
    # A column's own count is not asked for, since pyarrow aborts the process if it is damaged.
    rows = sum(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    require_within(path, max(rows, metadata.num_rows) * metadata.num_columns, MAX_VALUES, "values")


def column_of(array: pa.Array) -> Column:
    """Convert an array, widening numbers to 64 bits and turning NaN into None."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        values = array.dictionary  # Arrow cannot take rows of Polars' text as it is.
        values = values.cast(pa.string()) if types.is_string_view(values.type) else values
        return column_of(values.take(array.indices))
    is_whole = types.is_decimal(kind) and not kind.scale
    if types.is_floating(kind) or (types.is_decimal(kind) and not is_whole):
        return build.numbers(arrays.to_numpy(array.cast(pa.float64()), np.nan))
    if types.is_boolean(kind):
        return build.numbers(arrays.to_numpy(array, False), arrays.valid_rows(array))
    if types.is_integer(kind) or is_whole:
        try:
            return build.numbers(arrays.to_numpy(array.cast(pa.int64())), arrays.valid_rows(array))
        except pa.ArrowInvalid:  # Too wide.
            return column_of(array.cast(pa.string()))
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Column(array_to_nfc(array.cast(pa.string())), build.TEXT)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        offsets = arrays.offsets_of(arrays.to_numpy(array.value_lengths()))
        return build.lists(column_of(array.flatten()), offsets, arrays.valid_rows(array))
    if types.is_struct(kind):
        children = zip(kind, array.flatten(), strict=True)
        fields = {field.name: column_of(child) for field, child in children}
        return build.struct("record", fields, len(array), arrays.valid_rows(array))
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp("us", kind.tz), safe=False)
    cells: list[Any] = array.to_pylist()
    if types.is_map(kind):
        cells = [pairs and {str(key): item for key, item in pairs} for pairs in cells]
    return Column.of(list(map(plain, cells)))
