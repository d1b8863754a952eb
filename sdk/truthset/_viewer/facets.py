"""Finds the fields to sort by, and those with few values, which the user can click to filter by."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.quoting import identifier
from truthset._viewer.formatting import format_value
from truthset._viewer.selection import Selection
from truthset.analysis._conditions import equality_sql
from truthset.analysis._metrics import run_results
from truthset_native import Bools, Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import SCALAR_FORMS
from truthset_schemas.errors import InputError

_MAX_FIELDS, _MAX_VALUES, _MAX_SORTABLE = 16, 100, 200
_MAX_LENGTH = 200  # Of a value, since every link on the page repeats the filter.
_SAMPLES_PROBED = 2000
_SCALARS = ("bool", "date", "enum", "int", "str")
_SORTABLE = {"enum", *SCALAR_FORMS} - {"none", "bytes"}


@dataclass(frozen=True)
class FacetValue:
    """One value of a field, the SQL condition that selects it, and the rows that have it."""

    text: str
    condition: str
    rows: Ints


@dataclass(frozen=True)
class Chip:
    """A value on a page. Its link leads to `query`, and unless it is chosen, to `count` samples."""

    text: str
    count: int
    query: str
    is_chosen: bool


def find_facets(evaluation: Evaluation) -> dict[str, list[FacetValue]]:
    """Return the values of each such field, by field name."""
    run, facets, seen = run_of(evaluation)[0], {}, set()
    for name, column in _leaf_columns(run.slicer.given()):
        probe = _probe(column)
        is_list = probe.layout.kind in ("list", "tuple")
        items = probe.items()[0] if is_list else probe
        if items.layout.kind not in _SCALARS or len(set(map(repr, items))) > _MAX_VALUES:
            continue
        try:
            groups = run.slicer.by([name], None)
        except InputError:
            continue
        if any(len(str(value)) > _MAX_LENGTH for (value,), _ in groups):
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


def chips_of(
    values: list[FacetValue], selection: Selection, rows_in: Callable[[Selection], Bools]
) -> list[Chip]:
    """Return a field's chips. `rows_in` gives the mask of the rows that a selection keeps.

    A click adds a value to the filter, or if no sample would be left, replaces the field's others.
    """
    conditions = selection.conditions
    chosen = {value.condition for value in values}.intersection(conditions)
    others = [condition for condition in conditions if condition not in chosen]
    inside = rows_in(selection)
    wider = rows_in(selection.with_conditions(others)) if chosen else inside
    chips = []
    for value in values:
        count, linked = int(inside[value.rows].sum()), [*conditions, value.condition]
        if is_chosen := value.condition in chosen:
            linked = [condition for condition in conditions if condition != value.condition]
        elif not count:
            count, linked = int(wider[value.rows].sum()), [*others, value.condition]
        if count or is_chosen:
            query = selection.with_conditions(linked).query()
            chips.append(Chip(value.text, count, query, is_chosen))
    return chips


def sortable_fields(evaluation: Evaluation) -> dict[str, Column]:
    """Return the fields of the samples, ground truths and inferences that hold one value each."""
    inferences = "inference", run_results(evaluation).batch.inferences
    columns = _leaf_columns([*run_of(evaluation)[0].slicer.given(), inferences])
    sortable = (pair for pair in columns if _probe(pair[1]).layout.kind in _SORTABLE)
    return dict(islice(sortable, _MAX_SORTABLE))


def _probe(column: Column) -> Column:
    return column.take(np.arange(0, len(column), 1 + len(column) // _SAMPLES_PROBED))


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
