"""The result of scoring a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from truthset._core.results.aggregator import PartialMetrics
from truthset._core.results.frames import ClassTable, Slices
from truthset._core.results.run import Run
from truthset._core.results.run_data import Aggregation, CaseInfo, Failure, Numbers, Summary
from truthset._core.results.tracking import Tags
from truthset._core.tasks import NO_TASK
from truthset_evaluators.evaluator import mean
from truthset_evaluators.measures.definitions import Measure
from truthset_native import Ints
from truthset_schemas.cases import TestCase
from truthset_schemas.classes import short_name
from truthset_schemas.errors import InputError, UsageError, listed
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.lazy import provided
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.plot import Plot
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import Results

if TYPE_CHECKING:
    import duckdb


class Evaluation(Sequence[SampleEvaluation]):
    """A model's results on all the samples that were scored, or on a slice of them.

    It is a sequence of `SampleEvaluation`. Get one from `evaluate`, `merge` or a `Store`.

    Examples
    --------
    >>> import truthset as ts
    >>> class Length(ts.Evaluator):
    ...     def evaluate_sample(self, sample, ground_truth, inference):
    ...         return ts.SampleResult(metrics={"length": len(sample.text)})
    >>> case = ts.TestCase("words", [(ts.Text(word), ts.GroundTruth()) for word in ("a", "bcd")])
    >>> evaluation = ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, Length())
    >>> {text: part.metrics["length"] for text, part in evaluation.by("text").items()}
    {'a': 1.0, 'bcd': 3.0}
    >>> evaluation.sql("SELECT max(metrics.length) FROM samples").fetchall()
    [(3,)]
    """

    def __init__(self, run: Run, rows: Ints | None = None, case: CaseInfo | None = None) -> None:
        self._run = run
        self._picked = rows  # None unless it is a slice.
        self._case = case  # None unless it is within one case of a suite.

    @property
    def id(self) -> str:
        """The id of the run. Slices share it."""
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
        """The number of inferences that were taken from the store, without calling the model."""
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
        """The evaluation of each test case, by name."""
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
        """An alias of `created_at`, as soundevent names it."""
        return self.created_at

    @property
    def evaluation_task(self) -> str:
        """An alias of `task`, as soundevent names it."""
        return self.task

    @property
    def warnings(self) -> Sequence[str]:
        """Warnings about the input."""
        return list(self._run.info.warnings)

    @property
    def reader_choices(self) -> Sequence[ReaderChoice]:
        """How the files of the ground truth and of the predictions were read."""
        return list(self._run.info.reader_choices)

    @property
    def step(self) -> int | None:
        """The training step or epoch that it was given, if any."""
        return self._run.info.step

    @property
    def tags(self) -> Tags:
        """Its tags by name."""
        return FrozenDict(self._run.info.tags)

    @property
    def failures(self) -> Sequence[Failure]:
        """The samples of the test case or suite that failed under `on_failure="record"`.

        They are in no metric and in no slice. Each has `sample_id`, `sample`, `test_cases`, `stage`
        (`model` or `evaluator`) and `error`.
        """
        failures = self._run.scored.failures if self._run.info.failed else ()
        return [
            failure
            for failure in failures
            if not self._case or self._case.name in failure.test_cases
        ]

    @property
    def measures(self) -> Mapping[str, Measure]:
        """The definition of each metric that the evaluator declares."""
        return FrozenDict(self._run.aggregator.declared)

    @cached_property
    def metrics(self) -> Mapping[str, Any]:
        """The metrics by name. An undefined metric is None.

        A slice of a stored evaluation that was opened without its custom evaluator has only the
        declared measures.
        """
        if self._summary:
            return self._summary.metrics
        metrics = self._run.aggregator.metrics(self._results)
        is_mean = self._run.info.aggregation == Aggregation(NO_TASK)
        if self._is_whole or isinstance(metrics, PartialMetrics) or (len(self) and not is_mean):
            return metrics
        return FrozenDict({**dict.fromkeys(Evaluation(self._run).metrics), **metrics})

    @cached_property
    def labels(self) -> ClassTable:
        """The metrics of each class that occurs in these samples.

        It is a dict, whose methods `df`, `pl` and `arrow` give a pandas, Polars or Arrow table.
        """
        summary = self._summary
        return ClassTable(summary.labels if summary else self._run.aggregator.labels(self._results))

    @cached_property
    def score(self) -> float | None:
        """The headline metric: the evaluator's `score_metric`, or else the mean sample score."""
        if self._run.reported and self._is_whole:
            return self._run.reported.score
        metrics: Numbers = self.metrics
        name = self._run.info.score_metric
        if name is None:
            return mean(self._results.whole.scores.values_at(self._results.rows))
        if name not in metrics and self._is_whole:
            raise UsageError(
                f"{short_name(self._run.info.evaluator)}.score_metric is {name!r}, but the "
                f"metrics are only {listed(metrics) or 'none'}"
            )
        return metrics[name] if isinstance(metrics, PartialMetrics) else metrics.get(name)

    @cached_property
    def plots(self) -> Sequence[Plot]:
        """The evaluator's plots of these samples, such as precision-recall curves."""
        if self._picked is None and self._run.plots is not None:
            return _Plots(self._run.plots.get(self._case.name if self._case else None, ()))
        return _Plots(self._run.aggregator.plots(self._results))

    def where(self, predicate: str) -> Evaluation:
        """Return the slice of samples for which a SQL predicate is true. Nothing is rescored.

        A bare name is a field of the sample or a key of its metadata. `ground_truth.x`,
        `inference.x`, `metrics.x`, `score`, `sample_id` and `test_cases` are also available.

        Raises `InputError` if it is not a Boolean SQL expression, or names an unknown field.
        """
        self._check_unedited()
        return Evaluation(self._run, self._run.slicer.where(predicate, self._rows), self._case)

    def by(self, field: str, *more: str) -> Slices[Evaluation]:
        """Return a slice for each value of a field or SQL expression, named as in `where`.

        Samples with no value come last, under None. A sample whose value is a list is in the slice
        of each item. With several fields, the keys are tuples. Raises as `where` does.

        The result is a dict, whose methods `df`, `pl` and `arrow` give a pandas, Polars or Arrow
        table with a row of metrics for each slice.
        """
        self._check_unedited()
        groups = self._run.slicer.by([field, *more], self._rows)
        slices = Slices(
            (key if more else key[0], Evaluation(self._run, rows, self._case))
            for key, rows in groups
        )
        slices.fields = field, *more
        return slices

    def with_metadata(
        self, table: Any, *, on: str | Sequence[str] | Mapping[str, str] | None = None
    ) -> Evaluation:
        """Return the same evaluation, whose samples can also be sliced by the columns of a table.

        Nothing is rescored. A sample that finds no row has None for the new fields, and a warning
        counts those samples. In SQL the fields are in `samples.added_metadata`.

        Raises `InputError` if the table cannot be read, has two rows for one key, or has no row for
        any sample.

        Parameters
        ----------
        table
            A path or a data frame, as for `TestCase.from_table`.
        on
            The field to join by, a list of fields, or a dict from fields, named as in `where`, to
            the table's columns. By default it is the table's id column, or else the only column
            that the samples have too.
        """
        from truthset._core.results.metadata import joined

        return Evaluation(joined(self._run, table, on), self._picked, self._case)

    def to_case(
        self, name: str, *, failures: bool = False, description: str = ""
    ) -> TestCase[Any, Any]:
        """Return these samples and their ground truths as a test case, which a store can save.

        It remembers the case that it was cut from, and takes predictions for all of that.

        Raises `InputError` if there are no such samples, or `name` is that of the evaluation's own
        tests or of the case that they were cut from.

        Parameters
        ----------
        failures
            Take only the samples that have a false positive or a miss and, unless this is a slice,
            those on which the model or the evaluator raised.
        """
        from truthset._core.results.subsets import failing_places, places_of, subset_case

        raised = self.failures if failures and self._picked is None else ()
        run, rows = self._run, self._rows
        places = failing_places(run, rows, raised) if failures else places_of(run, rows)
        if not len(places[0]):
            lack = "samples" + " with a false positive or a miss" * failures
            raise InputError(f"{self!r} has no {lack}, so {name!r} would be empty")
        return subset_case(run, places, self.tests, name, description)

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Run a query on the views of `Store.sql`, restricted to this evaluation or slice.

        Returns a DuckDB relation, and raises `InputError` if the query is invalid.
        """
        from truthset._core.results.querying import query_evaluation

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
        total = self._run.info.sample_count
        count = f"{len(self):,}" if self._is_whole else f"{len(self):,} of {total:,}"
        return f"<Evaluation {self.id}: {self.model!r} on {self.tests!r}, {count} samples>"

    def _repr_html_(self) -> str:
        return str(provided("evaluation_display").tables_of(self))

    def _check_unedited(self) -> None:
        if self._run.info.aggregation.code is not None:
            self._run.aggregator.check_unedited()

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


class _Plots(list[Plot]):
    """A list whose plots a notebook draws."""

    def _ipython_display_(self) -> None:
        provided("evaluation_display").draw(self)


def run_of(evaluation: Evaluation) -> tuple[Run, Ints | None]:
    """Return the run behind an evaluation, and the evaluation's rows in it (None for all)."""
    return evaluation._run, evaluation._rows
