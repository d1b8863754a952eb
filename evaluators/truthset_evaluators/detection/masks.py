"""The areas and overlaps of masks."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet, ShapeGeometry
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.ranking import run_offsets
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import corners_of
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints, in_threads
from truthset_schemas.annotation import Mask, Polygon
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted
from truthset_schemas.part_warnings import CountedWarning
from truthset_schemas.pixels.spans import (
    MAX_SIDE,
    MaskSet,
    Outlines,
    Spans,
    image_sizes,
    points_of,
)

_MASKS_AT_ONCE = 2000


class _Masks:
    """The masks of the sources or the targets, with polygons to fill for objects that have none."""

    def __init__(self, items: Items) -> None:
        self.items = items
        column = items.part(Mask)
        self.masks = None if column is None else MaskSet.of(column)
        self.sizes = np.zeros((len(items), 2), np.int64) if self.masks is None else self.masks.sizes
        self.has_mask: Bools = self.sizes[:, 0] > 0
        self.missing = ~self.has_mask
        self._outlines: list[Outlines] = []
        if (polygons := items.part(Polygon)) is not None:
            points, offsets = polygons.fields()["points"].items()
            present = self.missing & (np.diff(offsets) > 0)
            kept = np.repeat(present, np.diff(offsets))
            self._add(present, points_of(points)[kept], np.diff(offsets)[present])

    def _add(self, present: Bools, points: Floats, lengths: Ints) -> None:
        offsets = arrays.offsets_of(lengths)
        self._outlines.append(Outlines(points, offsets, arrays.offsets_of(present)))
        self.missing = self.missing & ~present

    def add_rectangles(self) -> int:
        """Use the box of each object that has no mask. Return the number of such objects."""
        boxes = BoxSet(self.items)
        present = self.missing & boxes.present
        corners = np.hstack([boxes.top_left[present], boxes.bottom_right[present]])
        points = corners.take([0, 1, 0, 3, 2, 3, 2, 1], axis=1).reshape(-1, 2)
        self._add(present, points, np.full(len(corners), 4))
        return len(corners)

    def spans(self, rows: Ints, canvases: IntGrid) -> Spans:
        """Return the pixels of some objects. `canvases` has each sample's (height, width)."""
        sizes = canvases[self.items.samples[rows]]
        layers = [] if self.masks is None else [self.masks.spans(rows)]
        layers += [outlines.fill(rows, sizes) for outlines in self._outlines]
        spans = layers.pop()
        for layer in layers:
            spans = spans.filled_from(layer)
        return spans

    def extents(self, rows: Ints, canvases: IntGrid) -> FloatGrid:
        """Return the left, top, right and bottom of some objects' pixels."""
        boxes = (
            self.spans(part, canvases).boxes(canvases[self.items.samples[part]])
            for part in _in_parts(rows)
        )
        return corners_of(np.concatenate(list(boxes)))

    def areas(self, canvases: IntGrid) -> Ints:
        """Return each object's number of pixels."""
        parts = _in_parts(np.arange(len(self.items)))
        areas = in_threads(lambda rows: self.spans(rows, canvases).areas(), parts)
        return np.concatenate([np.zeros(0, np.int64), *areas])


def _in_parts(rows: Ints) -> list[Ints]:
    return [rows[start : start + _MASKS_AT_ONCE] for start in range(0, len(rows), _MASKS_AT_ONCE)]


def _boxes_as_masks(count: int) -> str:
    return f"the box stands in for the missing mask of {counted(count, 'prediction')}"


class MaskGeometry(ShapeGeometry):
    """Overlap is the intersection over union of pixels."""

    pairs_per_job = 16_000

    def __init__(self, objects: Objects, samples: Column) -> None:
        self._crowd = objects.crowd
        sources = self._sources = _Masks(objects.sources)
        targets = self._targets = _Masks(objects.targets)
        boxes = sources.add_rectangles() if sources.missing.any() else 0
        for side in (targets, sources):
            if side.missing.any():
                raise InputError(
                    f"{side.items.place(int(side.missing.argmax()))} has no mask: its segmentation "
                    f"is absent or empty ({counted(int(side.missing.sum()), 'object')} in all). "
                    "Give it one, or score boxes"
                )
        if boxes:
            objects.warnings.append(CountedWarning("boxes as masks", boxes, _boxes_as_masks))
        self._canvases = canvases = self._find_canvases(samples)
        self._set_areas(objects, lambda: sources.areas(canvases), lambda: targets.areas(canvases))

    def _find_canvases(self, samples: Column) -> IntGrid:
        """Return each sample's size: its masks', else its `height` and `width`, else unlimited."""
        stated = image_sizes(samples)
        canvases = np.where((stated > 0) & (stated < MAX_SIDE), stated, MAX_SIDE)
        for side in (self._sources, self._targets):
            rows = np.flatnonzero(side.has_mask)
            firsts = rows[run_offsets(side.items.samples[rows])[:-1]]
            canvases[side.items.samples[firsts]] = side.sizes[firsts]
        for side in (self._targets, self._sources):
            expected = canvases.take(side.items.samples, axis=0)
            differs = side.sizes != expected
            mismatched = side.has_mask & (differs[:, 0] | differs[:, 1])
            if mismatched.any():
                row = int(mismatched.argmax())
                raise InputError(
                    f"{side.items.place(row)} has a mask of size {side.sizes[row].tolist()}, but "
                    f"another mask of that sample has {expected[row].tolist()}. Sizes are "
                    "[height, width]: resize masks to the image's"
                )
        return canvases

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Floats:
        predicted = self._sources.spans(sources, self._canvases)
        true = self._targets.spans(targets, self._canvases)
        return cells.mask_overlaps(predicted, true, self._crowd[targets], minimum)

    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        canvases = self._canvases
        return self._sources.extents(sources, canvases), self._targets.extents(targets, canvases)
