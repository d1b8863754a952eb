"""Lists the fields of samples and ground truths that slices can be defined on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.projection import type_of
from truthset._core.sql.quoting import identifier
from truthset_schemas.annotation import LabelMap, Mask
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError

_NUMBERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_TIMES = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
_LABELS = ("VARCHAR", "BOOLEAN")


@dataclass(frozen=True)
class Field:
    """A SQL expression, with its value for each sample.

    `kind` is `label`, `number`, `time` or `list`. A field that `summarizes_objects` describes a
    list of true objects, such as its length.
    """

    sql: str
    kind: str
    values: list[Any]
    summarizes_objects: bool


def slice_fields(evaluation: Evaluation, chosen: Iterable[str] | None) -> Iterator[Field]:
    """Yield the chosen names and expressions, or else all sample and ground-truth fields."""
    run, rows = run_of(evaluation)
    if chosen is None:
        groups = [
            list(_expressions(sql, column.layout))
            for sql, column in run.slicer.given()
            if sql != "id"
        ]
    else:
        groups = [[(run.slicer.expression("fields", name, identifier), False)] for name in chosen]
    for group in filter(None, groups):
        columns = run.slicer.values([sql for sql, _ in group], rows)
        for (sql, summarizes_objects), (values, sql_type) in zip(group, columns, strict=True):
            is_name = chosen is None or re.fullmatch(r'[\w.]+(\([^()]*\))?|"[^"]*"', sql)
            if kind := _kind_of(sql_type):
                yield Field(sql if is_name else f"({sql})", kind, values, summarizes_objects)
            elif chosen is not None and any(value is not None for value in values):
                raise InputError(
                    f"the field {sql} is a {sql_type}, and slices are made of text, numbers, times "
                    "and lists of these: name a part of it"
                )


def _kind_of(sql_type: str) -> str | None:
    if sql_type.endswith("[]"):
        return "list" if _kind_of(sql_type[:-2]) not in (None, "list") else None
    if _NUMBERS.fullmatch(sql_type):
        return "number"
    return "time" if sql_type in _TIMES else "label" if sql_type in _LABELS else None


def _leaves(sql: str, layout: Layout) -> Iterator[tuple[str, Layout]]:
    """Yield the non-struct fields within a value, except ids and masks."""
    if type_of(layout).name != "STRUCT":
        yield sql, layout
    elif not layout.is_of((Mask, LabelMap)):
        for name, part in zip(layout.column_names, layout.parts, strict=True):
            if name not in ("id", "image_id"):
                yield from _leaves(f"{sql}.{identifier(name)}", part)


def _expressions(sql: str, layout: Layout) -> Iterator[tuple[str, bool]]:
    for path, part in _leaves(sql, layout):
        sql_type = type_of(part)
        if sql_type.name != "LIST":
            if sql_type.name not in ("MAP", "NULL", "BLOB"):
                yield path, False
        elif sql_type.parts[0].name in (*_LABELS, "BIGINT"):
            yield path, False
            yield f"len({path})", False
        elif sql_type.parts[0].name == "STRUCT":
            yield f"len({path})", True
            yield from ((summary, True) for summary in _object_summaries(path, part.parts[0]))


def _object_summaries(items: str, layout: Layout) -> Iterator[str]:
    """Yield SQL for the labels in a list of objects, and for the mean of each numeric field."""
    for path, part in _leaves("one", layout):
        sql_type, comprehension = type_of(part), f"[{path} FOR one IN {items}]"
        if sql_type.name in _LABELS:
            yield comprehension
        elif sql_type.name in ("BIGINT", "DOUBLE"):
            yield f"list_avg({comprehension})"
        elif sql_type.name == "LIST" and sql_type.parts[0].name in _LABELS:
            yield f"flatten({comprehension})"
        elif sql_type.name == "LIST" and sql_type.parts[0].name == "STRUCT":
            yield from _object_summaries(f"flatten({comprehension})", part.parts[0])
