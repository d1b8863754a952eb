"""The panels of a comparison, which pages and reports share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.formatting import displayed_metrics
from truthset._viewer.main_metric import main_metric
from truthset._viewer.naming import info_of, run_names
from truthset._viewer.own_evaluator import evaluator_advice
from truthset._viewer.panels import panel
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset.analysis._comparison import Difference, compare, difference_between
from truthset.analysis._directions import Direction, direction_of
from truthset.analysis._metrics import as_subset, metric_names
from truthset.analysis._pairing import Pairs, align_definitions, pair_samples
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.errors import InputError

_VERDICTS = ("worse", "better", "unclear")


@dataclass
class PairedEvaluations:
    """A slice of a candidate, and the samples of it that a baseline shares."""

    part: Evaluation
    pairs: Pairs
    warnings: list[str]

    @classmethod
    def pair(cls, baseline: Evaluation, candidate: Evaluation) -> PairedEvaluations:
        """Pair their samples. Raises `InputError` if they cannot be compared."""
        pairs, notes = pair_samples(baseline, candidate)
        try:
            pairs, changed = align_definitions(pairs, *map(MetricKey, metric_names(candidate)))
            notes += changed
        except MissingEvaluatorError as error:
            notes.append(str(error))
        comparison = cls(candidate, pairs, notes)
        comparison.warnings += comparison._direction.warnings
        return comparison

    def within(self, part: Evaluation) -> PairedEvaluations:
        """Restrict both sides to the samples in a slice of the candidate."""
        return (
            self if part is self.part else replace(self, part=part, pairs=self.pairs.within(part))
        )

    @panel()
    def metrics(self) -> str:
        """Render every metric of both sides. A workflow's are also those of each test case."""
        groups, notice = {}, None
        for case, pairs in self._scopes():
            try:
                groups[case] = dict(_differences(pairs))
            except MissingEvaluatorError:
                notice = evaluator_advice(info_of(self.part), "The metrics of a slice")
        groups = {case: rows for case, rows in groups.items() if rows}
        return render("panels/differences.html", groups=groups, notice=notice, names=self._names)

    @panel(needs="Intervals and verdicts")
    def verdict(self, selection: Selection | None = None) -> str:
        """Render the difference in the score, overall and by class, with intervals."""
        if not len(self.pairs):
            return ""
        is_lower = self._direction.lower_is_better
        result = compare(*self._sides, self._metric, lower_is_better=is_lower, progress=False)
        classes = sorted(result.labels.items(), key=lambda item: _urgency(item[1]))
        return render(
            "panels/verdict.html",
            result=result,
            classes=classes,
            names=self._names,
            selection=selection,
        )

    def _scopes(self) -> Iterator[tuple[str | None, Pairs]]:
        """Pair a workflow's cases one by one, so that whole ones keep their stored metrics."""
        is_workflow = info_of(self.part).workflow is not None
        if not is_workflow or self.part._case is None:
            yield None, self.pairs
        baseline = Evaluation(self.pairs.baseline._run)
        for name, case in self.part.cases.items() if is_workflow else ():
            if case is not self.part or case._case is not None:
                with contextlib.suppress(InputError):  # They share no sample of this case.
                    yield name, pair_samples(baseline.cases.get(name, as_subset(baseline)), case)[0]

    @property
    def _sides(self) -> tuple[Evaluation, Evaluation]:
        return self.pairs.baseline, self.pairs.candidate

    @property
    def _names(self) -> list[str]:
        return run_names(*self._sides)

    @property
    def _direction(self) -> Direction:
        return direction_of(self._metric or "score", None, *reversed(self._sides))

    @cached_property
    def _metric(self) -> str | None:
        return main_metric(self.part, of_part=True)


def _differences(pairs: Pairs) -> Iterator[tuple[str, tuple[Any, Any, float | None]]]:
    before, after = displayed_metrics(pairs.baseline), displayed_metrics(pairs.candidate)
    for name in after | before:
        old, new = before.get(name), after.get(name)
        is_text = isinstance(old, str) or isinstance(new, str)
        if (old, new) != (None, None):
            yield name, (old, new, None if is_text else difference_between(old, new))


def _urgency(change: Difference) -> tuple[int, float]:
    """Put the classes that got worse first, then the better ones, each by the size of change."""
    return _VERDICTS.index(change.verdict), -abs(change.difference or 0)
