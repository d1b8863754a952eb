"""Computes the metrics and plots of any subset of a run, from its measures and its evaluator."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NoReturn

from truthset._core.results.evaluators import aggregation_code, recreate_base
from truthset._core.results.run_data import Numbers, RunInfo
from truthset._core.tasks import NO_TASK
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.measures import computing
from truthset_evaluators.measures.declared import Measures, aggregate_measures
from truthset_evaluators.measures.definitions import Computed, from_json
from truthset_schemas.classes import short_name
from truthset_schemas.errors import TruthsetError, UsageError, UserCodeError, counted, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import Plot
from truthset_schemas.results import Results
from truthset_schemas.scalars import to_python_scalar


class MissingEvaluatorError(UsageError):
    """A slice's metrics need a custom evaluator that was not passed in again."""


class PartialMetrics(FrozenDict[str, Any]):
    """A slice's measures. Looking up a metric that needs the missing evaluator raises an error."""

    reason = ""

    def __missing__(self, name: str) -> NoReturn:
        raise MissingEvaluatorError(f"{name!r} is not a stored measure, and {self.reason}")


class Aggregator:
    """Aggregates results. `evaluator` is None if a custom evaluator was not passed in.

    Attributes
    ----------
    measures
        The measures stored with the run. They take precedence over the evaluator's metrics.
    rules
        The evaluator or, if it is missing, the registered evaluator that it extended.
    """

    def __init__(self, info: RunInfo, evaluator: Evaluator | None) -> None:
        self._info, stored = info, info.aggregation
        self._unavailable = stored.overrides if evaluator is None else ()
        self.rules = (recreate_base(info) or Evaluator()) if evaluator is None else evaluator
        self.measures = {name: from_json(data) for name, data in stored.measures.items()}
        self._code = None if evaluator is None or info.workflow else stored.code
        self._whole: tuple[Results, Numbers] | None = None
        # The default `aggregate` would only repeat the stored measures.
        self._is_all_measured = (
            stored.base == NO_TASK and "aggregate" not in stored.overrides and bool(self.measures)
        )

    @cached_property
    def declared(self) -> Measures:
        """Every declared measure, including those that are not stored."""
        return aggregate_measures(self.rules) | self.measures

    def lacks(self, hook: str) -> bool:
        """Whether this method belongs to a custom evaluator that was not passed in."""
        return hook in self._unavailable

    def require(self, *hooks: str) -> None:
        """Raise `MissingEvaluatorError` unless these methods of the evaluator are available."""
        if any(map(self.lacks, hooks)):
            raise MissingEvaluatorError(self._missing)

    def check_unedited(self) -> None:
        """Raise `UsageError` if `aggregate` gives other results, as after a notebook's reload."""
        if self._code is None or self._whole is None:
            return
        if (code := aggregation_code(self.rules)) != self._code:
            results, before = self._whole
            now = self._aggregated(Results(results.whole))
            for name in (name for name in before if not are_close(before[name], now.get(name))):
                raise UsageError(
                    f"{self._title('aggregate')} was edited after evaluation {self._info.id} was "
                    f"made: {name} was {before[name]}, and is now {now.get(name)}. Evaluate again, "
                    "or open it from a store with evaluator=..."
                )
            self._code = code

    def metrics(self, results: Results) -> Numbers:
        """Return the overall metrics."""
        measured = computing.overall(self.measures, results)
        if measured and self.lacks("aggregate"):
            partial = PartialMetrics(measured)
            partial.reason = self._missing
            return partial
        return FrozenDict({**self._aggregated(results), **measured})

    def labels(self, results: Results) -> Mapping[str, Numbers]:
        """Return the metrics of each class."""
        measured, result = computing.per_label(self.measures, results), {}
        if not (computing.has_classes(self.measures) and self.lacks("aggregate_labels")):
            method = self._title("aggregate_labels")
            self.require("aggregate_labels")
            given = self._call("aggregate_labels", results) if len(results) else {}
            if not isinstance(given, Mapping):
                raise UsageError(f"{method} must return a dict by label, not {shown(given)}")
            result = {str(label): _as_metrics(method, row) for label, row in given.items()}
        for label, row in measured.items():
            result[label] = FrozenDict({**result.get(label, {}), **row})
        return FrozenDict(result)

    def plots(self, results: Results) -> list[Plot]:
        """Return the evaluator's plots, followed by the measures' curves."""
        if not len(results):
            return []
        custom = as_plots(self._title("plots"), self._call("plots", results))
        titles = {plot.title for plot in custom}
        curves = computing.plots(self.measures, results)
        return custom + [plot for plot in curves if plot.title not in titles]

    def check(self, results: Results, metrics: Numbers, labels: Mapping[str, Numbers]) -> None:
        """Raise `UsageError` if the metrics of a whole run contradict the declared measures."""
        title, names = self._title("measures"), set(metrics).union(*labels.values())
        given = self._aggregated(results) if "aggregate" in self._info.aggregation.overrides else {}
        for name, measure in self.measures.items():
            if isinstance(measure, Computed):
                if name not in names and "*" not in name:
                    raise UsageError(
                        f"{title}[{name!r}] is Computed, but aggregate gave no such metric. Where "
                        "a metric is undefined, give it as None"
                    )
            elif not are_close(given.get(name, metrics[name]), metrics[name]):
                raise UsageError(
                    f"{title}[{name!r}] is {metrics[name]}, but aggregate gives {given[name]} "
                    "under the same name: rename one, or declare it as Computed"
                )

    def _aggregated(self, results: Results) -> Numbers:
        if self._is_all_measured:
            return {}
        metrics = results.cached(self, lambda: self._call_aggregate(results))
        if results.is_whole and self._whole is None:
            self._whole = results, metrics
        return metrics

    def _call_aggregate(self, results: Results) -> Numbers:
        try:
            given = self._call("aggregate", results)
        except UserCodeError:
            if len(results):
                raise
            given = {}  # Such as max() of nothing: on an empty slice, the metrics are undefined.
        return _as_metrics(self._title("aggregate"), given)

    def _title(self, member: str) -> str:
        return f"{type(self.rules).__name__}.{member}"

    def _call(self, hook: str, results: Results) -> Any:
        self.require(hook)
        try:
            return getattr(self.rules, hook)(results)
        except TruthsetError:
            raise
        except Exception as error:
            raise UserCodeError(
                f"{self._title(hook)} failed on {counted(len(results), 'sample')} of "
                f"{self._info.tests!r}: {type(error).__name__}: {error}"
            ) from error

    @property
    def _missing(self) -> str:
        info, name = self._info, short_name(self._info.evaluator)
        call = "" if info.workflow and not name[0].isupper() else "(...)"
        return (
            f"evaluation {info.id} used your own {name}, whose code a store does not keep: in "
            f"Python, open it with store.evaluation({info.id!r}, evaluator={name}{call}). SQL, the "
            "stored metrics and declared measures need no evaluator"
        )


def are_close(first: Any, second: Any) -> bool:
    """Whether two metrics are equal but for rounding."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
    return bool(first == second)


def _as_metrics(method: str, metrics: object) -> FrozenDict[str, float | None]:
    """Validate what `aggregate` returned, and convert it to Python numbers, with None for NaN."""
    if not isinstance(metrics, Mapping):
        raise UsageError(f"{method} must return a dict of numbers by name, not {shown(metrics)}")
    checked: dict[str, float | None] = {}
    for name, given in metrics.items():
        value = given if type(given) is float else to_python_scalar(given)
        if not isinstance(name, str) or not isinstance(value, numbers.Real | None):
            raise UsageError(
                f"{method} must return numbers or None by name, but {shown(name)} is {shown(given)}"
            )
        if isinstance(value, numbers.Integral):
            checked[name] = int(value)
        else:
            checked[name] = None if value is None or math.isnan(value) else float(value)
    return FrozenDict(checked)


def as_plots(method: str, plots: object) -> list[Plot]:
    """Validate what `plots` returned, and convert it to a list. None means no plots."""
    result = list(plots) if isinstance(plots, Iterable) else [] if plots is None else None
    if result is None or not all(isinstance(plot, Plot) for plot in result):
        raise UsageError(f"{method} must give a list of plots, not {shown(plots)}")
    return result
