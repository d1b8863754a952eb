"""Predictions with confidences: their counts at a threshold, best thresholds and calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truthset_evaluators.measures.counts import ClassCounts
from truthset_native import Bools, Floats, Ints

Bins = tuple[Ints, Floats, Floats]
_ROUNDING = 1e-6  # A probability in 32 bits can come out just above 1.


@dataclass(frozen=True)
class ScoredPredictions:
    """The predictions that a confidence threshold keeps or drops, with a row for each.

    Attributes
    ----------
    names
        The classes, which `labels` indexes. None stands for no class.
    correct
        Whether each prediction is a true positive.
    support
        The number of true objects in each class.
    """

    names: Sequence[str | None]
    labels: Ints
    confidences: Floats
    correct: Bools
    support: Ints


def occurring_classes(predictions: ScoredPredictions) -> Ints:
    """Return the classes that have a prediction or a true object."""
    predicted = np.bincount(predictions.labels, minlength=len(predictions.names))
    return np.flatnonzero(predictions.support + predicted)


def counts_at(predictions: ScoredPredictions, thresholds: Floats) -> ClassCounts:
    """Return each class's counts, keeping the predictions at or above that class's threshold."""
    kept = predictions.confidences >= thresholds[predictions.labels]
    hits, predicted = (
        np.bincount(predictions.labels[mask], minlength=len(predictions.names))
        for mask in (kept & predictions.correct, kept)
    )
    return ClassCounts(hits, predicted, predictions.support)


def best_thresholds(predictions: ScoredPredictions, precision: float | None) -> list[float | None]:
    """Return each class's highest threshold with the best F1, or the best recall at a precision."""
    order = np.lexsort((-predictions.confidences, predictions.labels))
    confidences, correct = predictions.confidences[order], predictions.correct[order]
    offsets = np.searchsorted(predictions.labels[order], np.arange(len(predictions.names) + 1))
    return [
        _best_threshold(confidences[start:stop], correct[start:stop], support, precision)
        for start, stop, support in zip(offsets, offsets[1:], predictions.support, strict=False)
    ]


def _best_threshold(
    descending: Floats, correct: Bools, support: int, precision: float | None
) -> float | None:
    if not correct.any():
        return None
    ends = np.flatnonzero(np.append(descending[1:] != descending[:-1], True))  # Ties go together.
    hits, kept = np.cumsum(correct)[ends], ends + 1
    quality = hits / (kept + support) if precision is None else hits * (hits / kept >= precision)
    return float(descending[ends[quality.argmax()]]) if quality.any() else None


def are_probabilities(scores: Floats) -> bool:
    """Whether all scores are from 0 to 1, apart from missing ones (NaN or minus infinity)."""
    given = scores > -np.inf
    highest = scores.max(initial=0, where=given) - _ROUNDING
    return bool(highest <= 1 and scores.min(initial=0, where=given) >= 0)


def calibration_bins(confidences: Floats, bins: int) -> Ints:
    """Return each confidence's bin. They are equally wide, and each includes its upper edge."""
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], confidences)


def calibration_counts(confidences: Floats, correct: Bools, bins: int) -> Bins:
    """Return each bin's number of predictions, sum of confidences and number of correct ones."""
    indexes = calibration_bins(confidences, bins)
    counts, sums, hits = (
        np.bincount(indexes, weights, bins) for weights in (None, confidences, correct)
    )
    return counts, sums.astype(np.float64), hits.astype(np.float64)
