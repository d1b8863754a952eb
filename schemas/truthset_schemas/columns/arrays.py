"""Moves arrays between NumPy and Arrow without copying.

pyarrow's own conversions import pandas when it is installed, which costs more than an evaluation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_native import Bools, Bytes, Ints
from truthset_schemas.errors import InputError, shown

_DTYPES = {pa.int8(): "i1", pa.int32(): "i4", pa.int64(): "i8", pa.float64(): "f8"}


def _bitmap(flags: Bools) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def arrow_stream(data: Any) -> pa.BufferReader:
    """Return a reader over a copy of some bytes, in memory that Arrow owns.

    Arrow's reader threads may release their source late. Releasing a Python buffer while the
    interpreter exits aborts the process.
    """
    source = memoryview(data).cast("B")
    buffer = pa.allocate_buffer(len(source))
    memoryview(buffer).cast("B")[:] = source
    return pa.BufferReader(buffer)


def validity(valid: Bools | None) -> pa.Buffer | None:
    """Return Arrow's validity bitmap, or None if no row is null."""
    return None if valid is None or valid.all() else _bitmap(valid)


def to_arrow(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Wrap numbers or booleans. Rows that are not `valid` are null."""
    values = np.ascontiguousarray(values)
    data = _bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(values)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity(valid), data])


def offsets_buffer(offsets: NDArray[Any]) -> pa.Buffer:
    """Return offsets as Arrow's 32-bit buffer, or raise `InputError` if they overflow it."""
    if offsets[-1] >= 2**31:
        raise InputError("one field holds more than 2 GiB of text or 2**31 items: split the data")
    return pa.py_buffer(np.ascontiguousarray(offsets, dtype=np.int32))


def bytes_to_arrow(
    data: Bytes | bytes, offsets: NDArray[Any], valid: Bools | None = None, *, text: bool = True
) -> pa.Array:
    """Wrap concatenated strings and their offsets."""
    buffers = [validity(valid), offsets_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string() if text else pa.binary(), len(offsets) - 1, buffers)


def text_to_arrow(texts: Sequence[str | None]) -> pa.Array:
    filled: Any = texts
    try:
        joined, valid = "".join(filled), None
    except TypeError:  # Some are None.
        valid = np.array([text is not None for text in texts], dtype=np.bool_)
        joined = "".join(filled := ["" if text is None else text for text in texts])
    if joined.isascii():  # Each character is then a byte.
        data = joined.encode()
    else:
        try:
            data = b"".join(filled := [text.encode() for text in filled])
        except UnicodeEncodeError as error:
            raise InputError(f"{shown(error.object)} is not valid Unicode") from None
    lengths = np.fromiter(map(len, filled), np.int64, len(filled))
    return bytes_to_arrow(data, offsets_of(lengths), valid)


def coded_text(codes: NDArray[Any], texts: Sequence[str]) -> pa.Array:
    """Return a dictionary array: `codes` index `texts`, and a negative one is null."""
    indexes = to_arrow(codes.astype(np.int32, copy=False), codes >= 0)
    return pa.DictionaryArray.from_arrays(indexes, text_to_arrow(texts), safe=False)


def _bits(buffer: pa.Buffer, array: pa.Array) -> Bools:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def valid_rows(array: pa.Array) -> Bools:
    """Return a boolean mask of the rows that are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array.buffers()[0], array)


def to_numpy(array: pa.Array, fill: Any = 0) -> NDArray[Any]:
    """View numbers or booleans, with `fill` in place of nulls. The view may be read-only."""
    dtype = _DTYPES.get(array.type, "?" if array.type == pa.bool_() else type(fill))
    dtype = np.int64 if dtype is int else dtype
    if array.null_count == len(array):
        return np.full(len(array), fill, dtype)
    if array.type == pa.bool_():
        values = _bits(array.buffers()[1], array)
    else:
        start = array.offset * array.type.byte_width
        values = np.frombuffer(array.buffers()[1], _DTYPES[array.type], len(array), start)
    return np.where(valid_rows(array), values, fill) if array.null_count else values


def raw_offsets(array: pa.Array) -> Ints:
    """Return the offsets of a list or string array into its unsliced values."""
    return offsets_view(array).astype(np.int64)


def offsets_view(array: pa.Array) -> NDArray[np.int32]:
    """Return `raw_offsets` in their own 32 bits, without a copy."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def list_items(array: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the concatenated items of a list or map array, and offsets into them from 0."""
    return list_values(array), _from_zero(raw_offsets(array))


def list_values(array: pa.Array) -> pa.Array:
    """Return the items of `list_items` alone, which reads no more than two offsets."""
    offsets = offsets_view(array)
    return array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))


def _from_zero(offsets: Ints) -> Ints:
    return offsets - offsets[0] if offsets[0] else offsets


def bytes_of(array: pa.Array) -> tuple[Bytes, Ints]:
    """Return a view of the strings' concatenated bytes, and offsets into it from 0."""
    if array.null_count == len(array):
        return np.zeros(0, np.uint8), np.zeros(len(array) + 1, np.int64)
    offsets = raw_offsets(array)
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    return data[offsets[0] : offsets[-1]], _from_zero(offsets)


def codes_of(array: pa.Array) -> tuple[Ints, list[Any]]:
    """Dictionary-encode an array. Return each row's code, -1 for null, and the values."""
    if array.null_count == len(array):
        return np.full(len(array), -1, np.int64), []
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    return to_numpy(coded.indices, -1).astype(np.int64), coded.dictionary.to_pylist()


def is_among(array: pa.Array, *wanted: Any) -> Bools:
    """Return a boolean mask of the rows whose value is in `wanted`. None matches null."""
    codes, values = codes_of(array)
    flags: Bools = np.array([value in wanted for value in (*values, None)])[codes]
    return flags


def offsets_of(lengths: Sequence[int] | NDArray[Any]) -> Ints:
    """Return the cumulative sum of lengths, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def owners_of(offsets: Ints) -> Ints:
    """Return the row that each item belongs to, given the rows' offsets."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int64), np.diff(offsets))


def positions_within(offsets: Ints) -> Ints:
    """Return each item's position in its own row, given the rows' offsets."""
    return ranges(np.zeros(len(offsets) - 1, np.int64), np.diff(offsets))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `arange(start, start + length)` for each start and length."""
    offsets = offsets_of(lengths)
    items = np.repeat(starts - offsets[:-1], lengths)
    items += np.arange(offsets[-1])
    return items
