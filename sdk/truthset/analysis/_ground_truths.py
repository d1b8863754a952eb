"""Compares the ground truths of two evaluations, whose classes may have changed in between."""

from __future__ import annotations

from typing import Any

import numpy as np

from truthset_native import Bools
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.fingerprint import fingerprint
from truthset_schemas.errors import listed
from truthset_schemas.evolution import ComparableObject, Comparer

# Fields that may differ between two copies of the same ground truth.
_IGNORED_FIELDS = frozenset(("id", "image_id", "locator", "metadata"))


def compare_ground_truths(before: Column, after: Column) -> tuple[Bools, list[str]]:
    """Return the mask of equal rows, and warnings about fields that only one side has."""
    is_same = np.ones(len(before), np.bool_)
    if not len(before) or fingerprint(before) == fingerprint(after):
        return is_same, []
    # Read rows as they were stored, without the defaults of fields that were added later.
    stored = (Column(side.array, side.layout.as_stored()) for side in (before, after))
    rows = zip(*stored, strict=True)
    unequal = {row: pair for row, pair in enumerate(rows) if pair[0] != pair[1]}
    comparer = Comparer((pair[side] for side in (1, 0) for pair in unequal.values()), fills=False)
    fields, unpaired_agree = _FieldComparer(), dict[int, bool]()
    for row, pair in unequal.items():
        fields.unpaired_agree = True
        is_same[row] = fields.agree(*map(comparer.comparable, pair), is_declared=False)
        unpaired_agree[row] = fields.unpaired_agree
    names = listed(fields.one_sided)
    note = f"only one side's ground truth has the field {names}, which is not compared"
    notes = [note] if fields.one_sided else []
    if all(unpaired_agree.values()):
        return is_same, notes
    # Unpaired fields whose values agree in some samples are assumed to have been renamed.
    outcome = "those were not compared, so a changed label there would look like a model change"
    if fields.ever_agreed:
        outcome = "those were assumed to be renamed, and their values were compared"
        is_same[list(unpaired_agree)] &= np.array(list(unpaired_agree.values()))
    renaming = (
        f"only the baseline's ground truth has the field {listed(fields.removed)}, and only the "
        f"candidate's {listed(fields.added)}: {outcome}. Declare a renamed field with "
        f"field(metadata={{'renamed_from': {next(iter(fields.removed))!r}}})"
    )
    return is_same, [*notes, renaming]


class _FieldComparer:
    """Compares ground truths field by field, and records the fields that only one side has.

    Attributes
    ----------
    removed, added
        The unpaired fields of objects that both have some, which may have been renamed.
    unpaired_agree, ever_agreed
        Whether their values have always been equal, and whether they ever have.
    one_sided
        The other unpaired fields, if they were not at their default.
    """

    def __init__(self) -> None:
        self.removed, self.added, self.one_sided = (dict[str, None]() for _ in range(3))
        self.unpaired_agree, self.ever_agreed = True, False

    def agree(self, first: Any, second: Any, *, is_declared: bool) -> bool:
        """Compare the fields that both have. Unpaired ones matter only in declared classes."""
        if isinstance(first, list) and isinstance(second, list):
            pairs = zip(first, second, strict=False)
            return len(first) == len(second) and all(
                self.agree(*pair, is_declared=is_declared) for pair in pairs
            )
        if not (isinstance(first, dict) and isinstance(second, dict)):
            return bool(first == second)
        old, new = (
            {key: a[key] for key in a if key not in b}
            for a, b in ((first, second), (second, first))
        )
        if isinstance(first, ComparableObject) and isinstance(second, ComparableObject):
            is_declared |= (first.defaults, second.defaults) != (None, None)
            if is_declared and not _IGNORED_FIELDS.issuperset(old | new):
                self._record_unpaired(old, new, (first.defaults or {}) | (second.defaults or {}))
        elif is_declared and old and new:
            return False  # A dict's keys are data too, such as class names.
        keys = sorted((first.keys() & second.keys()) - _IGNORED_FIELDS)
        return all(self.agree(first[key], second[key], is_declared=is_declared) for key in keys)

    def _record_unpaired(
        self, old: dict[str, Any], new: dict[str, Any], defaults: dict[str, Any]
    ) -> None:
        if old and new:
            self.removed |= dict.fromkeys(old)
            self.added |= dict.fromkeys(new)
            is_equal = _FieldComparer().agree(
                list(old.values()), list(new.values()), is_declared=False
            )
            self.unpaired_agree &= is_equal
            self.ever_agreed |= is_equal
        else:
            given = (old | new).items()
            self.one_sided |= {
                key: None for key, value in given if defaults.get(key, value) != value
            }
