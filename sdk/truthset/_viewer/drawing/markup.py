"""The HTML of marks. A long text has thousands, for which a template's macros are too slow."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from itertools import accumulate

from markupsafe import Markup

from truthset._viewer.drawing.scene import STATUSES, Drawable, Passage, Piece, Scene

_MAX_NAME = 32


def mark_attributes(scene: Scene, drawable: Drawable) -> Markup:
    """Return a mark's classes, and the data with which sample.js follows the confidence slider."""
    classes, data = f"mark {drawable.side} {scene.status_of(drawable) or 'gone'}", ""
    if match := drawable.match:
        classes += " switch" * match.is_switch + " focused" * match.is_focused
        data = f' data-match="{match.number}"'
        if (colour := match.colour(drawable.side)) is not None:
            data += f' data-colour="{colour}"'
    if drawable.confidence is not None:
        data += f' data-confidence="{float(drawable.confidence)}"'
    return Markup(f'class="{classes}" data-status="{match.status if match else "unscored"}"{data}')


def tag(scene: Scene, drawable: Drawable) -> str:
    """Return a mark's label, with its confidence and its error type."""
    text = _shortened(drawable.label or "")
    if drawable.side == "prediction" and drawable.confidence is not None and not scene.frame:
        text += f" {drawable.confidence:.2f}"
    if drawable.match and (error := drawable.match.error_name):
        text += f" \N{MIDDLE DOT} {_shortened(error)}"
    return text


def sign(scene: Scene, drawable: Drawable) -> str:
    """Return the sign of a mark's initial status."""
    return STATUSES[scene.status_of(drawable) or "ignored"][0]


def excerpt(passage: Passage, limit: int) -> tuple[int, list[Piece], int]:
    """Return up to `limit` characters, between the numbers of those that are left out.

    A longer text starts shortly before its first span in focus, or else its first error.
    """
    starts = [0, *accumulate(len(text) for text, _, _ in passage.pieces)]
    spans = [
        (not span.is_focused, start)
        for start, (_, covering, _) in zip(starts, passage.pieces, strict=False)
        for span in covering
        if span.is_focused or (span.match and span.match.status != "matched")
    ]
    first = min(spans)[1] if spans else 0
    low = max(min(first - limit // 5, starts[-1] - limit), 0)
    pieces = [
        (text[max(low - start, 0) : low + limit - start], covering, ending)
        for start, (text, covering, ending) in zip(starts, passage.pieces, strict=False)
        if low - len(text) < start < low + limit
    ]
    return low, pieces, max(starts[-1] - low - limit, 0)


def marked_text(scene: Scene, pieces: Sequence[Piece]) -> Markup:
    """Return a text with its spans marked, and a tag after each."""
    parts = []
    for text, covering, ending in pieces:
        attributes = {id(span): mark_attributes(scene, span) for span in covering}
        parts += [f"<mark {own}>" for own in attributes.values()]
        parts.append(escape(text) + "</mark>" * len(attributes))
        parts += [
            f'<small {attributes[id(span)]}><span class="sign">{sign(scene, span)}</span> '
            f"{escape(tag(scene, span))}</small>"
            for span in ending
        ]
    return Markup("".join(parts))


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 1]}\N{HORIZONTAL ELLIPSIS}"
