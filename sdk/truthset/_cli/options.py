"""Arguments and options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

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
        metavar="EVALUATION", help="An id, a prefix of one, or a model's name for its latest."
    ),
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
