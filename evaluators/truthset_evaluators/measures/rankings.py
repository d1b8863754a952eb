"""Average precision and ROC AUC of many bootstrap draws, from scores that are sorted once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_native import Bools, FloatGrid, Floats, Int32s, IntGrid, Ints, kernel


@dataclass(frozen=True)
class Rankings:
    """Each class's predictions by descending score, end to end.

    Attributes
    ----------
    samples, is_hit
        Each prediction's sample, and whether it is right.
    ends
        Marks the last of the predictions that tie, since those share a threshold.
    offsets
        Where each class's predictions start.
    """

    samples: Int32s
    is_hit: Bools
    ends: Bools
    offsets: Ints

    @classmethod
    def of(cls, samples: Ints, is_hit: Bools, descending: Floats, offsets: Ints) -> Rankings:
        """Return the rankings of predictions that are already in order."""
        ends = np.ones(len(samples), np.bool_)
        ends[:-1] = descending[1:] != descending[:-1]
        ends[offsets[offsets > 0] - 1] = True
        return cls(samples.astype(np.int32, copy=False), is_hit, ends, offsets)

    def sums(self, weights: IntGrid) -> tuple[FloatGrid, FloatGrid]:
        """Return two sums over each class's hits, each of shape (n_draws, n_classes).

        The first is of the precision at the hit's score. The second is of the number of wrong
        predictions that outscore it, where a tie counts as half.
        """
        precisions, inversions = np.zeros((2, len(self.offsets) - 1, len(weights)))
        by_sample = np.ascontiguousarray(weights.T, np.float64)
        scratch = np.empty((4, len(weights)))
        ranked = self.samples, self.is_hit, self.ends, self.offsets
        _sum_over_hits(by_sample, *ranked, scratch, precisions, inversions)
        return precisions.T, inversions.T


@kernel
def _sum_over_hits(
    weights: FloatGrid,
    samples: Int32s,
    is_hit: Bools,
    ends: Bools,
    offsets: Ints,
    scratch: FloatGrid,
    precisions: FloatGrid,
    inversions: FloatGrid,
) -> None:
    """The draws are the inner loop, so that one pass over the predictions serves them all."""
    draws = weights.shape[1]
    for label in range(len(offsets) - 1):
        for draw in range(draws):
            for counter in range(4):  # Wrong and right so far, then both before the current tie.
                scratch[counter, draw] = 0.0
        starts_tie, has_hit = True, False
        for row in range(offsets[label], offsets[label + 1]):
            sample, side = samples[row], int(is_hit[row])
            if starts_tie and (side or not ends[row]):
                for draw in range(draws):
                    scratch[2, draw], scratch[3, draw] = scratch[0, draw], scratch[1, draw]
            for draw in range(draws):
                scratch[side, draw] += weights[sample, draw]
            starts_tie, has_hit = ends[row], has_hit or side == 1
            if starts_tie and has_hit:
                has_hit = False
                for draw in range(draws):
                    wrong, hits = scratch[0, draw], scratch[1, draw]
                    new = hits - scratch[3, draw]
                    precisions[label, draw] += new * (hits / max(hits + wrong, 1.0))
                    inversions[label, draw] += new * (wrong + scratch[2, draw]) / 2
