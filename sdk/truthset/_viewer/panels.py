"""The panels of an evaluation's page, which reports share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from truthset._core.results.aggregator import MissingEvaluatorError, PartialMetrics
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.charts import make_charts
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset._viewer.tables import case_table, class_table, displayed_metrics, headline_metrics
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._directions import direction_of
from truthset.analysis._error_analysis import error_types
from truthset.analysis._intervals import estimate_metrics
from truthset.analysis._metrics import UnknownMetricError, resolve_metric
from truthset.analysis._weak_slices import weak_slices
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_schemas.errors import TruthsetError

_NEEDS_EVALUATOR = (
    "The metrics and plots of a slice need this evaluation's custom evaluator, which is not "
    "stored. Start with --evaluator module:Class."
)
_NEEDS_EVALUATOR_FOR_MORE = (
    "These are the declared measures. The other metrics of a slice need this evaluation's custom "
    "evaluator. Start with --evaluator module:Class."
)


def render_or_notice(build: Callable[[], str], *, quiet: bool = False) -> Markup:
    """Render part of a page, or a notice of why it is missing. `quiet` omits a repeated notice."""
    try:
        return Markup(build())
    except (NotApplicableError, UnknownMetricError):
        return Markup()
    except MissingEvaluatorError:
        return Markup("" if quiet else render("panels/notice.html", text=_NEEDS_EVALUATOR))
    except TruthsetError as error:
        return Markup(render("panels/notice.html", text=str(error)))


@dataclass(frozen=True)
class Panels:
    """The panels of one slice. With no selection they have no links, as in a report."""

    part: Evaluation
    selection: Selection | None = None

    def metrics(self) -> Markup:
        """Render the headline metrics, and then all the others."""
        return render_or_notice(lambda: self._metrics({}))

    def intervals(self) -> Markup:
        """Render the same, with confidence intervals for the headline metrics where possible."""
        try:
            names = headline_metrics(displayed_metrics(self.part))
            keys = [resolve_metric(self.part, name) for name in names]
            results = estimate_metrics(self.part, keys, Bootstrap(progress=False))
        except TruthsetError:
            return self.metrics()
        return render_or_notice(lambda: self._metrics(dict(zip(names, results, strict=True))))

    def cases(self) -> Markup:
        """Render a suite's test cases."""
        return render_or_notice(
            lambda: self._render("cases", table=case_table(self.part)), quiet=True
        )

    def classes(self) -> Markup:
        """Render the metrics of each class."""
        has_samples = len(self.part) and self._has_matches
        return render_or_notice(
            lambda: self._render("classes", table=class_table(self.part), is_linked=has_samples),
            quiet=True,
        )

    def plots(self) -> Markup:
        """Render the curves and the confusion matrix."""
        chosen = self.selection.plot if self.selection else None
        return render_or_notice(
            lambda: self._render(
                "plots", charts=make_charts(self.part, chosen), is_linked=self._has_matches
            ),
            quiet=True,
        )

    def errors(self) -> Markup:
        """Render the error types, and what fixing each would gain."""
        return render_or_notice(
            lambda: self._render("errors", types=list(error_types(self.part).values())),
            quiet=True,
        )

    def slices(self) -> Markup:
        """Render the weak slices."""

        def build() -> str:
            name = resolve_metric(self.part, None).name
            is_lower, warnings = direction_of(name, None, self.part)
            results = weak_slices(self.part, lower_is_better=is_lower, progress=False)
            return self._render("slices", results=results, name=name, warnings=warnings)

        return render_or_notice(build, quiet=True) if len(self.part) else Markup()

    @property
    def _has_matches(self) -> bool:
        return bool(run_of(self.part)[0].scored.results.match_offsets[-1])

    def _metrics(self, estimates: Any) -> str:
        metrics = displayed_metrics(self.part)
        declared = self.part.measures
        return self._render(
            "metrics",
            metrics=metrics,
            headlines=headline_metrics(metrics),
            estimates=estimates,
            descriptions={name: measure.description for name, measure in declared.items()},
            notice=_NEEDS_EVALUATOR_FOR_MORE * isinstance(self.part.metrics, PartialMetrics),
        )

    def _render(self, panel: str, **values: Any) -> str:
        return render(f"panels/{panel}.html", selection=self.selection, **values).strip()
