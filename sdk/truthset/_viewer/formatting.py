"""Formats numbers and field values for a page."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any

from truthset_schemas.data_object import DataObject, is_omitted
from truthset_schemas.match_columns import confidence_of, label_of

_MAX_ITEMS = 8


def format_number(value: Any, signed: bool = False) -> str:
    """Format an integer in full, a float to three places, and None or NaN as a dash."""
    if value is None or value != value:
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return format_value(value)
    is_tiny = 0 < abs(value) < 0.001
    spec = "," if isinstance(value, int) else ".2g" if is_tiny else ",.3f"
    return format(value, f"+{spec}" if signed and value else spec)


def format_value(value: Any) -> str:
    """Format a value on one line. Lists are sorted by falling score and truncated."""
    if isinstance(value, enum.Enum):
        return format_value(label_of(value))
    if value is None or isinstance(value, bool):
        return "\N{EN DASH}" if value is None else str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if isinstance(value, list | tuple):
        items = sorted(value, key=lambda item: -(confidence_of(item) or 0))
        rest = [f"and {len(items) - _MAX_ITEMS:,} more"] if len(items) > _MAX_ITEMS else []
        return ", ".join([*map(format_value, items[:_MAX_ITEMS]), *rest]) or "none"
    if isinstance(value, DataObject) and (label := label_of(value)) is not None:
        score = confidence_of(value)
        return label if score is None else f"{label} {score:.3g}"
    if isinstance(value, DataObject | Mapping):
        fields = (f"{name}: {format_value(item)}" for name, item in visible_fields(value))
        return f"({', '.join(fields)})"
    return str(value)


def visible_fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the entries of a dict, or the fields that a data object's `repr` shows."""
    if isinstance(value, Mapping):
        yield from ((str(name), item) for name, item in value.items())
    elif isinstance(value, DataObject):
        for field in dataclasses.fields(value):
            if field.repr and not is_omitted(field, item := getattr(value, field.name, None)):
                yield field.name, item


def flatten_fields(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the text of each nested field that has a value."""
    for name, item in visible_fields(value):
        if isinstance(item, Mapping) or (isinstance(item, DataObject) and label_of(item) is None):
            yield from flatten_fields(item, prefix if name == "metadata" else f"{prefix}{name}.")
        elif item is not None and item != []:
            yield prefix + name, format_value(item)
