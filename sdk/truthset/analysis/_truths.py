"""Whether two evaluations have the same ground truth, though its classes may differ."""

from __future__ import annotations

from typing import Any

import numpy as np

from truthset_native import Bools
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.fingerprint import fingerprint
from truthset_schemas.errors import listed
from truthset_schemas.evolution import Comparer, Fields

# What differs between two copies of the same ground truth.
_BOOKKEEPING = frozenset(("id", "image_id", "locator", "metadata"))


def same_truths(before: Column, after: Column) -> tuple[Bools, list[str]]:
    """Which rows say the same, and warnings of the fields that only one side has."""
    is_same = np.ones(len(before), np.bool_)
    if not len(before) or fingerprint(before) == fingerprint(after):
        return is_same, []
    # A default that a class has gained since is nothing that the old rows stated.
    rows = zip(*(Column(one.array, one.layout.as_stored()) for one in (before, after)), strict=True)
    unequal = {row: pair for row, pair in enumerate(rows) if pair[0] != pair[1]}
    comparer = Comparer((pair[side] for side in (1, 0) for pair in unequal.values()), fills=False)
    walk, rest_agrees = _Walk(), dict[int, bool]()
    for row, pair in unequal.items():
        walk.rest_agrees = True
        is_same[row] = walk.agree(*map(comparer.comparable, pair), is_users=False)
        rest_agrees[row] = walk.rest_agrees
    notes = [
        f"only one side's ground truth has the field {listed(walk.filled)}, which is not compared"
    ] * bool(walk.filled)
    if all(rest_agrees.values()):
        return is_same, notes
    # Values that agree in some samples are of a renamed field. If they never do, nothing is known.
    outcome = "those were not compared, so a change of label there would pass for the model's"
    if walk.has_agreed:
        outcome = "those were taken for the same under new names, and their values compared"
        is_same[list(rest_agrees)] &= np.array(list(rest_agrees.values()))
    renaming = (
        f"only the baseline's ground truth has the field {listed(walk.gone)}, and only the "
        f"candidate's {listed(walk.added)}: {outcome}. Declare a renamed field with "
        f"field(metadata={{'renamed_from': {next(iter(walk.gone))!r}}})"
    )
    return is_same, [*notes, renaming]


class _Walk:
    """Compares ground truths in comparable form, and notes the fields that it cannot pair.

    Attributes
    ----------
    gone, added
        The fields that two objects each had alone.
    rest_agrees, has_agreed
        Whether their values have always been equal, and whether they ever have.
    filled
        The fields that only one object had, and that were not at their default.
    """

    def __init__(self) -> None:
        self.gone, self.added, self.filled = (dict[str, None]() for _ in range(3))
        self.rest_agrees, self.has_agreed = True, False

    def agree(self, one: Any, other: Any, *, is_users: bool) -> bool:
        """Whether two values are equal in all that both state. Files' own types differ freely."""
        if isinstance(one, list) and isinstance(other, list):
            pairs = zip(one, other, strict=False)
            return len(one) == len(other) and all(
                self.agree(*pair, is_users=is_users) for pair in pairs
            )
        if not (isinstance(one, dict) and isinstance(other, dict)):
            return bool(one == other)
        old, new = (
            {key: a[key] for key in a if key not in b} for a, b in ((one, other), (other, one))
        )
        if isinstance(one, Fields) and isinstance(other, Fields):
            is_users |= (one.defaults, other.defaults) != (None, None)
            if is_users and not _BOOKKEEPING.issuperset(old | new):
                self._note(old, new, (one.defaults or {}) | (other.defaults or {}))
        elif is_users and old and new:
            return False  # A dict's keys are values too, such as the names of classes.
        keys = sorted((one.keys() & other.keys()) - _BOOKKEEPING)
        return all(self.agree(one[key], other[key], is_users=is_users) for key in keys)

    def _note(self, old: dict[str, Any], new: dict[str, Any], defaults: dict[str, Any]) -> None:
        if old and new:
            self.gone |= dict.fromkeys(old)
            self.added |= dict.fromkeys(new)
            is_kept = _Walk().agree(list(old.values()), list(new.values()), is_users=False)
            self.rest_agrees &= is_kept
            self.has_agreed |= is_kept
        else:
            stated = (old | new).items()
            self.filled |= {key: None for key, value in stated if defaults.get(key, value) != value}
