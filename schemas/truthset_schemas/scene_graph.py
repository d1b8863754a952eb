"""The instances in an image, and the relations between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from truthset_schemas.annotation import BoundingBox, Mask
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Image, Inference, Metadata
from truthset_schemas.scalars import LabelText


@dataclass(frozen=True)
class Relation(DataObject):
    """A triplet. `subject` and `object` are indexes into its graph's `instances`."""

    subject: int
    object: int
    predicate: LabelText

    @property
    def label(self) -> str:
        """The predicate."""
        return self.predicate


@dataclass(frozen=True)
class SceneGraphImage(Image):
    """An image of a scene graph dataset. Its other keys are in `metadata`."""

    id: str
    width: int | None = None
    height: int | None = None
    metadata: Metadata = field(default_factory=FrozenDict)


def _check_indexes(graph: Any, name: str, relations: Sequence[Relation]) -> None:
    count = len(graph.instances)
    for index, relation in enumerate(relations):
        if not (0 <= relation.subject < count and 0 <= relation.object < count):
            raise InputError(
                f"{type(graph).__name__}.{name}[{index}] joins the instances {relation.subject} "
                f"and {relation.object}, but there are {count}, which count from 0"
            )


@dataclass(frozen=True)
class SceneGraph(GroundTruth):
    """An image's ground truth: labelled boxes or masks, and the relations between them.

    Raises `TruthsetError` if a relation refers to an instance that does not exist.
    """

    instances: list[BoundingBox | Mask]
    relations: list[Relation]

    def __post_init__(self) -> None:
        _check_indexes(self, "relations", self.relations)


@dataclass(frozen=True)
class SceneGraphPrediction(Inference):
    """Labelled boxes or masks, and relations between them, the most confident first.

    Raises `TruthsetError` if a relation refers to an instance that does not exist.

    Attributes
    ----------
    triplets
        The ranking with one predicate for each pair.
    ng_triplets
        The ranking with no graph constraint, which `PRank` and `ngR` need.
    """

    instances: list[BoundingBox | Mask]
    triplets: list[Relation]
    ng_triplets: list[Relation] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _check_indexes(self, "triplets", self.triplets)
        _check_indexes(self, "ng_triplets", self.ng_triplets or ())
