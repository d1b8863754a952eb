"""Draws events on axes of time, over a recording's spectrogram."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from truthset._viewer.drawing.marks import _make_mark
from truthset._viewer.drawing.scene import Canvas, Drawable, Outline
from truthset._viewer.media import MediaRoots, Subject, data_url
from truthset_schemas.errors import TruthsetError

_WIDTH, _HEIGHT = 1000, 400
# A span with no frequencies goes in its side's half of the plot, in the row of its class.
_LANES = {"truth": (0.01, 0.48), "prediction": (0.51, 0.98)}
_MAX_ROWS = 5


@dataclass
class Timeline(Canvas):
    ticks: list[tuple[str, float, str]] = field(default_factory=list)
    audio: str | None = None
    is_timeline = True


def draw_timeline(
    subject: Subject, events: Sequence[Drawable], roots: MediaRoots, size: int, url: str | None
) -> Canvas:
    """Without the `url` of the subject's media, its spectrogram is embedded."""
    (start, end), max_hertz, layers, note = subject.times, None, [], None
    try:
        if subject.is_audio:
            end, max_hertz = subject.audio(roots).extent()
            form = "full" if size > 1000 else "small"
            layers.append(f"{url}/{form}" if url else data_url(subject.jpeg(roots, size), "jpeg"))
    except TruthsetError as error:
        note = str(error)
    canvas = time_canvas(subject.member, events, start, end, max_hertz)
    canvas.layers, canvas.note = layers, note
    if layers and url:
        canvas.audio = f"{url}/audio"
    return canvas


def time_canvas(
    title: str, events: Sequence[Drawable], start: float, end: float | None, max_hertz: float | None
) -> Timeline:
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

    canvas = Timeline(title, (0, 0, _WIDTH, _HEIGHT))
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
