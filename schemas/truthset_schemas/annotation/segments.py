"""Spans of time and of text."""

from __future__ import annotations

from dataclasses import dataclass

from truthset_schemas.annotation.base import Region
from truthset_schemas.asset import check_order
from truthset_schemas.errors import InputError
from truthset_schemas.scalars import Confidence, Finite, LabelText


@dataclass(frozen=True)
class TimeSegment(Region):
    """A span of a recording or a video, in seconds."""

    _data_type = "ANNOTATION/TIME_SEGMENT"
    start: Finite
    end: Finite

    def __post_init__(self) -> None:
        check_order(self, self.start, self.end)


@dataclass(frozen=True)
class LabeledTimeSegment(TimeSegment):
    """A span of time with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredTimeSegment(TimeSegment):
    """A span of time with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledTimeSegment(TimeSegment):
    """A span of time with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class TextSegment(Region):
    """The characters from `start` up to, but not including, `end` of a sample's text field."""

    _data_type = "ANNOTATION/TEXT_SEGMENT"
    text_field: str
    start: int
    end: int

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(
                f"{type(self).__name__}.start and .end cannot be {self.start} and {self.end}: "
                "they need 0 <= start < end"
            )


@dataclass(frozen=True)
class LabeledTextSegment(TextSegment):
    """A span of text with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredTextSegment(TextSegment):
    """A span of text with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledTextSegment(TextSegment):
    """A span of text with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence
