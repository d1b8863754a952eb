"""Objects to and from the JSON in a table's cells."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any

import truthset_schemas.annotation
import truthset_schemas.plot
import truthset_schemas.sample
import truthset_schemas.timestamp  # noqa: F401  These define the tagged classes.
from truthset_schemas.classes import family
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, TruthsetError, shown
from truthset_schemas.extensible import Extensible

NOT_JSON: Any = object()


def to_text(value: Any) -> str:
    """A value as JSON text."""
    return json.dumps(value, default=_as_json)


def _as_json(value: Any) -> Any:
    if isinstance(value, DataObject):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"{shown(value)} has no JSON form")


def parsed(text: str) -> Any:
    """What some JSON text says, or `NOT_JSON`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return NOT_JSON


def revived(data: Any) -> Any:
    """JSON values with each tagged dict as an object, unless that would lose some of its keys."""
    if isinstance(data, list):
        return list(map(revived, data))
    if not isinstance(data, dict):
        return data
    tag = data.get("data_type")
    for base in _tagged_bases().get(tag, ()) if isinstance(tag, str) else ():
        if issubclass(base, Extensible):
            return _extensible(base, data)
        if data.keys() == {*field_types(base), "data_type"}:
            return base.from_dict(data)
    return {key: revived(item) for key, item in data.items()}


def _extensible(base: Any, data: dict[str, Any]) -> Any:
    try:
        return base.from_dict(data)
    except TruthsetError:
        # Kolena takes any label and score. Where no variant does, the base has them as extras.
        spare = {
            key: data[key] for key in ("label", "score") if key in data.keys() - field_types(base)
        }
        found = base.from_dict({key: item for key, item in data.items() if key not in spare})
        return dataclasses.replace(found, extras={**found.extras, **spare})


@functools.cache
def _tagged_bases() -> dict[str, list[Any]]:
    """The built-in classes of each tag, the most general first."""
    found: dict[str, list[Any]] = {}
    for cls in family(DataObject):
        if cls._data_type and cls.__module__.startswith("truthset_schemas."):
            found.setdefault(cls._data_type, []).append(cls)
    return found
