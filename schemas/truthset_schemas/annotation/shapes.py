"""Labels, boxes, polygons, keypoints and segments, and the base classes of all annotations."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from truthset_schemas.asset import check_order
from truthset_schemas.data_object import OMIT_DEFAULT, Extensible
from truthset_schemas.errors import InputError, shown
from truthset_schemas.scalars import Confidence, Finite, LabelText, NonNegative, Point, Point3D


@dataclass(frozen=True)
class Annotation(Extensible):
    """Base class of annotations. Unknown keyword arguments are kept in `extras`."""


@dataclass(frozen=True)
class Region(Annotation):
    """An annotation with a location, which can be matched by overlap.

    Attributes
    ----------
    crowd
        Whether it covers many objects. Any number of predictions may match it, and all of them are
        ignored.
    ignore
        Whether to count it neither as found nor as missed.
    """

    crowd: bool = field(default=False, kw_only=True, metadata=OMIT_DEFAULT)
    ignore: bool = field(default=False, kw_only=True, metadata=OMIT_DEFAULT)


@dataclass(frozen=True)
class Label(Annotation):
    """A class label for a whole sample."""

    _data_type = "ANNOTATION/LABEL"
    label: LabelText


@dataclass(frozen=True)
class ScoredLabel(Label):
    """A class label with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class CustomAnnotation(Annotation):
    """An annotation of a kind that truthset does not know. Its content goes in `extras`."""

    _data_type = "ANNOTATION/CUSTOM"
    kind: str


ClassificationLabel = Label
ScoredClassificationLabel = ScoredLabel


@dataclass(frozen=True)
class BoundingBox(Region):
    """An axis-aligned box. Corners are continuous (x, y) pixel coordinates, with y pointing down.

    Raises `TruthsetError` if a coordinate is not finite, or `bottom_right` is left of or above
    `top_left`.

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
    """A cuboid: its centre, its size along x, y and z, and its rotation about each axis.

    The frame is right-handed, with z pointing up, and rotations are in radians. So the last is the
    yaw, which turns the box from x towards y.
    """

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


@dataclass(frozen=True)
class TimeSegment(Region):
    """A span of a recording or a video, in seconds."""

    _data_type = "ANNOTATION/TIME_SEGMENT"
    start: Finite
    end: Finite

    def __post_init__(self) -> None:
        check_order(self, self.start, self.end)


@dataclass(frozen=True)
class LabeledTimeSegment(TimeSegment):
    """A span of time with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredTimeSegment(TimeSegment):
    """A span of time with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledTimeSegment(TimeSegment):
    """A span of time with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class TextSegment(Region):
    """The characters from `start` up to, but not including, `end` of a sample's text field."""

    _data_type = "ANNOTATION/TEXT_SEGMENT"
    text_field: str
    start: int
    end: int

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(
                f"{type(self).__name__}.start and .end cannot be {self.start} and {self.end}: "
                "they need 0 <= start < end"
            )


@dataclass(frozen=True)
class LabeledTextSegment(TextSegment):
    """A span of text with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredTextSegment(TextSegment):
    """A span of text with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledTextSegment(TextSegment):
    """A span of text with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence
