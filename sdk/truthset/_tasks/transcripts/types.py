"""The types that transcripts are read into."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample


@dataclass(frozen=True)
class Utterance(TestSample):
    """What a transcript is of. A table's other columns are in `metadata`."""

    id: str
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class TranscriptGroundTruth(GroundTruth):
    """What was said."""

    text: str


@dataclass(frozen=True)
class TranscriptInference(Inference):
    """What the model heard."""

    text: str
