"""Opens the stored evaluations that a command names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec

import truthset as ts
from truthset._cli.loading import optional_evaluator
from truthset_schemas.errors import InputError, listed

P = ParamSpec("P")

EMPTY_STORE_ADVICE = "Run `truthset demo` or `truthset evaluate`, or name another with --store"


def existing_store(path: Path | None) -> ts.Store:
    """Open a store, which must exist."""
    store = ts.Store(path)
    if not store.path.is_dir():
        raise InputError(f"there is no store at {store.path}. {EMPTY_STORE_ADVICE}")
    return store


def open_evaluations(
    store: Path | None,
    references: Sequence[str | None],
    evaluator: str | None,
    settings: list[str] | None,
) -> list[ts.Evaluation]:
    """Open the evaluations whose references are not None, with `--evaluator` if it is given."""
    opened, given = existing_store(store), optional_evaluator(evaluator, settings)
    return [opened.evaluation(name, evaluator=given) for name in references if name is not None]


def select(evaluation: ts.Evaluation, case: str | None, where: str | None) -> ts.Evaluation:
    """Apply `--case` and `--where`. An empty slice is an error."""
    if case is not None and case not in evaluation.cases:
        raise InputError(
            f"{evaluation.tests!r} has no test case {case!r}, but {listed(evaluation.cases, 12)}"
        )
    part = evaluation if case is None else evaluation.cases[case]
    if where is not None and not len(part := part.where(where)):
        raise InputError(f"no sample of {evaluation.model!r} satisfies {where}")
    return part


def suggests_evaluator(command: Callable[P, None]) -> Callable[P, None]:
    """Decorate a command, so that its error about a missing evaluator says how to pass one."""

    @functools.wraps(command)
    def run(*arguments: P.args, **options: P.kwargs) -> None:
        from truthset._core.results.aggregator import MissingEvaluatorError

        try:
            command(*arguments, **options)
        except MissingEvaluatorError as error:
            raise InputError(
                f"{str(error).rstrip('.')}. Add --evaluator module:object, or use the mean of a "
                "sample metric, as in metrics.x"
            ) from None

    return run
