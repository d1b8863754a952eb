"""What is said of a sound, a clip or a recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from truthset_schemas.data_object import QUIET, DataObject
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
    """What a tag's key or a feature's name means."""

    name: str
    label: str = ""
    definition: str = ""
    uri: str | None = None


@dataclass(frozen=True)
class Tag(DataObject):
    """A key and a value, such as a species. Two tags with the same ones are one class."""

    key: str
    value: LabelText
    term: Term | None = field(default=None, kw_only=True, metadata=QUIET)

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
    term: Term | None = field(default=None, kw_only=True, metadata=QUIET)


def short_key(key: str) -> str:
    """One spelling for a key that has two."""
    return _SHORT_KEYS.get(key, key)


def class_key(key: str, value: str) -> str:
    """What stands for a tag among a test case's `labels`, in place of a class number."""
    return f"{short_key(key)}={value}"


def as_labels(tags: Iterable[Tag]) -> dict[str, str]:
    """Tags as a test case's `labels`. A class is named by its value, unless another has it too."""
    values = {class_key(tag.key, tag.value): tag.value for tag in tags}
    uses = Counter(values.values())
    return {key: value if uses[value] == 1 else key for key, value in values.items()}
