"""Boxes, polygons, lines, masks, keypoints and relations, as marks on a plane."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from truthset._viewer.drawing.outlines import outlines
from truthset._viewer.drawing.scene import Mark, Placed, Stroke
from truthset_schemas import annotation as types
from truthset_schemas.scene_graph import Relation

Points = Sequence[Sequence[float]]
Figure = tuple[str, Sequence[Points]]  # A kind of stroke, and its runs of points.

FLAT = (types.BoundingBox, types.Polygon, types.Polyline, types.Keypoints, types.Mask)
SOLID = (types.BoundingBox3D, types.Keypoints3D, types.Polyline3D)
PARTS = ("mask", "keypoints")

# COCO's 17 human keypoints, which are also the ones that OKS assumes.
_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))
_HUMAN = 17


def mark_of(
    placed: Placed, parts: Collection[str], shown: Collection[str], detail: int
) -> Mark | None:
    """A shape and its named parts, of which some are shown at first.

    Masks get `detail` steps a side.
    """
    held = {name: getattr(placed.item, name, None) for name in PARTS if name in parts}
    figures = [
        (name, figure)
        for name, part in held.items()
        if isinstance(part, FLAT)
        for figure in _figures(part, placed, detail)
        if any(figure[1])
    ]
    if "box" in parts or not figures:  # An object with nothing else to show keeps its box.
        name = "around" if any(part in shown for part, _ in figures) else ""
        figures += [(name, one) for one in _figures(placed.item, placed, detail)]
    return marked(placed, figures)


def marked(placed: Placed, figures: Sequence[tuple[str, Figure]]) -> Mark | None:
    """The mark made of some figures, each with the name of its part. None if they are empty."""
    points = [point for _, (_, runs) in figures for run in runs for point in run]
    if not points:
        return None
    strokes = [Stroke(kind, _path(kind, runs), part) for part, (kind, runs) in figures]
    return Mark(placed, strokes, _bounds(points))


def relation_mark(placed: Placed, marks: Callable[[Any], Mark | None]) -> Mark | None:
    """An arrow from the middle of a subject to the middle of its object."""
    ends = [marks(one) for one in ends_of(placed.item, placed.owner)]
    middles = [((a + c) / 2, (b + d) / 2) for one in ends if one for a, b, c, d in [one.bounds]]
    if len(middles) < 2:
        return None
    (x, y), (to_x, to_y) = middles
    back_x, back_y = (x - to_x) / 10, (y - to_y) / 10
    head = [
        (to_x + back_x - back_y / 2, to_y + back_y + back_x / 2),
        (to_x, to_y),
        (to_x + back_x + back_y / 2, to_y + back_y - back_x / 2),
    ]
    strokes = [
        Stroke("line", _path("line", [middles, head]), "relations"),
        Stroke("dots", _path("dots", [middles[:1]]), "relations"),
    ]
    middle = (x + to_x) / 2, (y + to_y) / 2
    return Mark(placed, strokes, (*middle, *middle))


def ends_of(relation: Relation, graph: Any) -> list[Any]:
    """A relation's subject and object, from the list of shapes that is beside it."""
    lists = (
        getattr(graph, name)
        for name in ("instances", *graph.__dataclass_fields__)
        if hasattr(graph, name)
    )
    shapes = next(
        (one for one in lists if isinstance(one, list) and one and isinstance(one[0], FLAT)), []
    )
    return [shapes[at] for at in (relation.subject, relation.object) if 0 <= at < len(shapes)]


def size_of(item: Any) -> tuple[int, int] | None:
    """The (width, height) of the image, if an annotation knows it."""
    mask = item if isinstance(item, types.Mask) else getattr(item, "mask", None)
    return (mask.size[1], mask.size[0]) if isinstance(mask, types.Mask) else None


def _figures(item: Any, placed: Placed, detail: int) -> Iterator[Figure]:
    if isinstance(item, types.BoundingBox):
        (left, top), (right, bottom) = item.top_left, item.bottom_right
        yield "box", [[(left, top), (right, top), (right, bottom), (left, bottom)]]
    elif isinstance(item, types.Polygon):
        yield "area", [item.points]
    elif isinstance(item, types.Polyline | types.Polyline3D):
        yield "line", [item.points]
    elif isinstance(item, types.Mask):
        yield "area", item.polygons or outlines(item.to_array(), 1 + max(item.size) // detail)
    elif isinstance(item, types.Keypoints | types.Keypoints3D):
        visibility = getattr(item, "visibility", None) if placed.side == "truth" else None
        points = {at: one for at, one in enumerate(item.points) if not visibility or visibility[at]}
        if len(item.points) == _HUMAN:
            bones = (pair for limb in _LIMBS for pair in pairwise(limb))
            yield "line", [[points[a], points[b]] for a, b in bones if a in points and b in points]
        yield "dots", [list(points.values())]
    elif isinstance(item, types.BoundingBox3D):
        (x, y, _), (length, width, _) = item.center, item.dimensions
        cos, sin = math.cos(item.rotations[2]) / 2, math.sin(item.rotations[2]) / 2
        sides = (length, width), (length, -width), (-length, -width), (-length, width)
        yield "box", [[(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in sides]]


def _path(kind: str, runs: Sequence[Points]) -> str:
    if kind == "dots":  # A line of no length, with round ends.
        return "".join(f"M{one[0]:.6g} {one[1]:.6g}h0" for run in runs for one in run)
    end = "" if kind == "line" else "Z"
    return "".join(
        f"M{' '.join(f'{one[0]:.6g} {one[1]:.6g}' for one in run)}{end}" for run in runs if run
    )


def _bounds(points: Points) -> tuple[float, float, float, float]:
    xs, ys = [point[0] for point in points], [point[1] for point in points]
    return min(xs), min(ys), max(xs), max(ys)
