"""Kernels for overlap.

They work on *cells*. A cell is a range of sources and a range of targets that may match, such as
one class in one image. Its *block* is its affinity matrix, flattened, with a row for each source.
"""

from __future__ import annotations

import math

import numpy as np

from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints, inline, kernel

# The columns of a table of cells.
SOURCE_START, SOURCE_STOP, TARGET_START, TARGET_STOP, BLOCK = range(5)
EPSILON = 2.0**-52
FARTHEST = 45  # In OKS, points with a greater exponent add less than 1e-19.
NEAR, FAR_LOSS = 2, 0.86  # A point with an exponent above 2 loses at least 1 - exp(-2).


@inline
def overlap(shared: float, source_size: float, target_size: float, crowd: bool) -> float:
    """Intersection over union, or over the source's size if the target is a crowd."""
    if shared <= 0:
        return 0.0
    union = source_size if crowd else source_size + target_size - shared
    return shared / union if union > 0 else 0.0


@inline
def shared_length(start: float, stop: float, other_start: float, other_stop: float) -> float:
    """The length of the intersection of two intervals."""
    return max(min(stop, other_stop) - max(start, other_start), 0.0)


@kernel
def box_overlaps(
    cells: IntGrid, sources: FloatGrid, targets: FloatGrid, crowd: Bools, blocks: Floats
) -> None:
    """A box is a row of left, top, right, bottom and area."""
    for cell in range(len(cells)):
        at = cells[cell, BLOCK]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            for t in range(cells[cell, TARGET_START], cells[cell, TARGET_STOP]):
                width = shared_length(sources[s, 0], sources[s, 2], targets[t, 0], targets[t, 2])
                height = shared_length(sources[s, 1], sources[s, 3], targets[t, 1], targets[t, 3])
                blocks[at] = overlap(width * height, sources[s, 4], targets[t, 4], crowd[t])
                at += 1


@inline
def _first_span_after(spans: IntGrid, low: int, high: int, pixel: int) -> int:
    """Binary search for the first span in `low:high` that stops after `pixel`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if spans[middle, 1] > pixel else (middle + 1, high)
    return low


@inline
def _shared_pixels(spans: IntGrid, others: IntGrid) -> int:
    """Most columns have one span of each mask, so these branches are well predicted."""
    shared, last = 0, np.uint64(max(len(others) - 1, 0))
    j, one = np.uint64(0), np.uint64(1)  # Unsigned indexes avoid Numba's check for negative ones.
    for i in range(len(spans) if len(others) else 0):
        start, stop = spans[i, 0], spans[i, 1]
        shared += max(min(stop, others[j, 1]) - max(start, others[j, 0]), 0)
        while j < last and others[j + one, 0] < stop:
            j += one
            shared += max(min(stop, others[j, 1]) - max(start, others[j, 0]), 0)
        if j == last and others[j, 1] <= stop:
            break
    return shared


@kernel
def mask_overlaps(
    cells: IntGrid,
    source_spans: IntGrid,
    sources: IntGrid,
    target_spans: IntGrid,
    targets: IntGrid,
    crowd: Bools,
    minimum: float,
    blocks: Floats,
) -> None:
    """A mask is a row of the start and stop index of its spans, and its number of pixels.

    An overlap below `minimum` may be understated.
    """
    for cell in range(len(cells)):
        at = cells[cell, BLOCK]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            for t in range(cells[cell, TARGET_START], cells[cell, TARGET_STOP]):
                i, i_stop, j, j_stop = sources[s, 0], sources[s, 1], targets[t, 0], targets[t, 1]
                shared, sizes = 0, (sources[s, 2], targets[t, 2])
                if (
                    overlap(min(sizes), sizes[0], sizes[1], crowd[t]) >= minimum
                    and i < i_stop
                    and j < j_stop
                    and source_spans[i, 0] < target_spans[j_stop - 1, 1]
                    and target_spans[j, 0] < source_spans[i_stop - 1, 1]
                ):
                    i = _first_span_after(source_spans, i, i_stop, target_spans[j, 0])
                    j = _first_span_after(target_spans, j, j_stop, source_spans[i, 0])
                    shared = _shared_pixels(source_spans[i:i_stop], target_spans[j:j_stop])
                blocks[at] = overlap(shared, sizes[0], sizes[1], crowd[t])
                at += 1


@inline
def _near_points(
    predicted: FloatGrid, true: FloatGrid, labelled: Bools, sigmas: Floats, area: float
) -> int:
    """Count the labelled points whose exponent in OKS is below `NEAR`. It compiles to vectors."""
    count, limit = 0, NEAR * 8 * (area + EPSILON)
    for k in range(len(labelled)):
        dx, dy = predicted[k, 0] - true[k, 0], predicted[k, 1] - true[k, 1]
        count += labelled[k] & (dx * dx + dy * dy < limit * sigmas[k] * sigmas[k])
    return count


@kernel
def keypoint_similarities(
    cells: IntGrid,
    source_points: FloatGrid,
    source_starts: Ints,
    target_points: FloatGrid,
    labelled: Bools,
    targets: IntGrid,
    target_boxes: FloatGrid,
    sigmas: Floats,
    minimum: float,
    blocks: Floats,
) -> None:
    """COCO's OKS. A target is a row of the start and stop index of its points, then of its sigmas.

    Its box is x, y, width, height and area. With no labelled point, distances are measured from
    that box grown by its own size on every side. A similarity below `minimum` may be understated.
    """
    for cell in range(len(cells)):
        first_target, stop = cells[cell, TARGET_START], cells[cell, TARGET_STOP]
        for t in range(first_target, stop):
            first, tolerances = targets[t, 0], sigmas[targets[t, 2] : targets[t, 3]]
            true, is_labelled = target_points[first:], labelled[first : targets[t, 1]]
            n_labelled = 0
            for k in range(len(is_labelled)):
                n_labelled += is_labelled[k]
            count = n_labelled or len(tolerances) or 1
            left, top = target_boxes[t, 0], target_boxes[t, 1]
            width, height, area = target_boxes[t, 2], target_boxes[t, 3], target_boxes[t, 4]
            at = cells[cell, BLOCK] + t - first_target
            for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
                predicted, total = source_points[source_starts[s] :], 0.0
                slack = count * (1 + 1e-9 - minimum)  # What the points may lose in all.
                far = n_labelled - _near_points(predicted, true, is_labelled, tolerances, area)
                is_hopeless = far * FAR_LOSS > slack
                for k in range(0 if is_hopeless else len(tolerances)):
                    x, y = predicted[k, 0], predicted[k, 1]
                    if not n_labelled:
                        dx = max(left - width - x, 0.0) + max(x - (left + width * 2), 0.0)
                        dy = max(top - height - y, 0.0) + max(y - (top + height * 2), 0.0)
                    elif is_labelled[k]:
                        dx, dy = x - true[k, 0], y - true[k, 1]
                    else:
                        continue
                    spread = 2 * tolerances[k]
                    scale, share = 2 * spread * spread * (area + EPSILON), 0.0
                    if dx * dx + dy * dy < FARTHEST * scale:
                        share = math.exp(-(dx * dx + dy * dy) / scale)
                    total, slack = total + share, slack + share - 1
                    if slack < 0:
                        break
                blocks[at] = total / count
                at += stop - first_target
