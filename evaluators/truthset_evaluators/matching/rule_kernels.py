"""Kernels for COCO's and Pascal VOC's rules. `Candidates` describes their pairs and kinds."""

from __future__ import annotations

import math

from truthset_native import Bools, Floats, IntGrid, Ints, inline, kernel

# A *view* is a choice of which targets count, such as one of COCO's area ranges. A *lane* is one
# view at one threshold, numbered `view * len(thresholds) + threshold`, and is stored as one bit.
LANES_PER_WORD = 60


@inline
def _agree(source_kind: int, target_kind: int) -> bool:
    return source_kind == target_kind or source_kind == 0 or target_kind == 0


@kernel
def match_greedily(
    sources: Ints,
    targets: Ints,
    overlaps: Floats,
    floor: float,
    source_kinds: Ints,
    target_kinds: Ints,
    thresholds: Floats,
    views: int,
    counted: Ints,
    reusable: Bools,
    taken: IntGrid,
    passed: IntGrid,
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
    other outputs at 0. So does `passed`, which has two columns for each lane: how many of the last
    targets a kind of source can no longer take as ignored ones, and as counted ones.
    """
    stop, last = 0, len(counted) - 1
    for s in range(len(chosen)):
        kind, start = source_kinds[s], stop
        highest = floor if kind >= 0 else -math.inf
        while stop < len(sources) and sources[stop] == s:
            highest = max(highest, overlaps[stop])
            stop += 1
        for level in range(len(thresholds)):
            if highest < thresholds[level]:
                break
            for view in range(views):
                lane = view * len(thresholds) + level
                word, bit = lane // LANES_PER_WORD, 1 << lane % LANES_PER_WORD
                best, best_counts, best_affinity = -1, -1, 0.0
                for pair in range(start, stop):
                    t, affinity = targets[pair], overlaps[pair]
                    if affinity < thresholds[level] or taken[t, word] & bit:
                        continue
                    counts = (counted[t] >> view) & 1
                    if counts > best_counts or (
                        counts == best_counts and affinity >= best_affinity
                    ):
                        best, best_counts, best_affinity = t, counts, affinity
                # An unlisted pair wins only by counting. Of those, which all tie, the last does.
                counts = 1 if floor >= thresholds[level] else -1
                while counts > best_counts:
                    t = last - passed[kind, 2 * lane + counts]
                    while t >= 0 and (
                        taken[t, word] & bit
                        or (counted[t] >> view) & 1 != counts
                        or not _agree(kind, target_kinds[t])
                    ):
                        t -= 1
                    passed[kind, 2 * lane + counts] = last - t
                    if t >= 0:
                        best, best_counts, best_affinity = t, counts, floor
                    counts -= 1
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
    sources: Ints,
    targets: Ints,
    overlaps: Floats,
    floor: float,
    source_kinds: Ints,
    target_kinds: Ints,
    thresholds: Floats,
    views: int,
    counted: Ints,
    reusable: Bools,
    taken: IntGrid,
    passed: IntGrid,
    hits: IntGrid,
    excused: IntGrid,
    chosen: Ints,
    affinities: Floats,
) -> None:
    """Pascal VOC's rule, with the arguments of `match_greedily`.

    Each source in turn looks only at its target of highest affinity, the first one on ties. If that
    is ignored, it excuses the source, however often. If it is taken, the source is unmatched.
    `passed` counts the first targets that a kind of source does not agree with.
    """
    pair = 0
    for s in range(len(chosen)):
        kind, best, highest = source_kinds[s], -1, -math.inf
        while pair < len(sources) and sources[pair] == s:
            if overlaps[pair] > highest:
                best, highest = targets[pair], overlaps[pair]
            pair += 1
        if best < 0 and kind >= 0 and floor >= thresholds[0]:
            t = passed[kind, 0]
            while t < len(counted) and not _agree(kind, target_kinds[t]):
                t += 1
            passed[kind, 0] = t
            if t < len(counted):
                best, highest = t, floor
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
