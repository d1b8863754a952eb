"""Numbers and values, as a page shows them."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any

from truthset_schemas.data_object import DataObject, is_unsaid
from truthset_schemas.match_columns import confidence_of, label_of

_MOST_ITEMS = 8


def number(value: Any, signed: bool = False) -> str:
    """A count whole, another number to three places, and a dash if it is undefined."""
    if value is None or value != value:
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return brief(value)
    is_tiny = 0 < abs(value) < 0.001
    form = "," if isinstance(value, int) else ".2g" if is_tiny else ",.3f"
    return format(value, f"+{form}" if signed and value else form)


def brief(value: Any) -> str:
    """Any field's value on one line. Long lists are cut, and scored ones have their best first."""
    if isinstance(value, enum.Enum):
        return brief(label_of(value))
    if value is None or isinstance(value, bool):
        return "\N{EN DASH}" if value is None else str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if isinstance(value, list | tuple):
        items = sorted(value, key=lambda item: -(confidence_of(item) or 0))
        rest = [f"and {len(items) - _MOST_ITEMS:,} more"] if len(items) > _MOST_ITEMS else []
        return ", ".join([*map(brief, items[:_MOST_ITEMS]), *rest]) or "none"
    if isinstance(value, DataObject) and (label := label_of(value)) is not None:
        score = confidence_of(value)
        return label if score is None else f"{label} {score:.3g}"
    if isinstance(value, DataObject | Mapping):
        return f"({', '.join(f'{name}: {brief(one)}' for name, one in fields_of(value))})"
    return str(value)


def fields_of(value: Any) -> Iterator[tuple[str, Any]]:
    """The entries of a dict, or those fields of a data object that its `repr` shows."""
    if isinstance(value, Mapping):
        yield from ((str(name), item) for name, item in value.items())
    elif isinstance(value, DataObject):
        for field in dataclasses.fields(value):
            if field.repr and not is_unsaid(field, item := getattr(value, field.name, None)):
                yield field.name, item


def described(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each field that has a value, by its dotted name."""
    for name, item in fields_of(value):
        if isinstance(item, Mapping) or (isinstance(item, DataObject) and label_of(item) is None):
            yield from described(item, prefix if name == "metadata" else f"{prefix}{name}.")
        elif item is not None and item != []:
            yield prefix + name, brief(item)
