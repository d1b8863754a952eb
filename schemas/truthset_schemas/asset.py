"""Files that belong to a sample, a ground truth or an inference."""

from __future__ import annotations

from dataclasses import dataclass

from truthset_schemas.data_object import Extensible
from truthset_schemas.errors import InputError
from truthset_schemas.scalars import NonNegative


def check_order(owner: object, start: float | None, end: float | None) -> None:
    """Raise `InputError` if a span ends before it starts."""
    if start is not None and end is not None and end < start:
        raise InputError(f"{type(owner).__name__}.end cannot be {end}: it is before start, {start}")


@dataclass(frozen=True)
class Asset(Extensible):
    """A file, named by a path or a URL. truthset does not open it when the object is made."""

    locator: str


@dataclass(frozen=True)
class ImageAsset(Asset):
    """An image file."""

    _data_type = "ASSET/IMAGE"


@dataclass(frozen=True)
class PlainTextAsset(Asset):
    """A text file."""

    _data_type = "ASSET/PLAIN_TEXT"


@dataclass(frozen=True)
class BinaryAsset(Asset):
    """A file of any kind."""

    _data_type = "ASSET/BINARY"


@dataclass(frozen=True)
class PointCloudAsset(Asset):
    """A point cloud file."""

    _data_type = "ASSET/POINT_CLOUD"


@dataclass(frozen=True)
class AudioAsset(Asset):
    """An audio file."""

    _data_type = "ASSET/AUDIO"


@dataclass(frozen=True)
class MeshAsset(Asset):
    """A 3D mesh file."""

    _data_type = "ASSET/MESH"


@dataclass(frozen=True)
class DocumentAsset(Asset):
    """A document, such as a PDF."""

    _data_type = "ASSET/DOCUMENT"


@dataclass(frozen=True)
class BaseVideoAsset(Asset):
    """A video file. It has no optional fields, so subclasses can add required ones."""

    _data_type = "ASSET/VIDEO"


@dataclass(frozen=True)
class VideoAsset(BaseVideoAsset):
    """A video file, or the part of one from `start` to `end`, in seconds."""

    thumbnail: ImageAsset | None = None
    start: NonNegative | None = None
    end: NonNegative | None = None
    frame_rate: NonNegative | None = None

    def __post_init__(self) -> None:
        check_order(self, self.start, self.end)
