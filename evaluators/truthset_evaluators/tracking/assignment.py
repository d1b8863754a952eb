"""The best one-to-one assignment in each frame, with ties settled as TrackEval settles them.

A tie changes which track an object follows, so it has to fall as SciPy's solver has it on the
frame's whole matrix. Every other frame has one best assignment, which the sparse solver finds for
all frames at once.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.tracking.overlaps import Overlaps
from truthset_native import Bools, Floats, Ints

_CONTINUITY_BONUS = 1000
_MARGIN = 1e-9


def assign(pairs: Overlaps, weights: Floats) -> Bools:
    """Return the mask of the pairs that give each frame its greatest total weight."""
    chosen, may_tie = _best(pairs.sources, pairs.targets, weights)
    for frame in set(pairs.frames[may_tie].tolist()):
        span = _span(pairs.frames, frame)
        chosen[span] = _settle_tie(pairs, frame, weights[span])
    return chosen


def assign_continuing(pairs: Overlaps, previous: Ints) -> Bools:
    """Assign by overlap, but first keep each pair whose `previous` pair, if not -1, was chosen."""
    is_contested = (np.bincount(pairs.sources)[pairs.sources] > 1) | (
        np.bincount(pairs.targets)[pairs.targets] > 1
    )
    chosen = np.append(~is_contested, False)
    rows = np.flatnonzero(is_contested)
    starts = np.flatnonzero(np.diff(pairs.frames[rows], prepend=-1, append=-1)).tolist()
    contested = np.column_stack([rows, previous[rows], pairs.sources[rows], pairs.targets[rows]])
    for start, stop in pairwise(starts):
        candidates, sources, targets = contested[start:stop].tolist(), set(), set()
        for row, before, source, target in candidates:
            if chosen[before]:
                chosen[row] = True
                sources.add(source)
                targets.add(target)
        free = [row for row, _, s, t in candidates if s not in sources and t not in targets]
        if not free:
            continue
        left, right = pairs.sources[free], pairs.targets[free]
        chosen[free], may_tie = _best(left - left.min(), right - right.min(), pairs.values[free])
        if may_tie.any():
            span = _span(pairs.frames, frame := pairs.frames[free[0]])
            weights = pairs.values[span] + _CONTINUITY_BONUS * chosen[previous[span]]
            chosen[span] = _settle_tie(pairs, frame, weights)
    return chosen[:-1]


def _best(sources: Ints, targets: Ints, weights: Floats) -> tuple[Bools, Bools]:
    """Return the chosen pairs, and those that change if the chosen ones weigh slightly less."""

    def solve(weights: Floats) -> Bools:
        taken = sparse.optimal(sources, targets, weights, int(sources.max(initial=0)) + 1)
        is_taken: Bools = taken[sources] == np.arange(len(sources))
        return is_taken

    chosen = solve(weights)
    return chosen, chosen != solve(weights * (1 - _MARGIN * chosen))


def _settle_tie(pairs: Overlaps, frame: int, weights: Floats) -> Bools:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and only ties need it.

    span, rows, columns = (
        _span(frames, frame) for frames in (pairs.frames, pairs.target_frames, pairs.source_frames)
    )
    cells = pairs.targets[span] - rows.start, pairs.sources[span] - columns.start
    matrix = np.zeros((rows.stop - rows.start, columns.stop - columns.start))
    matrix[cells] = -weights
    matrix[linear_sum_assignment(matrix)] = 1
    is_chosen: Bools = matrix[cells] > 0
    return is_chosen


def _span(frames: Ints, frame: int) -> slice:
    return slice(*np.searchsorted(frames, [frame, frame + 1]).tolist())
