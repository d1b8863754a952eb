"""Schema evolution: reads and compares objects stored under an earlier definition of their class.

A class may gain fields that have defaults, and may rename a field by declaring it with
`field(metadata={"renamed_from": "old"})`.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
from collections.abc import Collection, Iterable
from datetime import datetime, timezone
from typing import Any, NamedTuple

from truthset_schemas.data_object import DataObject, is_omitted
from truthset_schemas.declarations import is_built_in, kind_of
from truthset_schemas.errors import DeclarationError, shown
from truthset_schemas.frozen import freeze

FieldPath = tuple[str, ...]


class History(NamedTuple):
    """A class's defaults and renamed fields. A store keeps them for readers that lack the class.

    `defaults` pairs each field with its default in `comparable` form, as JSON text. `renamed` pairs
    each old name with the current one.
    """

    defaults: tuple[tuple[str, str], ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()


def default_of(field: dataclasses.Field[Any]) -> Any:
    """Return a field's default, or `dataclasses.MISSING`."""
    factory = field.default_factory
    return freeze(field.default if factory is dataclasses.MISSING else factory())


@functools.lru_cache(maxsize=1024)
def history_of(cls: Any) -> History:
    """Return the history of a data object's class, or of a stand-in for one."""
    if is_built_in(cls) or "_history" in vars(cls):
        return History(*vars(cls).get("_history", ()))
    defaults, renamed = [], []
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for name, field in fields.items():
        if (default := _stable_default(field)) is not None:
            defaults.append((name, default))
        given = field.metadata.get("renamed_from", ())
        for old in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(old, str) or old in fields:
                raise DeclarationError(
                    f"{cls.__name__}.{name} cannot be renamed_from {shown(old)}: it takes the "
                    "name of a field that the class no longer has, or a list of them"
                )
            renamed.append((old, name))
    return History(tuple(defaults), tuple(renamed))


def _stable_default(field: dataclasses.Field[Any]) -> str | None:
    """Return the default as JSON text, or None if it has none or it varies, as `uuid4` does."""
    try:
        default = default_of(field)
        is_stable = kind_of(type(default)) is not None and default == default_of(field)
        if is_stable and not is_omitted(field, default):
            return json.dumps(Comparer().comparable(default))
    except (TypeError, ValueError):  # The constructor will reject it.
        pass
    return None


def current_name(cls: Any, name: str) -> str:
    """Return the class's current name for a stored field."""
    if name in getattr(cls, "__dataclass_fields__", (name,)):
        return name
    return dict(history_of(cls).renamed).get(name, name)


def can_read(cls: Any, stored: Collection[str]) -> bool:
    """Return whether the class has every stored field, and a default for each of its others."""
    names = {current_name(cls, name) for name in stored}
    fields = {field.name for field in dataclasses.fields(cls)}
    has_all = len(names) == len(stored) and names <= fields
    return has_all and (names == fields or fields - names <= dict(history_of(cls).defaults).keys())


class ComparableObject(dict[str, Any]):
    """An object in comparable form. `defaults` is None if its class is built in."""

    defaults: dict[str, Any] | None = None


class Comparer:
    """Normalizes objects, so that equal content compares equal across definitions of a class.

    Classes are identified by their field path within the objects, not by name.

    Parameters
    ----------
    objects
        The objects whose classes supply defaults and renames, newest first.
    fills
        Whether to add the defaults of fields that an object's own class lacks.
    """

    def __init__(self, objects: Iterable[Any] = (), *, fills: bool = True) -> None:
        self._fills = fills
        self._defaults: dict[FieldPath, dict[str, Any]] = {}
        self._renamed: dict[FieldPath, dict[str, str]] = {}
        self._seen: set[tuple[FieldPath, type]] = set()
        for value in objects:
            self._collect_histories(value, ())

    def _collect_histories(self, value: Any, path: FieldPath) -> None:
        if isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self._collect_histories(item, path)
        elif isinstance(value, DataObject) and not is_built_in(cls := type(value)):
            if (path, cls) not in self._seen:
                self._seen.add((path, cls))
                history = history_of(cls)
                self._renamed[path] = dict(history.renamed) | self._renamed.get(path, {})
                defaults = {name: json.loads(text) for name, text in history.defaults}
                self._defaults[path] = defaults | self._defaults.get(path, {})
            for name, item in self._fields(value, path).items():
                self._collect_histories(item, (*path, name))

    def _fields(self, value: DataObject, path: FieldPath) -> dict[str, Any]:
        pairs = ((field, getattr(value, field.name, None)) for field in dataclasses.fields(value))
        values: dict[str, Any] = {
            field.name: item for field, item in pairs if not is_omitted(field, item)
        }
        if hasattr(value, "_gather_extras"):
            values = {**values.pop("extras", {}), **values}
        renamed = self._renamed.get(path, {})
        return {
            name if renamed.get(name) in values else renamed.get(name, name): item
            for name, item in values.items()
        }

    def comparable(self, value: Any, path: FieldPath = ()) -> Any:
        """Return the value as JSON data, with fields under their latest names."""
        if value is None or type(value) in (str, int, bool):
            return value
        if isinstance(value, float):
            return int(value) if value.is_integer() else value
        if isinstance(value, list | tuple):
            return [self.comparable(item, path) for item in value]
        if isinstance(value, dict):
            return {
                str(self.comparable(key)): self.comparable(item, path)
                for key, item in value.items()
            }
        if isinstance(value, DataObject):
            renamed = self._renamed.get(path, {})
            defaults = {
                renamed.get(key, key): item for key, item in self._defaults.get(path, {}).items()
            }
            form = ComparableObject(defaults if self._fills else {})
            form.defaults = None if is_built_in(type(value)) else defaults
            for name, item in self._fields(value, path).items():
                form[name] = self.comparable(item, (*path, name))
            form["data_type"] = value._data_type
            return form
        if isinstance(value, enum.Enum):
            return value.value if type(value.value) in (str, int) else value.name
        if isinstance(value, datetime) and value.utcoffset() is not None:
            return str(value.astimezone(timezone.utc))
        return str(value)
