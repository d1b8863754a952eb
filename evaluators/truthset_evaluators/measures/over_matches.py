"""Precision, recall, F1 and average precision of any evaluator's matches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from truthset_evaluators.match_arrays import read_matches
from truthset_evaluators.measures.counts import ClassCounts
from truthset_evaluators.measures.definitions import CountMeasure, MatchMeasure
from truthset_evaluators.measures.rankings import Rankings
from truthset_evaluators.plots import thinned_curve
from truthset_evaluators.ratios import defined_mean, ratio
from truthset_evaluators.resampling import Tally
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.plot import Curve, CurvePlot, Plot
from truthset_schemas.results import BatchResult, Results

# From a row of weights for each draw to its overall value, and a row of its classes' values.
ByClass = Callable[[IntGrid], tuple[Floats, FloatGrid]]


@dataclass(frozen=True)
class Outcomes:
    """A row for each match. Classes index `names`, and are -1 on a side that does not count."""

    names: list[str | None]
    samples: Ints
    predicted: Ints
    true: Ints
    is_hit: Bools
    confidences: Floats

    @classmethod
    def of(cls, results: Results) -> Outcomes:
        """Return the matches of some samples, which are renumbered by position in the results."""
        whole = results.whole
        outcomes = whole.cached(_all_outcomes, lambda: _all_outcomes(whole))
        rows = whole.match_rows(results.rows)
        sizes = whole.match_offsets[results.rows + 1] - whole.match_offsets[results.rows]
        taken = {field.name: getattr(outcomes, field.name)[rows] for field in fields(cls)[2:]}
        return cls(outcomes.names, arrays.owners_of(arrays.offsets_of(sizes)), **taken)

    @property
    def unranked(self) -> Bools:
        """The mask of the matches whose prediction has no confidence."""
        mask: Bools = (self.predicted >= 0) & np.isnan(self.confidences)
        return mask

    def occurring(self) -> Ints:
        """The classes that have a prediction or a true object."""
        sides = np.append(self.predicted, self.true)
        return np.flatnonzero(np.bincount(sides[sides >= 0]))

    def resampler(self, measure: MatchMeasure) -> ByClass:
        """Return a function that computes the measure for bootstrap draws of these samples."""
        if isinstance(measure, CountMeasure):
            return self._counting(measure)
        by_class = self._average_precisions()
        pooled = self._pooled()._average_precisions() if measure.average == "micro" else None

        def draw(weights: IntGrid) -> tuple[Floats, FloatGrid]:
            each = by_class(weights)
            return pooled(weights)[:, 0] if pooled else np.array([*map(defined_mean, each)]), each

        return draw

    def plots(self) -> list[Plot]:
        """Precision against recall, pooled and for each class, if all predictions have scores."""
        if self.unranked.any():
            return []
        curves = [*self._pooled()._curves(), *self._curves()]
        return [CurvePlot("Precision and recall", "Recall", "Precision", curves)] if curves else []

    def _pooled(self) -> Outcomes:
        predicted, true = (np.minimum(side, 0) for side in (self.predicted, self.true))
        return replace(self, names=["all classes"], predicted=predicted, true=true)

    def _tally(self, classes: Ints, mask: Bools | bool = True) -> Tally:
        return Tally(self.samples, classes, len(self.names), (classes >= 0) & mask)

    def _counting(self, measure: CountMeasure) -> ByClass:
        threshold = measure.confidence_threshold
        kept = True if threshold is None else self.confidences >= threshold
        tallies = (
            self._tally(self.predicted, self.is_hit & kept),
            self._tally(self.predicted, kept),
            self._tally(self.true),
        )

        def draw(weights: IntGrid) -> tuple[Floats, FloatGrid]:
            counts = ClassCounts(*(tally(weights) for tally in tallies))
            return counts.overall(measure), counts.rate(measure)

        return draw

    def _rankings(self) -> Rankings:
        rows = np.flatnonzero(self.predicted >= 0)
        order = rows[np.lexsort((-self.confidences[rows], self.predicted[rows]))]
        offsets = np.searchsorted(self.predicted[order], np.arange(len(self.names) + 1))
        return Rankings.of(
            self.samples[order], self.is_hit[order], self.confidences[order], offsets
        )

    def _average_precisions(self) -> Callable[[IntGrid], FloatGrid]:
        rankings, objects = self._rankings(), self._tally(self.true)
        return lambda weights: ratio(rankings.sums(weights)[0], objects(weights))

    def _curves(self) -> list[Curve]:
        rankings = self._rankings()
        offsets = rankings.offsets
        objects = np.bincount(self.true[self.true >= 0], minlength=len(self.names))
        curves = []
        for label in np.flatnonzero(objects * np.diff(offsets)).tolist():
            if (name := self.names[label]) is not None:
                rows = slice(offsets[label], offsets[label + 1])
                last = np.flatnonzero(rankings.ends[rows])
                hits = np.cumsum(rankings.is_hit[rows])[last]
                curves.append(thinned_curve(hits / objects[label], hits / (last + 1), name))
        return curves


def _all_outcomes(whole: BatchResult) -> Outcomes:
    matches = read_matches(whole)
    source, target, scores = matches.source_labels, matches.target_labels, matches.scores
    # `match` compares bare words by affinity alone. Different labels are then no error.
    labels_fit = (source == target) | (source < 0) | (target < 0) | (scores == matches.affinities)
    is_hit = matches.has_kind("matched") & labels_fit & (scores != 0)
    size = len(matches.names) + 1
    shared = np.where(target < 0, source, target)
    predicted, actual = (
        np.where(matches.has_kind("matched", unpaired), np.where(is_hit, shared, side) % size, -1)
        for side, unpaired in ((source, "false_positive"), (target, "false_negative"))
    )
    names = [*matches.names, None]
    return Outcomes(names, matches.samples, predicted, actual, is_hit, matches.confidences)
