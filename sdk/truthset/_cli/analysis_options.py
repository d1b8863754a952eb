"""What `compare`, `weak-slices` and `check` share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ParamSpec

import typer

from truthset._cli.output import rounded
from truthset._cli.plugins import named_evaluator
from truthset._cli.results import existing_store
from truthset_schemas.errors import InputError, listed

if TYPE_CHECKING:
    from truthset import Evaluation

P = ParamSpec("P")

MetricOption = Annotated[
    str | None,
    typer.Option("--metric", metavar="NAME", help="By default, the evaluation's score."),
]
LabelOption = Annotated[
    str | None, typer.Option("--label", metavar="CLASS", help="Take the metric of one class.")
]
CaseOption = Annotated[
    str | None, typer.Option("--case", metavar="NAME", help="Take one case of a suite.")
]
DirectionOption = Annotated[
    bool | None,
    typer.Option(
        "--lower-is-better/--higher-is-better",
        help="By default as the evaluator declares, or else guessed from the name, with a warning.",
        show_default=False,
    ),
]
GroupOption = Annotated[
    str | None,
    typer.Option(
        "--group-by", metavar="FIELD", help="Draw samples in groups, such as a video's frames."
    ),
]
DrawsOption = Annotated[int, typer.Option("--draws", metavar="N", help="Bootstrap draws.")]
ConfidenceOption = Annotated[
    float, typer.Option("--confidence", metavar="LEVEL", help="How sure an interval is.")
]
SeedOption = Annotated[int, typer.Option("--seed", metavar="N", help="Of the random draws.")]


def naming_the_option(command: Callable[P, None]) -> Callable[P, None]:
    """Where a command lacks a user's evaluator, say how to give it one."""

    @functools.wraps(command)
    def run(*arguments: P.args, **options: P.kwargs) -> None:
        from truthset._core.results.aggregator import MissingEvaluatorError

        try:
            command(*arguments, **options)
        except MissingEvaluatorError as error:
            raise InputError(
                f"{error}. Here, add --evaluator module:object, or take the mean of one of the "
                "samples' metrics, as in metrics.x"
            ) from None

    return run


def opened(
    store: Path | None, references: Sequence[str], evaluator: str | None, settings: list[str] | None
) -> list[Evaluation]:
    """Some stored evaluations, with the evaluator that a user names."""
    found, given = existing_store(store), named_evaluator(evaluator, settings)
    return [found.evaluation(one, evaluator=given) for one in references]


def narrowed(evaluation: Evaluation, case: str | None, where: str | None) -> Evaluation:
    """One case or slice, which must have samples."""
    if case is not None and case not in evaluation.cases:
        raise InputError(
            f"{evaluation.tests!r} has no test case {case!r}, but {listed(evaluation.cases, 12)}"
        )
    part = evaluation if case is None else evaluation.cases[case]
    if where is not None and not len(part := part.where(where)):
        raise InputError(f"no sample of {evaluation.model!r} satisfies {where}")
    return part


def signed(value: float | None) -> str:
    """A change in a metric."""
    return rounded(value) if value is None or value < 0 else f"+{rounded(value)}"


def span(ends: tuple[float, float] | None, *, of_change: bool = False) -> str:
    """An interval."""
    return "-" if ends is None else " to ".join(map(signed if of_change else rounded, ends))
