"""`truthset evaluate segmentation`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from truthset._tasks.options import ClassesOption, parse_classes
from truthset_schemas.errors import ParameterError


def segmentation(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of PNG or .npy masks.")],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="A folder of masks with the same names.")
    ],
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
) -> tuple[Any, ...]:
    """IoU, Dice and pixel accuracy of semantic masks."""
    from truthset._tasks.segmentation.evaluator import SegmentationEvaluator
    from truthset._tasks.segmentation.readers import (
        read_segmentation,
        read_segmentation_predictions,
    )

    try:
        ignored = None if ignore_value.lower() == "none" else int(ignore_value)
    except ValueError:
        problem = f"cannot be {ignore_value!r}: it takes a whole number or none"
        raise ParameterError("ignore_value", problem) from None
    evaluator = SegmentationEvaluator(ignore_value=ignored)
    case = read_segmentation(truth, classes=parse_classes(classes), metadata=metadata)
    return case, read_segmentation_predictions(predictions, case), evaluator
