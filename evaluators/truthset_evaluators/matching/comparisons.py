"""Arranges two lists of annotations for the overlap kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import corners_of
from truthset_evaluators.matching.poses import Poses, reaches, similarities
from truthset_native import Bools, FloatGrid, Floats
from truthset_schemas.annotation import (
    BoundingBox,
    BoundingBox3D,
    Keypoints,
    Mask,
    Polygon,
    RotatedBox,
    TextSegment,
    TimeSegment,
)
from truthset_schemas.annotation.rotated import ORIENTED_BOX, ROTATED_BOX
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.pixels.conversion import spans_of

Extents = tuple[FloatGrid, FloatGrid]
_CORNERS, _EXTRAS = attrgetter("top_left", "bottom_right"), attrgetter("extras")


class Comparison(NamedTuple):
    """Functions for the overlaps in some cells, and for the extents of the sources and targets."""

    overlaps: Callable[[Cells], Floats]
    extents: Callable[[], Extents]

    def matrix(self, sources: int, targets: int) -> FloatGrid:
        """Return the overlaps of all pairs, with a row for each source."""
        return self.overlaps(Cells.single(sources, targets)).reshape(sources, targets)


def are_all(items: Sequence[Any], *choices: Any) -> bool:
    """Whether one of these classes, or unions, takes in every item."""
    classes = set(map(type, items))
    return any(all(issubclass(cls, choice) for cls in classes) for choice in choices)


def shape_of(item: Any) -> Any:
    """The rotated box that a reader attached to an upright one, or else the item itself."""
    if not isinstance(item, BoundingBox) or not item.extras:
        return item
    if item.extras.get(ORIENTED_BOX) == "corners" and (mask := getattr(item, "mask", None)):
        return Polygon(mask.polygons[0]) if mask.polygons else item
    rotated = item.extras.get(ROTATED_BOX)
    return rotated if isinstance(rotated, RotatedBox) else item


def outline_of(region: BoundingBox | Polygon) -> list[tuple[float, float]]:
    """A polygon's points, or a box's corners."""
    if isinstance(region, Polygon):
        return region.points
    (left, top), (right, bottom) = region.top_left, region.bottom_right
    return [(left, top), (left, bottom), (right, bottom), (right, top)]


def _self_or_attribute(item: Any, cls: type, name: str) -> Any:
    value = item if isinstance(item, cls) else getattr(item, name, None)
    return value if isinstance(value, cls) else None


def of_boxes(sources: Sequence[Any], targets: Sequence[Any], crowds: Bools) -> Comparison | None:
    """Compare by IoU, if the annotations are all upright boxes, all rotated, or all 3D."""
    shapes, count = [*sources, *targets], len(sources)
    if not (is_upright := are_all(shapes, BoundingBox)) or any(map(_EXTRAS, shapes)):
        shapes = list(map(shape_of, shapes))
        is_upright = are_all(shapes, BoundingBox)
    if is_upright:
        numbers = chain.from_iterable(chain.from_iterable(map(_CORNERS, shapes)))
        rows = np.empty((len(shapes), 5))
        rows[:, :4] = np.fromiter(numbers, np.float64, 4 * len(shapes)).reshape(-1, 4)
        rows[:, 4] = (rows[:, 2] - rows[:, 0]) * (rows[:, 3] - rows[:, 1])
        sides = rows[:count], rows[count:]
        return Comparison(lambda cells: cells.box_overlaps(*sides, crowds), lambda: sides)
    if not are_all(shapes, RotatedBox, BoundingBox3D):
        return None
    from truthset_evaluators.matching.prisms import Prisms

    predicted, true = Prisms.of(shapes[:count]), Prisms.of(shapes[count:])
    return Comparison(
        lambda cells: predicted.overlaps(true, cells, crowds),
        lambda: (predicted.extents(), true.extents()),
    )


def of_masks(sources: Sequence[Any], targets: Sequence[Any], crowds: Bools) -> Comparison:
    """Compare by IoU in pixels. A box or a polygon that has no mask is rasterised."""
    items = [*sources, *targets]
    masks = [_self_or_attribute(item, Mask, "mask") for item in items]
    sizes = list({mask.size: None for mask in masks if mask is not None})
    if len(sizes) > 1:
        raise InputError(f"masks of different sizes cannot be compared: {listed(sizes)}")
    for position, item in enumerate(items):
        if masks[position] is None:
            if not sizes or not isinstance(item, BoundingBox | Polygon):
                raise UsageError(f"{shown(item)} has no mask to compare")
            masks[position] = Mask(sizes[0], polygons=[outline_of(item)])
    predicted, true = spans_of(masks[: len(sources)]), spans_of(masks[len(sources) :])

    def extents() -> Extents:
        first, second = (
            corners_of(spans.boxes(np.tile(sizes[0], (len(spans.starts), 1))))
            for spans in (predicted, true)
        )
        return first, second

    return Comparison(lambda cells: cells.mask_overlaps(predicted, true, crowds), extents)


def of_poses(sources: Sequence[Any], targets: Sequence[Any], sigmas: Sequence[float]) -> Comparison:
    """Compare by object keypoint similarity."""
    predicted, true = _poses(sources, len(sigmas)), _poses(targets, len(sigmas))
    boxes = []
    for target, box in zip(targets, true.labelled_extents().tolist(), strict=True):
        if isinstance(target, BoundingBox):
            box = [*target.top_left, target.width, target.height]
        areas = (getattr(target, name, None) for name in ("stated_area", "area"))
        boxes.append([*box, next((area for area in areas if area is not None), box[2] * box[3])])
    sides = predicted, np.arange(len(sources)), true, np.arange(len(targets))
    scales = np.array(boxes, np.float64), np.array(sigmas, np.float64)
    skeletons = np.tile([0, len(sigmas)], (len(targets), 1))
    return Comparison(
        lambda cells: similarities(cells, *sides, *scales, skeletons),
        lambda: reaches(*sides, *scales),
    )


def _poses(items: Sequence[Any], n_sigmas: int) -> Poses:
    points, visibility = [], list[float]()
    for item in items:
        keypoints = _self_or_attribute(item, Keypoints, "keypoints")
        if keypoints is None:
            raise UsageError(f"oks takes Keypoints or an object that has some, not {shown(item)}")
        if len(keypoints.points) != n_sigmas:
            raise InputError(
                f"oks has {n_sigmas} sigmas, but {shown(item)} has {len(keypoints.points)} "
                "points: pass sigmas, with one for each point"
            )
        points += keypoints.points
        visibility += keypoints.visibility or [1] * n_sigmas
    offsets = arrays.offsets_of([n_sigmas] * len(items))
    return Poses(np.array(points, np.float64), np.array(visibility) > 0, offsets)


def other_extents(items: Sequence[Any]) -> FloatGrid | None:
    """The extents of segments, or of a mix of boxes, polygons and masks. Otherwise None."""
    if are_all(items, TimeSegment, TextSegment):
        return np.array([(item.start, 0, item.end, 1) for item in items], np.float64)
    shapes = list(map(shape_of, items))
    if not are_all(shapes, BoundingBox | Polygon | Mask):
        return None
    extents = np.tile([np.inf, np.inf, -np.inf, -np.inf], (len(shapes), 1))
    for row, shape in enumerate(shapes):
        if not isinstance(shape, Mask):
            x, y = zip(*outline_of(shape), strict=True)
            extents[row] = min(x), min(y), max(x), max(y)
    if any(isinstance(shape, Mask) for shape in shapes):
        # Against a mask, a shape is its own mask if it has one, and is otherwise rasterised.
        pixels = of_masks(shapes, shapes[:1], np.zeros(1, np.bool_)).extents()[0]
        has_pixels = (pixels[:, 2] > 0)[:, None]
        np.minimum(extents[:, :2], pixels[:, :2], out=extents[:, :2], where=has_pixels)
        np.maximum(extents[:, 2:], pixels[:, 2:], out=extents[:, 2:], where=has_pixels)
    return np.where(np.isfinite(extents), extents, 0)
