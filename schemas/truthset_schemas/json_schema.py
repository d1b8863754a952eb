"""The JSON Schema of a data object's JSON form."""

from __future__ import annotations

from typing import Any

from truthset_schemas.declarations import field_types
from truthset_schemas.field_types import FieldType
from truthset_schemas.json_form import MEMBER_KEY, required_keys, written_choices

_SCALARS: dict[str, dict[str, Any]] = {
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


def schema_of(cls: type) -> dict[str, Any]:
    """Return a class's schema. It allows additional keys, for subclasses and extras."""
    writer = _SchemaWriter()
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **writer.of_class(cls)}
    return schema | ({"$defs": writer.definitions} if writer.definitions else {})


class _SchemaWriter:
    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._names: dict[type, str] = {}

    def of_class(self, cls: Any) -> dict[str, Any]:
        properties = {name: self.of_type(declared) for name, declared in field_types(cls).items()}
        properties |= {name: {**_SCALARS["float"], "readOnly": True} for name in cls._derived}
        if cls._data_type:
            properties["data_type"] = {"type": "string", "default": cls._data_type}
        required = required_keys(cls)
        return {
            "title": cls.__name__,
            "type": "object",
            "properties": properties,
            "required": required,
        }

    def of_type(self, declared: FieldType) -> dict[str, Any]:
        parts = [self.of_type(part) for part in declared.parts]
        if declared.kind == "object":
            return {"$ref": f"#/$defs/{self._define(declared.cls)}"}
        if declared.kind in ("enum", "literal"):
            return {"enum": written_choices(declared)}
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
                "properties": {MEMBER_KEY: {"type": "string"}, "value": {"anyOf": parts}},
                "required": [MEMBER_KEY, "value"],
            }
            return {"anyOf": [*parts, wrapped]}
        return dict(_SCALARS[declared.kind])

    def _define(self, cls: type) -> str:
        if cls not in self._names:
            clash = cls.__name__ in self._names.values()
            name = self._names[cls] = f"{cls.__name__}{len(self._names) if clash else ''}"
            self.definitions[name] = self.of_class(cls)
        return self._names[cls]
