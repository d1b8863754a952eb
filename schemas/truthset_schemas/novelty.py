"""Types for SAIL-ON novelty detection, where novel samples begin to appear partway through."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample
from truthset_schemas.scalars import Confidence


@dataclass(frozen=True)
class NoveltySample(TestSample):
    """One sample of a test, and the round that it is served in, counted from 0.

    `novelty` copies the ground truth's `novel`, for slicing. A harness hides it from the agent.
    """

    _answers: ClassVar[tuple[str, ...]] = ("novelty",)
    id: str
    round: int = 0
    novelty: bool | None = None


@dataclass(frozen=True)
class NoveltyGroundTruth(GroundTruth):
    """Whether a sample is scored as novel, and its class.

    Attributes
    ----------
    label
        The class, counted from 0. A negative one is a novel class that has no column.
    world_changed
        Whether novelty has begun by this sample, which may itself be of a known class.
    unknown_column
        The column of a classification file that means "unknown". By default, the last.
    metadata
        The other columns of the ground-truth file.
    """

    novel: bool
    label: int | None = None
    world_changed: bool | None = None
    text: str | None = None
    unknown_column: int | None = None
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class NoveltyInference(Inference):
    """An agent's SAIL-ON results for one sample. Each is optional.

    Attributes
    ----------
    detection
        The probability that novelty has begun by this sample.
    classification, characterization
        A score for each class, and one for each cluster.
    novelty
        The probability that this sample is novel. It is stored but not scored.
    annotations
        The sample's rows in each other type of result, such as time spans, as cells of text.
    """

    detection: Confidence | None = None
    classification: list[Confidence] | None = None
    characterization: list[float] | None = None
    novelty: Confidence | None = None
    transcription: str | None = None
    annotations: dict[str, list[list[str]]] = field(default_factory=FrozenDict)
