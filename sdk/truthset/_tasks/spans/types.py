"""The types that spans are read into."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation import LabeledTextSegment, ScoredLabeledTextSegment
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.sample import GroundTruth, Inference, Metadata, Text


@dataclass(frozen=True)
class SpanSample(Text):
    """A text. If its file had tags, `tokens` counts its tokens, which single spaces separate."""

    id: str
    tokens: int | None = None
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class SpanGroundTruth(GroundTruth):
    """The true spans, in characters of the sample's text."""

    spans: list[LabeledTextSegment]


@dataclass(frozen=True)
class SpanInference(Inference):
    """The predicted spans."""

    spans: list[LabeledTextSegment | ScoredLabeledTextSegment]
