"""Hashes the content of columns, independently of how Arrow lays it out in memory."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import numpy as np
import pyarrow as pa

from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column


def fingerprint(*columns: Column) -> str:
    """Return 32 hexadecimal digits that change with any value or type."""
    digest = hashlib.sha256()
    for column in columns:
        digest.update(json.dumps(column.layout.to_json(histories=False)).encode())
        _add(digest, column.array)
    return digest.hexdigest()[:32]


def _add(digest: Any, array: pa.Array) -> None:
    digest.update(f"{len(array)},{array.null_count};".encode())
    if array.null_count == len(array):
        return
    valid = arrays.valid_rows(array)
    if array.null_count:
        digest.update(np.packbits(valid))

    if pa.types.is_struct(array.type):
        for child in array.flatten():
            _add(digest, child)
    elif pa.types.is_dictionary(array.type):  # Hashed as the equivalent string array.
        data, offsets = arrays.bytes_of(array.dictionary)
        codes = arrays.to_numpy(array.indices)
        lengths = np.diff(offsets)[codes] * valid
        digest.update(data[arrays.ranges(offsets[codes], lengths)])
        digest.update(arrays.offsets_of(lengths))
    elif pa.types.is_nested(array.type):
        items, offsets = arrays.list_items(array)
        digest.update(np.diff(offsets).astype(np.int32))
        _add(digest, items)
    elif array.type in (pa.string(), pa.binary()):
        for part in arrays.bytes_of(array):
            digest.update(part)
    elif array.type == pa.bool_():
        digest.update(np.packbits(arrays.to_numpy(array)))
    else:
        values = arrays.to_numpy(
            array.view(pa.int32() if array.type.byte_width == 4 else pa.int64())
        )
        digest.update(values)
