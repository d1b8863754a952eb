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
        metavar="EVALUATION", help="An id, the start of one, or a model for its latest."
    ),
]
PlotsOption = Annotated[
    bool, typer.Option("--plots", help="Also print the data of plots, such as a confusion matrix.")
]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME", help="The model's name. By default, the predictions'."),
]
NoStoreOption = Annotated[bool, typer.Option("--no-store", help="Keep nothing.")]
ClassesOption = Annotated[
    str | None,
    typer.Option(
        "--classes",
        metavar="LIST|FILE",
        help="The name of each class number, as in cat,dog or 1=cat,5=dog, or a file of them.",
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="An argument of the evaluator or the model. Repeatable."
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option("--split", metavar="NAME", help="By default the first of val, test and train."),
]
EvaluatorOption = Annotated[
    str | None,
    typer.Option(
        "--evaluator",
        metavar="NAME",
        help="Your own evaluator that scored it: its registered name, or module:object.",
    ),
]
