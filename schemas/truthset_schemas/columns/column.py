"""A sequence of values that is also an Arrow array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import pyarrow as pa

from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.decoding import decode
from truthset_schemas.columns.encoding import encode
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.nested import Encoded
from truthset_schemas.field_types import PLAIN, FieldType

_DECODE_BATCH_SIZE = 256


class Column(Sequence[Any]):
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
        """Whether `array` already exists, so that reading it costs nothing."""
        return self._encoded is not None

    @property
    def array(self) -> pa.Array:
        """The values, as a typed Arrow array."""
        return self._encode()[0]

    @property
    def layout(self) -> Layout:
        """How `array` holds the values."""
        return self._encode()[1]

    def __getstate__(self) -> dict[str, Any]:
        """Copy the array, since pickling a slice would include its parent's whole buffers."""
        if self._encoded is None:
            return vars(self)
        return vars(self) | {"_encoded": (pa.concat_arrays([self.array]), self.layout)}

    def __len__(self) -> int:
        return len(self.array if self._values is None else self._values)

    def __iter__(self) -> Iterator[Any]:
        if self._values is not None:
            return iter(self._values)
        starts = range(0, len(self), _DECODE_BATCH_SIZE)
        return (value for start in starts for value in self[start : start + _DECODE_BATCH_SIZE])

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.values_at(np.arange(*index.indices(len(self))))
        return self.values_at(np.array([range(len(self))[index]]))[0]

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


def concatenate(columns: Sequence[Column]) -> Column:
    """Concatenate columns, in Arrow if their layouts are equal and otherwise as objects."""
    first = columns[0]
    if len(columns) == 1:
        return first
    if all(
        other.layout == first.layout and other.array.type == first.array.type for other in columns
    ):
        return Column(pa.concat_arrays([other.array for other in columns]), first.layout)
    return Column.of([value for column in columns for value in column])
