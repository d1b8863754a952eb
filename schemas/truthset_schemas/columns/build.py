"""Builds columns from arrays, for readers and evaluators that make no Python objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.encoding import assemble_lists, assemble_struct
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy, Records

TEXT = Layout("str")
_KINDS = {"f": "float", "i": "int", "b": "bool"}


def nulls(length: int) -> Column:
    return Column(pa.nulls(length), Layout("none"))


def numbers(values: NDArray[Any], valid: Bools | None = None) -> Column:
    """Return a column of floats, integers or booleans. NaN becomes None unless `valid` is given."""
    kind = _KINDS[values.dtype.kind]
    if kind == "float" and valid is None:
        valid = ~np.isnan(values)
    return Column(arrays.to_arrow(values, valid), Layout(kind))


def texts(values: Sequence[str | None]) -> Column:
    return Column(arrays.text_to_arrow(values), TEXT)


def coded_texts(codes: NDArray[Any], values: Sequence[str]) -> Column:
    """Return a dictionary-encoded column: `codes` index `values`, and a negative one is None."""
    return Column(arrays.coded_text(codes, values), TEXT)


def lists(items: Column, offsets: Ints, valid: Bools | None = None, kind: str = "list") -> Column:
    """Return a column of lists or tuples. A row that is not `valid` must be empty."""
    return Column(*assemble_lists((items.array, items.layout), offsets, valid, kind))


def pairs(values: NDArray[Any], valid: Bools | None = None) -> Column:
    """Return a column of 2-tuples, such as points, from an (n, 2) array."""
    if valid is None or valid.all():
        offsets: NDArray[Any] = np.arange(0, 2 * len(values) + 1, 2, dtype=np.int32)
    else:
        values, offsets = values[valid], arrays.offsets_of(2 * valid)
    flat = arrays.to_arrow(values.reshape(-1))
    return lists(Column(flat, Layout(_KINDS[values.dtype.kind])), offsets, valid, "tuple")


def struct(
    kind: str,
    fields: Mapping[str, Column],
    length: int,
    valid: Bools | None = None,
    classes: Sequence[type] = (),
    bookkeeping: Mapping[str, pa.Array] | None = None,
) -> Column:
    """Return a column of any layout kind that Arrow holds as a struct."""
    children = {name: (column.array, column.layout) for name, column in fields.items()}
    return Column(*assemble_struct(kind, children, length, valid, classes, bookkeeping))


def records(fields: Mapping[str, Column], length: int) -> Column:
    """Return a column of dicts. Each row's dict omits the keys whose value is None."""
    if any(isinstance(field, Lazy) for field in fields.values()):
        return Records(fields, length)
    return struct("record", fields, length)


def objects(cls: type, fields: Mapping[str, Column], valid: Bools | None = None) -> Column:
    """Return a column of one class of data object. Omitted fields take their defaults."""
    return struct("object", fields, len(next(iter(fields.values()))), valid, [cls])
