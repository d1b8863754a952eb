"""Geometric similarity of two annotations, from 0 to 1."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.comparisons import (
    Comparison,
    are_all,
    of_boxes,
    of_masks,
    of_poses,
    other_extents,
    outline_of,
    shape_of,
)
from truthset_evaluators.matching.kernels import overlap, shared_length
from truthset_evaluators.matching.pairs import Pairs, overlapping
from truthset_evaluators.matching.poses import HUMAN_SIGMAS, SIGMAS
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox, Mask, Polygon, TextSegment, TimeSegment
from truthset_schemas.errors import TruthsetError, UsageError, shown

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
    pair = source, target = shape_of(source), shape_of(target)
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
    crowds = np.array([crowd], np.bool_)
    if (prisms := of_boxes([source], [target], crowds)) is not None:
        return prisms.matrix(1, 1).item()
    if all(isinstance(item, BoundingBox | Polygon) for item in pair):
        first, second = map(_shape, pair)
        return overlap(first.intersection(second).area, first.area, second.area, crowd)
    if all(isinstance(item, BoundingBox | Polygon | Mask) for item in pair):
        return of_masks([source], [target], crowds).matrix(1, 1).item()
    raise UsageError(
        f"iou cannot compare {shown(source)} with {shown(target)}: it takes boxes, polygons and "
        "masks, two 3D boxes, or two time or text segments. For keypoints, use oks"
    )


def mask_iou(source: Any, target: Any) -> float:
    """Return the intersection over union in pixels, from 0 to 1.

    An `Instance` is compared by its mask, whereas `iou` uses its box. Raises `TruthsetError` if
    neither side has a mask, or if two masks differ in size.
    """
    return of_masks([source], [target], _crowds([target])).matrix(1, 1).item()


def oks(source: Any, target: Any, *, sigmas: Sequence[float] | None = None) -> float:
    """COCO's object keypoint similarity of two `Keypoints`, or of two objects that have some.

    Only the target's labelled points count. Distances are scaled by the target's `stated_area` or
    `area`, or else by the rectangle around its labelled points. `sigmas` holds one tolerance for
    each point, by default those of COCO's 17 human keypoints. Returns a float from 0 to 1.
    Raises `TruthsetError` if a side has no keypoints, or does not have one point for each sigma.
    """
    return of_poses([source], [target], _sigmas(sigmas)).matrix(1, 1).item()


def comparison_of(
    affinity: Affinity, sources: Sequence[Any], targets: Sequence[Any]
) -> Comparison | None:
    """Return a built-in affinity as a kernel, or None if none computes it for these annotations."""
    if affinity is iou and (boxes := of_boxes(sources, targets, _crowds(targets))) is not None:
        return boxes
    if affinity is mask_iou or (affinity is iou and are_all([*sources, *targets], Mask)):
        return of_masks(sources, targets, _crowds(targets))
    sigmas = None
    if isinstance(affinity, partial) and not affinity.args and [*affinity.keywords] == ["sigmas"]:
        sigmas, affinity = affinity.keywords["sigmas"], affinity.func
    if affinity is oks:
        # An annotation that does not fit the sigmas is an error only if it is compared.
        with contextlib.suppress(TruthsetError):
            return of_poses(sources, targets, _sigmas(sigmas))
    return None


def overlapping_pairs(
    affinity: Affinity, sources: Sequence[Any], targets: Sequence[Any], minimum: float
) -> Pairs | None:
    """Return the pairs whose affinity is positive and at least `minimum`, comparing few others.

    Returns None unless the affinity is built in, and can compare all these annotations.
    """
    if (comparison := comparison_of(affinity, sources, targets)) is not None:
        compare = comparison.overlaps
        return overlapping(*comparison.extents(), lambda *at: compare(Cells.listed(*at)), minimum)
    if affinity is not iou or (extents := other_extents([*sources, *targets])) is None:
        return None

    def measure(rows: Ints, columns: Ints) -> Floats:
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return np.array([iou(sources[row], targets[column]) for row, column in pairs], np.float64)

    return overlapping(extents[: len(sources)], extents[len(sources) :], measure, minimum)


def plain_iou(source: Any, target: Any) -> float:
    """Like `iou`, but ignores `crowd`."""
    return _iou(source, target, False)


def plain_ious(sources: Sequence[Any], targets: Sequence[Any]) -> FloatGrid:
    """The `plain_iou` of all pairs, with a row for each source."""
    matrix = np.zeros((len(sources), len(targets)))
    no_crowds = np.zeros(len(targets), np.bool_)
    if matrix.size and (boxes := of_boxes(sources, targets, no_crowds)) is not None:
        return boxes.matrix(*matrix.shape)
    for row, column in np.ndindex(matrix.shape):
        matrix[row, column] = plain_iou(sources[row], targets[column])
    return matrix


def _crowds(targets: Sequence[Any]) -> Bools:
    return np.array([getattr(target, "crowd", False) for target in targets], np.bool_)


def _sigmas(given: Sequence[float] | None) -> Sequence[float]:
    return HUMAN_SIGMAS if given is None else SIGMAS.validate("sigmas", given, "oks")


def _shape(region: BoundingBox | Polygon) -> Any:
    import shapely

    shape = shapely.Polygon(outline_of(region))
    return shape if shape.is_valid else shapely.make_valid(shape)  # Outlines may cross themselves.
