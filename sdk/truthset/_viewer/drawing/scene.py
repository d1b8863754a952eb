"""What the templates draw."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from truthset_schemas.scene_graph import Relation

# Each status with its sign and its name. The style sheet gives it a colour and a kind of line.
STATUSES = {
    "matched": ("\N{CHECK MARK}", "matched"),
    "wrong": ("\N{NOT EQUAL TO}", "wrong label"),
    "false_positive": ("\N{MULTIPLICATION X}", "false positive"),
    "false_negative": ("?", "missed"),
    "ignored": ("\N{EN DASH}", "ignored"),
    "unscored": ("\N{MIDDLE DOT}", "not scored"),
}
ERRORS = ("wrong", "false_positive", "false_negative")


@dataclass
class Pair:
    """A match. `is_drawn` says whether it has an annotation that can be drawn."""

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
    is_drawn: bool = False

    def status_from(self, least: float | None) -> str | None:
        """Its status once predictions below a confidence are dropped, or None if it is gone."""
        return _once_dropped(self.status, self.confidence, least, self.target is not None)


def _once_dropped(
    status: str, confidence: float | None, least: float | None, has_truth: bool
) -> str | None:
    if least is None or confidence is None or confidence >= least:
        return status
    if not has_truth:
        return None
    return status if status == "ignored" else "false_negative"


class Placed(NamedTuple):
    """An annotation, with the side that it is on and the match that it is in.

    `member` is the top field that holds it, and `owner` the object that holds it directly.
    """

    item: Any
    side: str
    member: str
    owner: Any
    label: str | None
    confidence: float | None
    pair: Pair | None


class Stroke(NamedTuple):
    """An SVG path. `kind` is `box`, `area`, `line` or `dots`, and `part` names an optional one."""

    kind: str
    path: str
    part: str = ""


@dataclass
class Mark:
    """One annotation on a canvas. Its tag goes at the top left of its bounds."""

    placed: Placed
    strokes: list[Stroke]
    bounds: tuple[float, float, float, float]
    is_quiet: bool = False  # It is shown only while its match is pointed at.


@dataclass
class Canvas:
    """A picture or a plane, and what is drawn over it. `layers` are the URLs of images."""

    title: str
    view: tuple[float, float, float, float]
    marks: list[Mark] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    names: list[tuple[str, float, float]] = field(default_factory=list)
    ticks: list[tuple[str, float, str]] = field(default_factory=list)
    note: str | None = None
    audio: str | None = None
    is_detail: bool = False  # A thumbnail leaves it out.


@dataclass
class Passage:
    """Text in pieces, each with the annotations that cover it and those that end with it."""

    title: str
    pieces: list[tuple[str, list[Placed], list[Placed]]]


@dataclass
class Scene:
    """One sample's result. Predictions less confident than `least` start out hidden."""

    row: int
    sample_id: str
    name: str
    score: float | None
    sample: Any
    ground_truth: Any
    inference: Any
    metrics: Mapping[str, Any]
    pairs: list[Pair]
    least: float | None = None
    canvases: list[Canvas] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    parts: dict[str, bool] = field(default_factory=dict)

    def status_of(self, placed: Placed) -> str | None:
        """An annotation's status at first, or None if it is hidden. sample.js has the same rule."""
        status = placed.pair.status if placed.pair else "unscored"
        return _once_dropped(status, placed.confidence, self.least, placed.side == "truth")

    @property
    def is_marked(self) -> bool:
        """Whether any annotation is drawn as a shape or a span."""
        spans = (covering for one in self.passages for _, covering, _ in one.pieces)
        return any(one.marks for one in self.canvases) or any(spans)

    @property
    def listed(self) -> list[Pair]:
        """The matches: relations first, then those with a truth, and then by confidence."""

        def place(pair: Pair) -> tuple[bool, bool, float]:
            is_relation = isinstance(pair.target or pair.source, Relation)
            return not is_relation, pair.target is None, -(pair.confidence or 0)

        return sorted(self.pairs, key=place)

    @property
    def counts(self) -> dict[str, int]:
        """How many matches have each status that counts."""
        statuses = [pair.status_from(self.least) for pair in self.pairs]
        return {one: statuses.count(one) for one in ("matched", *ERRORS) if one in statuses}

    @property
    def confidences(self) -> list[float]:
        """Those of the predictions, whether they are in a match or only drawn."""
        drawn = (mark.placed for canvas in self.canvases for mark in canvas.marks)
        every = [one.confidence for one in drawn] + [one.confidence for one in self.pairs]
        return [one for one in every if one is not None]
