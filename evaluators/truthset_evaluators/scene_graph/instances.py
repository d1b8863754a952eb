"""Each predicted instance takes the true one of its class that it overlaps most."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.spans import Spans

# The overlaps in some cells, given the true instances in the order that the cells have them.
Overlaps = Callable[[Cells, Ints], Floats]


def best_matches(
    found: Ints, true: Ints, overlaps: Overlaps, threshold: float
) -> tuple[Ints, Floats]:
    """Each prediction's true instance of an equal key, or -1, and their overlap.

    Several may take the same one. Of equal overlaps, the first wins.
    """
    order, rows = np.argsort(true, kind="stable"), np.arange(len(found))
    first, stop = np.searchsorted(true[order], found), np.searchsorted(true[order], found, "right")
    offsets = arrays.offsets_of(stop - first)
    cells = Cells(np.stack([rows, rows + 1, first, stop, offsets[:-1]], axis=1), int(offsets[-1]))
    values, owners = overlaps(cells, order), arrays.owners_of(offsets)
    best, chosen = np.zeros(len(found)), np.full(len(found), len(true))
    np.maximum.at(best, owners, values)
    pairs = np.flatnonzero((values == best[owners]) & (values >= threshold))
    np.minimum.at(chosen, owners[pairs], order[(first - offsets[:-1])[owners[pairs]] + pairs])
    is_matched = chosen < len(true)
    return np.where(is_matched, chosen, -1), best * is_matched


def of_boxes(found: Floats, true: Floats) -> Overlaps:
    """Boxes are rows of left, top, right, bottom and area."""
    return lambda cells, order: cells.box_overlaps(
        found, true[order], np.zeros(len(true), np.bool_)
    )


def of_masks(found: Spans, true: Spans) -> Overlaps:
    """The masks of one image must be of one size."""

    def overlaps(cells: Cells, order: Ints) -> Floats:
        ordered = Spans(true.spans, true.starts[order], true.stops[order])
        return cells.mask_overlaps(found, ordered, np.zeros(len(order), np.bool_))

    return overlaps
