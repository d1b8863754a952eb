"""Pairs the entries of two files by id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.native import Ints


def require_distinct(ids: Sequence[str], source: str) -> None:
    """Refuse ids that repeat."""
    if len(set(ids)) < len(ids):
        repeated = [one for one, uses in Counter(ids).items() if uses > 1]
        raise InputError(
            f"{source}: it has {counted(len(repeated), 'id')} more than once: {listed(repeated)}"
        )


def rows_by_id(
    ids: Sequence[str], wanted: Sequence[str], source: str, other: str, noun: str
) -> Ints:
    """The position in `ids` of each wanted id. The two must have the same ones."""
    if ids == wanted:
        return np.arange(len(ids))
    require_distinct(ids, source)
    positions = {one: position for position, one in enumerate(ids)}
    rows = np.array([positions.pop(one, -1) for one in wanted], np.int64)
    faults = []
    if missing := [wanted[row] for row in np.flatnonzero(rows < 0).tolist()]:
        faults.append(
            f"it has no {noun} for {counted(len(missing), 'sample')} of {other}: {listed(missing)}"
        )
    if positions:
        faults.append(
            f"it has {counted(len(positions), 'id')} that {other} lacks: {listed(positions)}"
        )
    if faults:
        raise InputError(f"{source}: {'; and '.join(faults)}")
    return rows
