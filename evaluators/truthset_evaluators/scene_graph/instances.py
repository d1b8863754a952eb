"""Matches each predicted instance to the true instance of its class with the highest IoU."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.matching.cells import Cells
from truthset_native import FloatGrid, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.spans import Spans

# Boxes, as rows of left, top, right, bottom and area, or masks of one size in each image.
Regions = TypeVar("Regions", FloatGrid, Spans)


def best_matches(
    predicted_keys: Ints, true_keys: Ints, predicted: Regions, true: Regions, threshold: float
) -> tuple[Ints, Floats]:
    """Return the true instance of each prediction, or -1, and their IoU.

    An instance's key identifies its class and its image. Several predictions can take the same true
    instance, the first one wins ties, and the threshold is inclusive.
    """
    order, rows = np.argsort(true_keys, kind="stable"), np.arange(len(predicted_keys))
    sorted_keys, crowd = true_keys[order], np.zeros(len(order), np.bool_)
    first = np.searchsorted(sorted_keys, predicted_keys)
    stop = np.searchsorted(sorted_keys, predicted_keys, "right")
    offsets = arrays.offsets_of(stop - first)
    # Each prediction is a cell, whose targets are the true instances with the same key.
    cells = Cells(np.stack([rows, rows + 1, first, stop, offsets[:-1]], axis=1), int(offsets[-1]))
    if isinstance(predicted, Spans) and isinstance(true, Spans):
        ordered = Spans(true.spans, true.starts[order], true.stops[order])
        ious = cells.mask_overlaps(predicted, ordered, crowd)
    else:
        ious = cells.box_overlaps(predicted, true[order], crowd)
    close = np.flatnonzero(ious >= threshold)
    best = sparse.best(np.repeat(rows, stop - first)[close], ious[close], len(rows))
    matched, pairs = best >= 0, close[best[best >= 0]]
    chosen, best_ious = np.full(len(rows), -1), np.zeros(len(rows))
    chosen[matched] = order[(first - offsets[:-1])[matched] + pairs]
    best_ious[matched] = ious[pairs]
    return chosen, best_ious
