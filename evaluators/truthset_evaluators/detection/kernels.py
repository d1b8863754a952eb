"""Kernels that rank predictions and accumulate precision and recall."""

from __future__ import annotations

import numpy as np

from truthset_native import FloatGrid, Floats, IntGrid, Ints, inline, kernel

LANES_PER_WORD = 60  # As in `matching.rule_kernels`. A kernel's cache sees only its own file.
EPSILON = 2.0**-52

# A match's state is a row of 64-bit words. The first holds the prediction's rank, as the caps count
# it. Above `RANK_BITS` it has a bit for each area range in which its target counts, and after those
# one for the target's frequency. Then come the words with a bit for each lane (an area range and a
# threshold) in which it is a true positive, and then the same for false positives.
RANK_BITS = 32
_SHORT_RUN = 64


@kernel
def group_stably(codes: Ints, cursors: Ints, order: Ints) -> None:
    """Counting sort: write the positions of each code to `order`, starting at its cursor."""
    for position in range(len(codes)):
        order[cursors[codes[position]]] = position
        cursors[codes[position]] += 1


@inline
def _sort_by_bytes(
    keys: Ints, rows: Ints, next_keys: Ints, next_rows: Ints, bins: Ints, first_byte: int
) -> None:
    """Radix sort. The number of passes must be even, so that the result ends up in `rows`."""
    for byte in range(first_byte, 8):
        shift, flip = 8 * byte, 128 if byte == 7 else 0
        for digit in range(257):
            bins[digit] = 0
        for at in range(len(keys)):
            bins[(((keys[at] >> shift) & 255) ^ flip) + 1] += 1
        for digit in range(256):
            bins[digit + 1] += bins[digit]
        for at in range(len(keys)):
            digit = ((keys[at] >> shift) & 255) ^ flip
            place = np.uint64(bins[digit])  # Unsigned, to skip the check for a negative index.
            next_keys[place], next_rows[place] = keys[at], rows[at]
            bins[digit] += 1
        keys, next_keys, rows, next_rows = next_keys, keys, next_rows, rows


@inline
def _sort_by_insertion(keys: Ints, rows: Ints, moves: int) -> bool:
    """Return False, with the sort unfinished, if it takes more than so many moves."""
    for at in range(1, len(keys)):
        key, row, gap = keys[at], rows[at], at
        while gap and keys[gap - 1] > key:
            keys[gap], rows[gap] = keys[gap - 1], rows[gap - 1]
            gap -= 1
        keys[gap], rows[gap] = key, row
        moves -= at - gap
        if moves < 0:
            return False
    return True


@kernel
def sort_descending(
    score_bits: Ints, offsets: Ints, order: Ints, scratch: IntGrid, bins: Ints
) -> None:
    """Stably sort each run of `order`. `scratch` is (3, longest run), and `bins` has 257 items."""
    for run in range(len(offsets) - 1):
        start, length = offsets[run], offsets[run + 1] - offsets[run]
        if length < 2:
            continue
        keys, rows = scratch[0][:length], order[start:]
        for at in range(length):
            bits = score_bits[rows[at]]  # Integers that rise as the floats fall, with -0.0 as 0.0.
            keys[at] = bits & 0x7FFFFFFFFFFFFFFF if bits < 0 else -bits
        # The high bytes tell most scores apart, and leave few for insertion to move.
        next_keys, next_rows = scratch[1][:length], scratch[2]
        if length > _SHORT_RUN:
            _sort_by_bytes(keys, rows, next_keys, next_rows, bins, 4)
        if not _sort_by_insertion(keys, rows, 8 * length + _SHORT_RUN**2):
            _sort_by_bytes(keys, rows, next_keys, next_rows, bins, 0)


@kernel
def rank_in_runs(order: Ints, offsets: Ints, ranks: Ints) -> None:
    """Give each item of `order` its place in its run."""
    for run in range(len(offsets) - 1):
        for at in range(offsets[run], offsets[run + 1]):
            ranks[order[at]] = at - offsets[run]


@inline
def _level_reached(recall: float, levels: Floats) -> int:
    """The highest of the evenly spaced recall levels that is not above `recall`."""
    level = min(int(recall * (len(levels) - 1)) + 1, len(levels) - 1)
    while levels[level] > recall:
        level -= 1
    return level


@kernel
def accumulate(
    states: IntGrid,
    offsets: Ints,
    caps: Ints,
    levels: Floats,
    objects: IntGrid,
    recalled: IntGrid,
    average_precision: Floats,
    curves: FloatGrid,
    running: IntGrid,
    step_levels: IntGrid,
    step_heights: FloatGrid,
) -> None:
    """Accumulate each class's matches, which are in descending order of confidence, in one pass.

    The outputs must start at zero. `objects` counts the targets by class and area range.
    `recalled` (true positives under each cap), `average_precision` and `curves` (precision at each
    recall level, unless it has no rows) are indexed by class and lane. With no `levels`, each of a
    class's objects is a level, so that the average precision is the area under the whole curve.

    The rest is scratch space. `running` is (3, n_lanes), and the two step arrays are (n_lanes,
    n_levels). They hold each lane's interpolated curve so far, which is a descending staircase, as
    the last level and the height of each step.
    """
    range_count, lanes, words = objects.shape[1], running.shape[1], states.shape[1] // 2
    true, false, steps = running[0], running[1], running[2]
    for label in range(len(offsets) - 1):
        start, stop = offsets[label], offsets[label + 1]
        total = 0
        for row in range(start, stop):
            if states[row, 0] >> RANK_BITS:
                total += 1
                for area_range in range(range_count):
                    objects[label, area_range] += (states[row, 0] >> (RANK_BITS + area_range)) & 1
        if not total:
            continue
        for lane in range(lanes):
            true[lane] = false[lane] = steps[lane] = 0

        for row in range(start, stop):
            rank = states[row, 0] & ((1 << RANK_BITS) - 1)
            for word in range(words):
                first = word * LANES_PER_WORD
                hits, misses = states[row, 1 + word], states[row, 1 + words + word]
                false_here = false[first:]
                for bit in range(min(lanes - first, LANES_PER_WORD)):
                    false_here[bit] += (misses >> bit) & 1
                # Precision peaks at true positives, so only they need a closer look.
                for lane in range(first, lanes):
                    if not hits >> (lane - first):
                        break
                    if not (hits >> (lane - first)) & 1:
                        continue
                    true[lane] += 1
                    for cap in range(len(caps)):
                        recalled[label * lanes + lane, cap] += rank < caps[cap]
                    level = true[lane] - 1
                    if len(levels):
                        level = _level_reached(
                            true[lane] / objects[label, lane * range_count // lanes], levels
                        )
                    height = true[lane] / (false[lane] + true[lane] + EPSILON)
                    step = steps[lane]
                    while step and step_heights[lane, step - 1] <= height:
                        step -= 1
                    if not step or step_levels[lane, step - 1] < level:
                        step_levels[lane, step], step_heights[lane, step] = level, height
                        step += 1
                    steps[lane] = step

        for lane in range(lanes):
            area, level = 0.0, 0
            for step in range(steps[lane]):
                end = step_levels[lane, step] + 1
                area += step_heights[lane, step] * (end - level)
                for covered in range(level, end if len(curves) else 0):
                    curves[label * lanes + lane, covered] = step_heights[lane, step]
                level = end
            count = len(levels) or max(objects[label, lane * range_count // lanes], 1)
            average_precision[label * lanes + lane] = area / count


def scratch(states: IntGrid, lanes: int, levels: Floats) -> tuple[IntGrid, IntGrid, FloatGrid]:
    """Return the last three arguments of `accumulate`."""
    steps = len(levels) or np.count_nonzero(states[:, 0] >> RANK_BITS)
    return (
        np.empty((3, lanes), np.int64),
        np.empty((lanes, steps), np.int64),
        np.empty((lanes, steps)),
    )
