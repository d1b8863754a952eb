"""Clips as samples, and their annotations and predictions as ground truths and inferences."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from truthset_schemas.asset import check_order
from truthset_schemas.cases import TestCase
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import ParameterError, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample
from truthset_schemas.scalars import Confidence, Finite, NonNegative
from truthset_schemas.sound.geometry import Geometry
from truthset_schemas.sound.tags import Feature, PredictedTag, Tag, as_labels


@dataclass(frozen=True)
class Recording(DataObject):
    """An audio file. Scoring never opens it."""

    path: str
    _: KW_ONLY
    duration: NonNegative | None = None
    channels: int | None = None
    samplerate: int | None = None
    time_expansion: float = 1.0
    hash: str | None = None
    date: datetime.date | None = None
    time: datetime.time | None = None
    latitude: Finite | None = None
    longitude: Finite | None = None
    license: str | None = None
    rights: str | None = None
    tags: list[Tag] = field(default_factory=FrozenList)
    features: list[Feature] = field(default_factory=FrozenList)
    id: str | None = None


@dataclass(frozen=True)
class Clip(TestSample):
    """A span of a recording, in seconds. With no `end_time`, it runs to the recording's end."""

    recording: Recording
    _: KW_ONLY
    start_time: Finite = 0.0
    end_time: Finite | None = None
    features: list[Feature] = field(default_factory=FrozenList)
    id: str | None = None
    metadata: Metadata = field(default_factory=FrozenDict)

    def __post_init__(self) -> None:
        end = self.recording.duration if self.end_time is None else self.end_time
        check_order(self, self.start_time, end)


@dataclass(frozen=True)
class SoundEvent(DataObject):
    """A sound's location, with no class. Its times count from the start of the recording."""

    geometry: Geometry
    _: KW_ONLY
    features: list[Feature] = field(default_factory=FrozenList)
    id: str | None = None


@dataclass(frozen=True)
class SoundEventAnnotation(DataObject):
    """A ground-truth sound event and its tags."""

    sound_event: SoundEvent
    tags: list[Tag]

    @property
    def label(self) -> str | None:
        """The value of its first tag."""
        return self.tags[0].value if self.tags else None


@dataclass(frozen=True)
class SoundEventPrediction(DataObject):
    """A predicted sound event, with a detection confidence and scored tags."""

    sound_event: SoundEvent
    score: Confidence
    tags: list[PredictedTag]

    @property
    def label(self) -> str | None:
        """The value of its most confident tag."""
        return max(self.tags, key=lambda tag: tag.score).label if self.tags else None


@dataclass(frozen=True)
class OperatingPoint(DataObject):
    """The events that a model predicts at one setting, such as one threshold."""

    name: str
    sound_events: list[SoundEventPrediction]


@dataclass(frozen=True, kw_only=True)
class ClipAnnotation(GroundTruth):
    """A clip's ground truth: all its sound events, and tags for the clip as a whole."""

    sound_events: list[SoundEventAnnotation] = field(default_factory=FrozenList)
    tags: list[Tag] = field(default_factory=FrozenList)


@dataclass(frozen=True, kw_only=True)
class ClipPrediction(Inference):
    """A model's output for a clip. PSDS uses the `operating_points`, if there are any."""

    sound_events: list[SoundEventPrediction] = field(default_factory=FrozenList)
    tags: list[PredictedTag] = field(default_factory=FrozenList)
    features: list[Feature] = field(default_factory=FrozenList)
    operating_points: list[OperatingPoint] = field(default_factory=FrozenList)


class EvaluationSet(TestCase[Any, Any]):
    """A `TestCase` of `(Clip, ClipAnnotation)` pairs, whose classes are given as tags.

    Parameters
    ----------
    tags
        The classes to score. By default, an annotation's class is the value of its first tag.

    Raises
    ------
    TruthsetError
        If `tags` holds anything but `Tag` objects, or for the reasons that `TestCase` does.
    """

    def __init__(
        self,
        name: str,
        test_samples: Iterable[tuple[Any, Any]],
        *,
        description: str = "",
        tags: Iterable[Tag] | None = None,
    ) -> None:
        given = FrozenList(tags if isinstance(tags, Iterable) else [] if tags is None else [tags])
        if not all(isinstance(tag, Tag) for tag in given):
            problem = f"cannot be {shown(tags)}: it takes a list of Tag"
            raise ParameterError("tags", problem, "EvaluationSet")
        labels = as_labels(given) or None
        super().__init__(name, test_samples, description=description, labels=labels)
        self._tags = given

    @property
    def tags(self) -> Sequence[Tag]:
        """The classes that are scored. A store keeps their keys and values, as `labels`."""
        return self._tags
