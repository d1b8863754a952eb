"""A workflow's metrics objects as the names and values that a store keeps."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping, Sequence
from typing import Any

from truthset._core.results.run_data import Summary
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.frozen import FrozenDict, freeze

_CLASS_FIELD = re.compile(r"(^|_)(class|label|category)(_?(id|index|idx))?$|^id$", re.IGNORECASE)


def fields_of(metrics: DataObject) -> dict[str, Any]:
    """Each field's value."""
    return {name: getattr(metrics, name) for name in field_types(type(metrics))}


def summary_of(metrics: DataObject | None) -> Summary:
    """Flatten case or suite metrics. With several per-class lists, names get the list's prefix."""
    if metrics is None:
        return Summary()
    declared = field_types(type(metrics))
    lists = [
        name
        for name, field_type in declared.items()
        if any(member.parts for member in field_type.members)
    ]
    values = fields_of(metrics)
    labels: dict[str, dict[str, Any]] = {}
    for name in lists:
        rows = [_scalars(fields_of(row)) for row in values.pop(name) or ()]
        prefix = f"{name}." if len(lists) > 1 else ""
        for label, row in _labelled(rows):
            labels.setdefault(label, {}).update({prefix + key: value for key, value in row.items()})
    return Summary(FrozenDict(_scalars(values)), freeze(labels))


def _scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _scalar(value) for name, value in values.items()}


def _scalar(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str | int | float) else value.name
    return int(value) if isinstance(value, bool) else value if value == value else None


def _labelled(rows: Sequence[dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    """Name each row by its first text field or class number, and by its position if need be."""
    shared = [name for name in (rows[0] if rows else ()) if all(name in row for row in rows)]
    texts = [name for name in shared if any(isinstance(row[name], str) for row in rows)]
    key = next(iter(texts or filter(_CLASS_FIELD.search, shared)), None)
    if key is None:
        return [(f"#{position}", row) for position, row in enumerate(rows)]
    labels = [str(row[key]) for row in rows]
    if len(set(labels)) < len(labels):
        return [(f"{row[key]} #{position}", row) for position, row in enumerate(rows)]
    remainders = ({name: value for name, value in row.items() if name != key} for row in rows)
    return [
        (label, remainder or row)
        for label, remainder, row in zip(labels, remainders, rows, strict=True)
    ]
