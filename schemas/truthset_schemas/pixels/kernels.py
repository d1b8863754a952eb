"""Kernels that decode, encode, rasterize and measure masks.

Pixels are numbered in column-major order, as in COCO. A mask is a sorted list of spans, each a
half-open range of pixel numbers.
"""

from __future__ import annotations

import math

import numpy as np

from truthset_native import Bools, Bytes, FloatGrid, IntGrid, Ints, inline, kernel

POSITION_BITS = 36  # A mask has fewer than 2**36 pixels.


@kernel
def decode_counts(
    text: Bytes, starts: Ints, stops: Ints, sizes: IntGrid, spans: IntGrid, offsets: Ints
) -> int:
    """Decode run-length strings into spans. Return the first invalid string's index, or -1.

    `spans` needs a row for every two characters, or no rows if the strings are only to be checked.
    """
    count = 0
    keep = len(spans) > 0
    for mask in range(len(starts)):
        offsets[mask] = count
        at, stop = starts[mask], stops[mask]
        pixels = sizes[mask, 0] * sizes[mask, 1]
        runs = position = previous = before_previous = 0
        while at < stop:
            run = group = int(np.int64(text[np.uint64(at)])) - 48
            shift, at = 5, at + 1
            if group >> 5:  # More groups follow, or the character is invalid.
                run &= 31
                while group >> 5:
                    if group >> 6 or at == stop or shift > 40:
                        return mask
                    group = int(np.int64(text[np.uint64(at)])) - 48
                    run |= (group & 31) << shift
                    shift, at = shift + 5, at + 1
            # The last group's top bit is the sign.
            run += before_previous - ((group >> 4) << shift)
            if run < 0 or position + run > pixels:
                return mask
            if keep and runs & 1 and run:
                spans[count, 0] = position
                spans[count, 1] = position + run
                count += 1
            position += run
            before_previous, previous = previous, run if runs else 0
            runs += 1
        if position != pixels:
            return mask
    offsets[len(starts)] = count
    return -1


@kernel
def encode_counts(runs: Ints, run_offsets: Ints, text: Bytes, offsets: Ints) -> None:
    """Write run lengths as strings. `text` needs 8 characters for each run."""
    at = 0
    for mask in range(len(run_offsets) - 1):
        offsets[mask] = at
        first = run_offsets[mask]
        for index in range(first, run_offsets[mask + 1]):
            value = runs[index] - (runs[index - 2] if index - first > 2 else 0)
            more = True
            while more:
                group = value & 31
                value >>= 5
                more = value != (-1 if group & 16 else 0)
                text[at] = 48 + group + (32 if more else 0)
                at += 1
    offsets[len(run_offsets) - 1] = at


@inline
def _fine(coordinate: float) -> int:
    """Return a coordinate on COCO's grid, which is five times finer than the pixels."""
    return int(5 * min(max(coordinate, -4e8), 4e8) + 0.5)


@inline
def _crossing(x0: int, y0: int, x1: int, y1: int, left: int) -> int:
    """Return the fine y at which an edge steps between the fine columns `left` and `left + 1`.

    COCO walks the edge along its longer axis, from the lower end, and rounds the other axis.
    """
    wide = abs(x1 - x0) >= abs(y1 - y0)
    if x0 > x1 if wide else y0 > y1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    if wide:
        slope = (y1 - y0) / (x1 - x0)
        step = left - x0
        return min(int(y0 + slope * step + 0.5), int(y0 + slope * (step + 1) + 0.5))
    slope = (x1 - x0) / (y1 - y0)
    rising = x1 > x0
    step = min(max(int((left + 0.5 - x0) / slope), 0), y1 - y0 - 1)
    while step > 0 and (int(x0 + slope * step + 0.5) > left) == rising:
        step -= 1
    while step < y1 - y0 - 1 and (int(x0 + slope * (step + 1) + 0.5) > left) != rising:
        step += 1
    return y0 + step


@kernel
def trace_outlines(
    points: FloatGrid, starts: Ints, stops: Ints, sizes: IntGrid, crossings: Ints
) -> int:
    """Record where each outline crosses the middle of a pixel column, and return the count.

    A crossing packs the outline's index above `POSITION_BITS` and the pixel's number below. If
    `crossings` is empty, they are only counted.
    """
    count = 0
    for outline in range(len(starts)):
        height, width = sizes[outline, 0], sizes[outline, 1]
        for point in range(starts[outline], stops[outline]):
            following = point + 1 if point + 1 < stops[outline] else starts[outline]
            x0, y0 = _fine(points[point, 0]), _fine(points[point, 1])
            x1, y1 = _fine(points[following, 0]), _fine(points[following, 1])
            first = max((min(x0, x1) + 2) // 5, 0)
            stop = min((max(x0, x1) + 2) // 5, width)
            if len(crossings) == 0:
                count += max(stop - first, 0)
                continue
            for column in range(first, stop):
                row = math.ceil((_crossing(x0, y0, x1, y1, 5 * column + 2) + 0.5) / 5 - 0.5)
                pixel = column * height + min(max(row, 0), height)
                crossings[count] = (outline << POSITION_BITS) + pixel
                count += 1
    return count


@kernel
def count_pixels(spans: IntGrid, starts: Ints, stops: Ints, areas: Ints) -> None:
    """Write each mask's area."""
    for mask in range(len(starts)):
        area = 0
        # Unsigned indexes avoid Numba's check for negative ones, so that this is vectorized.
        for span in range(np.uint64(starts[mask]), np.uint64(stops[mask])):
            area += spans[span, 1] - spans[span, 0]
        areas[mask] = area


@kernel
def bound_pixels(
    spans: IntGrid, starts: Ints, stops: Ints, sizes: IntGrid, boxes: FloatGrid
) -> None:
    """Write each mask's tight box as x, y, width, height. An empty mask's is left as it is."""
    for mask in range(len(starts)):
        if starts[mask] == stops[mask]:
            continue
        height = sizes[mask, 0]
        top, bottom = height, 0
        column_start = 0
        for span in range(starts[mask], stops[mask]):
            start, stop = spans[span, 0], spans[span, 1]
            if start >= column_start + 2 * height:
                column_start = start // height * height
            elif start >= column_start + height:
                column_start += height
            wraps = stop > column_start + height
            top = min(top, 0 if wraps else start - column_start)
            bottom = max(bottom, height if wraps else stop - column_start)
        left = spans[starts[mask], 0] // height
        boxes[mask, 0] = left
        boxes[mask, 1] = top
        boxes[mask, 2] = (spans[stops[mask] - 1, 1] - 1) // height - left + 1
        boxes[mask, 3] = bottom - top


@kernel
def bound_points(points: FloatGrid, offsets: Ints, kept: Bools, boxes: FloatGrid) -> None:
    """Write the bounding box of each group of points as x, y, width, height, if it has any.

    Only the points that are `kept` count, or all of them if that array is empty.
    """
    for group in range(len(boxes)):
        for axis in range(2):
            low, high = math.inf, -math.inf
            for point in range(offsets[group], offsets[group + 1]):
                if len(kept) == 0 or kept[point]:
                    low, high = min(low, points[point, axis]), max(high, points[point, axis])
            if low <= high:
                boxes[group, axis], boxes[group, axis + 2] = low, high - low
