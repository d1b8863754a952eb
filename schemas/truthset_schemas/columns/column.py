"""A sequence of values that is also an Arrow array."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar, overload

import numpy as np
import pyarrow as pa

from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.decoding import decode
from truthset_schemas.columns.encoding import Encoded, encode
from truthset_schemas.columns.layout import Layout
from truthset_schemas.declarations import PLAIN, FieldType

T = TypeVar("T")
_ITEMS_AT_ONCE, _ROWS_TO_HASH = 256, 8192


class LazySequence(Sequence[T]):
    """A sequence whose items are created on access, in chunks."""

    def _create(self, positions: Ints) -> list[T]:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return self._create(np.arange(*index.indices(len(self))))
        return self._create(np.array([range(len(self))[index]]))[0]

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), _ITEMS_AT_ONCE):
            yield from self[start : start + _ITEMS_AT_ONCE]


class Column(LazySequence[Any]):
    """A sequence held as Python objects or as an Arrow array, converted only on demand."""

    def __init__(self, array: pa.Array, layout: Layout) -> None:
        self._encoded: Encoded | None = array, layout
        self._values: Sequence[Any] | None = None
        self._declared = PLAIN

    @classmethod
    def of(cls, values: Sequence[Any], declared: FieldType = PLAIN) -> Column:
        """Return a column of values that are already validated."""
        column = cls.__new__(cls)
        column._encoded, column._values, column._declared = None, values, declared
        return column

    def _encode(self) -> Encoded:
        if self._encoded is None:
            self._encoded = encode(list(self), self._declared)
        return self._encoded

    @property
    def is_encoded(self) -> bool:
        """Whether `array` can be had without encoding objects."""
        return self._encoded is not None

    @property
    def array(self) -> pa.Array:
        return self._encode()[0]

    @property
    def layout(self) -> Layout:
        return self._encode()[1]

    def __getstate__(self) -> dict[str, Any]:
        """Copy the array, since pickling a slice would include its parent's whole buffers."""
        if self._encoded is None:
            return vars(self)
        return vars(self) | {"_encoded": (pa.concat_arrays([self.array]), self.layout)}

    def __len__(self) -> int:
        return len(self.array if self._values is None else self._values)

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__() if self._values is None else iter(self._values)

    def _create(self, positions: Ints) -> list[Any]:
        return self.values_at(positions)

    def values_at(self, rows: Ints) -> list[Any]:
        """Return the values of these rows as objects."""
        if self._values is not None:
            return [self._values[row] for row in rows.tolist()]
        return decode(self.take(rows).array, self.layout)

    def take(self, rows: Ints) -> Column:
        """Return a column of these rows."""
        if self._encoded is None:
            return Column.of(self.values_at(rows), self._declared)
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
            return Column(self.array.slice(int(rows[0]), len(rows)), self.layout)
        return Column(self.array.take(arrays.to_arrow(rows)), self.layout)

    def valid(self) -> Bools:
        """Return a boolean mask of the rows that are not None."""
        return arrays.valid_rows(self.array)

    def fields(self) -> dict[str, Column]:
        """Return the children of a struct by name. They are null where the struct is."""
        if not self.layout.is_struct:
            return {}
        children = map(Column, self.array.flatten(), self.layout.parts)
        return dict(zip(self.layout.names, children, strict=True))

    def items(self) -> tuple[Column, Ints]:
        """Return the concatenated items of a column of lists, and each list's offset."""
        items, offsets = arrays.list_items(self.array)
        return Column(items, self.layout.parts[0]), offsets


def fingerprint(*columns: Column) -> str:
    """Hash values and types, however Arrow lays them out in memory, to 32 hexadecimal digits."""
    digest = hashlib.sha256()
    for column in columns:
        digest.update(json.dumps(column.layout.to_json(histories=False)).encode())
        _hash_array(digest, column.array)
    return digest.hexdigest()[:32]


def _hash_array(digest: Any, array: pa.Array) -> None:
    digest.update(f"{len(array)},{array.null_count};".encode())
    if array.null_count == len(array):
        return
    if array.null_count:
        digest.update(np.packbits(arrays.valid_rows(array)))

    if pa.types.is_struct(array.type):
        for child in array.flatten():
            _hash_array(digest, child)
    elif pa.types.is_dictionary(array.type):  # Hashed as the equivalent string array.
        data, offsets = arrays.bytes_of(array.dictionary)
        texts = [data[start:stop].tobytes() for start, stop in pairwise(offsets.tolist())]
        by_code, codes = np.array([*texts, b""], object), arrays.to_numpy(array.indices, -1)
        for start in range(0, len(codes), _ROWS_TO_HASH):
            digest.update(b"".join(by_code[codes[start : start + _ROWS_TO_HASH]].tolist()))
        digest.update(arrays.offsets_of(np.append(np.diff(offsets), 0)[codes]))
    elif pa.types.is_nested(array.type):
        ends = arrays.offsets_view(array)
        for start in range(0, len(array), _ROWS_TO_HASH):
            digest.update(np.diff(ends[start : start + _ROWS_TO_HASH + 1]))
        _hash_array(digest, arrays.list_values(array))
    elif array.type in (pa.string(), pa.binary()):
        for part in arrays.bytes_of(array):
            digest.update(part)
    elif array.type == pa.bool_():
        digest.update(np.packbits(arrays.to_numpy(array)))
    else:
        bits = array.view(pa.int32() if array.type.byte_width == 4 else pa.int64())
        digest.update(arrays.to_numpy(bits))
