"""Each matching rule, and how it breaks ties."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from truthset_evaluators.matching import assignment, dense, keys, sparse
from truthset_evaluators.matching.cells import Cells


def candidates(matrix):
    """The sources, targets and weights of the entries that are not 0."""
    matrix = np.array(matrix, np.float64)
    sources, targets = map(np.ascontiguousarray, np.nonzero(matrix))
    return sources, targets, matrix[sources, targets]


def targets_of(chosen, targets):
    return np.append(targets, -1)[chosen].tolist()


def run_dense(rule, matrix, counted=None):
    matrix = np.array(matrix, np.float64)
    counted = np.array(counted or [True] * matrix.shape[1])
    return rule(matrix, 0.5, counted, ~counted).tolist()


def test_coco_takes_the_last_tied_target_and_prefers_a_counted_one():
    assert run_dense(dense.greedy, [[1, 1], [1, 1], [1, 1]]) == [1, 0, -1]
    assert run_dense(dense.greedy, [[0.5, 1]], counted=[True, False]) == [0]


def test_pascal_takes_the_first_tied_target_that_is_counted_and_never_the_second_best():
    assert run_dense(dense.pascal, [[1, 1], [1, 1]]) == [0, -1]
    assert run_dense(dense.pascal, [[1, 1, 1]], counted=[False, True, True]) == [1]


def test_dense_optimal_breaks_ties_as_scipy_does():
    random = np.random.default_rng(0)
    for _ in range(50):
        matrix = random.integers(1, 3, (4, 4))
        expected = linear_sum_assignment(matrix, maximize=True)[1]
        assert run_dense(dense.optimal, matrix) == expected.tolist()


def test_best_takes_the_first_tied_target_and_lets_sources_share_it():
    sources, targets, weights = candidates([[1, 2, 2], [0, 0, 0], [0, 1, 0]])
    assert targets_of(sparse.best(sources, weights, 3), targets) == [1, -1, 1]


def test_first_come_follows_the_given_order():
    sources, targets, _ = candidates([[1, 1], [1, 0]])
    assert targets_of(sparse.first_come(sources, targets, np.arange(3), 2), targets) == [0, -1]
    assert targets_of(sparse.first_come(sources, targets, np.array([2, 0, 1]), 2), targets) == [
        1,
        0,
    ]


def test_sparse_greedy_breaks_ties_by_the_first_source_and_the_first_target():
    sources, targets, weights = candidates(np.ones((3, 2)))
    chosen = sparse.greedy(sources, targets, weights, np.array([0.1, 0.1, 0.9]))
    assert targets_of(chosen, targets) == [1, -1, 0]


def test_sparse_greedy_is_cocos_rule_with_the_targets_reversed():
    random = np.random.default_rng(0)
    for _ in range(50):
        matrix = random.integers(0, 3, (5, 4))
        sources, targets, weights = candidates(matrix[:, ::-1])
        chosen = sparse.greedy(sources, targets, weights, np.zeros(5))
        assert targets_of(chosen, 3 - targets) == run_dense(dense.greedy, matrix)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [([[1, 1]], [0]), ([[1], [1]], [0, -1]), ([[1], [2]], [-1, 0]), ([[1, 1], [1, 0]], [1, 0])],
)
def test_sparse_optimal_displaces_a_source_only_to_raise_the_total(matrix, expected):
    sources, targets, weights = candidates(matrix)
    assert targets_of(sparse.optimal(sources, targets, weights, len(matrix)), targets) == expected


def test_sparse_optimal_reaches_the_same_total_as_scipy(monkeypatch):
    random = np.random.default_rng(0)
    for turn in range(600):
        if turn == 500:  # As plain Python, its bounds are checked.
            monkeypatch.setattr(assignment, "assign", assignment.assign.function)
        matrix = random.random(random.integers(1, 14, 2))
        matrix = np.round(matrix, turn % 3 * 4) * (random.random(matrix.shape) < random.random())
        sources, targets, weights = candidates(matrix)
        chosen = sparse.optimal(sources, targets, weights, len(matrix))
        taken = chosen[chosen >= 0]
        assert len(set(targets[taken])) == len(taken)
        assert sources[taken].tolist() == np.flatnonzero(chosen >= 0).tolist()
        best = matrix[linear_sum_assignment(matrix, maximize=True)].sum()
        assert weights[taken].sum() == pytest.approx(best)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([1, 1, 1], [0, -1, -1]), ([1, 2, 2], [-1, 0, -1]), ([1, 2, 3], [-1, -1, 0])],
)
def test_a_misclassified_source_is_replaced_by_the_first_of_the_heaviest(weights, expected):
    sources, targets, weights = candidates(np.transpose([weights]))
    chosen = sparse.replace_misclassified(
        np.array([0, -1, -1]), sources, targets, weights, np.array([False, True, True])
    )
    assert targets_of(chosen, targets) == expected


def test_the_first_equal_key_wins_and_minus_one_equals_nothing():
    ranked = np.array([-1, 7, 3, 7])
    assert keys.first_equal(np.array([7, 7, 5, -1]), ranked).tolist() == [1, 1, -1, -1]
    assert keys.first_occurrences(ranked).tolist() == [1, 2]


def test_equal_keys_pair_one_to_one_with_the_first_free_target():
    sources, targets = ["a", "a", "a", None], [None, "a", "a", "a"]
    chosen = keys.pair_equal(sources, targets, np.array([3, 2, 1, 0]), np.array([1, -1, -1, -1]))
    assert chosen.tolist() == [1, 3, 2, -1]


def test_positions_in_the_blocks_map_to_pairs_past_an_empty_cell():
    cells = Cells.of(np.array([1, 2, 2]), np.array([2, 0, 1]))
    assert np.array(cells.pairs_at(np.arange(cells.pairs))).tolist() == [[0, 0, 3, 4], [0, 1, 2, 2]]
