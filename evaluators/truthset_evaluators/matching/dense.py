"""Matching rules on an affinity matrix.

Rows are sources, in decreasing order of confidence, and columns are targets. A forbidden pair has
the affinity minus infinity. The threshold is inclusive. Targets that are not `counted` are ignored
regions, and a `reusable` one can match any number of sources. Each rule returns the target of each
source, or -1.
"""

from __future__ import annotations

import numpy as np

from truthset_evaluators.matching import candidates
from truthset_evaluators.matching.pairs import Pairs
from truthset_native import Bools, FloatGrid, Ints


def _reaching(matrix: FloatGrid, threshold: float) -> candidates.Candidates:
    return candidates.Candidates.of(Pairs.of(matrix, threshold), *matrix.shape)


def greedy(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """COCO's rule: each source in turn takes its best free target, the last one on ties.

    An ignored target is taken only if no counted one reaches the threshold.
    """
    return candidates.greedy(_reaching(matrix, threshold), threshold, counted, reusable)


def pascal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """Pascal VOC's rule: each source in turn takes its best target, or none if that is taken.

    On ties, the best target is the first counted one. Every ignored target is reusable.
    """
    return candidates.pascal(_reaching(matrix, threshold), threshold, counted, reusable)


def optimal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """Maximise the total affinity. Unmatched sources then take ignored targets by `greedy`.

    Ties are broken as by `scipy.optimize.linear_sum_assignment`.
    """
    from scipy.optimize import linear_sum_assignment

    allowed = (matrix >= threshold) & counted
    weights = candidates.as_weights(matrix, threshold)
    rows, columns = linear_sum_assignment(np.where(allowed, weights, 0), maximize=True)
    kept = allowed[rows, columns]
    chosen = np.full(len(matrix), -1)
    chosen[rows[kept]] = columns[kept]
    unmatched = np.flatnonzero(chosen < 0)
    if len(unmatched) and not counted.all():
        ignored_only = np.where(counted, -np.inf, matrix[unmatched])
        chosen[unmatched] = greedy(ignored_only, threshold, counted, reusable)
    return chosen


RULES = {"greedy": greedy, "optimal": optimal, "pascal": pascal}
