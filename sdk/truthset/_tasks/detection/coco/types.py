"""The types that COCO files are read into."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation import Instance, ScoredInstance
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Image, Inference, Metadata


@dataclass(frozen=True)
class CocoImage(Image):
    """An entry of `images`. Its other keys are in `metadata`, and can be sliced by."""

    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class CocoGroundTruth(GroundTruth):
    """An image's annotations, in file order. Other keys, such as `id`, are their `extras`."""

    objects: list[Instance]


@dataclass(frozen=True)
class LvisGroundTruth(CocoGroundTruth):
    """Also the classes that are known to be absent, and those that are only partly labelled."""

    negative_labels: list[str] | None = None
    not_exhaustive_labels: list[str] | None = None


@dataclass(frozen=True)
class CocoInference(Inference):
    """An image's results, in file order."""

    objects: list[ScoredInstance]
