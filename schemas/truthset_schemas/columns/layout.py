"""Layouts: the metadata that turns an Arrow column back into the values it was made from."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from datetime import time, timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa

from truthset_schemas.classes import class_name, find_class, short_name
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import is_built_in
from truthset_schemas.evolution import History, can_read, history_of
from truthset_schemas.lazy import provided


class ScalarForm(NamedTuple):
    """An Arrow type, with conversion functions where Arrow's own are missing or lossy."""

    type: pa.DataType
    write: Callable[[Any], Any] | None = None
    read: Callable[[Any], Any] | None = None


SCALAR_FORMS = {
    "none": ScalarForm(pa.null()),
    "bool": ScalarForm(pa.bool_()),
    "int": ScalarForm(pa.int64()),
    "float": ScalarForm(pa.float64()),
    "str": ScalarForm(pa.string()),
    "bytes": ScalarForm(pa.binary()),
    "date": ScalarForm(pa.date32()),
    "time": ScalarForm(pa.time64("us")),
    "datetime": ScalarForm(pa.timestamp("us")),
    "zoned_datetime": ScalarForm(
        pa.struct({"instant": pa.timestamp("us", "UTC"), "offset": pa.float64()}),
        lambda moment: {"instant": moment, "offset": moment.utcoffset().total_seconds()},
        lambda stored: stored["instant"].astimezone(timezone(timedelta(seconds=stored["offset"]))),
    ),
    "zoned_time": ScalarForm(pa.string(), time.isoformat, time.fromisoformat),
    # Parquet has no type for durations. Seconds are exact to the microsecond for 270 years.
    "timedelta": ScalarForm(pa.float64(), timedelta.total_seconds, lambda s: timedelta(seconds=s)),
    "uuid": ScalarForm(pa.string(), str, UUID),
    "path": ScalarForm(pa.string(), str, Path),
}


# Bookkeeping children of a struct. They come after the ones that hold values.
TYPE = "_type"  # In an object column of several classes: the row's class.
KEYS = "_keys"  # In a record: the row's keys, if some are None or in another order.
MEMBER = "_member"  # In a union: the position of the child that holds the row's value.
EMPTY = "_empty"  # Pads a struct with no other child, which Parquet cannot store.


@dataclass(frozen=True)
class ClassRecord:
    """A stored class: its name, its bases' names, and its fields or enum members."""

    name: str
    bases: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    known: Any = field(default=None, compare=False)
    history: History = field(default=History(), compare=False)

    @classmethod
    def of(cls, known: type) -> ClassRecord:
        """Describe a data object's class or an enum."""
        if issubclass(known, enum.Enum):
            return cls(class_name(known), fields=tuple(known.__members__), known=known)
        assert issubclass(known, DataObject)
        bases = [class_name(base) for base in known.__mro__[1:] if issubclass(base, DataObject)]
        return cls(class_name(known), tuple(bases), _field_names(known), known, history_of(known))

    @property
    def enum_class(self) -> Any:
        """The enum, or None if this process has not defined it."""
        return self._find(enum.Enum, lambda cls: set(self.fields) <= cls.__members__.keys())

    @property
    def object_class(self) -> Any:
        """The class, or a stand-in with its name and fields if this process lacks it."""
        if self.known is None:
            provided("built_in_types")
        return (
            self._find(DataObject, lambda cls: is_built_in(cls) or can_read(cls, self.fields))
            or self._find(DataObject, self._has_same_fields)  # If several of that name can read it.
            or self._stand_in()
        )

    @property
    def is_defined(self) -> bool:
        """Whether this process defines the class with exactly the stored fields."""
        cls = self.object_class
        return "_stands_in_for" not in vars(cls) and self._has_same_fields(cls)

    def _find(self, root: type, fits: Callable[[Any], bool]) -> Any:
        # A miss is not cached, since the class may be defined later.
        if self.known is None:
            object.__setattr__(self, "known", find_class(root, self.name, fits))
        return self.known

    def _has_same_fields(self, cls: Any) -> bool:
        return is_built_in(cls) or set(_field_names(cls)) == set(self.fields)

    def _stand_in(self) -> type:
        key = self, self.history
        if key not in _STAND_INS:
            built_in = (name for name in self.bases if name.startswith("truthset:"))
            bases = (find_class(DataObject, name) for name in built_in)
            base = next(filter(None, bases), DataObject)
            inherited = _field_names(base)
            added = [
                (name, Any, field(default=None, kw_only=True))
                for name in self.fields
                if name not in inherited
            ]
            namespace = {
                "_stands_in_for": self.name,
                "_stored_bases": self.bases,
                "_history": self.history,
            }
            name = short_name(self.name)
            _STAND_INS[key] = make_dataclass(
                name, added, bases=(base,), namespace=namespace, frozen=True
            )
            _STAND_INS[key].__module__ = "types"  # From Python 3.12 it would pass for a built-in.
        return _STAND_INS[key]


_STAND_INS: dict[tuple[ClassRecord, History], type] = {}


def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


def type_tags(class_names: list[str]) -> list[str]:
    """Return each class's value in the `TYPE` child: its short name, numbered if that repeats."""
    short = list(map(short_name, class_names))
    return [
        f"{name}#{position}" if name in short[:position] else name
        for position, name in enumerate(short)
    ]


@dataclass(frozen=True)
class Layout:
    """How a column holds its values.

    `kind` is a scalar's name or one of:

    - `list`, `tuple`: a list of `parts[0]`. `map`: a map from `parts[0]` to `parts[1]`.
    - `object`, `record` (a dict), `row` (a tuple), `union`: a struct of `parts`, under `names`.
    - `enum`: each member's `value` or `name`, as `names[0]` says, held as `parts[0]`.
    """

    kind: str
    parts: tuple[Layout, ...] = ()
    names: tuple[str, ...] = ()
    classes: tuple[ClassRecord, ...] = ()
    has_keys: bool = False  # Whether a record has the child `KEYS`.

    @property
    def is_struct(self) -> bool:
        return self.kind in ("object", "record", "row", "union")

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The children's names in Arrow, made unique regardless of case, since SQL ignores it."""
        taken = {TYPE, KEYS, MEMBER, EMPTY, ""}
        unique = {}
        for name in sorted(self.names, reverse=True):  # Independent of the fields' order.
            stem = candidate = name.replace("\0", " ")
            number = 1
            while candidate.lower() in taken:
                number += 1
                candidate = f"{stem}_{number}"
            taken.add(candidate.lower())
            unique[name] = candidate
        return tuple(unique[name] for name in self.names)

    def part(self, name: str) -> Layout | None:
        """Return the layout of a struct's child, or None if it has none of that name."""
        return self.parts[self.names.index(name)] if name in self.names else None

    def is_of(self, base: type | tuple[type, ...]) -> bool:
        """Return whether the column holds objects, all of which are instances of `base`."""
        classes = self.classes if self.kind == "object" else ()
        return bool(classes) and all(issubclass(record.object_class, base) for record in classes)

    def is_defined(self) -> bool:
        """Return whether this process defines every class in the column as it was stored."""
        if self.kind == "enum":
            return self.classes[0].enum_class is not None
        has_classes = all(record.is_defined for record in self.classes)
        return has_classes and all(part.is_defined() for part in self.parts)

    def as_stored(self) -> Layout:
        """Return the layout with stand-ins for classes that have gained or renamed fields."""
        classes = tuple(
            record
            if self.kind == "enum" or record.is_defined
            else dataclasses.replace(record, known=record._stand_in())
            for record in self.classes
        )
        return dataclasses.replace(
            self, parts=tuple(part.as_stored() for part in self.parts), classes=classes
        )

    def renamed(self) -> dict[str, str]:
        """Return the renamed fields of all classes in the column, from old name to new."""
        nested = {old: new for part in self.parts for old, new in part.renamed().items()}
        return nested | {old: new for record in self.classes for old, new in record.history.renamed}

    def to_json(self, *, histories: bool = True) -> dict[str, Any]:
        """Return the stored form. Fingerprints omit `histories`, which change no value."""
        described = {
            "kind": self.kind,
            "parts": [part.to_json(histories=histories) for part in self.parts],
            "names": list(self.names),
            "classes": [
                {"name": record.name, "bases": list(record.bases), "fields": list(record.fields)}
                | {
                    name: dict(pairs)
                    for name, pairs in record.history._asdict().items()
                    if pairs and histories
                }
                for record in self.classes
            ],
            "has_keys": self.has_keys,
        }
        return {key: value for key, value in described.items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Layout:
        return cls(
            data["kind"],
            tuple(map(cls.from_json, data.get("parts", ()))),
            tuple(data.get("names", ())),
            tuple(
                ClassRecord(
                    record["name"],
                    tuple(record["bases"]),
                    tuple(record["fields"]),
                    None,
                    History(*(tuple(record.get(name, {}).items()) for name in History._fields)),
                )
                for record in data.get("classes", ())
            ),
            data.get("has_keys", False),
        )
