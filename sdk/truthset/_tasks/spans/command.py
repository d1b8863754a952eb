"""`truthset evaluate spans`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated, Any

import typer


class Scheme(str, enum.Enum):
    """The tagging schemes that can be read strictly."""

    iob2 = "iob2"
    bioes = "bioes"
    bilou = "bilou"
    io = "io"


def spans(
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="CoNLL columns, or a table of spans.")
    ],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="The same.")],
    scheme: Annotated[
        Scheme | None, typer.Option(help="Count only the spans that are well formed in it.")
    ] = None,
    tag_column: Annotated[
        int | None,
        typer.Option(metavar="N", help="The column of true tags, from 1. By default the last."),
    ] = None,
    predicted_tag_column: Annotated[
        int | None, typer.Option(metavar="N", help="The same for the predicted tags.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The tables' column of ids.")
    ] = None,
    inclusive_ends: Annotated[
        bool, typer.Option("--inclusive-ends", help="A table's `end` is a span's last character.")
    ] = False,
) -> tuple[Any, ...]:
    """Precision, recall and F1 of entities."""
    from truthset._tasks.spans.readers import read_span_predictions, read_spans
    from truthset_evaluators.spans.evaluator import SpanEvaluator

    shared: dict[str, Any] = {
        "scheme": scheme and scheme.value,
        "id_column": id_column,
        "inclusive_ends": inclusive_ends,
    }
    case = read_spans(truth, tag_column=tag_column, **shared)
    found = read_span_predictions(
        predictions, case, predicted_tag_column=predicted_tag_column, **shared
    )
    return case, found, SpanEvaluator()
