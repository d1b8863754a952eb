"""Matching rules on an affinity matrix.

Rows are sources, in decreasing order of confidence, and columns are targets. A forbidden pair has
the affinity minus infinity. The threshold is inclusive. Targets that are not `counted` are ignored
regions, and a `reusable` one can match any number of sources. Each rule returns the target of each
source, or -1.
"""

from __future__ import annotations

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, FloatGrid, Ints


def greedy(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """COCO's rule: each source in turn takes its best free target, the last one on ties.

    An ignored target is taken only if no counted one reaches the threshold.
    """
    cell = Cells.single(*matrix.shape)
    views = counted.astype(np.int64)
    return cell.match_greedily(matrix.ravel(), np.array([threshold]), 1, views, reusable).chosen


def pascal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """Pascal VOC's rule: each source in turn takes its best target, or none if that is taken.

    On ties, the best target is the first counted one. Every ignored target is reusable.
    """
    order = np.argsort(~counted, kind="stable")
    blocks, views = matrix.take(order, axis=1).ravel(), counted[order].astype(np.int64)
    cell = Cells.single(*matrix.shape)
    outcome = cell.match_pascal(blocks, np.array([threshold], float), 1, views, reusable[order])
    return np.append(order, -1)[outcome.chosen]


def optimal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """Maximise the total affinity. Unmatched sources then take ignored targets by `greedy`.

    Ties are broken as by `scipy.optimize.linear_sum_assignment`.
    """
    from scipy.optimize import linear_sum_assignment

    allowed = (matrix >= threshold) & counted
    # An allowed pair must weigh more than no pair, even if its affinity is 0 or negative.
    weights = matrix if threshold > 0 else matrix - threshold + 1e-12 * (1 - threshold)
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
