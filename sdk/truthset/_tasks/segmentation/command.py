"""`truthset evaluate segmentation`."""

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
    StoreOption,
    WhereOption,
)
from truthset._cli.scoring import Output, class_names
from truthset_schemas.errors import InputError


@with_flags
def segmentation(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of PNG or .npy masks.")],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="A folder of masks with the same names.")
    ],
    model: ModelOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    classes: ClassesOption = None,
    ignore_value: Annotated[
        str, typer.Option(metavar="N|none", help="Pixels with this true value do not count.")
    ] = "255",
    metadata: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of fields to slice by, with an id for each mask."
        ),
    ] = None,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """IoU, Dice and pixel accuracy of semantic masks."""
    try:
        ignored = None if ignore_value.lower() == "none" else int(ignore_value)
    except ValueError:
        raise InputError(
            f"--ignore-value cannot be {ignore_value!r}: it takes a whole number or none"
        ) from None

    def read() -> Any:
        case = ts.formats.read_segmentation(truth, classes=class_names(classes), metadata=metadata)
        return case, ts.formats.read_segmentation_predictions(predictions, case, name=model)

    evaluator = ts.evaluators.SegmentationEvaluator(ignore_value=ignored)
    Output(store, no_store, where, by, plots, as_json).evaluate(read, evaluator)
