"""Annotations of a whole sample."""

from __future__ import annotations

from dataclasses import dataclass

from truthset_schemas.annotation.base import Annotation
from truthset_schemas.scalars import Confidence, LabelText


@dataclass(frozen=True)
class Label(Annotation):
    """A class label for a whole sample."""

    _data_type = "ANNOTATION/LABEL"
    label: LabelText


@dataclass(frozen=True)
class ScoredLabel(Label):
    """A class label with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class CustomAnnotation(Annotation):
    """An annotation of a kind that truthset does not know. Its content goes in `extras`."""

    _data_type = "ANNOTATION/CUSTOM"
    kind: str


ClassificationLabel = Label
ScoredClassificationLabel = ScoredLabel
