"""Objects to and from the JSON in a table's cells."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any

import truthset_schemas.annotation
import truthset_schemas.plot
import truthset_schemas.sample  # noqa: F401  These define the tagged classes.
from truthset_schemas.classes import class_tree
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError, TruthsetError, shown
from truthset_schemas.extensible import Extensible

NOT_JSON: Any = object()


def to_json_text(value: Any) -> str:
    """A value as JSON text."""
    return json.dumps(value, default=_as_json)


def _as_json(value: Any) -> Any:
    if isinstance(value, DataObject):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"{shown(value)} has no JSON form")


def parse_json(text: str) -> Any:
    """Parse JSON text, or return `NOT_JSON`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return NOT_JSON


def decode_objects(data: Any) -> Any:
    """Turn each dict that has a `data_type` into an object, unless that would lose keys."""
    if isinstance(data, list):
        return list(map(decode_objects, data))
    if not isinstance(data, dict):
        return data
    tag = data.get("data_type")
    for base in _tagged_bases().get(tag, ()) if isinstance(tag, str) else ():
        if issubclass(base, Extensible):
            return _extensible(base, data)
        if data.keys() == {*field_types(base), "data_type"}:
            return base.from_dict(data)
    return {key: decode_objects(item) for key, item in data.items()}


def _extensible(base: Any, data: dict[str, Any]) -> Any:
    try:
        return base.from_dict(data)
    except TruthsetError:
        # Kolena accepts any label and score. If no subclass does, keep them as the base's extras.
        extras = {
            key: data[key] for key in ("label", "score") if key in data.keys() - field_types(base)
        }
        found = base.from_dict({key: item for key, item in data.items() if key not in extras})
        return dataclasses.replace(found, extras={**found.extras, **extras})


@functools.cache
def _tagged_bases() -> dict[str, list[Any]]:
    """The built-in classes of each tag, the most general first."""
    found: dict[str, list[Any]] = {}
    for cls in class_tree(DataObject):
        if cls._data_type and is_built_in(cls):
            found.setdefault(cls._data_type, []).append(cls)
    return found
