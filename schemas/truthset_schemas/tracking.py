"""Videos, and the objects that are followed through their frames."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation import BoundingBox
from truthset_schemas.data_object import OMIT_DEFAULT
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import BaseVideo, GroundTruth, Inference, Metadata
from truthset_schemas.scalars import Finite, LabelText


@dataclass(frozen=True)
class TrackedBox(BoundingBox):
    """One object in one frame of a video.

    Attributes
    ----------
    frame
        The frame's number. A video's first frame is 1.
    track_id
        The same for all the boxes of one object, or None for a box that is in no track.
    label, score, visibility
        The class, the tracker's confidence, and the fraction of a true object that can be seen.
    excluded
        Whether to leave a true object out. Unlike `ignore`, this does not excuse a prediction that
        lies on it.

    Examples
    --------
    >>> TrackedBox((0, 0), (4, 2), frame=1, track_id=7).track_id
    7
    """

    frame: int
    track_id: int | None
    label: LabelText | None = None
    score: Finite | None = None
    visibility: Finite | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)
    excluded: bool = field(default=False, kw_only=True, metadata=OMIT_DEFAULT)


@dataclass(frozen=True)
class TrackingVideo(BaseVideo):
    """A video to track objects in. Its `locator` is a video file, or a folder of its frames."""

    id: str
    frame_count: int | None = None
    frame_rate: float | None = None
    width: int | None = None
    height: int | None = None
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class TrackingGroundTruth(GroundTruth):
    """The true objects of all of a video's frames, in any order."""

    objects: list[TrackedBox]


@dataclass(frozen=True)
class TrackingInference(Inference):
    """A tracker's boxes for all of a video's frames, in any order."""

    objects: list[TrackedBox]


def first_frame_of(sample: object) -> int:
    """The number that a sample's annotations give to its first frame."""
    first = getattr(sample, "first_frame", None)
    return first if type(first) is int else 1
