"""Ranks the scores within each row. A tie goes to the lowest column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_native import Floats, Ints, kernel

NO_RANK = np.iinfo(np.int64).max  # Of a true class that has no column.


@dataclass(frozen=True)
class ScoreRows:
    """Rows of scores end to end, none of them empty."""

    values: Floats
    offsets: Ints

    def highest(self) -> Ints:
        """The place of each row's highest score."""
        places = np.zeros(len(self.offsets) - 1, np.int64)
        _find_highest(self.values, self.offsets, places)
        return places

    def ranks(self, labels: Ints) -> Ints:
        """The rank of one place in each row, counted from 1."""
        ranks = np.full(len(self.offsets) - 1, NO_RANK)
        _rank(self.values, self.offsets, np.ascontiguousarray(labels), ranks)
        return ranks


@kernel
def _find_highest(values: Floats, offsets: Ints, places: Ints) -> None:
    for row in range(len(places)):
        scores, best = values[offsets[row] : offsets[row + 1]], 0
        for place in range(len(scores)):
            if scores[place] > scores[best]:
                best = place
        places[row] = best


@kernel
def _rank(values: Floats, offsets: Ints, labels: Ints, ranks: Ints) -> None:
    for row in range(min(len(ranks), len(labels))):
        scores, label = values[offsets[row] : offsets[row + 1]], labels[row]
        if 0 <= label < len(scores):
            own, rank = scores[label], 1
            for place in range(len(scores)):
                if scores[place] > own or (scores[place] == own and place < label):
                    rank += 1
            ranks[row] = rank
