"""Gives JSON values of no declared type the column type that fits them."""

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
    """Null, NaN and a blank among numbers become None. An integer too wide for 64 bits, text."""
    blank = values.is_blank()
    if blank.any() and set(values.kinds[~blank].tolist()) - {NULL} in (
        {INT},
        {FLOAT},
        {INT, FLOAT},
    ):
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
            return build.struct("record", _typed_fields(members, ()), len(values), valid)
    return Column.of([plain(_narrowed(values.value(row))) for row in range(len(values))])


def remaining_keys(members: Members, known: Collection[str]) -> Column:
    """A dict for each object, of the keys that are not known."""
    return build.records(_typed_fields(members, known), len(members))


def _typed_fields(members: Members, known: Collection[str]) -> dict[str, Column]:
    return {name: typed_column(members[name]) for name in members.names if name not in known}


def _narrowed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_narrowed, value))
    if isinstance(value, dict):
        return {key: _narrowed(item) for key, item in value.items()}
    return str(value) if isinstance(value, int) and abs(value) >= INT_LIMIT else value
