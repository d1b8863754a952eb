"""Boxes as Pascal VOC measures them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import numpy as np

from truthset_evaluators.detection.geometry import BoxGeometry, BoxSet
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.fields import Items
from truthset_native import FloatGrid, Ints
from truthset_schemas.errors import InputError

_LARGEST_FRACTION = 1.5  # A prediction may reach beyond its image.


class PixelBoxGeometry(BoxGeometry):
    """A box includes the pixels at both of its corners, so it is 1 wider and 1 higher."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(objects)
        if objects.all_sources is not None:
            _require_pixels(chain([objects.targets], objects.all_sources))

    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        return _grown(self._sources, sources), _grown(self._targets, targets)


def _require_pixels(sides: Iterable[Items]) -> None:
    place, has_fractions = None, False
    for items in filter(len, sides):
        ends = BoxSet(items).bottom_right
        if ends.max() > _LARGEST_FRACTION:
            return
        place, has_fractions = place or items.place(0), has_fractions or bool((ends % 1).any())
    if has_fractions:
        raise InputError(
            f"{place} and all other boxes seem to be in fractions of the image. These rules "
            "add 1 to each width and height, so that nearly any two would match: give pixels"
        )


def _grown(boxes: BoxSet, rows: Ints) -> FloatGrid:
    starts, ends = boxes.top_left[rows], boxes.bottom_right[rows] + 1
    return np.column_stack([starts, ends, (ends - starts).prod(axis=1)])
