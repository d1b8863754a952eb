"""Matches each predicted instance to the true instance of its class with the highest IoU.

An instance's key identifies its class and its image. Several predictions can take the same true
instance, the first one wins ties, and the threshold is inclusive. Both functions return the true
instance of each prediction, or -1, and their IoU.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.spans import Spans


def match_by_box(
    predicted_keys: Ints, true_keys: Ints, predicted: Floats, true: Floats, threshold: float
) -> tuple[Ints, Floats]:
    """Boxes are rows of left, top, right, bottom and area."""

    def ious(cells: Cells, order: Ints, crowd: Bools) -> Floats:
        return cells.box_overlaps(predicted, true[order], crowd)

    return _match(predicted_keys, true_keys, ious, threshold)


def match_by_mask(
    predicted_keys: Ints, true_keys: Ints, predicted: Spans, true: Spans, threshold: float
) -> tuple[Ints, Floats]:
    """The masks of an image must have the same size."""

    def ious(cells: Cells, order: Ints, crowd: Bools) -> Floats:
        ordered = Spans(true.spans, true.starts[order], true.stops[order])
        return cells.mask_overlaps(predicted, ordered, crowd)

    return _match(predicted_keys, true_keys, ious, threshold)


def _match(
    predicted: Ints, true: Ints, compute: Callable[[Cells, Ints, Bools], Floats], threshold: float
) -> tuple[Ints, Floats]:
    """Each prediction is a cell, whose targets are the true instances with the same key."""
    order, rows = np.argsort(true, kind="stable"), np.arange(len(predicted))
    sorted_keys = true[order]
    first = np.searchsorted(sorted_keys, predicted)
    stop = np.searchsorted(sorted_keys, predicted, "right")
    offsets = arrays.offsets_of(stop - first)
    cells = Cells(np.stack([rows, rows + 1, first, stop, offsets[:-1]], axis=1), int(offsets[-1]))
    ious = compute(cells, order, np.zeros(len(true), np.bool_))
    best = sparse.best(arrays.owners_of(offsets), ious, len(rows))
    rows = rows[best >= 0]
    rows = rows[ious[best[rows]] >= threshold]
    chosen, best_ious = np.full(len(predicted), -1), np.zeros(len(predicted))
    chosen[rows], best_ious[rows] = order[(first - offsets[:-1] + best)[rows]], ious[best[rows]]
    return chosen, best_ious
