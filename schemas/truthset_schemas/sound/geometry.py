"""Regions of a recording. Times are in seconds from its start, and frequencies in hertz."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError, shown
from truthset_schemas.scalars import Finite, NonNegative

TimeFrequency = tuple[Finite, NonNegative]


@dataclass(frozen=True)
class Geometry(DataObject):
    """The base of the nine geometries. Each has `coordinates`, in seconds and hertz."""

    _namespace: ClassVar[str] = "sound."  # Images have boxes and polygons too.

    @property
    def type(self) -> str:
        """The name of the built-in geometry, such as `TimeInterval`."""
        return next(name for name, cls in GEOMETRIES.items() if isinstance(self, cls))


def _require(geometry: Any, is_valid: bool, wanted: str) -> None:
    if not is_valid:
        raise InputError(
            f"{type(geometry).__name__}.coordinates cannot be {shown(geometry.coordinates)}: "
            f"it takes {wanted}"
        )


def _has_parts(parts: Sequence[Sequence[Any]], min_length: int) -> bool:
    return min(map(len, parts), default=0) >= min_length


@dataclass(frozen=True)
class TimeStamp(Geometry):
    """A point in time."""

    _data_type = "GEOMETRY/TIME_STAMP"
    coordinates: Finite


@dataclass(frozen=True)
class TimeInterval(Geometry):
    """A time interval, as (start, end)."""

    _data_type = "GEOMETRY/TIME_INTERVAL"
    coordinates: tuple[Finite, Finite]

    def __post_init__(self) -> None:
        start, end = self.coordinates
        _require(self, start <= end, "a start, and an end that is not before it")


@dataclass(frozen=True)
class BoundingBox(Geometry):
    """A box in time and frequency, as (start, low, end, high)."""

    _data_type = "GEOMETRY/BOUNDING_BOX"
    coordinates: tuple[Finite, Finite, Finite, Finite]

    def __post_init__(self) -> None:
        start, low, end, high = self.coordinates
        wanted = "start, low, end and high, with start <= end and 0 <= low <= high"
        _require(self, start <= end and 0 <= low <= high, wanted)


@dataclass(frozen=True)
class Point(Geometry):
    """A point, as (time, frequency)."""

    _data_type = "GEOMETRY/POINT"
    coordinates: TimeFrequency


@dataclass(frozen=True)
class LineString(Geometry):
    """Points that are joined by lines, such as a whistle's contour."""

    _data_type = "GEOMETRY/LINE_STRING"
    coordinates: list[TimeFrequency]

    def __post_init__(self) -> None:
        _require(self, len(self.coordinates) >= 2, "two or more points")


@dataclass(frozen=True)
class Polygon(Geometry):
    """Rings of points: the outline, and then any holes."""

    _data_type = "GEOMETRY/POLYGON"
    coordinates: list[list[TimeFrequency]]

    def __post_init__(self) -> None:
        _require(self, _has_parts(self.coordinates, 3), "rings of three or more points")


@dataclass(frozen=True)
class MultiPoint(Geometry):
    """Several points."""

    _data_type = "GEOMETRY/MULTI_POINT"
    coordinates: list[TimeFrequency]

    def __post_init__(self) -> None:
        _require(self, bool(self.coordinates), "one or more points")


@dataclass(frozen=True)
class MultiLineString(Geometry):
    """Several lines, such as harmonics."""

    _data_type = "GEOMETRY/MULTI_LINE_STRING"
    coordinates: list[list[TimeFrequency]]

    def __post_init__(self) -> None:
        _require(self, _has_parts(self.coordinates, 2), "lines of two or more points")


@dataclass(frozen=True)
class MultiPolygon(Geometry):
    """Several polygons."""

    _data_type = "GEOMETRY/MULTI_POLYGON"
    coordinates: list[list[list[TimeFrequency]]]

    def __post_init__(self) -> None:
        is_valid = bool(self.coordinates) and all(
            _has_parts(polygon, 3) for polygon in self.coordinates
        )
        _require(self, is_valid, "polygons, each of rings of three or more points")


GEOMETRIES: dict[str, Any] = {cls.__name__: cls for cls in Geometry.__subclasses__()}
