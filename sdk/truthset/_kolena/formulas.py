"""Ratios of counts. As in Kolena, and unlike the rest of truthset, 0 over 0 is 0."""

from __future__ import annotations


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest > 0 else 0.0


def accuracy(
    true_positives: int, false_positives: int, false_negatives: int, true_negatives: int
) -> float:
    """The share of all decisions that are correct, or 0 if there are none."""
    return _share(true_positives + true_negatives, false_positives + false_negatives)


def precision(true_positives: int, false_positives: int) -> float:
    """The share of positive predictions that are correct, or 0 if there are none."""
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
    p = precision(true_positives, false_positives)
    r = recall(true_positives, false_negatives)
    return 2 * p * r / (p + r) if p + r > 0 else 0.0


def fpr(true_negatives: int, false_positives: int) -> float:
    """The share of negatives that are predicted positive, or 0 if there are none."""
    return _share(false_positives, true_negatives)


def specificity(true_negatives: int, false_positives: int) -> float:
    """The share of negatives that are predicted negative, or 0 if there are none."""
    return _share(true_negatives, false_positives)
