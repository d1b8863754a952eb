"""Arguments and options that several commands share, and how errors name them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from truthset._tasks.options import parse_pairs
from truthset_schemas.errors import InputError, ParameterError, listed

StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store",
        metavar="DIR",
        help="The store's folder. By default $TRUTHSET_STORE, or else ./truthset-store.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
WhereOption = Annotated[
    str | None,
    typer.Option("--where", metavar="SQL", help="Report only the samples for which this is true."),
]
ByOption = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="FIELD", help="Also report each value of this field. Repeatable."),
]
EvaluationArgument = Annotated[
    str,
    typer.Argument(
        metavar="EVALUATION", help="An id, a prefix of one, or model[@version] for its latest."
    ),
]
TestsOption = Annotated[
    str | None,
    typer.Option("--tests", metavar="NAME", help="Only evaluations on this test case or suite."),
]
OnOption = Annotated[
    str | None,
    typer.Option("--on", metavar="NAME[@VERSION]", help="Score on this stored test case or suite."),
]
TrustIdsOption = Annotated[
    bool, typer.Option("--trust-ids", help="Join other labels by id, even if the samples differ.")
]
TaskOption = Annotated[
    str | None, typer.Option("--task", metavar="NAME", help="Only evaluations for this task.")
]
PlotsOption = Annotated[
    bool, typer.Option("--plots", help="Also print the data of plots, such as a confusion matrix.")
]
NoStoreOption = Annotated[bool, typer.Option("--no-store", help="Do not store the evaluation.")]
EvaluatorOption = Annotated[
    str | None,
    typer.Option(
        "--evaluator",
        metavar="NAME",
        help="The custom evaluator that scored it: its registered name, or module:object.",
    ),
]
MetricOption = Annotated[
    str | None,
    typer.Option("--metric", metavar="NAME", help="By default, the evaluation's score."),
]
LabelOption = Annotated[
    str | None, typer.Option("--label", metavar="CLASS", help="Use the metric of one class.")
]
CaseOption = Annotated[
    str | None, typer.Option("--case", metavar="NAME", help="Use one test case of a suite.")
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
        "--group-by", metavar="FIELD", help="Resample whole groups, such as a video's frames."
    ),
]
DrawsOption = Annotated[int, typer.Option("--draws", metavar="N", help="Bootstrap resamples.")]
ConfidenceOption = Annotated[
    float, typer.Option("--confidence", metavar="LEVEL", help="The confidence level of intervals.")
]
SeedOption = Annotated[int, typer.Option("--seed", metavar="N", help="The random seed.")]
StepOption = Annotated[
    int | None, typer.Option("--step", metavar="N", help="The model's training step or epoch.")
]
TAG_FORM = "NAME=VALUE, as in git=3f2a"
TagOption = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="NAME=VALUE", help="A tag for the evaluation. Repeatable."),
]


def tags_as_text(tags: Mapping[str, Any]) -> str:
    """Write tags as `--tag` takes them."""
    if not tags:
        return ""
    from truthset._core.results.tracking import tag_texts

    return ", ".join(f"{name}={value}" for name, value in tag_texts(tags).items())


def parse_tags(texts: list[str] | None) -> dict[str, str]:
    """Parse `--tag`. Values stay text, so that a commit such as 1e10 is kept as typed."""
    return parse_pairs("--tag", texts, TAG_FORM)


def not_blank(option: typer.CallbackParam, name: str | None) -> str | None:
    """Refuse a blank name before any work is done. Use it as an option's callback."""
    if name is not None and not name.strip():
        raise InputError(f"{option.opts[0]} cannot be {name!r}: it takes text that is not blank")
    return name


class Command(TyperCommand):
    """A command that reports a `ParameterError` under the flag that sets the parameter."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments. Spare ones that are files most likely come from a glob."""
        ctx.allow_extra_args = True
        if (spare := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            advice = ". If the shell expanded a glob, put it in quotes"
            ctx.fail(
                f"Got unexpected extra argument(s): {listed(spare, 3)}"
                + advice * all(map(os.path.isfile, spare))
            )
        return spare

    def invoke(self, ctx: Any) -> Any:
        """Run the command."""
        try:
            return super().invoke(ctx)
        except ParameterError as error:
            if flag := self._flag(error, ctx.params):
                raise InputError(f"{flag} {error.problem}") from None
            raise

    def _flag(self, error: ParameterError, values: dict[str, Any]) -> str | None:
        name, setting = error.parameter, f"--set {error.parameter}"
        if any(text.startswith(f"{name}=") for text in values.get("settings") or ()):
            return setting
        for option in self.params:
            flag = option.opts[0]
            if flag.startswith("--") and name in (option.name, flag[2:].replace("-", "_")):
                return flag
        is_of_evaluator = (error.owner or "").endswith("Evaluator")
        return setting if is_of_evaluator and "settings" in values else None
