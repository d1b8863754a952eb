"""Presents stored columns in SQL, under one type even where workflows disagree.

A union of scalars reads as one numeric or text column. Structs are merged by field name. Where a
name has conflicting types, each type gets a field of its own, such as `visibility__varchar`, and
the bare name has the type from the first layout that uses it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from truthset._core.sql.quoting import quote_name, quote_text
from truthset_schemas.columns.layout import TYPE, Layout

_SCALARS = {
    "bool": "BOOLEAN",
    "int": "BIGINT",
    "float": "DOUBLE",
    "timedelta": "DOUBLE",
    "bytes": "BLOB",
    "date": "DATE",
    "time": "TIME",
    "datetime": "TIMESTAMP",
    "zoned_datetime": "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class Field:
    """A struct's field: its name in SQL, and the lower-case name under which it is stored."""

    name: str
    stored: str
    type: SqlType


@dataclass(frozen=True)
class SqlType:
    """A SQL type. `name` is a scalar type, LIST, MAP, STRUCT, or NULL if it is still unknown."""

    name: str
    parts: tuple[SqlType, ...] = ()
    fields: tuple[Field, ...] = ()
    is_fixed: bool = dataclasses.field(default=False, compare=False)

    def __str__(self) -> str:
        if self.name == "STRUCT":
            fields = (f"{quote_name(field.name)} {field.type}" for field in self.fields)
            return f"STRUCT({', '.join(fields)})"
        if self.name == "LIST":
            return f"{self.parts[0]}[]"
        if self.name == "MAP":
            return f"MAP({self.parts[0]}, {self.parts[1]})"
        return "INTEGER" if self is NULL else self.name

    def fixed(self) -> SqlType:
        """Return the same type, marked so that merging does not widen its integers to floats."""
        if self is NULL:
            return self
        fields = tuple(dataclasses.replace(field, type=field.type.fixed()) for field in self.fields)
        return SqlType(self.name, tuple(part.fixed() for part in self.parts), fields, is_fixed=True)

    def clashes(self) -> Iterator[str]:
        """Yield the stored names, at any depth, that have more than one type."""
        for field in self.fields:
            if field.name.lower() != field.stored:
                yield field.stored
        for part in (*self.parts, *(field.type for field in self.fields)):
            yield from part.clashes()


NULL = SqlType("NULL")
_TEXT = Layout("str")


def _children(layout: Layout) -> dict[str, Layout]:
    children = dict(zip(layout.column_names, layout.parts, strict=True))
    return (
        children | {TYPE: _TEXT}
        if layout.kind == "object" and len(layout.classes) > 1
        else children
    )


def type_of(layout: Layout) -> SqlType:
    """Return the SQL type of a column, considered alone."""
    if layout.kind == "none":
        return NULL
    if layout.kind == "enum":
        return type_of(layout.parts[0])
    if not layout.is_struct:
        nested = {"list": "LIST", "tuple": "LIST", "map": "MAP"}
        name = nested.get(layout.kind) or _SCALARS.get(layout.kind, "VARCHAR")
        return SqlType(name, tuple(map(type_of, layout.parts)))
    fields = [Field(name, name.lower(), type_of(part)) for name, part in _children(layout).items()]
    names = {field.type.name for field in fields}
    if layout.kind == "union" and not names & {"LIST", "MAP", "STRUCT"}:
        if names == {"TIMESTAMP", "TIMESTAMPTZ"}:
            return SqlType("TIMESTAMPTZ")
        return SqlType("DOUBLE" if names <= {"BOOLEAN", "BIGINT", "DOUBLE"} else "VARCHAR")
    return SqlType("STRUCT", fields=tuple(fields)) if fields else NULL


def _compatible(first: SqlType, second: SqlType) -> bool:
    if first is NULL or second is NULL:
        return True
    if {first.name, second.name} == {"BIGINT", "DOUBLE"}:
        return not (first if first.name == "BIGINT" else second).is_fixed
    return first.name == second.name and all(map(_compatible, first.parts, second.parts))


def merged(types: Sequence[SqlType]) -> SqlType:
    """Return the common type of compatible types. Structs are always compatible."""
    types = [item for item in dict.fromkeys(types) if item is not NULL]
    if len(types) < 2:
        return types[0] if types else NULL
    if types[0].name != "STRUCT":
        parts = tuple(map(merged, zip(*(item.parts for item in types), strict=True)))
        return SqlType(
            "DOUBLE" if any(item.name == "DOUBLE" for item in types) else types[0].name, parts
        )

    spellings: dict[str, str] = {}
    variants: dict[str, list[list[SqlType]]] = {}
    for field in (field for item in types for field in item.fields):
        spellings.setdefault(field.stored, field.name)
        groups = variants.setdefault(field.stored, [])
        fitting = (
            group for group in groups if all(_compatible(field.type, item) for item in group)
        )
        if (group := next(fitting, None)) is None:
            groups.append([field.type])
        else:
            group.append(field.type)
    fields, taken = [], set(variants)
    for stored, groups in variants.items():
        kinds = list(map(merged, groups))
        fields.append(Field(spellings[stored], stored, kinds[0]))
        for kind in sorted(kinds, key=_suffix) if len(kinds) > 1 else ():
            name = f"{spellings[stored]}__{_suffix(kind)}"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            fields.append(Field(name, stored, kind))
    return SqlType("STRUCT", fields=tuple(fields))


def _suffix(kind: SqlType) -> str:
    return "_".join([*map(_suffix, kind.parts), kind.name.lower()])


def _needs_no_projection(layout: Layout) -> bool:
    """Whether the stored column already has the type that `type_of` gives."""
    if (
        layout.kind in ("none", "union", "zoned_datetime")
        or type_of(layout) is NULL
        or layout.has_keys
    ):
        return False
    return all(map(_needs_no_projection, layout.parts))


def projected(column: str, layout: Layout, target: SqlType, depth: int = 0) -> str:
    """Return SQL that reads a stored column as the target type, or as NULL if they conflict."""
    source = type_of(layout)
    if source is NULL or not _compatible(source, target):
        return "NULL" if target is NULL else f"CAST(NULL AS {target})"
    if source == target and _needs_no_projection(layout):
        return column
    if layout.kind == "zoned_datetime":
        return f"struct_extract({column}, 'instant')"
    if layout.is_struct:
        children = {
            name.lower(): (f"struct_extract({column}, {quote_text(name)})", part)
            for name, part in _children(layout).items()
        }
        if source.name != "STRUCT":
            members = (f"CAST({presented(*child)} AS {target})" for child in children.values())
            return f"coalesce({', '.join(members)})"
        absent = "NULL", Layout("none")
        entries = (
            f"{quote_text(field.name)}: "
            + projected(*children.get(field.stored, absent), field.type, depth + 1)
            for field in target.fields
        )
        return f"CASE WHEN {column} IS NOT NULL THEN {{{', '.join(entries)}}} END"

    def map_items(items: str, position: int) -> str:
        item = projected(f"item{depth}", layout.parts[position], target.parts[position], depth + 1)
        return f"list_transform({items}, lambda item{depth}: {item})"

    if source.name == "LIST":
        return map_items(column, 0)
    if source.name == "MAP":
        return (
            f"map({map_items(f'map_keys({column})', 0)}, {map_items(f'map_values({column})', 1)})"
        )
    return f"CAST({column} AS {target})"


def presented(column: str, layout: Layout) -> str:
    """Return SQL that reads a stored column as its own type."""
    return projected(column, layout, type_of(layout))
