"""The result of scoring a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from truthset._results.aggregators import checked_metrics, checked_plots
from truthset._results.run import CaseInfo, Numbers, Run, Summary
from truthset_evaluators.evaluator import Evaluator, mean
from truthset_schemas.classes import short_name
from truthset_schemas.errors import TruthsetError, UsageError, UserCodeError, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.native import Ints
from truthset_schemas.plot import Plot
from truthset_schemas.results import Results

if TYPE_CHECKING:
    import duckdb


class Evaluation(Sequence[SampleEvaluation]):
    """A model's results on some samples: all that were scored, or a slice of them.

    It is a sequence of `SampleEvaluation`s. Get one from `evaluate` or from a `Store`.
    """

    def __init__(self, run: Run, rows: Ints | None = None, case: CaseInfo | None = None) -> None:
        self._run = run
        self._picked = rows  # None unless it is a slice.
        self._case = case  # None unless it is within one case of a suite.

    @property
    def id(self) -> str:
        """Unique to the run. Slices share it."""
        return self._run.info.id

    @property
    def task(self) -> str:
        """The evaluator's task, such as `detection`."""
        return self._run.info.task

    @property
    def model(self) -> str:
        """The model's name."""
        return self._run.info.model

    @property
    def model_version(self) -> str | None:
        """The model's version, if it has one."""
        return self._run.info.model_version

    @property
    def reused(self) -> int:
        """How many inferences were taken from the store, without calling the model."""
        return self._run.info.reused

    @property
    def tests(self) -> str:
        """The name of the test case or suite."""
        return self._case.name if self._case else self._run.info.tests

    @property
    def tests_version(self) -> int | None:
        """The version of the test case or suite, once a store has given it one."""
        versions = {case.name: case.version for case in self._run.info.cases}
        return versions[self.tests] if self._case else self._run.info.tests_version

    @property
    def cases(self) -> Mapping[str, Evaluation]:
        """The results on each test case, by its name."""
        if self._case or not self._run.info.is_suite:
            return {self.tests: self}
        return self._suite_cases

    @property
    def configuration(self) -> Mapping[str, Any]:
        """The evaluator's settings."""
        return FrozenDict(self._run.info.configuration)

    @property
    def created_at(self) -> datetime:
        """When it was scored, in UTC."""
        return self._run.info.created_at

    @property
    def created_on(self) -> datetime:
        """Bioacoustics' name for `created_at`."""
        return self.created_at

    @property
    def evaluation_task(self) -> str:
        """Bioacoustics' name for `task`."""
        return self.task

    @property
    def warnings(self) -> Sequence[str]:
        """What looked amiss in the input."""
        return list(self._run.info.warnings)

    @cached_property
    def metrics(self) -> Mapping[str, Any]:
        """Each number by name. One that is undefined is None."""
        if self._summary:
            return self._summary.metrics
        evaluator = self._evaluator
        try:
            metrics = self._call("aggregate")
        except UserCodeError:
            if len(self):
                raise
            metrics = {}  # Such as max() of nothing: on an empty slice it is simply undefined.
        checked = checked_metrics(f"{type(evaluator).__name__}.aggregate", metrics)
        if self._is_whole or (len(self) and type(evaluator).aggregate is not Evaluator.aggregate):
            return checked
        return FrozenDict(dict.fromkeys(Evaluation(self._run).metrics) | checked)

    @cached_property
    def labels(self) -> Mapping[str, Mapping[str, Any]]:
        """The numbers of each class that occurs in these samples."""
        if self._summary:
            return self._summary.labels
        method = f"{type(self._evaluator).__name__}.aggregate_labels"
        found = self._call("aggregate_labels") if len(self) else {}
        if not isinstance(found, Mapping):
            raise UsageError(f"{method} must return a dict by label, not {shown(found)}")
        return FrozenDict(
            {str(label): checked_metrics(method, one) for label, one in found.items()}
        )

    @cached_property
    def score(self) -> float | None:
        """The headline number: the evaluator's `score_metric`, or else the mean sample score."""
        if self._run.reported and self._is_whole:
            return self._run.reported.score
        metrics: Numbers = self.metrics
        name = self._run.info.score_metric
        if name is None:
            return mean(self._results.whole.scores.values_at(self._results.rows))
        if name not in metrics and self._is_whole:
            raise UsageError(
                f"{type(self._evaluator).__name__}.score_metric is {name!r}, but aggregate "
                f"gave only {listed(metrics) or 'nothing'}"
            )
        return metrics.get(name)

    @cached_property
    def plots(self) -> Sequence[Plot]:
        """The evaluator's plots of these samples, such as precision-recall curves."""
        if self._picked is None and self._run.plots is not None:
            return _Plots(self._run.plots.get(self._case.name if self._case else None, ()))
        found = self._call("plots") if len(self) else []
        return _Plots(checked_plots(f"{type(self._evaluator).__name__}.plots", found))

    def where(self, predicate: str) -> Evaluation:
        """The slice of samples for which a SQL predicate is true. Nothing is matched again.

        A bare name is a field of the sample or a key of its metadata. `ground_truth.x`,
        `inference.x`, `metrics.x`, `score`, `sample_id` and `test_cases` reach the rest.
        """
        return Evaluation(self._run, self._run.slicer.where(predicate, self._rows), self._case)

    def by(self, field: str, *more: str) -> Mapping[Any, Evaluation]:
        """A slice for each value of a field or SQL expression, named as in `where`.

        Samples with no value are under None, last. A sample whose value is a list is in the slice
        of each item. With several fields, the keys are tuples.
        """
        groups = self._run.slicer.by([field, *more], self._rows)
        return {
            key if more else key[0]: Evaluation(self._run, rows, self._case) for key, rows in groups
        }

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Query the store's views, cut down to this evaluation or slice."""
        from truthset._results.querying import query_evaluation

        return query_evaluation(self, query, params)

    def __len__(self) -> int:
        if self._picked is None:
            return (self._case or self._run.info).sample_count
        return len(self._picked)

    def __iter__(self) -> Iterator[SampleEvaluation]:
        return iter(self._results)

    @overload
    def __getitem__(self, index: int) -> SampleEvaluation: ...
    @overload
    def __getitem__(self, index: slice) -> list[SampleEvaluation]: ...
    def __getitem__(self, index: int | slice) -> SampleEvaluation | list[SampleEvaluation]:
        return self._results[index]

    def __repr__(self) -> str:
        count = f"{len(self):,}" + (
            "" if self._is_whole else f" of {self._run.info.sample_count:,}"
        )
        return f"<Evaluation {self.id}: {self.model!r} on {self.tests!r}, {count} samples>"

    def _repr_html_(self) -> str:
        from truthset._viewer.notebook import tables_of

        return tables_of(self)

    def _call(self, hook: str) -> Any:
        evaluator, results = self._evaluator, self._results
        try:
            return getattr(evaluator, hook)(results)
        except TruthsetError:
            raise
        except Exception as error:
            raise UserCodeError(
                f"{type(evaluator).__name__}.{hook} failed on {counted(len(self), 'sample')} of "
                f"{self.tests!r}: {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def _results(self) -> Results:
        return Results(self._run.scored.results, self._rows)

    @property
    def _is_whole(self) -> bool:
        return self._picked is None and self._case is None

    @property
    def _rows(self) -> Ints | None:
        if self._picked is None and self._case:
            return self._run.scored.members[self._case.name]
        return self._picked

    @cached_property
    def _suite_cases(self) -> Mapping[str, Evaluation]:
        cases = {}
        for case in self._run.info.cases:
            rows = self._picked
            if rows is not None:
                rows = np.intersect1d(rows, self._run.scored.members[case.name])
            cases[case.name] = Evaluation(self._run, rows, case)
        return FrozenDict(cases)

    @property
    def _summary(self) -> Summary | None:
        if self._picked is not None or self._run.summaries is None:
            return None
        return self._run.summaries.get(self._case.name if self._case else None, Summary())

    @property
    def _evaluator(self) -> Evaluator:
        if self._run.evaluator is None:
            name = short_name(self._run.info.evaluator)
            call = "" if self._run.info.workflow and not name[0].isupper() else "(...)"
            raise MissingEvaluatorError(
                f"evaluation {self.id} was summed up by your own {name}, which a store "
                f"does not keep: in Python, open it with store.evaluation({self.id!r}, "
                f"evaluator={name}{call}). SQL and the stored metrics need no evaluator"
            )
        return self._run.evaluator


class _Plots(list[Plot]):
    """A list whose plots a notebook draws."""

    def _ipython_display_(self) -> None:
        from truthset._viewer.notebook import draw

        draw(self)


class MissingEvaluatorError(UsageError):
    """A slice's metrics need a custom evaluator that was not passed in again."""


def run_of(evaluation: Evaluation) -> tuple[Run, Ints | None]:
    """The run behind an evaluation, and its rows there, or None for all."""
    return evaluation._run, evaluation._rows
