"""The kernel that computes average precision for bootstrap draws."""

from __future__ import annotations

from truthset_native import FloatGrid, Floats, Int32s, IntGrid, Ints, inline, kernel

EPSILON = 2.0**-52  # As in `kernels`. A kernel's cache sees only its own file.

# A prediction that is a false positive at every threshold is "plain", and any other is an "event".
# These are an event's columns. `PLAIN` counts the plain predictions before it, in all classes.
# `TIED` is the length of the run of events that it starts, which share a sample and a confidence.
SAMPLE, HITS, MISSES, PLAIN, TIED = range(5)


@inline
def _unroll(
    counts: Ints, events: IntGrid, start: int, stop: int, passed: Ints, first: int, live: IntGrid
) -> int:
    """List a class's events in one draw, with the weight and the plain count of each."""
    count, at = 0, start
    while at < stop:
        weight, tied = counts[events[at, SAMPLE]], events[at, TIED]
        before = passed[events[at, PLAIN] - first]
        if tied == 1:
            live[0, count], live[1, count] = events[at, HITS], events[at, MISSES]
            live[2, count], live[3, count] = weight, before
            count += weight > 0
        else:  # All ties of one copy of the sample come before those of the next copy.
            for _ in range(weight):
                for row in range(at, at + tied):
                    live[0, count], live[1, count] = events[row, HITS], events[row, MISSES]
                    live[2, count], live[3, count] = 1, before
                    count += 1
        at += tied
    return count


@inline
def _list_levels(total: int, levels: Floats, reached: Ints) -> None:
    """For each number of true positives, store the highest recall level that it reaches."""
    last = len(levels) - 1
    for true in range(total + 1):
        if not len(levels):  # Each object is a level.
            reached[true] = true - 1
            continue
        recall = true / total
        level = min(int(recall * last) + 1, last)
        level -= levels[level] > recall
        reached[true] = level - (levels[level] > recall)


@kernel
def average_precisions(
    weights: IntGrid,
    events: IntGrid,
    event_offsets: Ints,
    plain: Int32s,
    plain_offsets: Ints,
    objects: FloatGrid,
    levels: Floats,
    lanes: int,
    precisions: FloatGrid,
    passed: Ints,
    live: IntGrid,
    peaks: IntGrid,
    reached: Ints,
) -> None:
    """Write the AP of each draw, class and threshold to `precisions`, which starts at 0.

    `plain` has the sample of each plain false positive. The last four arrays are scratch space.
    `passed` must be longer than any class's plain false positives, `live` (4 rows) and `peaks`
    (2 rows) longer than its events in any draw, and `reached` longer than its objects.
    """
    true_at, predicted_at = peaks[0], peaks[1]
    for draw in range(len(weights)):
        counts = weights[draw]
        for label in range(len(event_offsets) - 1):
            start, stop = event_offsets[label], event_offsets[label + 1]
            total = int(objects[draw, label])
            if not total or start == stop:
                continue
            first = plain_offsets[label]
            indexes = plain[first : events[stop - 1, PLAIN]]
            running = passed[0] = 0
            for at in range(len(indexes)):
                running += counts[indexes[at] & 0x7FFFFFFF]  # The mask skips the wraparound check.
                passed[at + 1] = running
            count = _unroll(counts, events, start, stop, passed, first, live)
            _list_levels(total, levels, reached)
            level_count = len(levels) or total

            for lane in range(lanes):
                true = false = kept = 0
                for at in range(count):
                    hit = (live[0, at] >> lane) & 1
                    true += hit * live[2, at]
                    false += ((live[1, at] >> lane) & 1) * live[2, at]
                    true_at[kept], predicted_at[kept] = true, true + false + live[3, at]
                    kept += hit
                # From the last true positive back, precision is the highest seen so far.
                area, height, level = 0.0, 0.0, level_count - 1
                for at in range(kept - 1, -1, -1):
                    peak_level = reached[true_at[at] & 0x7FFFFFFF]
                    area += height * (level - peak_level)
                    level = peak_level
                    height = max(height, true_at[at] / (predicted_at[at] + EPSILON))
                precisions[draw, label * lanes + lane] = (area + height * (level + 1)) / level_count
