"""Kernels for overlap and for greedy matching.

They work on *cells*. A cell is a range of sources and a range of targets that may match, such as
one class in one image. Its *block* is its affinity matrix, flattened, with a row for each source.
"""

from __future__ import annotations

import math

import numpy as np

from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints, inline, kernel

# The columns of a table of cells.
SOURCE_START, SOURCE_STOP, TARGET_START, TARGET_STOP, BLOCK = range(5)
# A *view* is a choice of which targets count, such as one of COCO's area ranges. A *lane* is one
# view at one threshold, numbered `view * len(thresholds) + threshold`, and is stored as one bit.
LANES_PER_WORD = 60
EPSILON = 2.0**-52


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


@kernel
def mask_overlaps(
    cells: IntGrid,
    source_spans: IntGrid,
    sources: IntGrid,
    target_spans: IntGrid,
    targets: IntGrid,
    crowd: Bools,
    blocks: Floats,
) -> None:
    """A mask is a row of the start and stop index of its spans, and its number of pixels."""
    for cell in range(len(cells)):
        at = cells[cell, BLOCK]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            for t in range(cells[cell, TARGET_START], cells[cell, TARGET_STOP]):
                i, i_stop, j, j_stop = sources[s, 0], sources[s, 1], targets[t, 0], targets[t, 1]
                shared = 0
                if (
                    i < i_stop
                    and j < j_stop
                    and source_spans[i, 0] < target_spans[j_stop - 1, 1]
                    and target_spans[j, 0] < source_spans[i_stop - 1, 1]
                ):
                    i = _first_span_after(source_spans, i, i_stop, target_spans[j, 0])
                    j = _first_span_after(target_spans, j, j_stop, source_spans[i, 0])
                    while i < i_stop and j < j_stop:
                        # Unsigned indexes avoid Numba's check for negative ones.
                        span, other = source_spans[np.uint64(i)], target_spans[np.uint64(j)]
                        start, stop, other_stop = max(span[0], other[0]), span[1], other[1]
                        shared += max(min(stop, other_stop) - start, 0)
                        i += stop <= other_stop
                        j += other_stop <= stop
                blocks[at] = overlap(shared, sources[s, 2], targets[t, 2], crowd[t])
                at += 1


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
    blocks: Floats,
) -> None:
    """COCO's OKS. A target is a row of the start and stop index of its points, then of its sigmas.

    Its box is x, y, width, height and area. With no labelled point, distances are measured from
    that box grown by its own size on every side.
    """
    for cell in range(len(cells)):
        at = cells[cell, BLOCK]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            for t in range(cells[cell, TARGET_START], cells[cell, TARGET_STOP]):
                first, count = targets[t, 0], targets[t, 3] - targets[t, 2]
                n_labelled = 0
                for point in range(first, targets[t, 1]):
                    n_labelled += labelled[point]
                left, top = target_boxes[t, 0], target_boxes[t, 1]
                width, height = target_boxes[t, 2], target_boxes[t, 3]
                total = 0.0
                for k in range(count):
                    x = source_points[source_starts[s] + k, 0]
                    y = source_points[source_starts[s] + k, 1]
                    if not n_labelled:
                        dx = max(left - width - x, 0.0) + max(x - (left + width * 2), 0.0)
                        dy = max(top - height - y, 0.0) + max(y - (top + height * 2), 0.0)
                    elif labelled[first + k]:
                        dx, dy = x - target_points[first + k, 0], y - target_points[first + k, 1]
                    else:
                        continue
                    spread = 2 * sigmas[targets[t, 2] + k]
                    scale = 2 * spread * spread * (target_boxes[t, 4] + EPSILON)
                    if dx * dx + dy * dy < 45 * scale:  # Farther points add less than 1e-19.
                        total += math.exp(-(dx * dx + dy * dy) / scale)
                blocks[at] = total / (n_labelled or count or 1)
                at += 1


@kernel
def match_greedily(
    cells: IntGrid,
    blocks: Floats,
    thresholds: Floats,
    views: int,
    counted: Ints,
    reusable: Bools,
    taken: IntGrid,
    hits: IntGrid,
    excused: IntGrid,
    chosen: Ints,
    affinities: Floats,
) -> None:
    """COCO's rule, for every view and threshold at once. Thresholds must be increasing.

    Each source in turn takes the free target of highest affinity, the last one on ties, if that is
    at least the threshold. A target counts in the views whose bit is set in `counted`. In the other
    views it is ignored, and is taken only if no counted target reaches the threshold.

    A source's lane is set in `hits` if it took a counted target, and in `excused` if it took an
    ignored one. `chosen` and `affinities` describe the first lane. `chosen` starts at -1, and the
    other outputs at 0.
    """
    for cell in range(len(cells)):
        first, stop = cells[cell, TARGET_START], cells[cell, TARGET_STOP]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            row = cells[cell, BLOCK] + (s - cells[cell, SOURCE_START]) * (stop - first) - first
            highest = -math.inf
            for t in range(first, stop):
                highest = max(highest, blocks[row + t])
            for level in range(len(thresholds)):
                if highest < thresholds[level]:
                    break
                for view in range(views):
                    lane = view * len(thresholds) + level
                    word, bit = lane // LANES_PER_WORD, 1 << lane % LANES_PER_WORD
                    best, best_counts, best_affinity = -1, 0, 0.0
                    for t in range(first, stop):
                        affinity = blocks[row + t]
                        if affinity < thresholds[level] or taken[t, word] & bit:
                            continue
                        counts = (counted[t] >> view) & 1
                        if (
                            best < 0
                            or counts > best_counts
                            or (counts == best_counts and affinity >= best_affinity)
                        ):
                            best, best_counts, best_affinity = t, counts, affinity
                    if best < 0:
                        continue
                    if not reusable[best]:
                        taken[best, word] |= bit
                    if best_counts:
                        hits[s, word] |= bit
                    else:
                        excused[s, word] |= bit
                    if lane == 0:
                        chosen[s], affinities[s] = best, best_affinity


@kernel
def match_pascal(
    cells: IntGrid,
    blocks: Floats,
    thresholds: Floats,
    views: int,
    counted: Ints,
    reusable: Bools,
    taken: IntGrid,
    hits: IntGrid,
    excused: IntGrid,
    chosen: Ints,
    affinities: Floats,
) -> None:
    """Pascal VOC's rule, with the arguments of `match_greedily`.

    Each source in turn looks only at its target of highest affinity, the first one on ties. If that
    is ignored, it excuses the source, however often. If it is taken, the source is unmatched.
    """
    for cell in range(len(cells)):
        first, stop = cells[cell, TARGET_START], cells[cell, TARGET_STOP]
        for s in range(cells[cell, SOURCE_START], cells[cell, SOURCE_STOP]):
            row = cells[cell, BLOCK] + (s - cells[cell, SOURCE_START]) * (stop - first) - first
            best, highest = -1, -math.inf
            for t in range(first, stop):
                if blocks[row + t] > highest:
                    best, highest = t, blocks[row + t]
            for level in range(len(thresholds)):
                if best < 0 or highest < thresholds[level]:
                    break
                for view in range(views):
                    lane = view * len(thresholds) + level
                    word, bit = lane // LANES_PER_WORD, 1 << lane % LANES_PER_WORD
                    is_free = (taken[best, word] & bit) == 0
                    if not (counted[best] >> view) & 1:
                        excused[s, word] |= bit
                    elif is_free:
                        hits[s, word] |= bit
                    # A target that counts in any view is chosen once, so that it is counted once.
                    if lane == 0 and (is_free or not counted[best]):
                        chosen[s], affinities[s] = best, highest
                    if not reusable[best]:
                        taken[best, word] |= bit
