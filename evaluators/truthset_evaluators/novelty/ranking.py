"""Ranks the scores within each row. A tie goes to the lowest column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_native import Floats, Ints, kernel

NO_RANK = np.iinfo(np.int64).max  # The rank of a true class that has no column.


@dataclass(frozen=True)
class ScoreRows:
    """Concatenated rows of scores. No row is empty."""

    values: Floats
    offsets: Ints

    def highest(self) -> Ints:
        """The column of each row's highest score."""
        columns = np.zeros(len(self.offsets) - 1, np.int64)
        _find_highest(self.values, self.offsets, columns)
        return columns

    def ranks(self, labels: Ints) -> Ints:
        """The rank of each row's label, counted from 1."""
        ranks = np.full(len(self.offsets) - 1, NO_RANK)
        _rank(self.values, self.offsets, np.ascontiguousarray(labels), ranks)
        return ranks


@kernel
def _find_highest(values: Floats, offsets: Ints, columns: Ints) -> None:
    for row in range(len(columns)):
        scores, best = values[offsets[row] : offsets[row + 1]], 0
        for column in range(len(scores)):
            if scores[column] > scores[best]:
                best = column
        columns[row] = best


@kernel
def _rank(values: Floats, offsets: Ints, labels: Ints, ranks: Ints) -> None:
    for row in range(min(len(ranks), len(labels))):
        scores, label = values[offsets[row] : offsets[row + 1]], labels[row]
        if 0 <= label < len(scores):
            label_score, rank = scores[label], 1
            for column in range(len(scores)):
                if scores[column] > label_score or (
                    scores[column] == label_score and column < label
                ):
                    rank += 1
            ranks[row] = rank
