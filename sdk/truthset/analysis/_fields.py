"""The fields of samples and ground truth that slices can be made of, as SQL and as values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.slicing import as_name
from truthset._core.sql.projection import type_of
from truthset_schemas.annotation import LabelMap, Mask
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError

_NUMBERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_TIMES = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
_LABELS = ("VARCHAR", "BOOLEAN")


@dataclass(frozen=True)
class Field:
    """A value for each sample. `kind` is `label`, `number`, `time` or `list`.

    One that `is_of_objects` sums up a list of the ground truth's, such as by its length.
    """

    sql: str
    kind: str
    values: list[Any]
    is_of_objects: bool


def fields_of(evaluation: Evaluation, chosen: Iterable[str] | None) -> Iterator[Field]:
    """The chosen names and expressions, or else everything that is known before a model runs."""
    run, rows = run_of(evaluation)
    if chosen is None:
        groups = [list(_within(sql, one.layout)) for sql, one in run.slicer.given() if sql != "id"]
    else:
        groups = [[(run.slicer.expression("fields", one, as_name), False)] for one in chosen]
    for group in filter(None, groups):
        found = run.slicer.values([sql for sql, _ in group], rows)
        for (sql, is_of_objects), (values, sql_type) in zip(group, found, strict=True):
            is_name = chosen is None or re.fullmatch(r'[\w.]+(\([^()]*\))?|"[^"]*"', sql)
            if kind := _kind_of(sql_type):
                yield Field(sql if is_name else f"({sql})", kind, values, is_of_objects)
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


def _parts(sql: str, layout: Layout) -> Iterator[tuple[str, Layout]]:
    """All but the structs in a value. Ids and pixels make no slices."""
    if type_of(layout).name != "STRUCT":
        yield sql, layout
    elif not layout.is_of((Mask, LabelMap)):
        for name, part in zip(layout.column_names, layout.parts, strict=True):
            if name not in ("id", "image_id"):
                yield from _parts(f"{sql}.{as_name(name)}", part)


def _within(sql: str, layout: Layout) -> Iterator[tuple[str, bool]]:
    for path, part in _parts(sql, layout):
        own = type_of(part)
        if own.name != "LIST":
            if own.name not in ("MAP", "NULL", "BLOB"):
                yield path, False
        elif own.parts[0].name in (*_LABELS, "BIGINT"):
            yield path, False
            yield f"len({path})", False
        elif own.parts[0].name == "STRUCT":
            yield f"len({path})", True
            yield from ((one, True) for one in _of_items(path, part.parts[0]))


def _of_items(items: str, layout: Layout) -> Iterator[str]:
    """The labels that some objects have, and the mean of each of their numbers."""
    for path, part in _parts("one", layout):
        own, each = type_of(part), f"[{path} FOR one IN {items}]"
        if own.name in _LABELS:
            yield each
        elif own.name in ("BIGINT", "DOUBLE"):
            yield f"list_avg({each})"
        elif own.name == "LIST" and own.parts[0].name in _LABELS:
            yield f"flatten({each})"
        elif own.name == "LIST" and own.parts[0].name == "STRUCT":
            yield from _of_items(f"flatten({each})", part.parts[0])
