"""Metrics that depend only on the order of the scores. Equal scores share one threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truthset_native import Bools, FloatGrid, Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """The sorted scores of one class's positive samples, and of its negative samples."""

    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, is_true: Bools) -> Ranking:
        """Sort one class's scores."""
        return cls(np.sort(scores[is_true]), np.sort(scores[~is_true]))

    @property
    def has_both(self) -> bool:
        """Whether a ROC curve is defined."""
        return bool(len(self.positives) and len(self.negatives))

    def roc_auc(self) -> float:
        """The probability that a positive outscores a negative, where a tie counts as half."""
        if not self.has_both:
            return math.nan
        not_above = np.searchsorted(self.negatives, self.positives, side="right")
        twice = int(self._negatives_below.sum() + not_above.sum())
        return twice / (2 * len(self.positives) * len(self.negatives))

    def average_precision(self) -> float:
        """The mean of the precision at each positive's score, with no interpolation."""
        if not len(self.positives):
            return math.nan
        accepted = len(self.positives) - np.searchsorted(self.positives, self.positives)
        return float(np.mean(accepted / (accepted + len(self.negatives) - self._negatives_below)))

    @cached_property
    def accepted(self) -> tuple[Ints, Ints]:
        """The true and the false positives at each threshold, from the highest threshold down."""
        thresholds = np.unique(np.concatenate([self.positives, self.negatives]))[::-1]
        true, false = (
            np.append(0, len(side) - np.searchsorted(side, thresholds))
            for side in (self.positives, self.negatives)
        )
        return true, false

    @cached_property
    def _negatives_below(self) -> Ints:
        return np.searchsorted(self.negatives, self.positives)


class ErrorRates(NamedTuple):
    """The true and the false positives at each threshold, from none accepted to all."""

    true: Ints
    false: Ints

    def metrics(self, false_match_rates: Sequence[float]) -> dict[str, float]:
        """Return the equal error rate, and the false non-match rate at each false match rate.

        The first is interpolated linearly. The others are the lowest whose false match rate is at
        most the given one.
        """
        names = ["equal_error_rate", *(f"fnmr_at_fmr_{rate:g}" for rate in false_match_rates)]
        positives, negatives = self.true[-1], self.false[-1]
        if not (positives and negatives):
            return dict.fromkeys(names, math.nan)
        matched, missed = self.false / negatives, (positives - self.true) / positives
        equal = float(np.interp(0, matched - missed, matched))
        others = missed[np.searchsorted(matched, false_match_rates, side="right") - 1]
        return dict(zip(names, [equal, *others.tolist()], strict=True))


def ranks(scores: FloatGrid, truth: Ints) -> Floats:
    """Return the true class's rank in each sample, counted from 1, or NaN if it has no score.

    Of equal scores the later class comes first, as in scikit-learn's top-k accuracy.
    """
    true_scores = scores[truth, np.arange(len(truth))]
    ahead = np.ones(len(truth), np.int32)
    for label, row in enumerate(scores):
        ahead += (row > true_scores) | ((row == true_scores) & (truth < label))
    return np.where(true_scores > -np.inf, ahead, np.nan)
