"""Draws events on axes of time, over a recording's spectrogram.

An event that has no frequencies goes in a lane below the axis of frequency.
"""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from truthset._viewer.drawing.scene import Canvas, Drawable, Mark, Outline, Stroke
from truthset._viewer.media import MediaRoots, Subject, data_url
from truthset._viewer.recordings.playback import is_quick_to_load, stretch
from truthset._viewer.recordings.segment import AudioSegment
from truthset._viewer.recordings.spectrogram import spectrogram
from truthset_schemas.errors import TruthsetError, counted
from truthset_schemas.sound.clips import Clip

_WIDTH = 1000
# In pixels on a sample's page. A row of a lane has a tag above a bar.
_SPECTRUM_HEIGHT, _ROW_HEIGHT, _BAR_HEIGHT = 300, 30, 12
_MAX_ROWS = 6
_ULTRASOUND = 16_000  # Hertz.
_SLACK = 0.5  # The seconds by which a rounded duration may be off.


class Extent(NamedTuple):
    """The times of events, and their lowest and highest frequency if they have any."""

    times: tuple[float, float]
    hertz: tuple[float, float] | None


class Event(NamedTuple):
    """An annotation, traced in seconds and hertz."""

    drawable: Drawable
    outlines: list[Outline]
    extent: Extent


class Player(NamedTuple):
    """Audio that begins at the time `start`, and takes `stretch` seconds for each real one.

    If it `is_preloaded`, the player shows its length and can seek before it is played.
    """

    url: str
    start: float
    stretch: float
    is_ultrasonic: bool
    is_preloaded: bool


@dataclass(kw_only=True)
class Timeline(Canvas):
    """An axis of frequency up to `top` hertz, unless that is 0, and then the `lanes`.

    `lanes` has each side's (y, height), and `extents` those of each match's sides, by its number.
    """

    is_timeline = True
    start: float
    end: float
    top: float
    spectrum_height: int
    lanes: dict[str, tuple[int, int]] = field(default_factory=dict)
    extents: dict[int, dict[str, Extent]] = field(default_factory=dict)
    has_frequencies: bool = False
    file: str | None = None
    player: Player | None = None
    warnings: list[str] = field(default_factory=list)


def draw_timeline(
    subject: Subject, drawables: Sequence[Drawable], roots: MediaRoots, size: int, url: str | None
) -> Timeline:
    """Without the `url` of the subject's media, its spectrogram is embedded."""
    events, audio, note = trace_events(drawables), None, None
    is_thumbnail = size < _WIDTH
    layers = [f"{url}/{'small' if is_thumbnail else 'full'}"]
    try:
        audio = AudioSegment.of(subject, roots) if subject.is_audio else None
        if audio and not url:
            layers = [data_url(spectrogram(audio, is_thumbnail=is_thumbnail), "jpeg")]
    except TruthsetError as error:
        audio, note = None, str(error)
    if audio is None:
        canvas = time_canvas(subject.member, events, *subject.times, None)
        canvas.note = note
        return canvas
    canvas = time_canvas(subject.member, events, audio.start, audio.end, audio.rate / 2)
    canvas.layers, canvas.file = layers, str(audio.path)
    canvas.warnings += _file_warnings(subject, audio, events)
    if url:
        canvas.player = Player(
            f"{url}/audio",
            max(audio.start, 0),
            stretch(audio),
            _is_ultrasonic(audio, events),
            is_quick_to_load(audio),
        )
    return canvas


def trace_events(drawables: Sequence[Drawable]) -> list[Event]:
    """Trace the annotations that have any points."""
    events = []
    for drawable in drawables:
        outlines = drawable.primitive.trace(drawable.side, _WIDTH)
        if points := [point for _, paths in outlines for path in paths for point in path]:
            times, hertz = zip(*points, strict=True)
            band = None if math.isinf(max(hertz)) else (min(hertz), max(hertz))
            events.append(Event(drawable, outlines, Extent((min(times), max(times)), band)))
    return events


def time_canvas(
    title: str, events: Sequence[Event], start: float, end: float | None, top: float | None
) -> Timeline:
    """Plot events. If `end` or the `top` frequency is None, that axis is fitted to the events."""
    highs = [event.extent.hertz[1] for event in events if event.extent.hertz]
    if end is None:
        end = start + 1.02 * max((event.extent.times[1] - start for event in events), default=0)
    end = end if end > start else start + 1
    top = top or (1.15 * max(*highs, 1) if highs else 0)
    spectrum_height = height = _SPECTRUM_HEIGHT if top else 0

    lanes, row_bottoms = {}, dict[int, int]()
    for side in ("truth", "prediction"):
        rows = _rows([e for e in events if e.drawable.side == side and e.extent.hertz is None])
        if not rows and (highs or (top and not events)):  # It would look as if that side had none.
            continue
        row_bottoms |= {key: height + (row + 1) * _ROW_HEIGHT for key, row in rows.items()}
        lanes[side] = height, 4 + (1 + max(rows.values(), default=0)) * _ROW_HEIGHT
        height += lanes[side][1]

    view = 0, 0, _WIDTH, height
    canvas = Timeline(title, view, start=start, end=end, top=top, spectrum_height=spectrum_height)
    canvas.lanes, canvas.has_frequencies = lanes, bool(highs)
    for event in events:
        canvas.marks.append(_mark(canvas, event, row_bottoms.get(id(event))))
        if match := event.drawable.match:
            sides, side = canvas.extents.setdefault(match.number, {}), event.drawable.side
            sides[side] = _union(sides.get(side, event.extent), event.extent)
    if outside := sum(e.extent.times[0] > end or e.extent.times[1] < start for e in events):
        canvas.warnings.append(
            f"This sample runs from {start:.10g} to {end:.10g} s, and has "
            f"{counted(outside, 'event')} outside that. Times count from the start of the file."
        )
    return canvas


def _rows(events: Sequence[Event]) -> dict[int, int]:
    """Give each event, by its `id`, the first row where it overlaps none. The last takes the rest.

    The most confident choose first, so that the slider empties the lower rows.
    """
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_MAX_ROWS - 1)]
    numbers = dict.fromkeys(map(id, events), len(rows))
    for event in sorted(events, key=lambda event: -(event.drawable.confidence or 0)):
        start, end = times = event.extent.times
        for number, row in enumerate(rows):
            at = bisect.bisect(row, times)
            neighbours = row[max(at - 1, 0) : at + 1]
            if times not in neighbours and all(b <= start or end <= a for a, b in neighbours):
                row.insert(at, times)
                numbers[id(event)] = number
                break
    return numbers


def _mark(canvas: Timeline, event: Event, row_bottom: int | None) -> Mark:
    """timeline.js rescales each `x,y`, so they have enough digits for a bat's call in a day."""

    def place(time: float, hertz: float) -> tuple[float, float]:
        x = (time - canvas.start) / (canvas.end - canvas.start) * _WIDTH
        if row_bottom is None:
            return x, (1 - hertz / canvas.top) * canvas.spectrum_height
        return x, row_bottom - (_BAR_HEIGHT if hertz > 0 else 0)

    strokes = []
    for style, paths in event.outlines:
        texts = [["{:.11g},{:.7g}".format(*place(*point)) for point in path] for path in paths]
        pieces = [xy for path in texts for xy in path] if style == "dots" else map(" ".join, texts)
        ending = {"dots": "h0", "line": ""}.get(style, "Z")
        path = "".join(f"M{piece}{ending}" for piece in pieces if piece)
        strokes.append(Stroke(style, path, "" if row_bottom is None else "span"))
    (start, end), (low, high) = event.extent.times, event.extent.hertz or (-1, 1)
    return Mark(event.drawable, strokes, (*place(start, high), *place(end, low)))


def _union(first: Extent, second: Extent) -> Extent:
    times, hertz = first.times + second.times, (*(first.hertz or ()), *(second.hertz or ()))
    return Extent((min(times), max(times)), (min(hertz), max(hertz)) if hertz else None)


def _file_warnings(subject: Subject, audio: AudioSegment, events: Sequence[Event]) -> list[str]:
    """Say where the file contradicts the sample, since it may be the wrong one."""
    warnings, name, seconds = [], audio.path.name, audio.file_duration
    declared = subject.value.recording.duration if isinstance(subject.value, Clip) else None
    if declared is not None and abs(declared - seconds) > _SLACK:
        warnings.append(f"{name} is {seconds:g} s long, but its duration is given as {declared:g}.")
    elif audio.end > seconds + _SLACK:
        warnings.append(f"{name} is {seconds:g} s long, but this sample ends at {audio.end:g} s.")
    top = audio.rate / 2
    if above := sum(event.extent.hertz[0] >= top for event in events if event.extent.hertz):
        warnings.append(
            f"{name} has frequencies up to {top:g} Hz, and this sample has "
            f"{counted(above, 'event')} above that. The file may be time-expanded or resampled."
        )
    return warnings


def _is_ultrasonic(audio: AudioSegment, events: Sequence[Event]) -> bool:
    """Whether it must be slowed down to be heard, going by its events or else its sample rate."""
    middles = [sum(event.extent.hertz) / 2 for event in events if event.extent.hertz]
    return statistics.median(middles or [audio.rate / 8]) / stretch(audio) > _ULTRASOUND
