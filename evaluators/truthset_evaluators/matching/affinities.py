"""Geometric similarity of two annotations, from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.kernels import overlap, shared_length
from truthset_evaluators.matching.poses import HUMAN_SIGMAS, SIGMAS, Poses, similarities
from truthset_native import Bools, FloatGrid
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
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.pixels.conversion import spans_of

Affinity = Callable[[Any, Any], float]


def iou(source: Any, target: Any) -> float:
    """Intersection over union of boxes, rotated or 3D boxes, polygons, masks, or segments.

    Boxes and polygons are continuous, with no +1 pixel, and mix freely. Against a mask, they are
    rasterised as in COCO. If the target is a `crowd`, the intersection is divided by the source's
    size instead of the union. Returns a float from 0 to 1, which is 0 if either shape is empty.
    Raises `TruthsetError` if the two types cannot be compared, two masks differ in size, or a 3D
    box is turned about another axis than z.

    Examples
    --------
    >>> iou(BoundingBox((0, 0), (2, 2)), BoundingBox((0, 0), (2, 1)))
    0.5
    >>> iou(TimeSegment(0, 3), TimeSegment(2, 4))
    0.25
    """
    return _iou(source, target, getattr(target, "crowd", False))


def _iou(source: Any, target: Any, crowd: bool) -> float:
    pair = source, target = _shape_of(source), _shape_of(target)
    if _are_prisms(pair):
        return float(_prism_matrix([source], [target], np.array([crowd], np.bool_))[0, 0])
    if isinstance(source, BoundingBox) and isinstance(target, BoundingBox):
        (left, top), (right, bottom) = source.top_left, source.bottom_right
        width = shared_length(left, right, target.top_left[0], target.bottom_right[0])
        height = shared_length(top, bottom, target.top_left[1], target.bottom_right[1])
        return overlap(width * height, source.area, target.area, crowd)
    if any(all(isinstance(item, kind) for item in pair) for kind in (TimeSegment, TextSegment)):
        if isinstance(source, TextSegment) and source.text_field != target.text_field:
            return 0.0
        shared = shared_length(source.start, source.end, target.start, target.end)
        return overlap(shared, source.end - source.start, target.end - target.start, crowd)
    if all(isinstance(item, BoundingBox | Polygon) for item in pair):
        first, second = map(_shape, pair)
        return overlap(first.intersection(second).area, first.area, second.area, crowd)
    if all(isinstance(item, BoundingBox | Polygon | Mask) for item in pair):
        return float(_mask_matrix([source], [target], np.array([crowd]))[0, 0])
    raise UsageError(
        f"iou cannot compare {shown(source)} with {shown(target)}: it takes boxes, polygons and "
        "masks, two 3D boxes, or two time or text segments. For keypoints, use oks"
    )


def mask_iou(source: Any, target: Any) -> float:
    """Return the intersection over union in pixels, from 0 to 1.

    An `Instance` is compared by its mask, whereas `iou` uses its box. Raises `TruthsetError` if
    neither side has a mask, or if two masks differ in size.
    """
    return float(_mask_matrix([source], [target], _crowds([target]))[0, 0])


def oks(source: Any, target: Any, *, sigmas: Sequence[float] | None = None) -> float:
    """COCO's object keypoint similarity of two `Keypoints`, or of two objects that have some.

    Only the target's labelled points count. Distances are scaled by the target's `stated_area` or
    `area`, or else by the rectangle around its labelled points. `sigmas` holds one tolerance for
    each point, by default those of COCO's 17 human keypoints. Returns a float from 0 to 1.
    Raises `TruthsetError` if a side has no keypoints, or does not have one point for each sigma.
    """
    sigmas = HUMAN_SIGMAS if sigmas is None else SIGMAS.validate("sigmas", sigmas, "oks")
    sources, targets = _poses(source, len(sigmas)), _poses(target, len(sigmas))
    if isinstance(target, BoundingBox):
        box = [*target.top_left, target.width, target.height]
    else:
        box = targets.labelled_extents()[0].tolist()
    areas = (getattr(target, name, None) for name in ("stated_area", "area"))
    area = next((area for area in areas if area is not None), box[2] * box[3])
    zero, boxes = np.zeros(1, np.int64), np.array([[*box, area]], np.float64)
    cell, skeleton = Cells.single(1, 1), np.array([[0, len(sigmas)]])
    block = similarities(cell, sources, zero, targets, zero, boxes, np.array(sigmas), skeleton)
    return float(block[0])


def affinity_matrix(
    affinity: Affinity, sources: Sequence[Any], targets: Sequence[Any]
) -> FloatGrid | None:
    """The affinity of all pairs, or None if no kernel computes it for these annotations."""
    if (
        affinity is iou
        and (matrix := _any_box_matrix(sources, targets, _crowds(targets))) is not None
    ):
        return matrix
    only_masks = affinity is iou and all(isinstance(item, Mask) for item in (*sources, *targets))
    if only_masks or affinity is mask_iou:
        return _mask_matrix(sources, targets, _crowds(targets))
    return None


def plain_iou(source: Any, target: Any) -> float:
    """Like `iou`, but ignores `crowd`."""
    return _iou(source, target, False)


def plain_ious(sources: Sequence[Any], targets: Sequence[Any]) -> FloatGrid:
    """The `plain_iou` of all pairs, with a row for each source."""
    matrix = np.zeros((len(sources), len(targets)))
    no_crowds = np.zeros(len(targets), np.bool_)
    if matrix.size and (boxes := _any_box_matrix(sources, targets, no_crowds)) is not None:
        return boxes
    for row, column in np.ndindex(matrix.shape):
        matrix[row, column] = plain_iou(sources[row], targets[column])
    return matrix


def _self_or_attribute(item: Any, cls: type, name: str) -> Any:
    value = item if isinstance(item, cls) else getattr(item, name, None)
    return value if isinstance(value, cls) else None


def _poses(item: Any, n_sigmas: int) -> Poses:
    keypoints = _self_or_attribute(item, Keypoints, "keypoints")
    if keypoints is None:
        raise UsageError(f"oks takes Keypoints or an object that has some, not {shown(item)}")
    if len(keypoints.points) != n_sigmas:
        raise InputError(
            f"oks has {n_sigmas} sigmas, but {shown(item)} has {len(keypoints.points)} "
            "points: pass sigmas, with one for each point"
        )
    points = np.array(keypoints.points)
    labelled = np.array(keypoints.visibility or np.ones(len(points))) > 0
    return Poses(points, labelled, np.array([0, len(points)]))


def _crowds(targets: Sequence[Any]) -> Bools:
    return np.array([getattr(target, "crowd", False) for target in targets], np.bool_)


def _box_rows(boxes: Sequence[BoundingBox]) -> FloatGrid:
    rows = np.array([(*box.top_left, *box.bottom_right, 0.0) for box in boxes])
    rows[:, 4] = (rows[:, 2] - rows[:, 0]) * (rows[:, 3] - rows[:, 1])
    return rows


def _box_matrix(sources: Sequence[Any], targets: Sequence[Any], crowds: Bools) -> FloatGrid:
    cell = Cells.single(len(sources), len(targets))
    blocks = cell.box_overlaps(_box_rows(sources), _box_rows(targets), crowds)
    return blocks.reshape(len(sources), len(targets))


def _shape_of(item: Any) -> Any:
    """The rotated box that a reader attached to an upright one, or else the item itself."""
    if not isinstance(item, BoundingBox) or not item.extras:
        return item
    if item.extras.get(ORIENTED_BOX) == "corners" and (mask := getattr(item, "mask", None)):
        return Polygon(mask.polygons[0]) if mask.polygons else item
    rotated = item.extras.get(ROTATED_BOX)
    return rotated if isinstance(rotated, RotatedBox) else item


def _are_prisms(items: Sequence[Any]) -> bool:
    return any(all(isinstance(item, cls) for item in items) for cls in (RotatedBox, BoundingBox3D))


def _prism_matrix(sources: Sequence[Any], targets: Sequence[Any], crowds: Bools) -> FloatGrid:
    from truthset_evaluators.matching.prisms import Prisms

    cell = Cells.single(len(sources), len(targets))
    blocks = Prisms.of(sources).overlaps(Prisms.of(targets), cell, crowds)
    return blocks.reshape(len(sources), len(targets))


def _any_box_matrix(
    sources: Sequence[Any], targets: Sequence[Any], crowds: Bools
) -> FloatGrid | None:
    """The IoU of all pairs, if they are all upright boxes, all rotated, or all 3D."""
    shapes = list(map(_shape_of, (*sources, *targets)))
    if all(isinstance(shape, BoundingBox) for shape in shapes):
        return _box_matrix(sources, targets, crowds)
    if _are_prisms(shapes):
        return _prism_matrix(shapes[: len(sources)], shapes[len(sources) :], crowds)
    return None


def _outline(region: BoundingBox | Polygon) -> list[tuple[float, float]]:
    if isinstance(region, Polygon):
        return region.points
    (left, top), (right, bottom) = region.top_left, region.bottom_right
    return [(left, top), (left, bottom), (right, bottom), (right, top)]


def _shape(region: BoundingBox | Polygon) -> Any:
    import shapely

    shape = shapely.Polygon(_outline(region))
    return shape if shape.is_valid else shapely.make_valid(shape)  # Outlines may cross themselves.


def _mask_matrix(sources: Sequence[Any], targets: Sequence[Any], crowds: Bools) -> FloatGrid:
    items = [*sources, *targets]
    masks = [_self_or_attribute(item, Mask, "mask") for item in items]
    sizes = list({mask.size: None for mask in masks if mask is not None})
    if len(sizes) > 1:
        raise InputError(f"masks of different sizes cannot be compared: {listed(sizes)}")
    for position, item in enumerate(items):
        if masks[position] is None:
            if not sizes or not isinstance(item, BoundingBox | Polygon):
                raise UsageError(f"{shown(item)} has no mask to compare")
            masks[position] = Mask(sizes[0], polygons=[_outline(item)])
    spans = spans_of(masks[: len(sources)]), spans_of(masks[len(sources) :])
    blocks = Cells.single(len(sources), len(targets)).mask_overlaps(*spans, crowds)
    return blocks.reshape(len(sources), len(targets))
