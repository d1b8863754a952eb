"""Distinguishes rows of poses from rows of polygons, when there is no `kpt_shape`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from truthset_native import FloatGrid

_MAX_SAMPLED_ROWS = 2000
_MARGIN = 0.6  # Of a box's size, from its centre: annotators put points just past the edge.


def pose_shape(shapes: Sequence[Sequence[float]]) -> tuple[int, int] | None:
    """Return (points, values per point) if the rows look like poses, and otherwise None.

    `shapes` has each row's numbers, without its class and its confidence.
    """
    longer = [shape for shape in shapes if len(shape) > 4]
    if len(set(map(len, longer))) != 1:
        return None
    rows = np.array(longer[:_MAX_SAMPLED_ROWS]).clip(-10, 10)
    for dimensions in (3, 2):
        count, remainder = divmod(rows.shape[1] - 4, dimensions)
        if remainder:
            continue
        points = rows[:, 4:].reshape(len(rows), count, dimensions)
        if dimensions == 3 and has_visibilities(points) and points[..., 2].max() == 2:
            return count, dimensions
        if _points_fit_boxes(rows[:, :2], rows[:, 2:4], points[..., :2]):
            return count, dimensions
    return None


def has_visibilities(points: FloatGrid) -> bool:
    """Whether each point's last number is one of COCO's three flags."""
    return bool(np.isin(points[..., -1], (0, 1, 2)).all())


def _points_fit_boxes(centres: FloatGrid, sizes: FloatGrid, points: FloatGrid) -> bool:
    """Whether most rows' points lie in the box that their first four numbers would make.

    A small polygon passes that test too, so some rows must also be unlike a polygon: their "size",
    read as a vertex, is outside the box, or their points surround the "centre".
    """
    labelled: Any = points.any(axis=2, keepdims=True)  # A point that is not labelled is at 0, 0.
    offsets = (points - centres[:, None]) * labelled
    inside = (np.abs(offsets) <= _MARGIN * sizes[:, None]).all(axis=2).mean(axis=1) >= 0.8
    size_is_outside = (np.abs(sizes - centres) > _MARGIN * sizes).any(axis=1)
    low, high = offsets.min(axis=1), offsets.max(axis=1)
    surround = (np.minimum(-low, high) > sizes / 10).all(axis=1)
    has_points = labelled.any(axis=(1, 2))
    is_pose = inside & (size_is_outside | surround) & has_points
    return bool(
        inside[has_points].sum() > 0.8 * has_points.sum() and is_pose.sum() > 0.2 * has_points.sum()
    )
