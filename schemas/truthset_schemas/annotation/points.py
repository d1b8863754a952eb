"""Annotations made of points."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation.base import Annotation, Region
from truthset_schemas.data_object import OMIT_DEFAULT
from truthset_schemas.errors import InputError, shown
from truthset_schemas.scalars import Confidence, Finite, LabelText, Point, Point3D


@dataclass(frozen=True)
class Polygon(Region):
    """A closed outline of three or more (x, y) points."""

    _data_type = "ANNOTATION/POLYGON"
    points: list[Point]

    def __post_init__(self) -> None:
        if len(self.points) < 3:
            raise InputError(
                f"{type(self).__name__}.points cannot be {shown(self.points)}: "
                "a polygon needs at least 3 points"
            )


@dataclass(frozen=True)
class LabeledPolygon(Polygon):
    """A polygon with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredPolygon(Polygon):
    """A polygon with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledPolygon(Polygon):
    """A polygon with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class Keypoints(Region):
    """The (x, y) landmarks of one object, in the order of its skeleton.

    Attributes
    ----------
    visibility
        One number per point. In a ground truth, as in COCO, 0 is unlabelled, 1 hidden and 2
        visible. None means that all are labelled. In a prediction it is kept but not scored.
    """

    _data_type = "ANNOTATION/KEYPOINTS"
    points: list[Point]
    visibility: list[Finite] | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        if self.visibility is not None and len(self.visibility) != len(self.points):
            raise InputError(
                f"{type(self).__name__}.visibility cannot be {shown(self.visibility)}: "
                f"it takes one number for each of the {len(self.points)} points"
            )


@dataclass(frozen=True)
class LabeledKeypoints(Keypoints):
    """Keypoints with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredKeypoints(Keypoints):
    """Keypoints with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledKeypoints(Keypoints):
    """Keypoints with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class Polyline(Annotation):
    """An open line through (x, y) points."""

    _data_type = "ANNOTATION/POLYLINE"
    points: list[Point]


@dataclass(frozen=True)
class Keypoints3D(Annotation):
    """The (x, y, z) landmarks of one object."""

    _data_type = "ANNOTATION/KEYPOINTS_3D"
    points: list[Point3D]


@dataclass(frozen=True)
class Polyline3D(Annotation):
    """An open line through (x, y, z) points."""

    _data_type = "ANNOTATION/POLYLINE_3D"
    points: list[Point3D]
