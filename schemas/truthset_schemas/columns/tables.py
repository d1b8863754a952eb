"""Converts between struct columns and Arrow tables."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.declarations import FieldType
from truthset_schemas.errors import InputError, TruthsetError, shown

_LAYOUT_KEY = b"truthset.layout"


def as_table(column: Column) -> pa.Table:
    """Return a table with a column for each child of the struct."""
    # DuckDB 1.5 reads the wrong rows of a struct within a sliced struct, so those are copied.
    children = [
        pa.concat_arrays([child]) if _has_sliced_struct(child) else child
        for child in column.array.flatten()
    ]
    return pa.Table.from_arrays(children, [child.name for child in column.array.type])


def _has_sliced_struct(array: pa.Array) -> bool:
    if pa.types.is_struct(array.type):
        children = map(array.field, range(array.type.num_fields))
        return bool(array.offset) or any(map(_has_sliced_struct, children))
    return pa.types.is_nested(array.type) and _has_sliced_struct(array.values)


def from_table(table: pa.Table, layout: Layout) -> Column:
    """Return the struct column that `as_table` flattened."""
    children = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return Column(pa.StructArray.from_arrays(children, table.column_names), layout)


def objects_to_table(cls: type, objects: Iterable[Any]) -> pa.Table:
    """Return a table of the objects, with its layout in the schema's metadata."""
    values = list(objects)
    for position, value in enumerate(values):
        if not isinstance(value, cls):
            raise InputError(f"{cls.__name__}.to_arrow: item {position} cannot be {shown(value)}")
    column = Column.of(values, FieldType("object", cls=cls))
    return as_table(column).replace_schema_metadata(
        {_LAYOUT_KEY: json.dumps(column.layout.to_json())}
    )


def objects_from_table(cls: Any, table: Any) -> list[Any]:
    """Invert `objects_to_table`. Values are validated, since the table may have been edited."""
    method = f"{cls.__name__}.from_arrow"
    if not isinstance(table, pa.Table) or _LAYOUT_KEY not in (table.schema.metadata or {}):
        raise InputError(f"{method} takes a table made by to_arrow, with its schema's metadata")
    try:
        layout = Layout.from_json(json.loads(table.schema.metadata[_LAYOUT_KEY]))
        names = list(layout.column_names)
        names += [name for name in table.column_names if name.startswith("_") and name not in names]
        values = list(from_table(table.select(names), layout))
        for value in values:
            if not isinstance(value, cls):
                raise InputError(f"{method}: the table holds {shown(value)}")
            type(value).from_dict(value.to_dict())
    except TruthsetError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{method}: the table's columns are not as to_arrow made them: {error}"
        ) from None
    return values
