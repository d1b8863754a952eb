"""Three rules for pairing the rows and columns of an affinity matrix.

Rows are sources, in falling order of confidence. A pair that may not match has the affinity minus
infinity. Each rule returns the target that each source takes, or -1.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, FloatGrid, Ints

Rule = Callable[[FloatGrid, float, Bools, Bools], Ints]


def greedy(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """COCO's rule: each source takes the best target that is still free."""
    cell = Cells.single(*matrix.shape)
    views = counted.astype(np.int64)
    return cell.match_greedily(matrix.ravel(), np.array([threshold]), 1, views, reusable).chosen


def pascal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """Pascal VOC's rule: each source wants its best target, and gets nothing if that is taken."""
    preference = np.argsort(~counted, kind="stable")
    wanted = preference[matrix[:, preference].argmax(axis=1)]
    qualifies = np.flatnonzero(matrix[np.arange(len(matrix)), wanted] >= threshold)
    targets, firsts = wanted[qualifies], np.full(len(counted), len(matrix))
    np.minimum.at(firsts, targets, qualifies)
    winners = qualifies[(firsts[targets] == qualifies) | ~counted[targets]]
    chosen = np.full(len(matrix), -1)
    chosen[winners] = wanted[winners]
    return chosen


def optimal(matrix: FloatGrid, threshold: float, counted: Bools, reusable: Bools) -> Ints:
    """The pairs of greatest total affinity. Sources left over may then take what does not count."""
    from scipy.optimize import linear_sum_assignment

    allowed = (matrix >= threshold) & counted
    # An allowed pair must be worth more than none, also at or below an affinity of 0.
    worth = matrix if threshold > 0 else matrix - threshold + 1e-12 * (1 - threshold)
    rows, columns = linear_sum_assignment(np.where(allowed, worth, 0), maximize=True)
    kept = allowed[rows, columns]
    chosen = np.full(len(matrix), -1)
    chosen[rows[kept]] = columns[kept]
    left = np.flatnonzero(chosen < 0)
    if len(left) and not counted.all():
        chosen[left] = greedy(
            np.where(counted, -np.inf, matrix[left]), threshold, counted, reusable
        )
    return chosen


RULES: dict[str, Rule] = {"greedy": greedy, "optimal": optimal, "pascal": pascal}
