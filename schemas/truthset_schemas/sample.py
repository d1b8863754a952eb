"""Base classes for a model's inputs, their ground truths and the model's inferences."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truthset_schemas.asset import ImageAsset, check_order
from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.scalars import NonNegative

Metadata = dict[str, Any]
"""The type of a sample's `metadata` field, whose keys can be sliced by as if they were fields."""


@dataclass(frozen=True)
class TestSample(DataObject):
    """Base class of a model's inputs. Results can be sliced by any field that a subclass adds.

    A field named `id` identifies the sample. A field named `metadata`, of the type `Metadata`,
    holds values that need no declaration. The built-in classes, but not your subclasses, keep any
    extra keyword arguments in `extras`, as annotations do.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Question(TestSample):
    ...     text: str
    ...     topic: str = "general"
    >>> Question("Why is the sky blue?", topic="physics").topic
    'physics'
    """

    _data_type = "TEST_SAMPLE/CUSTOM"

    def _to_dict(self) -> dict[str, Any]:
        """Return the JSON form without the metadata, as Kolena does."""
        return {key: value for key, value in self.to_dict().items() if key != "metadata"}

    def _to_metadata_dict(self) -> dict[str, Any]:
        return dict(self.to_dict().get("metadata") or {})


@dataclass(frozen=True)
class Image(TestSample):
    """An image, named by a path or a URL."""

    _data_type = "TEST_SAMPLE/IMAGE"
    locator: str


@dataclass(frozen=True)
class Audio(TestSample):
    """A recording, named by a path or a URL."""

    _data_type = "TEST_SAMPLE/AUDIO"
    locator: str


@dataclass(frozen=True)
class Document(TestSample):
    """A document, named by a path or a URL."""

    _data_type = "TEST_SAMPLE/DOCUMENT"
    locator: str


@dataclass(frozen=True)
class PointCloud(TestSample):
    """A point cloud, named by a path or a URL."""

    _data_type = "TEST_SAMPLE/POINT_CLOUD"
    locator: str


@dataclass(frozen=True)
class BaseVideo(TestSample):
    """A video. It has no optional fields, so subclasses can add required ones."""

    _data_type = "TEST_SAMPLE/VIDEO"
    locator: str


@dataclass(frozen=True)
class Video(BaseVideo):
    """A video, or the part of one from `start` to `end`, in seconds."""

    thumbnail: ImageAsset | None = None
    start: NonNegative | None = None
    end: NonNegative | None = None

    def __post_init__(self) -> None:
        check_order(self, self.start, self.end)


@dataclass(frozen=True)
class Text(TestSample):
    """A piece of text."""

    _data_type = "TEST_SAMPLE/TEXT"
    text: str


@dataclass(frozen=True)
class Composite(TestSample):
    """A sample made of other samples. Each field that holds a sample is a member.

    A ground truth or an inference describes a member in a nested data object, in a field that has
    the member's name.
    """

    _data_type = "TEST_SAMPLE/COMPOSITE"


@dataclass(frozen=True)
class ImagePair(Composite):
    """Two images."""

    a: Image
    b: Image


@dataclass(frozen=True)
class ImageText(Composite):
    """An image and a text."""

    image: Image
    text: Text


_EXTENSIBLE = (TestSample, *TestSample.__subclasses__(), Video, ImagePair, ImageText)
_EXTRAS_LOCK = threading.RLock()


def define_extras() -> None:
    """Define the subclasses that samples become when they are given unknown keyword arguments.

    The bases cannot have `extras`, since their fields are part of every test case's hash. This
    waits until a sample is made or read back, as it would slow down the import.
    """
    with _EXTRAS_LOCK:
        bases: list[Any] = [base for base in _EXTENSIBLE if "_with_extras" not in vars(base)]
        for base in bases:
            body = {"__module__": __name__, "__doc__": base.__doc__, "_without_extras": base}
            cls = type(base)(f"{base.__name__}WithExtras", (base, Extensible), body)
            base._with_extras = globals()[cls.__name__] = dataclass(frozen=True, repr=False)(cls)


if not TYPE_CHECKING:  # Type checkers should still catch misspelt names.

    def __getattr__(name: str) -> Any:
        if name.endswith("WithExtras"):  # Pickle looks them up here.
            define_extras()
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]


@dataclass(frozen=True)
class GroundTruth(DataObject):
    """Base class of a sample's correct answer. Subclass it with the fields that you need.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Answer(GroundTruth):
    ...     accepted: list[str]
    >>> Answer(["Paris"])
    Answer(accepted=['Paris'])
    """


@dataclass(frozen=True)
class Inference(DataObject):
    """Base class of a model's output for one sample. Subclass it with the fields that you need.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Reply(Inference):
    ...     text: str
    ...     seconds: float
    >>> Reply("Paris", seconds=1)
    Reply(text='Paris', seconds=1.0)
    """
