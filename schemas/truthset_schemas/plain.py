"""Plain data: the JSON-like values of metadata, extras and metrics, whose types are undeclared."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from truthset_schemas.declarations import kind_of
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.scalars import to_python_scalar

INT_LIMIT = 2**63


def is_missing(value: object) -> bool:
    """Return whether the value is `pandas.NA` or `pandas.NaT`, without importing pandas."""
    return type(value).__name__ in ("NaTType", "NAType")


def as_array(value: Any) -> Any:
    """Convert a list, array or tensor on any device to NumPy. Ragged input gives `array(None)`."""
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value  # NumPy has no such type.
    try:
        return np.asarray(value)
    except (ValueError, TypeError):
        return np.asarray(None)


def plain(value: Any) -> Any:
    """Convert to frozen plain data, or raise `InputError`. Arrays become lists, and NaN None."""
    cls = type(value)
    if cls is str or cls is bool or value is None:
        return value
    if cls is float:
        return value if value == value else None
    if cls is int:
        if not -INT_LIMIT <= value < INT_LIMIT:
            raise InputError(f"{value} does not fit in 64 bits")
        return value
    if hasattr(value, "ndim"):
        return plain(value.tolist() if value.ndim else to_python_scalar(value))
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, list | tuple):
        return FrozenList(map(plain, value))
    if isinstance(value, Mapping):
        return plain_dict(value)
    if is_missing(value):
        return None
    if kind_of(cls) is None:
        raise InputError(
            f"{shown(value)} is not plain data: use numbers, text, times, None, data objects, "
            "or lists and dicts of those"
        )
    return value


def plain_dict(mapping: Mapping[Any, Any]) -> FrozenDict[str, Any]:
    """Convert a mapping with string keys to frozen plain data, or raise `InputError`."""
    entries = {}
    for key, value in mapping.items():
        if not isinstance(key, str):
            raise InputError(f"the key {shown(key)} is not text")
        try:
            entries[str.__str__(key)] = plain(value)
        except InputError as error:
            raise InputError(f"{key!r}: {error}") from None
    return FrozenDict(entries)
