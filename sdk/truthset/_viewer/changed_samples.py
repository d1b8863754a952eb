"""The gallery of a comparison: the samples that were broken or fixed, as each model saw them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truthset._viewer.drawing.scene import Scene
from truthset._viewer.gallery import Card, Gallery
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._changes import changed_rows, first_shared, rank_changes
from truthset.analysis._metrics import has_matches
from truthset.analysis._pairing import Pairs
from truthset.analysis._sample_values import SampleMetric, ranking_metrics, score_metric, stand_ins
from truthset_native import Floats, Ints


@dataclass(frozen=True)
class ChangedSamples:
    """Samples are judged by their errors in the focus, or else by the chosen metric or the score.

    An order, as in a single gallery, says which end of a metric is the worst.
    """

    pairs: Pairs
    before: Gallery
    after: Gallery
    focus: Focus | None = None
    order: str | None = None

    @cached_property
    def rows(self) -> dict[str, Ints]:
        """The candidate's rows that are `broken` and `fixed`, the largest change first."""
        pairs = self.pairs
        if self.focus is None:
            metric = self._metric or self._score
            fixed, broken = changed_rows(pairs, metric.name, metric.lower_is_better)
        else:
            old, new = self._errors(self.before), self._errors(self.after)
            confident, every = old[:, pairs.baseline_rows] - new[:, pairs.candidate_rows]
            # A change that is all below the confidence threshold goes after the others.
            fixed, broken = rank_changes(pairs, np.where(confident, confident, every * 1e-9), every)
        return {"broken": broken, "fixed": fixed}

    @property
    def basis(self) -> str:
        """What the samples are judged by, in words."""
        if self.focus is None and self._metric is not None:
            return f"by {self._metric}"
        has_errors = self.focus is not None or has_matches(self.pairs.candidate)
        return "by the number of errors" if has_errors else "no sample has a score or a metric"

    @property
    def advice(self) -> str | None:
        """As `SampleOrder.advice`."""
        return self._metric.advice if self.focus is None and self._metric else None

    @cached_property
    def choices(self) -> dict[str, dict[str, str]]:
        """The orders and their descriptions, as `SampleOrder.choices`."""
        orders = {order: f"By {metric}" for order, metric in self._orders.items()}
        return {"": {"worst": "By default"}, "Metrics": orders} if orders and not self.focus else {}

    @cached_property
    def _orders(self) -> dict[str, SampleMetric]:
        return {
            f"{worst} {name}": SampleMetric(metric, worst == "highest")
            for name, metric in self.after.samples.metrics.items()
            if name in self.before.samples.metrics
            for worst in ("lowest", "highest")
        }

    @cached_property
    def _metric(self) -> SampleMetric | None:
        """The chosen metric, or else that of `compare`, or failing that of the gallery."""
        candidate = self.pairs.candidate
        if self.order in self._orders:
            return self._orders[self.order]
        metrics = [*stand_ins(candidate, self._score), *ranking_metrics(candidate)]
        return first_shared(metrics, self.pairs.baseline, candidate)

    @property
    def _score(self) -> SampleMetric:
        return score_metric(self.pairs.candidate, self.pairs.baseline)

    def cards(self, rows: Ints) -> list[tuple[Card, Card]]:
        """Return the baseline's and the candidate's thumbnail of some of the candidate's rows."""
        selection = Selection(
            **vars(self.focus or Focus()), order=self.order if self.order in self._orders else None
        )
        entries = []
        for row in rows.tolist():
            after = self.after.card(row, selection)
            before = self.before.card(self._baseline_row(row), selection, _frame_of(after.scene))
            entries.append((before, after))
        return entries

    def baseline_scene(self, after: Scene, size: int) -> Scene | None:
        """Draw the same sample and frame as the baseline saw it, if it did."""
        if after.row not in self.pairs.candidate_rows:
            return None
        row = np.array([self._baseline_row(after.row)])
        return self.before.scenes(row, size, _frame_of(after), self.focus)[0]

    def _baseline_row(self, row: int) -> int:
        pairs = self.pairs
        return int(pairs.baseline_rows[np.searchsorted(pairs.candidate_rows, row)])

    def _errors(self, gallery: Gallery) -> Floats:
        findings = gallery.matches.find(self.focus)
        return np.array([findings.confident_errors, findings.all_errors])


def _frame_of(scene: Scene) -> int | None:
    return scene.frame.number if scene.frame else None
