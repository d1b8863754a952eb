"""Box geometry."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.geometry import Geometry, stated_areas
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox, Mask, Polygon
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import MaskSet, extents, points_of


class BoxSet:
    """The boxes of some objects. An object with only a mask or a polygon gets its bounding box."""

    def __init__(self, items: Items) -> None:
        self.present: Bools = np.zeros(len(items), np.bool_)
        if (boxes := items.part(BoundingBox)) is not None:
            self._read(boxes)
        else:
            self.top_left, self.bottom_right, self.size = np.zeros((3, len(items), 2))
        if not self.present.all() and (polygons := items.part(Polygon)) is not None:
            points, offsets = polygons.fields()["points"].items()
            self._add(np.diff(offsets) > 0, extents(points_of(points), offsets))
        if not self.present.all() and (masks := items.part(Mask)) is not None:
            self._add(masks.fields()["size"].valid(), MaskSet.of(masks).measure()[1])

    def _read(self, boxes: Column) -> None:
        fields = boxes.fields()
        self.present = fields["top_left"].valid()
        self.top_left = points_of(fields["top_left"])
        self.bottom_right = points_of(fields["bottom_right"])
        stated = fields.get("stated_size")
        if stated is not None and stated.valid().all():
            self.size = points_of(stated)
            return
        self.size = self.bottom_right - self.top_left
        if stated is not None:
            self.size = np.where(stated.valid()[:, None], points_of(stated), self.size)

    def _add(self, has_shape: Bools, boxes: FloatGrid) -> None:
        new = (has_shape & ~self.present)[:, None]
        self.top_left = np.where(new, boxes[:, :2], self.top_left)
        self.size = np.where(new, boxes[:, 2:], self.size)
        self.bottom_right = np.where(new, self.top_left + self.size, self.bottom_right)
        self.present = self.present | has_shape

    def areas(self) -> Floats:
        """Return each box's width times its height."""
        return self.size[:, 0] * self.size[:, 1]

    def rows(self, rows: Ints) -> FloatGrid:
        """Return some boxes as rows of left, top, right, bottom and area."""
        corners = self.top_left.take(rows, axis=0), self.bottom_right.take(rows, axis=0)
        size = self.size.take(rows, axis=0)
        return np.column_stack([*corners, size[:, 0] * size[:, 1]])


class BoxGeometry(Geometry):
    """Overlap is the intersection over union of boxes."""

    def __init__(self, objects: Objects) -> None:
        self._crowd = objects.crowd
        self._sources, self._targets = BoxSet(objects.sources), BoxSet(objects.targets)
        for items, boxes in ((objects.sources, self._sources), (objects.targets, self._targets)):
            if not boxes.present.all():
                raise InputError(f"{items.place(int(boxes.present.argmin()))} has no box")
        self.source_areas, self.target_areas = stated_areas(
            objects, self._sources.areas, self._targets.areas
        )

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        predicted, true = self._sources.rows(sources), self._targets.rows(targets)
        return cells.box_overlaps(predicted, true, self._crowd[targets])
