"""The kernel that gives average precision for draws of samples."""

from __future__ import annotations

from truthset_native import FloatGrid, Floats, Int32s, IntGrid, Ints, inline, kernel

EPSILON = 2.0**-52  # As in `kernels`. A kernel's cache sees only its own file.

# The columns of an event: a prediction that is anything but a false positive at every threshold.
# `PLAIN` counts the plain false positives of all classes before it. `TIED` is the length of the run
# of events that it starts, which have one sample and one confidence.
SAMPLE, HITS, MISSES, PLAIN, TIED = range(5)


@inline
def _unroll(
    times: Ints, events: IntGrid, start: int, stop: int, passed: Ints, first: int, live: IntGrid
) -> int:
    """List a class's events in one draw, with their weights and the plain ones before each."""
    count, at = 0, start
    while at < stop:
        weight, tied = times[events[at, SAMPLE]], events[at, TIED]
        before = passed[events[at, PLAIN] - first]
        if tied == 1:
            live[0, count], live[1, count] = events[at, HITS], events[at, MISSES]
            live[2, count], live[3, count] = weight, before
            count += weight > 0
        else:  # Each copy of the sample has all its ties before the next copy has any.
            for _ in range(weight):
                for own in range(at, at + tied):
                    live[0, count], live[1, count] = events[own, HITS], events[own, MISSES]
                    live[2, count], live[3, count] = 1, before
                    count += 1
        at += tied
    return count


@inline
def _list_levels(total: int, levels: Floats, reached: Ints) -> None:
    """For each number of true positives, the highest of the even levels that its recall reaches."""
    last = len(levels) - 1
    for true in range(total + 1):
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
    found: FloatGrid,
    passed: Ints,
    live: IntGrid,
    peaks: IntGrid,
    reached: Ints,
) -> None:
    """Fill `found`, which starts at zero, by draw and then by class and threshold.

    `plain` has the sample of each plain false positive. The rest is scratch: `passed` is longer
    than any class's plain ones, and `live` (4 rows) and `peaks` (2) than its events in any draw,
    and `reached` than its objects.
    """
    true_at, said_at = peaks[0], peaks[1]
    for draw in range(len(weights)):
        times = weights[draw]
        for label in range(len(event_offsets) - 1):
            start, stop = event_offsets[label], event_offsets[label + 1]
            total = int(objects[draw, label])
            if not total or start == stop:
                continue
            first = plain_offsets[label]
            own = plain[first : events[stop - 1, PLAIN]]
            running = passed[0] = 0
            for at in range(len(own)):
                running += times[own[at] & 0x7FFFFFFF]  # The mask spares a test for a negative.
                passed[at + 1] = running
            count = _unroll(times, events, start, stop, passed, first, live)
            _list_levels(total, levels, reached)

            for lane in range(lanes):
                true = false = kept = 0
                for at in range(count):
                    hit = (live[0, at] >> lane) & 1
                    true += hit * live[2, at]
                    false += ((live[1, at] >> lane) & 1) * live[2, at]
                    true_at[kept], said_at[kept] = true, true + false + live[3, at]
                    kept += hit
                # From the last true positive back, precision is the highest seen so far.
                area, height, level = 0.0, 0.0, len(levels) - 1
                for at in range(kept - 1, -1, -1):
                    own_level = reached[true_at[at] & 0x7FFFFFFF]
                    area += height * (level - own_level)
                    level = own_level
                    height = max(height, true_at[at] / (said_at[at] + EPSILON))
                found[draw, label * lanes + lane] = (area + height * (level + 1)) / len(levels)
