"""`truthset evaluate classification`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli.flags import with_flags
from truthset._cli.options import (
    ByOption,
    ClassesOption,
    JsonOption,
    ModelOption,
    NoStoreOption,
    PlotsOption,
    SplitOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.scoring import Output, class_names, numbers
from truthset_schemas.errors import InputError, listed


def _column(what: str) -> Any:
    return typer.Option(
        metavar="NAME", help=f"The column of {what}, if its name is not a usual one."
    )


@with_flags
def classification(
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH",
            help="Labels in .npy, CSV, Parquet or JSON Lines, or a folder for each class.",
        ),
    ],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="Scores or labels, likewise.")
    ],
    model: ModelOption = None,
    where: WhereOption = None,
    by: ByOption = None,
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
        typer.Option(metavar="SCORE", help="The least score of a binary or multilabel prediction."),
    ] = None,
    top_k: Annotated[
        str | None, typer.Option(metavar="LIST", help="Top-k accuracies, as in 2,5.")
    ] = None,
    calibration_bins: Annotated[
        int, typer.Option(metavar="N", help="Bins of the calibration error.")
    ] = 15,
    false_match_rates: Annotated[
        str, typer.Option(metavar="LIST", help="Where to give the false non-match rate.")
    ] = "0.1,0.01,0.001",
    id_column: Annotated[str | None, _column("ids")] = None,
    label_column: Annotated[str | None, _column("true labels")] = None,
    prediction_column: Annotated[str | None, _column("predicted labels")] = None,
    score_column: Annotated[str | None, _column("scores, with * for each class")] = None,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Accuracy, precision, recall, F1, ROC AUC, average precision and calibration."""
    evaluator = ts.evaluators.ClassificationEvaluator(
        multilabel=multilabel or None,
        positive_label=positive_label,
        threshold=threshold,
        top_k=numbers("--top-k", top_k, int),
        calibration_bins=calibration_bins,
        false_match_rates=numbers("--false-match-rates", false_match_rates),
    )

    def read() -> Any:
        if split is not None and truth.is_file():
            raise InputError(f"{truth}: a file is one split, so --split does not apply")
        case: Any = (
            _class_folders(truth, split, class_names(classes))
            if truth.is_dir()
            else ts.formats.read_classification(
                truth,
                classes=class_names(classes),
                multilabel=multilabel,
                id_column=id_column,
                label_column=label_column,
            )
        )
        return case, ts.formats.read_classification_predictions(
            predictions,
            case,
            name=model,
            id_column=id_column,
            label_column=prediction_column,
            score_column=score_column,
        )

    Output(store, no_store, where, by, plots, as_json).evaluate(read, evaluator)


def _class_folders(folder: Path, split: str | None, classes: Any) -> Any:
    """The folders' case, with its classes numbered as the model has them."""
    from truthset._io.class_lists import read_classes, told_apart
    from truthset_schemas.cases import case_from_content, content_of

    case = ts.formats.read_yolo_classification(folder, split=split)
    if (given := read_classes(classes)) is None:
        return case
    names = told_apart(given)
    if strays := sorted({str(truth.label) for _, truth in case} - set(names.values())):
        raise InputError(f"{folder}: it has the classes {listed(strays)}, which --classes lacks")
    return case_from_content(case.name, content_of(case), names)
