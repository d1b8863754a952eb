"""An evaluation's rows in each of the stored SQL views."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from truthset._core.results import tables
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.run import Run
from truthset._core.results.run_data import Failure, Summary
from truthset_native import Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.plot import Plot

T = TypeVar("T")
E = TypeVar("E", bound="EvaluationLike")


class EvaluationLike(Protocol):
    """What is read of an `Evaluation`, whose module imports this one."""

    _run: Run
    _picked: Ints | None

    @property
    def _rows(self) -> Ints | None: ...
    @property
    def cases(self) -> Mapping[str, Any]: ...
    @property
    def metrics(self) -> Mapping[str, Any]: ...
    @property
    def labels(self) -> Mapping[str, Mapping[str, Any]]: ...
    @property
    def score(self) -> float | None: ...
    @property
    def plots(self) -> Sequence[Plot]: ...
    @property
    def failures(self) -> Sequence[Failure]: ...
    def __len__(self) -> int: ...


def parts_of(evaluation: E) -> list[tuple[str | None, E]]:
    """Return each test case's name and evaluation. A suite itself comes first, under None."""
    cases: list[tuple[str | None, E]] = list(evaluation.cases.items())
    return cases if cases[0][1] is evaluation else [(None, evaluation), *cases]


def view_table(evaluation: EvaluationLike, view: str) -> Column:
    """Return an evaluation's rows in one of the stored SQL views."""
    run, rows = evaluation._run, evaluation._rows
    match view:
        case "samples":
            return tables.sample_table(run.info.id, run.scored, rows)
        case "matches":
            return tables.match_table(run.info.id, run.scored, rows)
        case "metrics":
            summaries = _by_case(evaluation, lambda part: Summary(part.metrics, part.labels))
            return tables.metric_table(run.info.id, summaries)
        case "plots":
            return tables.plot_table(run.info.id, _by_case(evaluation, lambda part: part.plots))
        case "failures":
            return tables.failure_table(run.info.id, evaluation.failures)
    try:
        score = evaluation.score
    except (MissingEvaluatorError, UserCodeError):
        score = None
    return tables.evaluation_table([(run.info, score, len(evaluation))])


def _by_case(
    evaluation: EvaluationLike, compute: Callable[[EvaluationLike], T]
) -> dict[str | None, T]:
    """Apply a function to each of `parts_of`, and name the test case in an evaluator's error."""
    values = {}
    for case, part in parts_of(evaluation):
        try:
            values[case] = compute(part)
        except UserCodeError as error:
            if case is None:
                raise
            raise UserCodeError(f"in the test case {case!r}, {error}") from error.__cause__
    return values
