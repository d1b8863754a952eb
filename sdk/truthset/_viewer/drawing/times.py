"""Sound events and spans of time, on a plot of time and frequency."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from truthset._viewer.drawing.scene import Canvas, Placed
from truthset._viewer.drawing.shapes import Figure, marked
from truthset_schemas.annotation import TimeSegment
from truthset_schemas.sound import geometry as sound

TYPES = (sound.Geometry, TimeSegment)
_WIDTH, _HEIGHT = 1000, 400
# A span with no frequencies has its side's half of the plot, in which each class has a row.
_LANES = {"truth": (0.01, 0.48), "prediction": (0.51, 0.98)}
_MOST_ROWS = 5


def time_canvas(
    title: str, events: Sequence[Placed], start: float, end: float | None, highest: float | None
) -> Canvas:
    """The plot of a span. Where its end or its highest frequency is unknown, the events decide."""
    figures = [(one, list(_figures(one.item))) for one in events]
    points = [point for _, own in figures for _, runs in own for run in runs for point in run]
    if end is None:
        end = max((time for time, _ in points), default=start) * 1.02
    length = end - start if end > start else 1.0
    top = highest or 1.15 * max((hertz for _, hertz in points if 0 < hertz < math.inf), default=0)

    labels = sorted({one.label or "" for one in events})
    rows = min(len(labels), _MOST_ROWS)

    def placed_on(event: Placed, time: float, hertz: float) -> tuple[float, float]:
        down = 1 - hertz / (top or 1)
        if math.isinf(hertz):
            (high, low), row = _LANES[event.side], labels.index(event.label or "") % rows
            down = high + (low - high) * (row + (0.95 if hertz < 0 else 0.3)) / rows
        return round((time - start) / length * _WIDTH, 2), round(down * _HEIGHT, 2)

    canvas = Canvas(title, (0, 0, _WIDTH, _HEIGHT))
    for event, own in figures:
        moved = [
            ("", (kind, [[placed_on(event, *point) for point in run] for run in runs]))
            for kind, runs in own
        ]
        canvas.marks += filter(None, [marked(event, moved)])
    canvas.ticks = [("x", (one - start) / length, f"{one:g} s") for one in _ticks(start, length)]
    if top:
        canvas.ticks += [("y", 1 - one / top, f"{one / 1000:g} kHz") for one in _ticks(0, top)]
    elif events:
        canvas.ticks += [("y", sum(_LANES["truth"]) / 2, "truth")]
        canvas.ticks += [("y", sum(_LANES["prediction"]) / 2, "model")]
    return canvas


def _figures(item: Any) -> Iterator[Figure]:
    """In seconds and hertz. Infinite frequencies stand for the edges of a lane."""
    place: Any = (item.start, item.end) if isinstance(item, TimeSegment) else item.coordinates
    if isinstance(item, sound.TimeStamp):
        yield "line", [[(place, math.inf), (place, -math.inf)]]
    elif isinstance(item, TimeSegment | sound.TimeInterval):
        yield _box(place[0], -math.inf, place[1], math.inf)
    elif isinstance(item, sound.BoundingBox):
        yield _box(*place)
    elif isinstance(item, sound.Point | sound.MultiPoint):
        yield "dots", [[place] if isinstance(item, sound.Point) else place]
    elif isinstance(item, sound.LineString | sound.MultiLineString):
        yield "line", [place] if isinstance(item, sound.LineString) else place
    elif isinstance(item, sound.Polygon | sound.MultiPolygon):
        polygons = [place] if isinstance(item, sound.Polygon) else place
        yield "area", [ring for polygon in polygons for ring in polygon]


def _box(start: float, low: float, end: float, high: float) -> Figure:
    return "area", [[(start, high), (end, high), (end, low), (start, low)]]


def _ticks(start: float, length: float) -> list[float]:
    """Some round numbers within a range."""
    power = 10 ** math.floor(math.log10(length / 5))
    step = next(power * one for one in (1, 2, 5, 10) if length / (power * one) <= 6)
    return [at * step for at in range(math.ceil(start / step), int((start + length) / step) + 1)]
