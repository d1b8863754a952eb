"""The gallery of a comparison: the samples that were broken or fixed, as each model saw them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truthset._viewer.drawing.scene import Scene
from truthset._viewer.gallery import Card, Gallery
from truthset._viewer.panels import PairedEvaluations
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._changes import rank_changes
from truthset_native import Floats, Ints


@dataclass(frozen=True)
class ChangedSamples:
    """With a focus, a sample has changed if its errors in that focus have."""

    comparison: PairedEvaluations
    before: Gallery
    after: Gallery
    focus: Focus | None = None

    @cached_property
    def rows(self) -> dict[str, Ints]:
        """The candidate's rows that are `broken` and `fixed`, the largest change first."""
        if self.focus is None:
            return self.comparison.changes
        pairs = self.comparison.pairs
        old, new = self._errors(self.before), self._errors(self.after)
        confident, every = old[:, pairs.baseline_rows] - new[:, pairs.candidate_rows]
        # A change that is all below the confidence threshold goes after the others.
        fixed, broken = rank_changes(pairs, np.where(confident, confident, every * 1e-9), every)
        return {"broken": broken, "fixed": fixed}

    def cards(self, rows: Ints) -> list[tuple[Card, Card]]:
        """Return the baseline's and the candidate's thumbnail of some of the candidate's rows."""
        selection = Selection(**vars(self.focus or Focus()))
        pairs = []
        for row in rows.tolist():
            after = self.after.card(row, selection)
            before = self.before.card(self._baseline_row(row), selection, _frame_of(after.scene))
            pairs.append((before, after))
        return pairs

    def baseline_scene(self, after: Scene, size: int) -> Scene | None:
        """Draw the same sample and frame as the baseline saw it, if it did."""
        if after.row not in self.comparison.pairs.candidate_rows:
            return None
        row = np.array([self._baseline_row(after.row)])
        return self.before.scenes(row, size, _frame_of(after), self.focus)[0]

    def _baseline_row(self, row: int) -> int:
        pairs = self.comparison.pairs
        return int(pairs.baseline_rows[np.searchsorted(pairs.candidate_rows, row)])

    def _errors(self, gallery: Gallery) -> Floats:
        findings = gallery.matches.find(self.focus)
        return np.array([findings.confident_errors, findings.all_errors])


def _frame_of(scene: Scene) -> int | None:
    return scene.frame.number if scene.frame else None
