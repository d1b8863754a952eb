"""The types that classification files are read into."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Image, Inference, Metadata, TestSample


@dataclass(frozen=True)
class ClassificationSample(TestSample):
    """A row, by its id or its number from 0. Its other columns are in `metadata`."""

    id: int | str
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class ClassificationImage(Image):
    """An image in its class's folder. Its `id` is its path within the split."""

    id: str


@dataclass(frozen=True)
class ClassificationGroundTruth(GroundTruth):
    """The true `label` or, in a multilabel task, `labels`."""

    label: str | None = None
    labels: list[str] | None = None


@dataclass(frozen=True)
class ClassificationInference(Inference):
    """Whichever of these a row has. Its other columns are in `metadata`.

    Attributes
    ----------
    score
        A single score whose column's name does not say what it is for.
    confidence, positive_score
        The score of `label`, and that of the positive class of two.
    scores
        A score for each class.
    """

    label: str | None = None
    labels: list[str] | None = None
    score: float | None = None
    scores: dict[str, float] | None = None
    confidence: float | None = None
    positive_score: float | None = None
    metadata: Metadata = field(default_factory=FrozenDict)
