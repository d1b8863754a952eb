"""Reads the ways in which VOC files are extended to hold rotated boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from truthset._io.numbers import as_number
from truthset._tasks.detection.angles import checked_corners, corners_from_angles, corners_in
from truthset._tasks.detection.reading import Reading
from truthset_native import FloatGrid
from truthset_schemas.annotation import RotatedBox
from truthset_schemas.annotation.rotated import ORIENTED_BOX, ROTATED_BOX
from truthset_schemas.errors import InputError, shown

# As roLabelImg, DIOR-R, SSDD and converters of DOTA write them.
_BOXES = ("robndbox", "rotated_bndbox", "rbox", "bndbox[x3]", "bndbox[cx]")
_CORNERS = (
    ("1", "2", "3", "4"),
    ("0", "1", "2", "3"),
    ("_left_top", "_right_top", "_right_bottom", "_left_bottom"),
)
_CENTERED = ("cx", "cy", "w", "h", "angle")
_ANGLES = ("rotation", "bndbox/rotation", "bndbox/angle")
_DOUBTFUL_ANGLES = ("angle", "theta")  # Beside a `bndbox`, these may mean something else.
_CVAT_ANGLE = "attributes/*[name='rotation']/value"


def read_rotation(
    element: Any, upright: list[float], place: str, reading: Reading
) -> tuple[list[float], dict[str, Any]]:
    """Return an object's upright box, and the extras that hold its rotated one.

    `upright` is its `bndbox`, with NaN if it has none.
    """
    box = next((found for tag in _BOXES if (found := element.find(tag)) is not None), None)
    corners = None
    if box is not None and not all(map(math.isfinite, upright)):
        corners = _read_box(box, place, reading)
        points = corners.reshape(4, 2)
        upright = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]
    elif reading.ignore_rotation:
        return upright, {}
    elif box is not None and reading.angles:
        corners = _read_box(box, place, reading)
    elif (angle := _number(element, _CVAT_ANGLE)) % 180 > 0:
        reading.choose("rotation attribute", "CVAT's degrees, clockwise about the centre")
        corners = corners_in("degrees", _centered(upright, angle), lambda _: place)
    elif tag := _turning_tag(element, place, reading):
        if reading.units:
            turned = _centered(upright, _number(element, tag))
            corners = corners_from_angles(turned, lambda _: place, reading)
        elif tag in _ANGLES:
            return upright, {ORIENTED_BOX: "angle"}
        else:
            reading.leave_rotated(f"the <{tag}> in {place}")
    elif box is not None:
        reading.leave_rotated(f"the <{box.tag}> in {place}")
    if corners is None or reading.ignore_rotation:
        return upright, {}
    reading.found_rotated()
    return upright, {ROTATED_BOX: RotatedBox([(x, y) for x, y in corners.reshape(4, 2)])}


def _number(element: Any, path: str) -> float:
    return as_number(str(element.findtext(path) or "").strip())


def _turning_tag(element: Any, place: str, reading: Reading) -> str | None:
    """Return the first tag whose angle turns the `bndbox`, if there is one."""
    for tag in (*_ANGLES, *_DOUBTFUL_ANGLES):
        if not (text := str(element.findtext(tag) or "").strip()):
            continue
        if reading.units and not math.isfinite(as_number(text)):
            raise InputError(f"{place} has the {tag} {shown(text)}, which should be a number")
        if as_number(text) % 180 > 0:
            return tag
    return None


def _centered(upright: Sequence[float], angle: float) -> FloatGrid:
    left, top, right, bottom = upright
    return np.array([[(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, angle]])


def _read_box(box: Any, place: str, reading: Reading) -> FloatGrid:
    def numbers(tags: Sequence[str]) -> FloatGrid | None:
        has_all = all(box.find(tag) is not None for tag in tags)
        return np.array([[_number(box, tag) for tag in tags]]) if has_all else None

    for names in _CORNERS:
        if (corners := numbers([axis + name for name in names for axis in "xy"])) is not None:
            return checked_corners(corners, lambda _: place)
    if (centered := numbers(_CENTERED)) is None:
        raise InputError(
            f"{place} has a rotated box, <{box.tag}>, which needs {', '.join(_CENTERED)}, or else "
            "x1, y1, ..., x4, y4"
        )
    usual = "radians" if box.tag == "robndbox" else None
    return corners_from_angles(centered, lambda _: place, reading, usual)
