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
from truthset_schemas.columns.layout import EMPTY, KEYS, ClassRecord, Layout

TEXT = Layout("str")
_KINDS = {"f": "float", "i": "int", "b": "bool"}


def nulls(length: int) -> Column:
    """A column of None."""
    return Column(pa.nulls(length), Layout("none"))


def numbers(values: NDArray[Any], valid: Bools | None = None) -> Column:
    """A column of floats, integers or booleans. A NaN is None."""
    kind = _KINDS[values.dtype.kind]
    if kind == "float" and valid is None:
        valid = ~np.isnan(values)
    return Column(arrays.to_arrow(values, valid), Layout(kind))


def texts(values: Sequence[str | None]) -> Column:
    """A column of text."""
    return Column(arrays.text_to_arrow(values), TEXT)


def coded_texts(codes: NDArray[Any], values: Sequence[str]) -> Column:
    """A column of text that repeats, given as indexes into `values`. A negative one is None."""
    return Column(arrays.coded_text(codes, values), TEXT)


def lists(items: Column, offsets: Ints, valid: Bools | None = None, kind: str = "list") -> Column:
    """A column of lists or tuples. One that is not valid must be empty."""
    buffers = [arrays.validity(valid), arrays.offsets_buffer(offsets)]
    array = pa.Array.from_buffers(
        pa.list_(items.array.type), len(offsets) - 1, buffers, children=[items.array]
    )
    return Column(array, Layout(kind, (items.layout,)))


def pairs(values: NDArray[Any], valid: Bools | None = None) -> Column:
    """A column of 2-tuples, such as points, from an (n, 2) array."""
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
    """A column of any of the kinds that Arrow holds as a struct."""
    parts = tuple(column.layout for column in fields.values())
    described = tuple(map(ClassRecord.of, classes))
    layout = Layout(kind, parts, tuple(fields), described, KEYS in (bookkeeping or ()))
    children = dict(zip(layout.column_names, (one.array for one in fields.values()), strict=True))
    children = {**children, **(bookkeeping or {})}
    children = children or {EMPTY: pa.nulls(length, pa.bool_())}
    kinds = pa.struct([(name, child.type) for name, child in children.items()])
    buffers = [arrays.validity(valid)]
    array = pa.Array.from_buffers(kinds, length, buffers, children=list(children.values()))
    return Column(array, layout)


def records(fields: Mapping[str, Column], length: int) -> Column:
    """A column of dicts. A row's dict lacks the keys whose value there is None."""
    return struct("record", fields, length)


def objects(cls: type, fields: Mapping[str, Column], valid: Bools | None = None) -> Column:
    """A column of one class of data object. Fields that are left out have their defaults."""
    return struct("object", fields, len(next(iter(fields.values()))), valid, [cls])
