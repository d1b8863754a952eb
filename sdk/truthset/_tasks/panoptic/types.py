"""The types that COCO's panoptic files are read into."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation import LabeledMask
from truthset_schemas.frozen import FrozenList
from truthset_schemas.sample import GroundTruth, Inference


@dataclass(frozen=True)
class PanopticGroundTruth(GroundTruth):
    """An image's segments, and the dataset's classes of stuff. Pixels in no segment are void."""

    segments: list[LabeledMask]
    stuff: list[str] = field(default_factory=FrozenList)


@dataclass(frozen=True)
class PanopticInference(Inference):
    """An image's predicted segments."""

    segments: list[LabeledMask]
