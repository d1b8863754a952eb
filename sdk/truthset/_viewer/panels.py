"""The parts of an evaluation's page. A report is made of the same ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from truthset import analysis
from truthset._core.results.aggregator import MissingEvaluatorError, PartialMetrics
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.charts import charts_of
from truthset._viewer.numbers import case_table, class_table, headlines, metrics_of
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._directions import direction_of
from truthset.analysis._intervals import estimates
from truthset.analysis._measuring import UnknownMetricError, resolved
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_schemas.errors import TruthsetError

_NEEDS_EVALUATOR = (
    "The numbers and plots of a slice need this evaluation's own evaluator, which a store does not "
    "keep: start with --evaluator module:Class."
)
_NEEDS_EVALUATOR_FOR_MORE = (
    "These are the declared measures. The other numbers of a slice need this evaluation's own "
    "evaluator: start with --evaluator module:Class."
)


def attempted(make: Callable[[], str], *, quietly: bool = False) -> Markup:
    """A part of a page, or else why it is missing. The rest of the page stays."""
    try:
        return Markup(make())
    except (NotApplicableError, UnknownMetricError):
        return Markup()
    except MissingEvaluatorError:
        return Markup("" if quietly else render("panels/notice.html", text=_NEEDS_EVALUATOR))
    except TruthsetError as error:
        return Markup(render("panels/notice.html", text=str(error)))


@dataclass(frozen=True)
class Panels:
    """The panels of one slice. With no selection they have no links, as in a report."""

    part: Evaluation
    selection: Selection | None = None

    def metrics(self) -> Markup:
        """The headline numbers, and then all the others."""
        return attempted(lambda: self._metrics({}))

    def intervals(self) -> Markup:
        """The same, with the headlines' intervals where they can be had."""
        try:
            names = headlines(metrics_of(self.part))
            wanted = [resolved(self.part, name) for name in names]
            found = estimates(self.part, wanted, Bootstrap(progress=False))
        except TruthsetError:
            return self.metrics()
        return attempted(lambda: self._metrics(dict(zip(names, found, strict=True))))

    def cases(self) -> Markup:
        """A suite's test cases."""
        return attempted(lambda: self._render("cases", table=case_table(self.part)), quietly=True)

    def classes(self) -> Markup:
        """A row for each class."""
        has_samples = len(self.part) and self._has_matches
        return attempted(
            lambda: self._render("classes", table=class_table(self.part), is_linked=has_samples),
            quietly=True,
        )

    def plots(self) -> Markup:
        """The curves and the confusion matrix."""
        chosen = self.selection.plot if self.selection else None
        return attempted(
            lambda: self._render(
                "plots", charts=charts_of(self.part, chosen), is_linked=self._has_matches
            ),
            quietly=True,
        )

    def errors(self) -> Markup:
        """The types of errors, and what fixing each would gain."""
        return attempted(
            lambda: self._render("errors", types=list(analysis.error_types(self.part).values())),
            quietly=True,
        )

    def slices(self) -> Markup:
        """Where the model is weak."""

        def made() -> str:
            name = resolved(self.part, None).name
            is_lower, assumed = direction_of(name, None, self.part)
            found = analysis.weak_slices(self.part, lower_is_better=is_lower, progress=False)
            return self._render("slices", found=found, name=name, assumed=assumed)

        return attempted(made, quietly=True) if len(self.part) else Markup()

    @property
    def _has_matches(self) -> bool:
        return bool(run_of(self.part)[0].scored.results.match_offsets[-1])

    def _metrics(self, estimates: Any) -> str:
        metrics = metrics_of(self.part)
        declared = self.part.measures
        return self._render(
            "metrics",
            metrics=metrics,
            headlines=headlines(metrics),
            estimates=estimates,
            descriptions={name: one.description for name, one in declared.items()},
            notice=_NEEDS_EVALUATOR_FOR_MORE * isinstance(self.part.metrics, PartialMetrics),
        )

    def _render(self, panel: str, **values: Any) -> str:
        return render(f"panels/{panel}.html", selection=self.selection, **values).strip()
