"""`truthset evaluate transcripts`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated, Any

import typer


class Layout(str, enum.Enum):
    """How a file holds its transcripts."""

    ids = "ids"
    trn = "trn"
    plain = "plain"
    table = "table"


def _column(description: str) -> Any:
    return typer.Option(metavar="NAME", help=description)


def transcripts(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="Lines of `id text`, or a table.")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="The same.")],
    ignore_case: Annotated[
        bool, typer.Option("--ignore-case", help="Normalise both texts to lower case.")
    ] = False,
    ignore_punctuation: Annotated[
        bool, typer.Option("--ignore-punctuation", help="Normalise by deleting punctuation.")
    ] = False,
    layout: Annotated[
        Layout | None,
        typer.Option(help="Lines are `id text` (ids), `text (id)` (trn) or only text (plain)."),
    ] = None,
    id_column: Annotated[str | None, _column("The tables' column of ids.")] = None,
    text_column: Annotated[str | None, _column("The column of true texts.")] = None,
    predicted_text_column: Annotated[str | None, _column("The column of predicted texts.")] = None,
) -> tuple[Any, ...]:
    """Word and character error rates."""
    from truthset._tasks.transcripts.readers import read_transcript_predictions, read_transcripts
    from truthset_evaluators.transcripts.evaluator import TranscriptEvaluator

    shared: dict[str, Any] = {"layout": layout and layout.value, "id_column": id_column}
    case = read_transcripts(truth, text_column=text_column, **shared)
    heard = read_transcript_predictions(
        predictions, case, predicted_text_column=predicted_text_column, **shared
    )
    evaluator = TranscriptEvaluator(ignore_case=ignore_case, ignore_punctuation=ignore_punctuation)
    return case, heard, evaluator
