"""Cuts many short cells apart, which takes Arrow twice as long as to read their numbers."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from truthset_native import Bytes, Int32s, kernel
from truthset_schemas.columns import arrays


def split_cells(text: str, separator: str, count: int) -> pa.Array:
    """The `count` cells of a text that quotes nothing."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    kept, offsets = np.empty(len(data), np.uint8), np.zeros(count + 1, np.int32)
    _split(data, ord(separator), kept, offsets)
    return arrays.bytes_to_arrow(kept, offsets)


@kernel
def _split(data: Bytes, separator: int, kept: Bytes, offsets: Int32s) -> None:
    length, cell = 0, 1
    for byte in data:
        if byte != separator:
            kept[length] = byte
            length += 1
        elif cell < len(offsets) - 1:
            offsets[cell] = length
            cell += 1
    offsets[cell] = length
