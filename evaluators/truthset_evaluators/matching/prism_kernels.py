"""The kernel for the overlap of rotated boxes, flat or solid. `kernels` describes its cells."""

from __future__ import annotations

from truthset_evaluators.matching.kernels import (
    BLOCK,
    SOURCE_START,
    SOURCE_STOP,
    TARGET_START,
    TARGET_STOP,
)
from truthset_native import Bools, FloatGrid, Floats, IntGrid, inline, kernel

# Overlaps are rounded to 12 decimals, so that one of exactly a half, or 1, is not off by a bit.
_STEPS = 1e12


@inline
def _extent(corners: FloatGrid, row: int, axis: int) -> tuple[float, float]:
    first, second = corners[row, axis], corners[row, axis + 2]
    third, fourth = corners[row, axis + 4], corners[row, axis + 6]
    return min(first, second, third, fourth), max(first, second, third, fourth)


@inline
def _under_both(
    start: float, stop: float, other_start: float, other_stop: float, width: float
) -> float:
    """The area under the lower of two lines, from their heights at the ends of an interval."""
    first, last = min(start, other_start), min(stop, other_stop)
    gap, last_gap = start - other_start, stop - other_stop
    if gap * last_gap >= 0:
        return (first + last) * width / 2
    share = gap / (gap - last_gap)  # Of the interval, before the lines cross.
    crossing = start + (stop - start) * share
    return (first * share + crossing + last * (1 - share)) * width / 2


@inline
def _shared_area(sources: FloatGrid, s: int, targets: FloatGrid, t: int) -> float:
    """The area that two quadrilaterals share, convex or not.

    A polygon is the sum of the strips under its sides, signed by each side's direction along x.
    So an intersection is the signed sum of the intersections of every two strips.
    """
    total, base = 0.0, targets[t, 1]
    for i in range(4):
        x, next_x = sources[s, 2 * i], sources[s, (2 * i + 2) & 7]
        y, next_y = sources[s, 2 * i + 1], sources[s, (2 * i + 3) & 7]
        for j in range(4):
            u, next_u = targets[t, 2 * j], targets[t, (2 * j + 2) & 7]
            left = max(min(x, next_x), min(u, next_u))
            right = min(max(x, next_x), max(u, next_u))
            if left >= right:
                continue
            v, next_v = targets[t, 2 * j + 1], targets[t, (2 * j + 3) & 7]
            strip = _under_both(
                y - base + (next_y - y) * ((left - x) / (next_x - x)),
                y - base + (next_y - y) * ((right - x) / (next_x - x)),
                v - base + (next_v - v) * ((left - u) / (next_u - u)),
                v - base + (next_v - v) * ((right - u) / (next_u - u)),
                right - left,
            )
            total += strip if (x < next_x) == (u < next_u) else -strip
    return abs(total)


@kernel
def prism_overlaps(
    cells: IntGrid,
    source_corners: FloatGrid,
    sources: FloatGrid,
    target_corners: FloatGrid,
    targets: FloatGrid,
    crowd: Bools,
    blocks: Floats,
) -> None:
    """A prism is a row of corners, x1, y1, ..., y4, and a row of its bottom, top and volume."""
    for cell in range(len(cells)):
        at = cells[cell, BLOCK]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            left, right = _extent(source_corners, s, 0)
            near, far = _extent(source_corners, s, 1)
            for t in range(cells[cell, TARGET_START], cells[cell, TARGET_STOP]):
                blocks[at] = 0.0
                low, high = _extent(target_corners, t, 0)
                front, back = _extent(target_corners, t, 1)
                height = min(sources[s, 1], targets[t, 1]) - max(sources[s, 0], targets[t, 0])
                if height > 0 and low < right and left < high and front < far and near < back:
                    shared = _shared_area(source_corners, s, target_corners, t) * height
                    shared = min(shared, sources[s, 2], targets[t, 2])
                    union = sources[s, 2] if crowd[t] else sources[s, 2] + targets[t, 2] - shared
                    if shared > 0:
                        blocks[at] = int(shared / union * _STEPS + 0.5) / _STEPS
                at += 1
