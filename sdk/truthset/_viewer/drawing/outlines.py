"""Traces the boundary of a binary mask."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ring = list[tuple[float, float]]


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
    corners = list(zip((xs * step).tolist(), (ys * step).tolist(), strict=True))
    following, seen, rings = vertical.tolist(), bytearray(len(xs)), []
    for corner in range(len(xs)):
        ring: Ring = []
        while not seen[corner]:
            seen[corner] = seen[corner ^ 1] = True
            ring += corners[corner], corners[corner ^ 1]
            corner = following[corner ^ 1]
        if ring:
            rings.append(ring)
    return rings
