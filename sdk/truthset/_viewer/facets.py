"""The fields whose few values can be clicked to filter by."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.slicing import as_name
from truthset._core.sql.engine import literal
from truthset._viewer.wording import brief
from truthset_native import Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError

_MOST_FIELDS, _MOST_VALUES = 16, 100
_SAMPLES_PROBED = 2000
_SCALARS = ("bool", "date", "enum", "int", "str")


@dataclass(frozen=True)
class Value:
    """One value of a field, the SQL that picks it, and the rows that have it."""

    text: str
    condition: str
    rows: Ints


def facets_of(evaluation: Evaluation) -> dict[str, list[Value]]:
    """The values of each such field, by the field's name."""
    run, facets = run_of(evaluation)[0], {}
    probed = np.arange(0, len(evaluation), 1 + len(evaluation) // _SAMPLES_PROBED)
    for name, column in _with_their_fields(run.slicer.given()):
        few = column.take(probed)
        is_list = few.layout.kind in ("list", "tuple")
        items = few.items()[0] if is_list else few
        if items.layout.kind not in _SCALARS or len(set(map(repr, items))) > _MOST_VALUES:
            continue
        try:
            groups = run.slicer.by([name], None)
        except InputError:
            continue
        if 1 < len(groups) <= min(_MOST_VALUES, max(len(evaluation) // 2, 2)):
            facets[name] = [
                Value(_text(value), _condition(name, value, is_list), rows)
                for (value,), rows in groups
            ]
        if len(facets) == _MOST_FIELDS:
            break
    return facets


def _with_their_fields(named: Iterable[tuple[str, Column]]) -> Iterator[tuple[str, Column]]:
    for name, column in named:
        if column.layout.kind in ("object", "record"):
            inner = column.fields().items()
            yield from _with_their_fields(
                (f"{name}.{as_name(own)}", one) for own, one in inner if own
            )
        elif name != "test_cases":  # They have a table of their own.
            yield name, column


def _text(value: Any) -> str:
    return "(none)" if value is None else brief(value) or "(empty)"


def _condition(name: str, value: Any, is_list: bool) -> str:
    if value is None and is_list:
        return f"(coalesce(len({name}), 0) = 0 OR list_count({name}) < len({name}))"
    if value is None:
        return f"{name} IS NULL"
    written = literal(str(value)) if isinstance(value, str | datetime.date) else str(value).lower()
    # A text box drops line breaks, and SQL ends at a NUL.
    written = re.sub(r"[\0\r\n]", lambda found: f"' || chr({ord(found[0])}) || '", written)
    return f"list_contains({name}, {written})" if is_list else f"{name} = {written}"
