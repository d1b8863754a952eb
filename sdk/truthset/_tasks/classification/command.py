"""`truthset evaluate classification`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from truthset._tasks.options import (
    ClassesOption,
    IgnoreLabelOption,
    MergeClassesOption,
    SplitOption,
    parse_classes,
    parse_merges,
    parse_numbers,
)


def _column(what: str) -> Any:
    return typer.Option(
        metavar="NAME", help=f"The column of {what}, if its name is not a usual one."
    )


def _names_or_numbers(side: str) -> Any:
    return typer.Option(
        metavar="names|numbers", help=f"What the {side} labels are, if classes are named by digits."
    )


def classification(
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH",
            help="Labels in .npy, CSV, Parquet, JSON or a workbook, or a folder for each class.",
        ),
    ],
    predictions: Annotated[
        Path,
        typer.Argument(metavar="PREDICTIONS", help="Scores or labels, in a file of those types."),
    ],
    classes: ClassesOption = None,
    split: SplitOption = None,
    multilabel: Annotated[
        bool,
        typer.Option("--multilabel", help="Read one-hot rows, and text such as a;b, as lists."),
    ] = False,
    positive_label: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The positive class of a binary task.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE", help="The minimum score of a binary or multilabel prediction."
        ),
    ] = None,
    top_k: Annotated[
        str | None, typer.Option(metavar="LIST", help="Top-k accuracies, as in 2,5.")
    ] = None,
    calibration_bins: Annotated[
        int, typer.Option(metavar="N", help="Bins of the calibration error.")
    ] = 15,
    false_match_rates: Annotated[
        str, typer.Option(metavar="LIST", help="Report the false non-match rate at each.")
    ] = "0.1,0.01,0.001",
    merge_classes: MergeClassesOption = None,
    id_column: Annotated[str | None, _column("ids")] = None,
    label_column: Annotated[str | None, _column("true labels")] = None,
    prediction_column: Annotated[str | None, _column("predicted labels")] = None,
    score_column: Annotated[str | None, _column("scores, with * for each class")] = None,
    label_separator: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What separates the labels in a cell, as in # or space."),
    ] = None,
    ignore_label: IgnoreLabelOption = None,
    labels_are: Annotated[str | None, _names_or_numbers("true")] = None,
    predictions_are: Annotated[str | None, _names_or_numbers("predicted")] = None,
) -> tuple[Any, ...]:
    """Accuracy, precision, recall, F1, ROC AUC, average precision and calibration."""
    from truthset._tasks.classification.predictions import read_classification_predictions
    from truthset._tasks.classification.truth import read_labels
    from truthset_evaluators.classification.evaluator import ClassificationEvaluator

    evaluator = ClassificationEvaluator(
        multilabel=multilabel or None,
        positive_label=positive_label,
        threshold=threshold,
        top_k=parse_numbers("top_k", top_k, int),
        calibration_bins=calibration_bins,
        false_match_rates=parse_numbers("false_match_rates", false_match_rates),
        merge_classes=parse_merges(merge_classes),
    )
    case = read_labels(
        truth,
        split=split,
        classes=parse_classes(classes),
        multilabel=multilabel,
        id_column=id_column,
        label_column=label_column,
        label_separator=label_separator,
        ignore_label=ignore_label,
        labels_are=labels_are,
    )
    inferences = read_classification_predictions(
        predictions,
        case,
        id_column=id_column,
        label_column=prediction_column,
        score_column=score_column,
        label_separator=label_separator,
        predictions_are=predictions_are,
        merge_classes=parse_merges(merge_classes),
    )
    return case, inferences, evaluator
