"""Rotated boxes, which are held as their corners so that no angle has a unit or a direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from truthset_schemas.annotation.shapes import Polygon
from truthset_schemas.errors import InputError, shown
from truthset_schemas.scalars import Confidence, LabelText

R = TypeVar("R", bound="RotatedBox")

# Extras that readers set on a box that is not upright. The first is its `RotatedBox`. The second
# says that its mask's polygon has the "corners", or that it has an "angle" in unknown units.
ROTATED_BOX, ORIENTED_BOX = "rotated_box", "oriented_box"
CROSSING = "sides that cross each other: give the corners in order around the box"
# Radians are seldom wrapped exactly, but a number beyond two full turns is in degrees.
MAX_RADIANS = 4 * math.pi


def turned_corners(x: Any, y: Any, width: Any, height: Any, cos: Any, sin: Any) -> list[Any]:
    """Return x1, y1, ..., y4 of a rectangle that is turned from x towards y. Takes arrays too."""
    along, across = (width * cos / 2, width * sin / 2), (-height * sin / 2, height * cos / 2)
    return [
        center + first * along[axis] + second * across[axis]
        for first, second in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        for axis, center in enumerate((x, y))
    ]


def area_within(corners: Any) -> Any:
    """Return the area inside x1, y1, ..., y4, which may be arrays."""
    x1, y1, x2, y2, x3, y3, x4, y4 = corners
    return abs((x3 - x1) * (y4 - y2) - (y3 - y1) * (x4 - x2)) / 2


def sides_cross(corners: Any) -> Any:
    """Whether x1, y1, ..., y4 turn left twice and right twice, as a bow tie does. Takes arrays."""
    xs, ys = corners[0::2], corners[1::2]
    sides = [(xs[at] - xs[at - 1], ys[at] - ys[at - 1]) for at in range(4)]
    turns = [sides[at - 1][0] * dy - sides[at - 1][1] * dx for at, (dx, dy) in enumerate(sides)]
    noise = 1e-12 * sum(dx * dx + dy * dy for dx, dy in sides)  # A box may have no width.
    lefts, rights = sum(turn > noise for turn in turns), sum(turn < -noise for turn in turns)
    return (lefts == 2) & (rights == 2)


@dataclass(frozen=True)
class RotatedBox(Polygon):
    """A box at any angle: four (x, y) corners in pixels, in order around it, either way round.

    They need not make an exact rectangle. Raises `TruthsetError` if there are not four, or if two
    sides cross.

    Examples
    --------
    >>> RotatedBox([(1, 0), (3, 2), (2, 3), (0, 1)]).area
    4.0
    """

    _data_type = "ANNOTATION/ROTATED_BOX"

    def __post_init__(self) -> None:
        if len(self.points) != 4 or sides_cross(sum(self.points, ())):
            problem = f"it has {CROSSING}" if len(self.points) == 4 else "it takes four corners"
            raise InputError(
                f"{type(self).__name__}.points cannot be {shown(self.points)}: {problem}"
            )

    @classmethod
    def from_center(
        cls: type[R],
        center: Sequence[float],
        size: Sequence[float],
        *,
        degrees: float | None = None,
        radians: float | None = None,
        **fields: Any,
    ) -> R:
        """Return a box of a (width, height) that is turned clockwise about its (x, y) centre.

        Clockwise is as the image is seen, with y pointing down. `fields` are the class's others,
        such as `label`. Raises `TruthsetError` unless there is exactly one angle, or if the size is
        negative.

        Examples
        --------
        >>> box = LabeledRotatedBox.from_center((5, 5), (4, 2), degrees=90, label="ship")
        >>> [(round(x), round(y)) for x, y in box.points]
        [(6, 3), (6, 7), (4, 7), (4, 3)]
        """
        title, angles = f"{cls.__name__}.from_center", (degrees, radians)
        given = [angle for angle in angles if angle is not None]
        if len(given) != 1:
            raise InputError(f"{title} takes its angle as either degrees or radians")
        try:
            (x, y), (width, height), (angle,) = (map(float, part) for part in (center, size, given))
            is_valid = math.isfinite(angle) and min(width, height) >= 0
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(
                f"{title} cannot take {shown(center)}, {shown(size)} and {shown(given[0])}: it "
                "takes (x, y), a (width, height) from 0 up, and a finite angle"
            )
        angle = math.radians(angle) if radians is None else angle
        corners = turned_corners(x, y, width, height, math.cos(angle), math.sin(angle))
        return cls(list(zip(corners[::2], corners[1::2], strict=True)), **fields)

    @property
    def area(self) -> float:
        """The area inside the corners."""
        return float(area_within(sum(self.points, ())))


@dataclass(frozen=True)
class LabeledRotatedBox(RotatedBox):
    """A rotated box with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredRotatedBox(RotatedBox):
    """A rotated box with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledRotatedBox(RotatedBox):
    """A rotated box with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence
