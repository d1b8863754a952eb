"""Finds samples by Kolena's identity, and converts stored objects to the workflow's types.

Those types may have moved or gained fields since the objects were stored.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from truthset_schemas.columns.column import Column
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.errors import InputError, TruthsetError, listed, shown
from truthset_schemas.identity import canonical
from truthset_schemas.sample import TestSample


def without_metadata(sample: TestSample) -> str:
    """Kolena's identity of a sample, which stays the same when its metadata is edited."""
    return canonical(sample._to_dict())


class SampleLookup:
    """An index from samples to their rows."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self._samples = samples
        self._exact = _rows_by(samples)

    def rows_of(self, sample: object) -> Sequence[int]:
        """The rows of equal samples or, failing that, of those that differ only in metadata."""
        if not isinstance(sample, TestSample):
            return ()
        return self._exact.get(sample) or self._loose.get(without_metadata(sample), ())

    @cached_property
    def _loose(self) -> dict[Any, list[int]]:
        return _rows_by(list(map(without_metadata, self._samples)))


def _rows_by(keys: Sequence[Any]) -> dict[Any, list[int]]:
    rows: dict[Any, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows


def convert(value: Any, cls: Any) -> Any:
    """Return the value if it is a valid instance of the class, or else one built from it."""
    try:
        return _convert(value, FieldType("object", cls=cls))
    except TruthsetError as error:
        raise InputError(
            f"the stored {shown(value)} does not fit {cls.__name__} as it is now: {error}"
        ) from None


def _convert(value: Any, declared: FieldType) -> Any:
    if isinstance(value, list | tuple):
        lists = [option for option in declared.members if option.kind in ("list", "tuple")]
        items = [_convert(item, lists[0].parts[0]) for item in value] if lists else value
        return value if _unchanged(value, items) else items
    classes = [option.cls for option in declared.members if option.kind == "object"]
    if not isinstance(value, DataObject) or not classes:
        return value
    cls = type(value)
    if not isinstance(value, tuple(classes)):
        cls = next((option for option in classes if option.__name__ == cls.__name__), classes[0])
    types = field_types(cls)
    dropped = (name for name in field_types(type(value)) if name not in types)
    if lost := [name for name in dropped if getattr(value, name) is not None]:
        raise InputError(f"{cls.__name__} has no field {listed(lost)}, whose values would be lost")
    fields = dataclasses.fields(cls)
    names = [field.name for field in fields if field.init and hasattr(value, field.name)]
    values = [getattr(value, name) for name in names]
    converted = [_convert(item, types[name]) for name, item in zip(names, values, strict=True)]
    if cls is type(value) and _unchanged(values, converted):
        return value
    return cls(**dict(zip(names, converted, strict=True)))


def _unchanged(before: Any, after: Any) -> bool:
    return all(old is new for old, new in zip(before, after, strict=True))


def convert_column(column: Column, cls: Any) -> Column:
    """Convert every value of a column."""
    if column.layout.is_defined() and column.layout.is_of(cls):
        return Column.of(list(column))
    return Column.of([convert(value, cls) for value in column])
