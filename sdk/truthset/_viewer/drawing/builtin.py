"""The drawing functions of the built-in annotations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.images import open_image
from truthset._io.masks import read_mask
from truthset._viewer.drawing.registry import register
from truthset._viewer.drawing.scene import Arrow, Outline, Points, Raster, Shape, TextSpan
from truthset_schemas import annotation
from truthset_schemas.annotation.masks import as_class_array
from truthset_schemas.annotation.rotated import ORIENTED_BOX, ROTATED_BOX, turned_corners
from truthset_schemas.scene_graph import Relation
from truthset_schemas.sound import geometry as sound

# The skeleton of COCO's 17 human keypoints, which OKS also assumes.
_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))
_HUMAN_KEYPOINTS = 17
Ring = list[tuple[float, float]]


def _shape(surface: str, style: str, paths: Sequence[Points]) -> Shape:
    return Shape(surface, lambda side, resolution: [Outline(style, paths)])


def _from_above(points: Points) -> Points:
    """With z up, y points up the page. In SVG it points down."""
    return [(x, 0 - y) for x, y, *_ in points]


def corners(left: float, top: float, right: float, bottom: float) -> Points:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _skeleton(surface: str, item: Any, places: Points) -> Shape:
    def trace(side: str, resolution: int) -> list[Outline]:
        points = dict(enumerate(places))
        for index, flag in enumerate(getattr(item, "visibility", None) or [None] * len(places)):
            # A prediction is scored whatever its flags, but 0,0 stands for a point that it lacks.
            is_at_corner = surface == "image" and not any(places[index])
            if flag == 0 if side == "truth" else is_at_corner and not flag:
                del points[index]
        dots = Outline("dots", [list(points.values())])
        if len(item.points) != _HUMAN_KEYPOINTS:
            return [dots]
        bones = (bone for limb in _LIMBS for bone in pairwise(limb))
        lines = [[points[a], points[b]] for a, b in bones if a in points and b in points]
        return [Outline("line", lines), dots]

    return Shape(surface, trace)


register(annotation.Polygon)(lambda item: _shape("image", "area", [item.points]))
register(annotation.RotatedBox)(lambda item: _shape("image", "box", [item.points]))
register(annotation.Polyline)(lambda item: _shape("image", "line", [item.points]))
register(annotation.Polyline3D)(lambda item: _shape("space", "line", [_from_above(item.points)]))
register(annotation.Keypoints)(lambda item: _skeleton("image", item, item.points))
register(annotation.Keypoints3D)(lambda item: _skeleton("space", item, _from_above(item.points)))
register(annotation.LabelMap)(lambda item: Raster(lambda find: item.to_array(), item.labels))
register(annotation.TextSegment)(lambda item: TextSpan(item.text_field, item.start, item.end))
register(Relation)(lambda item: Arrow(item.subject, item.object, item.predicate))


def rotated_outline(item: Any) -> Sequence[Points] | None:
    """Return the rotated box that a reader attached to an upright one, if there is one."""
    if not isinstance(item, annotation.BoundingBox):
        return None
    rotated, mask = item.extras.get(ROTATED_BOX), getattr(item, "mask", None)
    if isinstance(rotated, annotation.RotatedBox):
        return [rotated.points]
    return mask.polygons if mask and item.extras.get(ORIENTED_BOX) == "corners" else None


@register(annotation.BoundingBox)
def _box(box: annotation.BoundingBox) -> Shape:
    upright = [corners(*box.top_left, *box.bottom_right)]
    return _shape("image", "box", rotated_outline(box) or upright)


@register(annotation.BoundingBox3D)
def _cuboid(box: annotation.BoundingBox3D) -> list[Any]:
    """Draw it from above, with a line to its front, and draw its 2D `box` if it has one."""
    (x, y, _), (length, width, _) = box.center, box.dimensions
    cos, sin = math.cos(box.rotations[2]), math.sin(box.rotations[2])
    numbers = turned_corners(x, y, length, width, cos, sin)
    outline = list(zip(numbers[::2], numbers[1::2], strict=True))
    heading = [(x, y), (x + cos * length / 2, y + sin * length / 2)]
    in_image = getattr(box, "box", None)
    shape = _shape("space", "box", [_from_above(outline), _from_above(heading)])
    return [shape, in_image if isinstance(in_image, annotation.BoundingBox) else None]


@register(annotation.Mask)
def _mask(mask: annotation.Mask) -> Shape:
    def trace(side: str, resolution: int) -> list[Outline]:
        step = 1 + max(mask.size) // resolution
        return [Outline("area", mask.polygons or outlines(mask.to_array(), step))]

    return Shape("image", trace, (mask.size[1], mask.size[0]))


@register(annotation.SegmentationMask)
def _segmentation_file(mask: annotation.SegmentationMask) -> Raster:
    return Raster(
        lambda find: as_class_array(mask.locator, read_mask(str(find(mask.locator)))), mask.labels
    )


@register(annotation.BitmapMask)
def _bitmap_file(mask: annotation.BitmapMask) -> Raster:
    def load(find: Callable[[str], Path]) -> NDArray[Any]:
        with open_image(find(mask.locator)) as image:
            rgba = np.asarray(image.convert("RGBA"))
        pixels: NDArray[Any] = rgba[..., :3].any(axis=2) & (rgba[..., 3] > 0)
        return pixels.astype(np.uint8)

    return Raster(load, None)


def _time_box(start: float, low: float, end: float, high: float) -> Shape:
    return _shape("time", "area", [corners(start, high, end, low)])


def _time_span(start: float, end: float) -> Shape:
    return _time_box(start, -math.inf, end, math.inf)


register(annotation.TimeSegment)(lambda item: _time_span(item.start, item.end))
register(sound.TimeInterval)(lambda item: _time_span(*item.coordinates))
register(sound.BoundingBox)(lambda item: _time_box(*item.coordinates))
register(sound.Point)(lambda item: _shape("time", "dots", [[item.coordinates]]))
register(sound.MultiPoint)(lambda item: _shape("time", "dots", [item.coordinates]))
register(sound.LineString)(lambda item: _shape("time", "line", [item.coordinates]))
register(sound.MultiLineString)(lambda item: _shape("time", "line", item.coordinates))
register(sound.Polygon)(lambda item: _shape("time", "area", item.coordinates))


@register(sound.MultiPolygon)
def _time_polygons(item: sound.MultiPolygon) -> Shape:
    return _shape("time", "area", [ring for polygon in item.coordinates for ring in polygon])


@register(sound.TimeStamp)
def _time_stamp(item: sound.TimeStamp) -> Shape:
    return _shape("time", "line", [[(item.coordinates, math.inf), (item.coordinates, -math.inf)]])


def outlines(pixels: NDArray[Any], step: int = 1) -> list[Ring]:
    """Return closed rings of (x, y) corners, holes included, sampling every `step`th pixel."""
    inside = np.pad(pixels[step // 2 :: step, step // 2 :: step], 1)
    top_left, top_right = inside[:-1, :-1], inside[:-1, 1:]
    bottom_left, bottom_right = inside[1:, :-1], inside[1:, 1:]
    # A corner has an odd number of pixels around it, or else two that touch only there.
    is_odd = top_left ^ top_right ^ bottom_left ^ bottom_right
    is_saddle = (top_left == bottom_right) & (top_right == bottom_left) & (top_left != top_right)
    ys, xs = np.nonzero(is_odd | is_saddle)
    repeats = 1 + is_saddle[ys, xs]
    ys, xs = ys.repeat(repeats), xs.repeat(repeats)

    # Along a row or a column, edges join the first corner to the second, the third to the fourth.
    by_column = np.lexsort((ys, xs))
    vertical = np.empty(len(xs), np.int64)
    vertical[by_column] = by_column[np.arange(len(xs)) ^ 1]
    places = list(zip((xs * step).tolist(), (ys * step).tolist(), strict=True))
    following, seen, rings = vertical.tolist(), bytearray(len(xs)), []
    for corner in range(len(xs)):
        ring: Ring = []
        while not seen[corner]:
            seen[corner] = seen[corner ^ 1] = True
            ring += places[corner], places[corner ^ 1]
            corner = following[corner ^ 1]
        if ring:
            rings.append(ring)
    return rings
