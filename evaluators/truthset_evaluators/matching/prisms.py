"""Rotated boxes and 3D boxes as arrays. Both are upright prisms with four sides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.prism_kernels import prism_overlaps
from truthset_native import Bools, FloatGrid, Floats, Ints, in_threads
from truthset_schemas.annotation import BoundingBox3D
from truthset_schemas.annotation.rotated import MAX_RADIANS, area_within, turned_corners
from truthset_schemas.errors import InputError, shown

_ROWS_AT_ONCE = 8192  # The temporary arrays then stay in the processor's cache.
_LEVEL = 1e-9  # Radians of pitch or roll that are only the rounding of a quaternion's conversion.


def rectangles(centers: FloatGrid, sizes: FloatGrid, radians: Floats) -> FloatGrid:
    """Return rows of x1, y1, ..., y4, for rectangles that are turned from x towards y."""
    corners = np.empty((len(radians), 8))

    def fill(start: int) -> None:
        rows = slice(start, start + _ROWS_AT_ONCE)
        (x, y), (width, height), angles = centers[rows].T, sizes[rows].T, radians[rows]
        corners[rows].T[:] = turned_corners(x, y, width, height, np.cos(angles), np.sin(angles))

    in_threads(fill, range(0, len(corners), _ROWS_AT_ONCE))
    return corners


@dataclass(frozen=True)
class Prisms:
    """Rows of x1, y1, ..., y4, and rows of bottom, top and volume. A flat box has a height of 1."""

    corners: FloatGrid
    solids: FloatGrid

    @classmethod
    def flat(cls, corners: FloatGrid) -> Prisms:
        """Return quadrilaterals whose sides do not cross."""
        solids = np.zeros((len(corners), 3))
        solids[:, 1], solids[:, 2] = 1, area_within(corners.T)
        return cls(corners, solids)

    @classmethod
    def cuboids(
        cls, centers: FloatGrid, sizes: FloatGrid, angles: FloatGrid, place: Callable[[int], str]
    ) -> Prisms:
        """Return 3D boxes, which may be turned only about z. `place` names a row in an error."""
        for is_refused, problem in (
            (
                (np.abs(angles[:, :2]) > _LEVEL).any(axis=1),
                "IoU is for boxes that are turned only about z, which points up. Convert from a "
                "camera's frame, or set pitch and roll to 0 to score the boxes level",
            ),
            (np.abs(angles[:, 2]) > MAX_RADIANS, "they seem to be degrees, and must be radians"),
        ):
            if is_refused.any():
                row = int(is_refused.argmax())
                rotations = tuple(angles[row].tolist())
                raise InputError(f"{place(row)} has the rotations {rotations}: {problem}")
        levels = centers[:, 2] - sizes[:, 2] / 2, centers[:, 2] + sizes[:, 2] / 2
        corners = rectangles(centers[:, :2], sizes[:, :2], angles[:, 2])
        return cls(corners, np.column_stack([*levels, sizes.prod(axis=1)]))

    @classmethod
    def of(cls, boxes: Sequence[Any]) -> Prisms:
        """Return some `RotatedBox` objects, or some `BoundingBox3D` objects."""
        if not isinstance(boxes[0], BoundingBox3D):
            return cls.flat(np.reshape([box.points for box in boxes], (-1, 8)))
        parts = np.array([(box.center, box.dimensions, box.rotations) for box in boxes])
        return cls.cuboids(parts[:, 0], parts[:, 1], parts[:, 2], lambda row: shown(boxes[row]))

    @property
    def sizes(self) -> Floats:
        """Each one's volume, or its area if it is flat."""
        return self.solids[:, 2]

    def extents(self) -> FloatGrid:
        """Return the upright rectangle around each one, as left, top, right and bottom."""
        points = self.corners.reshape(-1, 4, 2)
        return np.hstack([points.min(axis=1), points.max(axis=1)])

    def take(self, rows: Ints) -> Prisms:
        """Select rows by index."""
        return Prisms(self.corners.take(rows, axis=0), self.solids.take(rows, axis=0))

    def overlaps(self, targets: Prisms, cells: Cells, crowd: Bools) -> Floats:
        """Return the IoU of every pair in the cells, whose sources these are."""
        blocks = np.empty(cells.pairs)
        prism_overlaps(
            cells.table, self.corners, self.solids, targets.corners, targets.solids, crowd, blocks
        )
        return blocks
