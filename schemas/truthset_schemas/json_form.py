"""The JSON form of data objects, and its schema: Kolena's, plus tags where that loses the type.

An object that would load as another class carries `"$type"`. A value that would load as another
member of its union is wrapped as `{"$member": ..., "value": ...}`.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from truthset_schemas.classes import class_name, class_tree, find_class
from truthset_schemas.data_object import DataObject, is_omitted
from truthset_schemas.declarations import (
    NONE,
    PLAIN,
    SCALARS,
    FieldType,
    field_types,
    is_built_in,
    kind_of,
)
from truthset_schemas.errors import InputError, shown
from truthset_schemas.sample import define_extras

_TYPE_KEY = "$type"
_MEMBER_KEY = "$member"

_NATIVE = ("bool", "int", "float", "str")
_ANY_LIST = FieldType("list", (PLAIN,))
_ANY_DICT = FieldType("dict", (FieldType("str", cls=str), PLAIN))
# Plain data is a union too. Its first members are JSON's own types, which need no tag.
_PLAIN_MEMBERS = (
    NONE,
    _ANY_LIST,
    _ANY_DICT,
    *(FieldType(kind, cls=cls) for cls, kind in SCALARS.items()),
    FieldType("object", cls=DataObject),
)
_SCHEMAS: dict[str, dict[str, Any]] = {
    "none": {"type": "null"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"anyOf": [{"type": "number"}, {"enum": ["Infinity", "-Infinity"]}]},
    "str": {"type": "string"},
    "path": {"type": "string"},
    "datetime": {"type": "string", "format": "date-time"},
    "date": {"type": "string", "format": "date"},
    "time": {"type": "string", "format": "time"},
    "timedelta": {"type": "string", "format": "duration"},
    "uuid": {"type": "string", "format": "uuid"},
    "plain": {},
}

_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def write_object(value: DataObject) -> dict[str, Any]:
    """Return the JSON form: declared fields, derived ones, extras, then Kolena's tag."""
    cls = type(value)
    declared = field_types(cls)
    data = {}
    for name, field in _key_order(cls):
        item = getattr(value, name)
        if field is None:
            data[name] = _write(item, PLAIN)
        elif not is_omitted(field, item):
            data[name] = _write(item, declared[name])
    if _takes_extras(cls) and "extras" in data:
        taken = {*declared, *cls._derived, "data_type", _TYPE_KEY, _MEMBER_KEY}
        extras = data.pop("extras")
        data |= {key: item for key, item in extras.items() if key not in taken}
        if clashing := {key: item for key, item in extras.items() if key in taken}:
            data["extras"] = clashing
    if cls._data_type:
        data["data_type"] = cls._data_type
    return data


def read_object(declared: Any, data: Any) -> Any:
    """Return an instance of the subclass of `declared` that the data describes."""
    if not isinstance(data, Mapping):
        raise InputError(f"{declared.__name__} is read from a JSON object, not from {shown(data)}")
    cls = _class_for(declared, data)
    if cls is None:
        tag = data.get(_TYPE_KEY) or data.get("data_type")
        raise InputError(f"{declared.__name__} has no defined subclass that is {shown(tag)}")
    types = field_types(cls)
    computed = {field.name for field in dataclasses.fields(cls) if not field.init}
    values = {}
    for key, item in data.items():
        if key not in (_TYPE_KEY, "data_type", *cls._derived, *computed):
            try:
                values[key] = _read(item, types.get(key, PLAIN))
            except InputError as error:
                raise InputError(f"{cls.__name__}.{key}: {error}") from None
    return cls(**values)


def _takes_extras(cls: type) -> bool:
    return hasattr(cls, "_gather_extras")


@functools.lru_cache(maxsize=1024)
def _key_order(cls: Any) -> list[tuple[str, dataclasses.Field[Any] | None]]:
    """Return (key, field) pairs. A derived key has no field, and follows its class's fields."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    keys: list[tuple[str, Any]] = [(name, fields[name]) for name in field_types(cls)]
    owner = next(base for base in cls.__mro__ if "_derived" in vars(base))
    position = sum(not field.kw_only for field in dataclasses.fields(owner))
    keys[position:position] = [(name, None) for name in cls._derived]
    return keys


def _class_for(declared: Any, data: Mapping[str, Any]) -> Any:
    if _TYPE_KEY in data:
        return find_class(declared, str(data[_TYPE_KEY]))
    tag = data.get("data_type", declared._data_type)
    if tag is None or not is_built_in(declared):
        return declared if tag == declared._data_type else None
    # Kolena writes the labelled and scored forms under their base's tag: the keys tell them apart.
    candidates = [cls for cls in _built_in_family(declared) if cls._data_type == tag]
    fitting = [cls for cls in candidates if _required(cls) <= data.keys()] or candidates[:1]
    return max(fitting, key=lambda cls: len(field_types(cls).keys() & data.keys()), default=None)


@functools.cache
def _built_in_family(declared: type) -> list[Any]:
    define_extras()
    return [cls for cls in class_tree(declared) if is_built_in(cls)]


def required_keys(cls: type) -> list[str]:
    """Return the names of the fields that have no default, in order."""
    return [name for name in field_types(cls) if name in _required(cls)]


@functools.lru_cache(maxsize=1024)
def _required(cls: Any) -> set[str]:
    return {
        field.name
        for field in dataclasses.fields(cls)
        if field.init and field.default is field.default_factory is dataclasses.MISSING
    }


def _choices(declared: FieldType) -> Any:
    """Return the values of a Literal, or the members of an enum."""
    return declared.choices or declared.cls


def _members_of(declared: FieldType) -> tuple[FieldType, ...]:
    return _PLAIN_MEMBERS if declared.kind == "plain" else declared.members


def _write(value: Any, declared: FieldType) -> Any:
    kind = declared.kind
    if value is None or (type(value) in (str, int, bool) and kind in (*_NATIVE, "plain")):
        return value
    if kind in ("union", "plain"):
        return _write_member(value, _members_of(declared))
    if kind == "object":
        data = write_object(value)
        read_as = vars(type(value)).get("_without_extras", type(value))
        if _class_for(declared.cls, data) not in (type(value), read_as):
            data[_TYPE_KEY] = class_name(type(value))
        return data
    if kind in ("list", "tuple"):
        return [_write(item, declared.parts[0]) for item in value]
    if kind == "fixed":
        return list(map(_write, value, declared.parts))
    if kind == "dict":
        keys, items = declared.parts
        return {str(_write(key, keys)): _write(item, items) for key, item in value.items()}
    if isinstance(value, enum.Enum):
        return value.value if type(value.value) in (str, int) else value.name
    if kind == "float" and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind in (*_NATIVE, "literal"):
        return value
    return _adapter(declared.cls).dump_python(value, mode="json")


def _write_member(value: Any, members: tuple[FieldType, ...]) -> Any:
    if type(value) is float and math.isfinite(value) and members[0].kind == "float":
        return value  # A curve has many thousands.
    member = None
    if kind_of(type(value)) == "object":  # Prefer the exact class to its bases.
        member = next((option for option in members if option.cls is type(value)), None)
    member = member or next((option for option in members if option.holds(value)), None)
    if member is None:
        raise InputError(f"{shown(value)} is none of: {', '.join(map(str, members))}")
    data = _write(value, member)
    if data is None or (_member_for(data, members) == member and not _is_wrapped(data)):
        return data
    if member.kind == "object":
        tagged = data | {_TYPE_KEY: class_name(type(value))}
        if _member_for(tagged, members) == member:
            return tagged
    return {_MEMBER_KEY: str(member), "value": data}


def _is_wrapped(data: Any) -> bool:
    return isinstance(data, Mapping) and data.keys() == {_MEMBER_KEY, "value"}


def _member_for(data: Any, members: tuple[FieldType, ...]) -> FieldType | None:
    """Return the first member that the JSON value matches, or None."""
    return next((member for member in members if _matches(data, member)), None)


def _matches(data: Any, declared: FieldType) -> bool:
    kind = declared.kind
    if kind in ("union", "plain"):
        return _is_wrapped(data) or _member_for(data, _members_of(declared)) is not None
    if kind == "object":
        cls = isinstance(data, Mapping) and _class_for(declared.cls, data)
        if not cls or not _required(cls) <= data.keys():
            return False
        known = {*field_types(cls), *cls._derived, _TYPE_KEY, "data_type"}
        return _takes_extras(cls) or data.keys() <= known
    if kind in ("list", "tuple"):
        return isinstance(data, list) and all(_matches(item, declared.parts[0]) for item in data)
    if kind == "fixed":
        same_length = isinstance(data, list) and len(data) == len(declared.parts)
        return same_length and all(map(_matches, data, declared.parts))
    if kind == "dict":
        if not isinstance(data, Mapping) or _TYPE_KEY in data:
            return False
        return all(_matches(item, declared.parts[1]) for item in data.values())
    if kind in ("enum", "literal"):
        return any(_is_written_as(data, choice, declared) for choice in _choices(declared))
    if kind in (*_NATIVE, "none"):
        return kind_of(type(data)) == kind
    return isinstance(data, str) and not isinstance(_read(data, declared), str)


def _is_written_as(data: Any, choice: Any, declared: FieldType) -> bool:
    written = _write(choice, declared)
    return bool(type(written) is type(data) and written == data)


def _read(data: Any, declared: FieldType) -> Any:
    """Invert `_write`. Data of the wrong type is returned as is, for the constructor to reject."""
    kind = declared.kind
    if kind in ("union", "plain"):
        members = _members_of(declared)
        if _is_wrapped(data):
            member = next((option for option in members if str(option) == data[_MEMBER_KEY]), None)
            return _read(data["value"], member) if member else data
        present = [option for option in members if option.kind != "none"]
        member = _member_for(data, members) or (present[0] if len(present) == 1 else None)
        return _read(data, member) if member else data
    if kind == "object" and isinstance(data, Mapping):
        return read_object(declared.cls, data)
    if kind in ("list", "tuple") and isinstance(data, list):
        items = [_read(item, declared.parts[0]) for item in data]
        return items if kind == "list" else tuple(items)
    if kind == "fixed" and isinstance(data, list) and len(data) == len(declared.parts):
        return tuple(map(_read, data, declared.parts))
    if kind == "dict" and isinstance(data, Mapping):
        keys, values = declared.parts
        return {_read_key(key, keys): _read(item, values) for key, item in data.items()}
    if kind in ("enum", "literal"):
        choices = _choices(declared)
        return next((choice for choice in choices if _is_written_as(data, choice, declared)), data)
    if declared.cls in SCALARS and kind not in ("str", "int", "bool") and isinstance(data, str):
        try:
            return _adapter(declared.cls).validate_python(data)
        except ValidationError:
            return data
    return data


def _read_key(key: Any, declared: FieldType) -> Any:
    if declared.kind in ("enum", "literal"):
        choices = _choices(declared)
        return next((choice for choice in choices if str(_write(choice, declared)) == key), key)
    is_number = isinstance(key, str) and key.isascii() and key.removeprefix("-").isdigit()
    return int(key) if declared.kind == "int" and is_number else key


def schema_of(cls: type) -> dict[str, Any]:
    """Return the JSON Schema of a class. It allows additional keys, for subclasses and extras."""
    writer = _SchemaWriter()
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **writer.of_class(cls)}
    return schema | ({"$defs": writer.definitions} if writer.definitions else {})


class _SchemaWriter:
    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._names: dict[type, str] = {}

    def of_class(self, cls: Any) -> dict[str, Any]:
        properties = {name: self.of_type(declared) for name, declared in field_types(cls).items()}
        properties |= {name: {**_SCHEMAS["float"], "readOnly": True} for name in cls._derived}
        if cls._data_type:
            properties["data_type"] = {"type": "string", "default": cls._data_type}
        return {
            "title": cls.__name__,
            "type": "object",
            "properties": properties,
            "required": required_keys(cls),
        }

    def of_type(self, declared: FieldType) -> dict[str, Any]:
        parts = [self.of_type(part) for part in declared.parts]
        if declared.kind == "object":
            return {"$ref": f"#/$defs/{self._define(declared.cls)}"}
        if declared.kind in ("enum", "literal"):
            return {"enum": [_write(choice, declared) for choice in _choices(declared)]}
        if declared.kind in ("list", "tuple"):
            return {"type": "array", "items": parts[0]}
        if declared.kind == "fixed":
            size = len(parts)
            return {"type": "array", "prefixItems": parts, "minItems": size, "maxItems": size}
        if declared.kind == "dict":
            return {"type": "object", "additionalProperties": parts[1]}
        if declared.kind == "union":
            wrapped = {
                "type": "object",
                "properties": {_MEMBER_KEY: {"type": "string"}, "value": {"anyOf": parts}},
                "required": [_MEMBER_KEY, "value"],
            }
            return {"anyOf": [*parts, wrapped]}
        return dict(_SCHEMAS[declared.kind])

    def _define(self, cls: type) -> str:
        if cls not in self._names:
            clash = cls.__name__ in self._names.values()
            name = self._names[cls] = f"{cls.__name__}{len(self._names) if clash else ''}"
            self.definitions[name] = self.of_class(cls)
        return self._names[cls]
