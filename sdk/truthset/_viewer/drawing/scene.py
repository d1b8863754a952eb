"""The primitives that the viewer can draw, and the scene that the templates render for a sample."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

Points = Sequence[Sequence[float]]
# The sign and the name of each status. The style sheet gives it a colour and a line style.
STATUSES = {
    "matched": ("\N{CHECK MARK}", "matched"),
    "wrong": ("\N{NOT EQUAL TO}", "wrong"),
    "false_positive": ("\N{MULTIPLICATION X}", "false positive"),
    "false_negative": ("?", "missed"),
    "ignored": ("\N{EN DASH}", "ignored"),
    "unscored": ("\N{MIDDLE DOT}", "not scored"),
}
SWITCH = "\N{RIGHTWARDS ARROW OVER LEFTWARDS ARROW}"
_TRACK_COLOURS = 12
_RANKS = {"matched": 1, "ignored": 2, None: 3}  # In a table, they follow the errors.
COUNTED_STATUSES = ("matched", "wrong", "false_positive", "false_negative")


class Outline(NamedTuple):
    """Sequences of points, drawn as a `box`, an `area`, a `line` or `dots`."""

    style: str
    paths: Sequence[Points]


class Primitive:
    """`surface` is what it is drawn on: `image`, `space` (seen from above), `time` or `text`."""

    surface: str


@dataclass(frozen=True)
class Shape(Primitive):
    """A vector shape, with the (width, height) of its image if the annotation knows it.

    `trace` takes the side (`truth` or `prediction`) and the display resolution in pixels. It is
    called only if the shape is shown, because tracing a mask is slow. On the surface `time`, points
    are in seconds and hertz, and infinite frequencies mark a span that has none.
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


@dataclass
class MatchRow:
    """A match, as a row of a sample's table. `predicted` and `true` are the texts of its sides.

    `error` is its error type, and `is_focused` whether it is in the focus of its scene.
    """

    number: int
    status: str
    source: Any
    target: Any
    predicted: str | None
    true: str | None
    confidence: float | None
    affinity: float | None
    score: float | None
    metrics: Mapping[str, Any]
    error: str | None = None
    is_focused: bool = False
    has_wrong_label: bool = False  # A pair may also be wrong for a score of 0 alone.
    is_drawn: bool = False
    is_relation: bool = False
    is_switch: bool = False
    tracks: Mapping[str, Any] = field(default_factory=dict)  # The id of each side's track.
    quotes: dict[str, str] = field(default_factory=dict)  # The words of each side's labelled span.

    @property
    def error_name(self) -> str | None:
        """Its error type, unless its status says the same."""
        return None if self.error in (self.status, STATUSES[self.status][1]) else self.error

    def colour(self, side: str) -> int | None:
        """Return the number of the colour of one side's track, if it is in one."""
        if (track := self.tracks.get(side)) is None:
            return None
        return (track if type(track) is int else zlib.crc32(ascii(track).encode())) % _TRACK_COLOURS

    def status_at(self, threshold: float | None) -> str | None:
        """Return its status at a confidence threshold, or None if that hides it.

        No threshold hides a match that is in focus.
        """
        status = _status_at(threshold, self.status, self.confidence, self.target is not None)
        return status or (self.status if self.is_focused else None)


def _status_at(
    threshold: float | None, status: str, confidence: float | None, has_truth: bool
) -> str | None:
    """`statusOf` in sample.js has the same rule."""
    if threshold is None or confidence is None or confidence >= threshold:
        return status
    if not has_truth:
        return None
    return status if status == "ignored" else "false_negative"


class Drawable(NamedTuple):
    """An annotation of the `truth` or of the `prediction`, with its primitive and its context.

    `member` is the top-level field that holds `item`, and `owner` the object that holds it or is
    drawn as it. `parts` has the shapes of its `mask` and `keypoints`, which can be switched off.
    """

    item: Any
    side: str
    member: str = ""
    owner: Any = None
    label: str | None = None
    confidence: float | None = None
    match: MatchRow | None = None
    primitive: Any = None
    parts: Mapping[str, Shape] = {}

    @property
    def is_focused(self) -> bool:
        return self.match is not None and self.match.is_focused


class Stroke(NamedTuple):
    """An SVG path. `style` is that of an `Outline`, and `part` names the toggle that hides it."""

    style: str
    path: str
    part: str = ""


@dataclass
class Mark:
    """One annotation on a canvas. `bounds` are (left, top, right, bottom).

    A segment has the colour that `fill`s it if it is matched. A tag goes beside its mark, unless
    that has a `centre` for it.
    """

    drawable: Drawable
    strokes: list[Stroke]
    bounds: tuple[float, float, float, float]
    on_hover_only: bool = False
    fill: str | None = None
    centre: tuple[float, float] | None = None


@dataclass
class Canvas:
    """An image or a blank plane, with its marks. `layers` are image URLs, `view` a view box.

    Canvases of one `subject`, which is its index in the sample, are zoomed together.
    """

    title: str
    view: tuple[float, float, float, float]
    marks: list[Mark] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    names: list[tuple[str, float, float]] = field(default_factory=list)
    note: str | None = None
    is_detail: bool = False  # Thumbnails leave it out.
    subject: int = 0
    is_timeline = False  # sound.html draws those that are.


Piece = tuple[str, list[Drawable], list[Drawable]]


@dataclass
class Passage:
    """A text in pieces, each with the annotations that cover it and those that end with it.

    `own_field` is its name, if it is a field of the ground truth or the inference.
    """

    title: str
    pieces: list[Piece]
    own_field: str | None = None


class Frame(NamedTuple):
    """The frame of a video that a scene shows. The other fields are about the whole video.

    `switches` has the frame of each switch, and `errors` the heights of a bar chart over time.
    """

    number: int
    first: int
    last: int
    rate: float | None
    switches: list[int]
    errors: list[float]
    statuses: list[str]


@dataclass
class Scene:
    """One sample's result. Predictions with a confidence below `threshold` start out hidden.

    `toggles` has the initial state of each checkbox, and `errors` those of drawing functions.
    `view` is the view box of a plane whose size is unknown, if it is not to be fitted to the marks.
    `focus` names the chosen class, confusion cell or error type, such as "background errors".
    `geometry` is the evaluator's setting of that name, which says what was scored.
    """

    row: int
    sample_id: str
    name: str
    score: float | None
    sample: Any
    ground_truth: Any
    inference: Any
    metrics: Mapping[str, Any]
    matches: list[MatchRow]
    threshold: float | None = None
    canvases: list[Canvas] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    toggles: dict[str, bool] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    frame: Frame | None = None
    view: tuple[float, float, float, float] | None = None
    focus: str | None = None
    geometry: str | None = None

    def status_of(self, drawable: Drawable) -> str | None:
        """Return an annotation's initial status, or None if it starts out hidden."""
        match = drawable.match
        if match and match.target is None:
            return match.status_at(self.threshold)
        status = match.status if match else "unscored"
        return _status_at(self.threshold, status, drawable.confidence, drawable.side == "truth")

    @property
    def has_marks(self) -> bool:
        """Whether any annotation is drawn as a shape or a text span."""
        spans = (covering for passage in self.passages for _, covering, _ in passage.pieces)
        return any(canvas.marks for canvas in self.canvases) or any(spans)

    @property
    def is_about_text(self) -> bool:
        """Whether all its marks are in texts, which then matter more than a recording or image."""
        return self.has_marks and not any(canvas.marks for canvas in self.canvases)

    @property
    def sorted_matches(self) -> list[MatchRow]:
        """Those in focus first, then relations and switches, errors, and the rest.

        Within each of these, those that score 0 are first, and then confidence decides.
        """

        def key(row: MatchRow) -> tuple[bool, bool, int, bool, float]:
            rank = _RANKS.get(row.status_at(self.threshold), 0)
            if row.is_relation and row.target is None:
                rank = len(_RANKS)  # A model ranks far more relations than are true.
            is_plain = not (row.is_relation or row.is_switch)
            return not row.is_focused, is_plain, rank, row.score != 0, -(row.confidence or 0)

        return sorted(self.matches, key=key)

    @property
    def hideable_confidences(self) -> list[float]:
        """The confidences of the matches that a threshold above them hides."""
        rows = (row for row in self.matches if row.status_at(math.inf) is None)
        return [row.confidence for row in rows if row.confidence is not None]

    @property
    def statuses(self) -> list[str]:
        """The statuses that its legend explains. A video's are those of all its frames."""
        if self.frame:
            return self.frame.statuses
        statuses = {match.status_at(self.threshold) for match in self.matches}
        return [name for name in COUNTED_STATUSES if name in statuses]

    @property
    def confidences(self) -> list[float]:
        """The confidences of all predictions that are drawn or matched."""
        drawn = [mark.drawable.confidence for canvas in self.canvases for mark in canvas.marks]
        matched = [match.confidence for match in self.matches]
        return [confidence for confidence in drawn + matched if confidence is not None]
