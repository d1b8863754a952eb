"""The kernel that reads precision and confidence at any recall levels, under any cap."""

from __future__ import annotations

from truthset_native import FloatGrid, Floats, IntGrid, Ints, kernel

EPSILON = 2.0**-52


@kernel
def read_levels(
    states: IntGrid,
    confidences: Floats,
    lanes_per_word: int,
    objects: Ints,
    levels: Floats,
    running: IntGrid,
    precision: FloatGrid,
    scores: FloatGrid,
) -> None:
    """Pass once over one class's predictions, which are in descending order of confidence.

    `objects` has each lane's number of targets, and `levels` ascend. The outputs must start at
    zero. `running` is (3, n_lanes), and ends with the true positives, the false positives and the
    levels reached. `precision` and `scores` are (n_lanes, n_levels). They get the best precision
    from each level up to the next, and the confidence at which each level is reached.
    """
    lanes, words = len(objects), states.shape[1] // 2
    true, false, reached = running[0], running[1], running[2]
    for row in range(len(states)):
        for word in range(words):
            first = word * lanes_per_word
            hits, misses = states[row, 1 + word], states[row, 1 + words + word]
            count, false_here = min(lanes - first, lanes_per_word), false[first:]
            for bit in range(count):
                false_here[bit] += (misses >> bit) & 1
            # Only the first prediction and true positives can reach a level or raise precision.
            for bit in range(count if hits or not row else 0):
                lane, is_hit = first + bit, (hits >> bit) & 1
                if not objects[lane] or (row and not is_hit):
                    continue
                true[lane] += is_hit
                recall, level = true[lane] / objects[lane], reached[lane]
                while level < len(levels) and levels[level] <= recall:
                    scores[lane, level] = confidences[row]
                    level += 1
                reached[lane] = level
                if level:
                    height = true[lane] / (false[lane] + true[lane] + EPSILON)
                    precision[lane, level - 1] = max(precision[lane, level - 1], height)
