"""The panels of an evaluation and of a comparison, which pages and reports share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup

from truthset._core.results.aggregator import MissingEvaluatorError, PartialMetrics
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.charts import make_charts
from truthset._viewer.formatting import case_table, displayed_metrics, headline_metrics
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._comparison import compare, difference_between
from truthset.analysis._directions import Direction, direction_of
from truthset.analysis._error_analysis import error_types
from truthset.analysis._intervals import estimate_metrics
from truthset.analysis._metrics import UnknownMetricError, has_matches, metric_names, resolve_metric
from truthset.analysis._pairing import Pairs, align_definitions, pair_samples
from truthset.analysis._weak_slices import weak_slices
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.measures.repeats import without_repeats
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.errors import TruthsetError

_NEEDS_EVALUATOR = (
    "The metrics and plots of a slice need this evaluation's custom evaluator, which is not "
    "stored. Start with --evaluator module:Class."
)
_NEEDS_EVALUATOR_FOR_MORE = (
    "These are the declared measures. The other metrics of a slice need this evaluation's custom "
    "evaluator. Start with --evaluator module:Class."
)


def panel(*, quiet: bool = True) -> Callable[[Callable[..., str]], Callable[..., Markup]]:
    """Decorate a function that renders part of a page, so that an error becomes a notice.

    A missing evaluator affects most panels, so only one that is not `quiet` reports it.
    """

    def decorate(function: Callable[..., str]) -> Callable[..., Markup]:
        @functools.wraps(function)
        def render_or_notice(*args: Any) -> Markup:
            try:
                return Markup(function(*args))
            except (NotApplicableError, UnknownMetricError):
                return Markup()
            except MissingEvaluatorError:
                return Markup("" if quiet else render("panels/notice.html", text=_NEEDS_EVALUATOR))
            except TruthsetError as error:
                return Markup(render("panels/notice.html", text=str(error)))

        return render_or_notice

    return decorate


@dataclass(frozen=True)
class Panels:
    """The panels of one slice. With no selection they have no links, as in a report."""

    part: Evaluation
    selection: Selection | None = None

    @panel(quiet=False)
    def metrics(self, estimates: Any = None) -> str:
        """Render the headline metrics, and then all the others."""
        metrics = displayed_metrics(self.part)
        return self._render(
            "metrics",
            metrics=metrics,
            headlines=headline_metrics(metrics),
            estimates=estimates or {},
            descriptions={name: item.description for name, item in self.part.measures.items()},
            notice=_NEEDS_EVALUATOR_FOR_MORE * isinstance(self.part.metrics, PartialMetrics),
        )

    def intervals(self) -> Markup:
        """Render the same, with confidence intervals for the headline metrics where possible."""
        try:
            names = headline_metrics(displayed_metrics(self.part))
            keys = [resolve_metric(self.part, name) for name in names]
            estimates = estimate_metrics(self.part, keys, Bootstrap(progress=False))
        except TruthsetError:
            return self.metrics()
        return self.metrics(dict(zip(names, estimates, strict=True)))

    @panel()
    def cases(self) -> str:
        return self._render("cases", table=case_table(self.part))

    @panel()
    def classes(self) -> str:
        table = without_repeats(self.part.labels, self.part.measures)
        is_linked = len(self.part) and has_matches(self.part)
        return self._render("classes", table=table, is_linked=is_linked)

    @panel()
    def plots(self) -> str:
        charts = make_charts(self.part, self.selection.plot if self.selection else None)
        return self._render("plots", charts=charts, is_linked=has_matches(self.part))

    @panel()
    def errors(self) -> str:
        return self._render("errors", types=list(error_types(self.part).values()))

    @panel()
    def slices(self) -> str:
        if not len(self.part):
            return ""
        name = resolve_metric(self.part, None).name
        is_lower, warnings = direction_of(name, None, self.part)
        results = weak_slices(self.part, lower_is_better=is_lower, progress=False)
        return self._render("slices", results=results, name=name, warnings=warnings)

    def _render(self, template: str, **values: Any) -> str:
        return render(f"panels/{template}.html", selection=self.selection, **values).strip()


@dataclass
class PairedEvaluations:
    """A baseline and a candidate, restricted to the samples that they share."""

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
        comparison = cls(pairs, notes)
        comparison.warnings += comparison._direction.warnings
        return comparison

    def within(self, part: Evaluation) -> PairedEvaluations:
        """Restrict both sides to the samples in a slice of the candidate."""
        return PairedEvaluations(self.pairs.take(self.pairs.positions_of(part)), self.warnings)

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
