"""Boxes as Pascal VOC measures them."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.geometry import BoxGeometry, BoxSet
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.matching.cells import Cells
from truthset_native import FloatGrid, Floats, Ints
from truthset_schemas.errors import InputError

_LARGEST_FRACTION = 1.5  # A prediction may reach beyond its image.


class PixelBoxGeometry(BoxGeometry):
    """A box includes the pixels at both of its corners, so it is 1 wider and 1 higher."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(objects)
        self._require_pixels(objects)

    def _require_pixels(self, objects: Objects) -> None:
        ends = np.concatenate([self._targets.bottom_right, self._sources.bottom_right])
        if ends.max(initial=0) <= _LARGEST_FRACTION and (ends % 1).any():
            place = (objects.targets if len(objects.targets) else objects.sources).place(0)
            raise InputError(
                f"{place} and all other boxes seem to be in fractions of the image. These rules "
                "add 1 to each width and height, so that nearly any two would match: give pixels"
            )

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        predicted, true = _grown(self._sources, sources), _grown(self._targets, targets)
        return cells.box_overlaps(predicted, true, self._crowd[targets])


def _grown(boxes: BoxSet, rows: Ints) -> FloatGrid:
    starts, ends = boxes.top_left[rows], boxes.bottom_right[rows] + 1
    return np.column_stack([starts, ends, (ends - starts).prod(axis=1)])
