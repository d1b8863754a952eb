"""Predictions that a threshold keeps or drops: their counts, best thresholds and calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from truthset_evaluators.measures.counts import ClassCounts
from truthset_native import Bools, Floats, Ints

Bins = tuple[Ints, Floats, Floats]
_ROUNDING = 1e-6  # A probability in 32 bits can come out just above 1.


@dataclass(frozen=True)
class ScoredPredictions:
    """A row for each prediction. Labels index `names`, in which None stands for no class.

    `support` is the number of true objects in each class.
    """

    names: Sequence[str | None]
    labels: Ints
    confidences: Floats
    right: Bools
    support: Ints

    def occurring(self) -> Ints:
        """The classes that have a prediction or a true object."""
        return np.flatnonzero(self.support + np.bincount(self.labels, minlength=len(self.names)))

    def counts(self, thresholds: Floats) -> ClassCounts:
        """Each class's counts, from its threshold up."""
        kept = self.confidences >= thresholds[self.labels]
        hits, predicted = (
            np.bincount(self.labels[flags], minlength=len(self.names))
            for flags in (kept & self.right, kept)
        )
        return ClassCounts(hits, predicted, self.support)

    def best_thresholds(self, precision: float | None) -> list[float | None]:
        """For each class, the highest threshold of best F1, or of best recall at a precision."""
        order = np.lexsort((-self.confidences, self.labels))
        offsets = np.searchsorted(self.labels[order], np.arange(len(self.names) + 1))
        return [
            _best(self.confidences[order[start:stop]], self.right[order[start:stop]], n, precision)
            for (start, stop), n in zip(pairwise(offsets), self.support.tolist(), strict=True)
        ]


def _best(falling: Floats, right: Bools, support: int, precision: float | None) -> float | None:
    if not right.any():
        return None
    ends = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))  # Ties pass together.
    true, kept = np.cumsum(right)[ends], ends + 1
    merits = true / (kept + support) if precision is None else true * (true / kept >= precision)
    return float(falling[ends[merits.argmax()]]) if merits.any() else None


def are_probabilities(scores: Floats) -> bool:
    """Whether all scores are from 0 to 1. Those that are NaN or minus infinity are absent."""
    given = scores > -np.inf
    highest = scores.max(initial=0, where=given) - _ROUNDING
    return bool(highest <= 1 and scores.min(initial=0, where=given) >= 0)


def binned(confidences: Floats, right: Bools, bins: int) -> Bins:
    """For each equal bin, its number of predictions, their summed confidence, and the right.

    A bin includes its upper edge.
    """
    places = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], confidences)
    counts, sums, true = (np.bincount(places, one, bins) for one in (None, confidences, right))
    return counts, sums.astype(np.float64), true.astype(np.float64)
