"""Tells rows of poses from rows of polygons, which are as long, where no `kpt_shape` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from truthset_native import FloatGrid

_ROWS_TO_JUDGE_BY = 2000
_MARGIN = 0.6  # Of a box's size, from its centre: annotators put points just past the edge.


def pose_shape(shapes: Sequence[Sequence[float]]) -> tuple[int, int] | None:
    """The points of a row and the numbers of a point, if the rows fit poses and not polygons.

    `shapes` has each row's numbers, without its class and its confidence.
    """
    longer = [one for one in shapes if len(one) > 4]
    if len(set(map(len, longer))) != 1:
        return None
    rows = np.array(longer[:_ROWS_TO_JUDGE_BY]).clip(-10, 10)
    for each in (3, 2):
        count, spare = divmod(rows.shape[1] - 4, each)
        if spare:
            continue
        points = rows[:, 4:].reshape(len(rows), count, each)
        if each == 3 and has_visibilities(points) and points[..., 2].max() == 2:
            return count, each
        if _are_in_their_boxes(rows[:, :2], rows[:, 2:4], points[..., :2]):
            return count, each
    return None


def has_visibilities(points: FloatGrid) -> bool:
    """Whether each point's last number is one of COCO's three flags."""
    return bool(np.isin(points[..., -1], (0, 1, 2)).all())


def _are_in_their_boxes(centres: FloatGrid, sizes: FloatGrid, points: FloatGrid) -> bool:
    """Whether most rows' points lie in the box that their first four numbers would make.

    So do a small polygon's. But then its second corner, here the size, lies there too, and its
    first, here the centre, is not among the others. Some of the rows must differ from that.
    """
    placed: Any = points.any(axis=2, keepdims=True)  # A point that is not labelled is at 0, 0.
    offsets = (points - centres[:, None]) * placed
    inside = (np.abs(offsets) <= _MARGIN * sizes[:, None]).all(axis=2).mean(axis=1) >= 0.8
    size_is_elsewhere = (np.abs(sizes - centres) > _MARGIN * sizes).any(axis=1)
    low, high = offsets.min(axis=1), offsets.max(axis=1)
    surround = (np.minimum(-low, high) > sizes / 10).all(axis=1)
    having = placed.any(axis=(1, 2))
    telling = inside & (size_is_elsewhere | surround) & having
    return bool(inside[having].sum() > 0.8 * having.sum() and telling.sum() > 0.2 * having.sum())
