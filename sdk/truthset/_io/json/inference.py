"""Infers column types for JSON values."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from truthset._io.json.kernels import ARRAY, FALSE, FLOAT, INT, NULL, OBJECT, STRING, TRUE
from truthset._io.json.values import Members, TooManyKeysError, Values
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.plain import INT_LIMIT, plain


def typed_column(values: Values) -> Column:
    """Convert values to a column of the type that fits them.

    Null, NaN and an empty string among numbers become None. An integer beyond 64 bits becomes text.
    """
    blank = values.is_blank()
    if blank.any() and set() < set(values.kinds[~blank].tolist()) - {NULL} <= {INT, FLOAT}:
        values = values.only(~blank)
    kinds = values.kinds
    valid = kinds != NULL
    present = set(np.flatnonzero(np.bincount(kinds)).tolist()) - {NULL}
    if not present:
        return build.nulls(len(values))
    if present <= {TRUE, FALSE}:
        return build.numbers(kinds == TRUE, valid)
    if present == {STRING}:
        return Column(values.strings(), build.TEXT)
    if present <= {INT, FLOAT}:
        payloads = values.payloads()
        if present == {INT}:
            return build.numbers(payloads, valid)
        if (np.abs(payloads[kinds == INT]) <= 2**53).all():
            return build.numbers(values.floats()[0])
    if present == {ARRAY}:
        elements, offsets = values.elements()
        return build.lists(typed_column(elements), offsets, valid)
    if present == {OBJECT}:
        try:
            members = values.members()
        except TooManyKeysError:
            pass
        else:
            return build.struct("record", remaining_fields(members), len(values), valid)
    return Column.of([plain(_stringify_big_ints(values.value(row))) for row in range(len(values))])


def remaining_fields(members: Members, known: Collection[str] = ()) -> dict[str, Column]:
    """A column for each key that is not in `known`."""
    return {name: typed_column(members[name]) for name in members.names if name not in known}


def remaining_keys(members: Members, known: Collection[str]) -> Column:
    """A dict for each object, holding the keys that are not in `known`."""
    return build.records(remaining_fields(members, known), len(members))


def _stringify_big_ints(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_stringify_big_ints, value))
    if isinstance(value, dict):
        return {key: _stringify_big_ints(item) for key, item in value.items()}
    return str(value) if isinstance(value, int) and abs(value) >= INT_LIMIT else value
