"""The panels that compare two evaluations."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from markupsafe import Markup

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.panels import render_or_notice
from truthset._viewer.rendering import render
from truthset._viewer.tables import displayed_metrics
from truthset.analysis._changes import changed_samples
from truthset.analysis._comparing import compare, difference_between
from truthset.analysis._directions import Direction, direction_of
from truthset.analysis._metric_definitions import align_definitions
from truthset.analysis._metrics import (
    UnknownMetricError,
    metric_names,
    resolve_metric,
    run_results,
)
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
        candidate, name = self.pairs.candidate, self._metric or "score"
        fixed, broken = changed_samples(self.pairs, name, self._direction.lower_is_better)
        rows = {
            sample_id: row for row, sample_id in enumerate(run_results(candidate).batch.sample_ids)
        }
        return {
            change: np.array([rows[sample_id] for sample_id in ids], np.int64)
            for change, ids in (("broken", broken), ("fixed", fixed))
        }

    def baseline_rows(self, rows: Ints) -> Ints:
        """Map rows of the candidate to rows of the baseline."""
        return self.pairs.baseline_rows[np.searchsorted(self.pairs.candidate_rows, rows)]

    def metrics(self) -> Markup:
        """Render every metric of both sides."""

        def build() -> str:
            before, after = map(displayed_metrics, (self.pairs.baseline, self.pairs.candidate))
            rows = {}
            for name in after | before:
                old, new = before.get(name), after.get(name)
                change = (
                    None
                    if isinstance(old, str) or isinstance(new, str)
                    else difference_between(old, new)
                )
                if (old, new) != (None, None):
                    rows[name] = old, new, change
            return render("panels/differences.html", rows=rows, **self._sides)

        return render_or_notice(build)

    def verdict(self) -> Markup:
        """Render the difference in the score, overall and by class, with intervals."""

        def build() -> str:
            pairs, is_lower = self.pairs, self._direction.lower_is_better
            result = compare(
                pairs.baseline,
                pairs.candidate,
                self._metric,
                lower_is_better=is_lower,
                progress=False,
            )
            return render("panels/verdict.html", result=result, **self._sides)

        return render_or_notice(build, quiet=True) if len(self.pairs) else Markup()

    @property
    def _sides(self) -> dict[str, Evaluation]:
        return {"baseline": self.pairs.baseline, "candidate": self.pairs.candidate}

    @property
    def _direction(self) -> Direction:
        return direction_of(
            self._metric or "score", None, self.pairs.candidate, self.pairs.baseline
        )

    @cached_property
    def _metric(self) -> str | None:
        try:
            return resolve_metric(self.pairs.candidate, None).name
        except UnknownMetricError:
            return next(iter(metric_names(self.pairs.candidate)), None)
