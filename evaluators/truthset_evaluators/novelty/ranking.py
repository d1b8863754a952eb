"""Ranks the scores within each row. A tie goes to the lowest column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_native import Floats, Ints

NO_RANK = np.iinfo(np.int64).max  # The rank of a true class that has no column.


@dataclass(frozen=True)
class ScoreRows:
    """Concatenated rows of finite scores. No row is empty."""

    values: Floats
    offsets: Ints

    def highest(self) -> Ints:
        """The column of each row's highest score."""
        starts, widths = self.offsets[:-1], np.diff(self.offsets)
        maxima = np.maximum.reduceat(self.values, starts)
        places = np.flatnonzero(self.values == np.repeat(maxima, widths))
        return places[np.searchsorted(places, starts)] - starts

    def ranks(self, labels: Ints) -> Ints:
        """The rank of each row's label, counted from 1."""
        starts, widths = self.offsets[:-1], np.diff(self.offsets)
        has_column = (labels >= 0) & (labels < widths)
        places = starts + np.where(has_column, labels, 0)
        label_scores = np.repeat(self.values[places], widths)
        higher = np.add.reduceat(self.values > label_scores, starts, dtype=np.int64)
        tied = np.flatnonzero(self.values == label_scores)
        tied_before = np.searchsorted(tied, places) - np.searchsorted(tied, starts)
        return np.where(has_column, higher + tied_before + 1, NO_RANK)
