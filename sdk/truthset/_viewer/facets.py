"""Finds the fields with few distinct values, which the user can click to filter by."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.quoting import identifier
from truthset._viewer.formatting import format_value
from truthset.analysis._conditions import equality_sql
from truthset_native import Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError

_MAX_FIELDS, _MAX_VALUES = 16, 100
_SAMPLES_PROBED = 2000
_SCALARS = ("bool", "date", "enum", "int", "str")


@dataclass(frozen=True)
class FacetValue:
    """One value of a field, the SQL condition that selects it, and the rows that have it."""

    text: str
    condition: str
    rows: Ints


def find_facets(evaluation: Evaluation) -> dict[str, list[FacetValue]]:
    """Return the values of each such field, by field name."""
    run, facets, seen = run_of(evaluation)[0], {}, set()
    probed = np.arange(0, len(evaluation), 1 + len(evaluation) // _SAMPLES_PROBED)
    for name, column in _leaf_columns(run.slicer.given()):
        probe = column.take(probed)
        is_list = probe.layout.kind in ("list", "tuple")
        items = probe.items()[0] if is_list else probe
        if items.layout.kind not in _SCALARS or len(set(map(repr, items))) > _MAX_VALUES:
            continue
        try:
            groups = run.slicer.by([name], None)
        except InputError:
            continue
        if 1 < len(groups) <= min(_MAX_VALUES, max(len(evaluation) // 2, 2)):
            values = [_facet_value(name, value, is_list, rows) for (value,), rows in groups]
            # The ground truth may repeat a field of the sample.
            split = tuple((value.text, value.rows.tobytes()) for value in values)
            if split not in seen or not name.startswith("ground_truth."):
                facets[name] = values
            seen.add(split)
        if len(facets) == _MAX_FIELDS:
            break
    return facets


def _leaf_columns(columns: Iterable[tuple[str, Column]]) -> Iterator[tuple[str, Column]]:
    for name, column in columns:
        if column.layout.kind in ("object", "record"):
            inner = column.fields().items()
            yield from _leaf_columns(
                (f"{name}.{identifier(key)}", child) for key, child in inner if key
            )
        elif name != "test_cases":  # They have a table of their own.
            yield name, column


def _facet_value(name: str, value: Any, is_list: bool, rows: Ints) -> FacetValue:
    text = "(none)" if value is None else format_value(value) or "(empty)"
    return FacetValue(text, equality_sql(name, value, is_list), rows)
