"""The panels of an evaluation, which pages and reports share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from truthset._core.results.aggregator import MissingEvaluatorError, PartialMetrics
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.charts import make_charts
from truthset._viewer.formatting import case_table, displayed_metrics, headline_metrics
from truthset._viewer.naming import info_of
from truthset._viewer.own_evaluator import evaluator_advice
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._directions import direction_of
from truthset.analysis._error_analysis import error_types
from truthset.analysis._intervals import estimate_metrics
from truthset.analysis._metrics import UnknownMetricError, has_matches, resolve_metric
from truthset.analysis._weak_slices import weak_slices
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.measures.repeats import without_repeats
from truthset_schemas.classes import short_name
from truthset_schemas.errors import TruthsetError, UserCodeError

_SLICE_METRICS = "The metrics and plots of a slice"


def panel(*, needs: str | None = None) -> Callable[[Callable[..., str]], Callable[..., Markup]]:
    """Decorate a function that renders part of a page, so that an error becomes a notice.

    A missing evaluator affects most panels, so only one that says what `needs` it reports
    it. That is a method, and its object's `part` is the evaluation.
    """

    def decorate(function: Callable[..., str]) -> Callable[..., Markup]:
        @functools.wraps(function)
        def render_or_notice(*args: Any) -> Markup:
            try:
                return Markup(function(*args))
            except (NotApplicableError, UnknownMetricError):
                return Markup()
            except MissingEvaluatorError:
                advice = needs and evaluator_advice(info_of(args[0].part), needs)
                return Markup(render("panels/notice.html", text=advice) if advice else "")
            except TruthsetError as error:
                return Markup(render("panels/notice.html", text=str(error)))

        return render_or_notice

    return decorate


@dataclass(frozen=True)
class Panels:
    """The panels of one slice. With no selection they have no links, as in a report."""

    part: Evaluation
    selection: Selection | None = None

    @panel(needs=_SLICE_METRICS)
    def metrics(self, estimates: Any = None) -> str:
        """Render the headline metrics, and then all the others."""
        metrics = displayed_metrics(self.part)
        return self._render(
            "metrics",
            metrics=metrics,
            headlines=headline_metrics(metrics),
            estimates=estimates or {},
            descriptions={name: item.description for name, item in self.part.measures.items()},
            notice=self.why_no_metrics(),
        )

    def why_no_metrics(self) -> str | None:
        """Say why some or all of the metrics are missing, if they are."""
        info = info_of(self.part)
        try:
            parts = map(displayed_metrics, (self.part, *self.part.cases.values()))
            metrics = next(filter(None, parts), {})
        except MissingEvaluatorError:
            return evaluator_advice(info, _SLICE_METRICS)
        except UserCodeError as error:
            return str(error)
        if isinstance(self.part.metrics, PartialMetrics):
            return evaluator_advice(
                info, "These are the declared measures. A slice's other metrics"
            )
        if not len(self.part) or any(value is not None for value in metrics.values()):
            return None
        if metrics:
            return "Every metric is undefined on these samples."
        return f"There are no metrics, since {short_name(info.evaluator)} gave none."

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
