"""Lays annotations out as SVG paths."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from truthset._viewer.drawing.scene import Drawable, Mark, Outline, Points, Stroke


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
        is_optional = "box" in visible or any(part in visible for part, _ in outlines)
        name = "around" if is_optional else ""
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
    on_hover_only = drawable.side == "prediction" and not drawable.is_focused
    return Mark(drawable, strokes, (*middle, *middle), on_hover_only, centre=middle)


def _centre(mark: Mark) -> tuple[float, float]:
    left, top, right, bottom = mark.bounds
    return (left + right) / 2, (top + bottom) / 2


def _stroke(style: str, paths: Sequence[Points], part: str) -> Stroke:
    texts = [[f"{point[0]:.6g} {point[1]:.6g}" for point in path] for path in paths if path]
    if style == "dots":  # A dot is a line of zero length with round caps.
        return Stroke(style, "".join(f"M{xy}h0" for path in texts for xy in path), part)
    close = "" if style == "line" else "Z"
    return Stroke(style, "".join(f"M{' '.join(path)}{close}" for path in texts), part)
