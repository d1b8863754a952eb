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
