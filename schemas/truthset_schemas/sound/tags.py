"""Tags and features of sounds, clips and recordings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from truthset_schemas.data_object import OMIT_DEFAULT, DataObject
from truthset_schemas.scalars import Confidence, Finite, LabelText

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
