"""What the viewer can draw. Every drawing function leads to these, directly or not."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

Points = Sequence[Sequence[float]]


class Outline(NamedTuple):
    """Sequences of points, drawn as a `box`, an `area`, a `line` or `dots`."""

    style: str
    paths: Sequence[Points]


class Primitive:
    """`surface` is what it is drawn on: `image`, `space` (seen from above), `time` or `text`."""

    surface: str


@dataclass(frozen=True)
class Shape(Primitive):
    """A vector shape.

    Attributes
    ----------
    trace
        Takes the side (`truth` or `prediction`) and the display resolution in pixels. It is called
        only if the shape is shown, because tracing a mask is slow. On the surface `time`, points
        are in seconds and hertz, and infinite frequencies mark a span that has none.
    image_size
        The (width, height) of the image, if the annotation knows it.
    """

    surface: str
    trace: Callable[[str, int], list[Outline]]
    image_size: tuple[int, int] | None = None


@dataclass(frozen=True)
class Raster(Primitive):
    """A class number for each pixel, or a binary mask if `labels` is None.

    `load` takes the function that finds a locator's file among the allowed folders.
    """

    surface = "image"
    load: Callable[[Callable[[str], Path]], NDArray[Any]]
    labels: Mapping[int, str] | None


@dataclass(frozen=True)
class Arrow(Primitive):
    """An arrow between two shapes, which are given by their indexes in a sibling list."""

    surface = "image"
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class TextSpan(Primitive):
    """The characters from `start` to `end` (exclusive) of a text field."""

    surface = "text"
    field: str
    start: int
    end: int
