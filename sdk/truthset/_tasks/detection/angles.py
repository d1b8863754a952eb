"""Turns boxes that have an angle into corners, in the units that their format or the user gives."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from truthset._io.limits import MAX_COORDINATE
from truthset._tasks.detection.reading import DECLARE_ANGLES, Reading
from truthset_evaluators.matching.prisms import rectangles
from truthset_native import Bools, FloatGrid
from truthset_schemas.annotation import RotatedBox
from truthset_schemas.annotation.rotated import CROSSING, MAX_RADIANS, sides_cross
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError

Place = Callable[[int], str]


def require(is_valid: Bools, place: Place, problem: str) -> None:
    """Raise an error for the first row that is not valid."""
    if not is_valid.all():
        raise InputError(f"{place(int(is_valid.argmin()))} has {problem}")


def checked_corners(corners: FloatGrid, place: Place) -> FloatGrid:
    """Return rows of x1, y1, ..., y4, having refused any that is not a quadrilateral."""
    _require_finite(corners, place)
    require(~sides_cross(corners.T.copy()), place, CROSSING)
    return corners


def corners_from_angles(
    boxes: FloatGrid, place: Place, reading: Reading, usual: str | None = None
) -> FloatGrid:
    """Convert rows of a centre, a size and an angle. `usual` is the format's units, if known."""
    units = reading.units or usual
    if units is None:
        raise InputError(f"{place(0)} is an oriented box, in unknown units. {DECLARE_ANGLES}")
    direction = "counterclockwise" if units.endswith("ccw") else "clockwise"
    value = f"{units.partition('-')[0]}, {direction} about the centre"
    reading.choose("angles", value, "--angles", assumed=not reading.units)
    if units.startswith("radians"):
        too_large = f"an angle that is too large to be radians. {DECLARE_ANGLES}"
        require(~(np.abs(boxes[:, 4]) > MAX_RADIANS), place, too_large)
    elif usual:  # The option may have been meant for the other side's files.
        reading.largest_degrees = max(reading.largest_degrees, np.abs(boxes[:, 4]).max())
    return corners_in(units, boxes, place)


def corners_in(units: str, boxes: FloatGrid, place: Place) -> FloatGrid:
    """Convert rows of a centre, a size and an angle in some units."""
    _require_finite(boxes, place)
    require(np.minimum(boxes[:, 2], boxes[:, 3]) >= 0, place, "a negative width or height")
    scale = (math.pi / 180 if "degrees" in units else 1) * (-1 if "ccw" in units else 1)
    return rectangles(boxes[:, :2], boxes[:, 2:4], boxes[:, 4] * scale)


def _require_finite(rows: FloatGrid, place: Place) -> None:
    if not (rows.max(initial=0) < MAX_COORDINATE and rows.min(initial=0) > -MAX_COORDINATE):
        is_finite = np.abs(rows).max(axis=1) < MAX_COORDINATE
        require(is_finite, place, "a rotated box that needs a finite number for each of its parts")


def upright_around(corners: FloatGrid) -> FloatGrid:
    """Return the left, top, right and bottom of each quadrilateral."""
    ends = [
        end(end(corners[:, at], corners[:, at + 2]), end(corners[:, at + 4], corners[:, at + 6]))
        for end in (np.minimum, np.maximum)
        for at in (0, 1)
    ]
    return np.column_stack(ends)


def rotated_boxes(corners: FloatGrid, present: Bools) -> Column:
    """Return a column of `RotatedBox`, with None in the rows that are not `present`."""
    points = build.pairs((corners if present.all() else corners[present]).reshape(-1, 2))
    outlines = build.lists(points, arrays.offsets_of(4 * present), present)
    return build.objects(RotatedBox, {"points": outlines}, present)
