"""The panels that compare two evaluations."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.panels import panel
from truthset._viewer.rendering import render
from truthset._viewer.tables import displayed_metrics
from truthset.analysis._changes import changed_rows
from truthset.analysis._comparison import compare, difference_between
from truthset.analysis._directions import Direction, direction_of
from truthset.analysis._metric_definitions import align_definitions
from truthset.analysis._metrics import UnknownMetricError, metric_names, resolve_metric
from truthset.analysis._pairing import Pairs, pair_samples
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints


class PairedEvaluations:
    """A baseline and a candidate, restricted to the samples that they share."""

    def __init__(self, pairs: Pairs, warnings: list[str]) -> None:
        self.pairs, self.warnings = pairs, warnings

    @classmethod
    def pair(cls, baseline: Evaluation, candidate: Evaluation) -> PairedEvaluations:
        """Pair their samples. Raises `InputError` if they cannot be compared."""
        pairs, notes = pair_samples(baseline, candidate)
        try:
            pairs, changed = align_definitions(pairs, *map(MetricKey, metric_names(candidate)))
            notes += changed
        except MissingEvaluatorError as error:
            notes.append(str(error))
        comparison = cls(pairs, notes)
        comparison.warnings += comparison._direction.warnings
        return comparison

    def within(self, part: Evaluation) -> PairedEvaluations:
        """Restrict both sides to the samples in a slice of the candidate."""
        return PairedEvaluations(self.pairs.take(self.pairs.positions_of(part)), self.warnings)

    @cached_property
    def changes(self) -> dict[str, Ints]:
        """The candidate's rows that are `broken` and `fixed`, the largest change first."""
        metric = self._metric or "score"
        fixed, broken = changed_rows(self.pairs, metric, self._direction.lower_is_better)
        return {"broken": broken, "fixed": fixed}

    def baseline_rows(self, rows: Ints) -> Ints:
        """Map rows of the candidate to rows of the baseline."""
        return self.pairs.baseline_rows[np.searchsorted(self.pairs.candidate_rows, rows)]

    @panel(quiet=False)
    def metrics(self) -> str:
        """Render every metric of both sides."""
        before, after = map(displayed_metrics, self._sides)
        rows = {}
        for name in after | before:
            old, new = before.get(name), after.get(name)
            is_text = isinstance(old, str) or isinstance(new, str)
            if (old, new) != (None, None):
                rows[name] = old, new, None if is_text else difference_between(old, new)
        return render("panels/differences.html", rows=rows, pairs=self.pairs)

    @panel()
    def verdict(self) -> str:
        """Render the difference in the score, overall and by class, with intervals."""
        if not len(self.pairs):
            return ""
        is_lower = self._direction.lower_is_better
        result = compare(*self._sides, self._metric, lower_is_better=is_lower, progress=False)
        return render("panels/verdict.html", result=result, pairs=self.pairs)

    @property
    def _sides(self) -> tuple[Evaluation, Evaluation]:
        return self.pairs.baseline, self.pairs.candidate

    @property
    def _direction(self) -> Direction:
        return direction_of(self._metric or "score", None, *reversed(self._sides))

    @cached_property
    def _metric(self) -> str | None:
        try:
            return resolve_metric(self.pairs.candidate, None).name
        except UnknownMetricError:
            return next(iter(metric_names(self.pairs.candidate)), None)
