"""Lays annotations out as SVG paths, on an image or on axes of time."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from truthset._viewer.drawing.scene import Canvas, Drawable, Mark, Outline, Points, Stroke

_WIDTH, _HEIGHT = 1000, 400
# A span with no frequencies goes in its side's half of the plot, in the row of its class.
_LANES = {"truth": (0.01, 0.48), "prediction": (0.51, 0.98)}
_MAX_ROWS = 5


def shape_mark(
    drawable: Drawable, included: Collection[str], visible: Collection[str], resolution: int
) -> Mark | None:
    """Draw a shape and its `included` parts, of which the `visible` ones start switched on."""
    outlines = [
        (name, outline)
        for name, part in drawable.parts.items()
        if name in included
        for outline in part.trace(drawable.side, resolution)
        if any(outline.paths)
    ]
    if "box" in included or not outlines:  # An object with no part to show keeps its box.
        name = "around" if any(part in visible for part, _ in outlines) else ""
        outlines += [(name, box) for box in drawable.primitive.trace(drawable.side, resolution)]
    return _make_mark(drawable, outlines)


def _make_mark(drawable: Drawable, outlines: Sequence[tuple[str, Outline]]) -> Mark | None:
    """Make a mark of (part name, outline) pairs. Return None if they have no points."""
    points = [point for _, outline in outlines for path in outline.paths for point in path]
    if not points:
        return None
    xs, ys = [point[0] for point in points], [point[1] for point in points]
    strokes = [_stroke(*outline, part) for part, outline in outlines]
    return Mark(drawable, strokes, (min(xs), min(ys), max(xs), max(ys)))


def arrow_mark(drawable: Drawable, start: Mark, end: Mark) -> Mark:
    """Draw an arrow from the centre of one mark to the centre of another."""
    (x, y), (end_x, end_y) = centres = [_centre(start), _centre(end)]
    dx, dy = (x - end_x) / 10, (y - end_y) / 10
    head = [
        (end_x + dx - dy / 2, end_y + dy + dx / 2),
        (end_x, end_y),
        (end_x + dx + dy / 2, end_y + dy - dx / 2),
    ]
    strokes = [
        _stroke("line", [centres, head], "relations"),
        _stroke("dots", [centres[:1]], "relations"),
    ]
    middle = (x + end_x) / 2, (y + end_y) / 2
    # A model ranks so many relations that they would hide the image.
    return Mark(drawable, strokes, (*middle, *middle), drawable.side == "prediction")


def _centre(mark: Mark) -> tuple[float, float]:
    left, top, right, bottom = mark.bounds
    return (left + right) / 2, (top + bottom) / 2


def _stroke(style: str, paths: Sequence[Points], part: str) -> Stroke:
    texts = [[f"{point[0]:.6g} {point[1]:.6g}" for point in path] for path in paths if path]
    if style == "dots":  # A dot is a line of zero length with round caps.
        return Stroke(style, "".join(f"M{xy}h0" for path in texts for xy in path), part)
    close = "" if style == "line" else "Z"
    return Stroke(style, "".join(f"M{' '.join(path)}{close}" for path in texts), part)


def time_canvas(
    title: str, events: Sequence[Drawable], start: float, end: float | None, max_hertz: float | None
) -> Canvas:
    """Plot events. If `end` or `max_hertz` is None, that axis is fitted to the events."""
    traced = [event.primitive.trace(event.side, _WIDTH) for event in events]
    points = [
        point for outlines in traced for _, paths in outlines for path in paths for point in path
    ]
    if end is None:
        end = max((time for time, _ in points), default=start) * 1.02
    length = end - start if end > start else 1.0
    top = max_hertz or 1.15 * max((hertz for _, hertz in points if 0 < hertz < math.inf), default=0)

    labels = sorted({event.label or "" for event in events})
    rows = min(len(labels), _MAX_ROWS)

    def to_canvas(event: Drawable, time: float, hertz: float) -> tuple[float, float]:
        y = 1 - hertz / (top or 1)
        if math.isinf(hertz):
            (high, low), row = _LANES[event.side], labels.index(event.label or "") % rows
            y = high + (low - high) * (row + (0.95 if hertz < 0 else 0.3)) / rows
        return round((time - start) / length * _WIDTH, 2), round(y * _HEIGHT, 2)

    canvas = Canvas(title, (0, 0, _WIDTH, _HEIGHT))
    for event, outlines in zip(events, traced, strict=True):
        scaled = [
            ("", Outline(style, [[to_canvas(event, *point) for point in path] for path in paths]))
            for style, paths in outlines
        ]
        canvas.marks += filter(None, [_make_mark(event, scaled)])
    canvas.ticks = [("x", (time - start) / length, f"{time:g} s") for time in _ticks(start, length)]
    if top:
        canvas.ticks += [
            ("y", 1 - hertz / top, f"{hertz / 1000:g} kHz") for hertz in _ticks(0, top)
        ]
    elif events:
        canvas.ticks += [("y", sum(_LANES["truth"]) / 2, "truth")]
        canvas.ticks += [("y", sum(_LANES["prediction"]) / 2, "model")]
    return canvas


def _ticks(start: float, length: float) -> list[float]:
    """Return up to seven round numbers within a range."""
    power = 10 ** math.floor(math.log10(length / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if length / (power * factor) <= 6)
    return [i * step for i in range(math.ceil(start / step), int((start + length) / step) + 1)]
