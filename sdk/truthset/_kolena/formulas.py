"""Ratios of counts. As in Kolena, and unlike the rest of truthset, 0 over 0 is 0."""

from __future__ import annotations


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest > 0 else 0.0


def accuracy(
    true_positives: int, false_positives: int, false_negatives: int, true_negatives: int
) -> float:
    """The share of all decisions that are right, or 0 if there are none."""
    return _share(true_positives + true_negatives, false_positives + false_negatives)


def precision(true_positives: int, false_positives: int) -> float:
    """The share of positive predictions that are right, or 0 if there are none."""
    return _share(true_positives, false_positives)


def recall(true_positives: int, false_negatives: int) -> float:
    """The share of positives that are found, or 0 if there are none."""
    return _share(true_positives, false_negatives)


def f1_score(true_positives: int, false_positives: int, false_negatives: int) -> float:
    """The harmonic mean of precision and recall, or 0 if there is no true positive.

    Examples
    --------
    >>> f1_score(1, 1, 1)
    0.5
    """
    # 2tp / (2tp + fp + fn) would differ from Kolena's in the last bit, which can break a tie.
    exact, found = (
        precision(true_positives, false_positives),
        recall(true_positives, false_negatives),
    )
    return 2 * exact * found / (exact + found) if exact + found > 0 else 0.0


def fpr(true_negatives: int, false_positives: int) -> float:
    """The share of negatives that are taken for positives, or 0 if there are none."""
    return _share(false_positives, true_negatives)


def specificity(true_negatives: int, false_positives: int) -> float:
    """The share of negatives that are recognised, or 0 if there are none."""
    return _share(true_negatives, false_positives)
