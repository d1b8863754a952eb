"""Clips as samples, and the tags and sound events that are annotated or predicted in them."""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from truthset_schemas.asset import check_order
from truthset_schemas.cases import TestCase
from truthset_schemas.data_object import OMIT_DEFAULT, DataObject
from truthset_schemas.errors import ParameterError, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample
from truthset_schemas.scalars import Confidence, Finite, LabelText, NonNegative
from truthset_schemas.sound.geometry import Geometry

# AOEF files have either spelling of these keys.
_SHORT_KEYS = {
    "dwc:scientificName": "species",
    "dwc:vernacularName": "common_name",
    "dwc:genus": "genus",
    "dwc:family": "family",
    "dwc:order": "order",
}


@dataclass(frozen=True)
class Term(DataObject):
    """The definition of a tag's key or of a feature's name."""

    name: str
    label: str = ""
    definition: str = ""
    uri: str | None = None


@dataclass(frozen=True)
class Tag(DataObject):
    """A key and a value, such as a species. Tags with equal keys and values are one class."""

    key: str
    value: LabelText
    term: Term | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)

    @property
    def label(self) -> str:
        """The value."""
        return self.value


@dataclass(frozen=True)
class PredictedTag(DataObject):
    """A tag with a confidence, from 0 to 1."""

    tag: Tag
    score: Confidence

    @property
    def label(self) -> str:
        """The tag's value."""
        return self.tag.value


@dataclass(frozen=True)
class Feature(DataObject):
    """A named measurement."""

    name: str
    value: Finite
    term: Term | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)


def short_key(key: str) -> str:
    """Return the short spelling of a Darwin Core key. Other keys are returned unchanged."""
    return _SHORT_KEYS.get(key, key)


def class_key(key: str, value: str) -> str:
    """Return the tag's key in a test case's `labels`, where other tasks have a class number."""
    return f"{short_key(key)}={value}"


def as_labels(tags: Iterable[Tag]) -> dict[str, str]:
    """Return tags as `labels`. A class is named by its value, or `key=value` if that repeats."""
    values = {class_key(tag.key, tag.value): tag.value for tag in tags}
    uses = Counter(values.values())
    return {key: value if uses[value] == 1 else key for key, value in values.items()}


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

    Raises `TruthsetError` if `tags` holds anything but `Tag` objects, or for the reasons that
    `TestCase` does.

    Parameters
    ----------
    tags
        The classes to score. By default, an annotation's class is the value of its first tag.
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
