"""Boxes, in two and three dimensions."""

from __future__ import annotations

import math
from dataclasses import dataclass

from truthset_schemas.annotation.base import Region
from truthset_schemas.errors import InputError
from truthset_schemas.scalars import Confidence, LabelText, NonNegative, Point, Point3D


@dataclass(frozen=True)
class BoundingBox(Region):
    """An axis-aligned box. Corners are continuous (x, y) pixel coordinates, with y pointing down.

    Raises
    ------
    TruthsetError
        If a coordinate is not finite, or `bottom_right` is left of or above `top_left`.

    Examples
    --------
    >>> BoundingBox((0, 0), (4, 2)).area
    8.0
    """

    _data_type = "ANNOTATION/BOUNDING_BOX"
    _derived = ("width", "height", "area", "aspect_ratio")
    top_left: Point
    bottom_right: Point

    def __post_init__(self) -> None:
        left, top = self.top_left
        right, bottom = self.bottom_right
        if right < left or bottom < top:
            raise InputError(
                f"{type(self).__name__}.bottom_right cannot be {self.bottom_right}: "
                f"it is left of or above top_left, {self.top_left}"
            )

    @property
    def width(self) -> float:
        """The extent along x."""
        return self.bottom_right[0] - self.top_left[0]

    @property
    def height(self) -> float:
        """The extent along y."""
        return self.bottom_right[1] - self.top_left[1]

    @property
    def area(self) -> float:
        """Width times height."""
        return self.width * self.height

    @property
    def aspect_ratio(self) -> float:
        """Width over height, or 0 for a box with no height, as in Kolena's JSON form."""
        return self.width / self.height if self.height else 0.0


@dataclass(frozen=True)
class LabeledBoundingBox(BoundingBox):
    """A box with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredBoundingBox(BoundingBox):
    """A box with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledBoundingBox(BoundingBox):
    """A box with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class BoundingBox3D(Region):
    """A cuboid: its centre, its size along x, y and z, and its rotation about each axis."""

    _data_type = "ANNOTATION/BOUNDING_BOX_3D"
    _derived = ("volume",)
    center: Point3D
    dimensions: tuple[NonNegative, NonNegative, NonNegative]
    rotations: Point3D

    @property
    def volume(self) -> float:
        """The product of the dimensions."""
        return math.prod(self.dimensions)


@dataclass(frozen=True)
class LabeledBoundingBox3D(BoundingBox3D):
    """A cuboid with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredBoundingBox3D(BoundingBox3D):
    """A cuboid with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledBoundingBox3D(BoundingBox3D):
    """A cuboid with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence
