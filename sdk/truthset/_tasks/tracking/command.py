"""`truthset evaluate tracking`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, cast

import typer


def tracking(
    truth: Annotated[
        Path,
        typer.Argument(metavar="TRUTH", help="A folder of MOTChallenge sequences, or one of them."),
    ],
    predictions: Annotated[
        Path,
        typer.Argument(metavar="PREDICTIONS", help="A folder with a file for each, or one file."),
    ],
    benchmark: Annotated[
        str | None,
        typer.Option(
            metavar="MOT15|MOT16|MOT17|MOT20",
            help="Whose rules say which true objects count. By default, by the names and columns.",
        ),
    ] = None,
    sequences: Annotated[
        list[str] | None,
        typer.Option("--sequence", metavar="NAME", help="Score only this sequence. Repeatable."),
    ] = None,
    iou_threshold: Annotated[
        float, typer.Option(metavar="IOU", help="The minimum IoU of a match, for CLEAR and IDF1.")
    ] = 0.5,
    untracked: Annotated[
        str | None,
        typer.Option(
            metavar="separate|ignore",
            help="Accept predictions with the id -1, each as a track of its own, or left out.",
        ),
    ] = None,
) -> tuple[Any, ...]:
    """HOTA, CLEAR and IDF1 of multi-object tracking, from MOTChallenge files."""
    from truthset._tasks.tracking.predictions import read_mot_predictions
    from truthset._tasks.tracking.truth import read_mot
    from truthset_evaluators.tracking.evaluator import TrackingEvaluator

    evaluator = TrackingEvaluator(iou_threshold=iou_threshold, untracked=cast(Any, untracked))
    case = read_mot(truth, benchmark=benchmark, sequences=sequences)
    return case, read_mot_predictions(predictions, case, untracked=bool(untracked)), evaluator
