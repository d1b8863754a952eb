"""Gives crowd and ignore flags back to boxes that an augmentation or a cache has copied."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._tasks.detection.boxes import Boxes
from truthset_native import Bools, Floats, Ints
from truthset_schemas.errors import counted, listed

_MARK_STEP = 2.0**-20  # Such scores are exact in 32 bits.


def _flags(boxes: Boxes) -> NDArray[np.bool_]:
    """A row of crowd and ignore for each box."""
    sides = [np.zeros(len(boxes), bool) if f is None else f for f in (boxes.crowd, boxes.ignore)]
    return np.column_stack(sides)


def marked_scores(boxes: Boxes) -> Floats | None:
    """Scores just below 1 that tell the boxes apart, if some are flagged and all have the score 1.

    An augmentation that drops and moves boxes passes on only their labels and scores.
    """
    if not _flags(boxes).any() or (boxes.scores is not None and (boxes.scores != 1).any()):
        return None
    return 1 - _MARK_STEP * np.arange(1, len(boxes) + 1)


def with_original_flags(
    before: Boxes, after: Boxes, marks: Floats | None = None
) -> tuple[Boxes, bool]:
    """Return `after` with the flags of the boxes that it came from, and whether that is certain.

    If no box has moved, each keeps everything. `marks` are the scores that `before` was given.
    """
    by_mark = np.zeros((len(after), len(before)), bool)
    if marks is not None and after.scores is not None:
        by_mark = _same(before, after, marks[:, None], after.scores[:, None], 0)
        after = replace(after, scores=np.where(np.isin(after.scores, marks), 1.0, after.scores))
    in_order = np.array_equal(before.numbers, after.numbers)
    if in_order and np.allclose(before.corners, after.corners, rtol=1e-6, atol=1e-6):
        return before, True
    is_resized, marked = len(after) != len(before), _only_candidates(by_mark)
    if after.crowd is not None and (is_resized or (marked is None and not in_order)):
        return after, True  # The tool has kept them in step itself.
    # With another number of boxes, what else it has cannot be left over from before.
    own = {name: part for name, part in vars(after).items() if is_resized and part is not None}
    in_place = _same(before, after, before.corners, after.corners)
    rows = _only_candidates(in_place)
    # Unless a flip has put each box in another's place.
    if rows is not None and (marked is None or is_resized or (rows == marked).all()):
        return replace(_take(before, rows), **own), True
    if marked is None:
        known = np.where(by_mark.any(axis=1, keepdims=True), by_mark, in_place)
        flags, is_certain = _inferred_flags(before, after, known)
    else:
        flags, is_certain = _flags(before)[marked], True
    after = replace(after, crowd=flags[:, 0], ignore=flags[:, 1])
    if in_order:  # Any that it has are those from before the move.
        return replace(after, areas=None, masks=None, keypoints=None), is_certain
    return replace(after, **own), is_certain


def lost_flags_warnings(ids: list[Any]) -> tuple[str, ...]:
    """The warning, if any, about the images whose flags were not certain."""
    message = (
        f"in {counted(len(ids), 'image')}, boxes were changed so that it is unclear which are "
        f"crowds or ignored, and those in doubt count as ordinary objects: {listed(ids)}. Keep "
        "each box's `crowd` and `ignore` in the changed target"
    )
    return (message,) if ids else ()


def lost_marks_warning(title: str) -> str:
    """The warning about an augmentation that kept none of the boxes with `marked_scores`."""
    return (
        f"the augmentation {title!r} left no box in any image that has a crowd or an ignored "
        "object. True scores there are just below 1, to tell the boxes apart: if it keeps boxes by "
        "their score, keep those from 0.9"
    )


def _same(before: Boxes, after: Boxes, old: Any, new: Any, tolerance: float = 1e-6) -> Bools:
    """For each box after and each before: whether they have the same class and these values."""
    close = np.isclose(new[:, None], old[None], rtol=tolerance, atol=100 * tolerance).all(axis=2)
    return np.asarray(close & (after.numbers[:, None] == before.numbers))


def _only_candidates(candidates: Bools) -> Ints | None:
    """Each row's column, if every row has just one."""
    return np.nonzero(candidates)[1] if (candidates.sum(axis=1) == 1).all() else None


def _inferred_flags(before: Boxes, after: Boxes, known: Bools) -> tuple[NDArray[Any], bool]:
    """Go by the order within a class that has kept its count, or else by `known` or by size."""
    old, new, is_certain = _flags(before), np.zeros((len(after), 2), bool), True
    sizes = [boxes.corners[:, 2:] - boxes.corners[:, :2] for boxes in (before, after)]
    same_size = _same(before, after, sizes[0], sizes[1])
    for number in np.unique(after.numbers):
        was, rows = before.numbers == number, np.flatnonzero(after.numbers == number)
        if was.sum() == len(rows):
            new[rows] = old[was]
            continue
        if not was.any():  # It may be a flagged box under another class.
            is_certain &= bool(np.isin(before.numbers[old.any(axis=1)], after.numbers).all())
            continue
        for row in rows:
            candidates = next(mask for mask in (known[row], same_size[row], was) if mask.any())
            flags = old[candidates]
            may_be_new = len(rows) > was.sum() and not same_size[row].any()
            if (flags == flags[0]).all() and not may_be_new:
                new[row] = flags[0]
            elif flags.any():
                is_certain = False
    return new, is_certain


def _take(boxes: Boxes, rows: Ints) -> Boxes:
    def take(values: Any) -> Any:
        return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]

    parts = {name: take(values) for name, values in vars(boxes).items() if values is not None}
    return Boxes(**parts)
