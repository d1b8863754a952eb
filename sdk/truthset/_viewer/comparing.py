"""Two evaluations side by side."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from markupsafe import Markup

from truthset import analysis
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.numbers import metrics_of
from truthset._viewer.panels import attempted
from truthset._viewer.rendering import render
from truthset.analysis._changes import changed_samples
from truthset.analysis._comparing import gap_between
from truthset.analysis._definitions import under_one_definition
from truthset.analysis._directions import Direction, direction_of
from truthset.analysis._measuring import (
    UnknownMetricError,
    metric_names,
    resolved,
    whole_of,
)
from truthset.analysis._pairing import Pairs, paired
from truthset_evaluators.resampling import MetricKey
from truthset_native import Ints


class Duel:
    """A baseline and a candidate, on samples that they share."""

    def __init__(self, pairs: Pairs, warnings: list[str]) -> None:
        self.pairs, self.warnings = pairs, warnings

    @classmethod
    def of(cls, baseline: Evaluation, candidate: Evaluation) -> Duel:
        """Line them up. What cannot be compared is refused."""
        pairs, notes = paired(baseline, candidate)
        try:
            pairs, changed = under_one_definition(pairs, *map(MetricKey, metric_names(candidate)))
            notes += changed
        except MissingEvaluatorError as error:
            notes.append(str(error))
        duel = cls(pairs, notes)
        duel.warnings += duel._direction.warnings
        return duel

    def within(self, part: Evaluation) -> Duel:
        """The samples in a slice of the candidate, so that both sides have the same ones."""
        return Duel(self.pairs.take(self.pairs.places_of(part)), self.warnings)

    @cached_property
    def changes(self) -> dict[str, Ints]:
        """The candidate's rows that are `broken` and `fixed`, the largest change first."""
        candidate, name = self.pairs.candidate, self._metric or "score"
        fixed, broken = changed_samples(self.pairs, name, self._direction.lower_is_better)
        rows = {one: row for row, one in enumerate(whole_of(candidate).batch.sample_ids)}
        return {
            change: np.array([rows[one] for one in ids], np.int64)
            for change, ids in (("broken", broken), ("fixed", fixed))
        }

    def baseline_rows(self, rows: Ints) -> Ints:
        """The baseline's rows for some of the candidate's."""
        return self.pairs.baseline_rows[np.searchsorted(self.pairs.candidate_rows, rows)]

    def metrics(self) -> Markup:
        """Every number of both."""

        def made() -> str:
            before, after = map(metrics_of, (self.pairs.baseline, self.pairs.candidate))
            rows = {}
            for name in after | before:
                a, b = before.get(name), after.get(name)
                gap = None if isinstance(a, str) or isinstance(b, str) else gap_between(a, b)
                if (a, b) != (None, None):
                    rows[name] = a, b, gap
            return render("panels/both.html", rows=rows, **self._sides)

        return attempted(made)

    def verdict(self) -> Markup:
        """The difference in the score, and in each class, with intervals."""

        def made() -> str:
            pairs, is_lower = self.pairs, self._direction.lower_is_better
            found = analysis.compare(
                pairs.baseline,
                pairs.candidate,
                self._metric,
                lower_is_better=is_lower,
                progress=False,
            )
            return render("panels/verdict.html", found=found, **self._sides)

        return attempted(made, quietly=True) if len(self.pairs) else Markup()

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
            return resolved(self.pairs.candidate, None).name
        except UnknownMetricError:
            return next(iter(metric_names(self.pairs.candidate)), None)
