"""`truthset evaluate segmentation`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from truthset._tasks.options import ClassesOption, MergeClassesOption, parse_classes, parse_merges
from truthset_schemas.errors import ParameterError


def _option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description)


def segmentation(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A folder of PNG or .npy masks.")],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="A folder of masks with the same names.")
    ],
    classes: ClassesOption = None,
    ignore_value: Annotated[
        str, typer.Option(metavar="N|none", help="Pixels with this true value do not count.")
    ] = "255",
    merge_classes: MergeClassesOption = None,
    metadata: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of fields to slice by, with an id for each mask."
        ),
    ] = None,
    id_column: Annotated[str | None, _option("NAME", "The column of ids in --metadata.")] = None,
    true_pattern: Annotated[
        str | None, _option("NAME", "The true masks' names, with * for the id, as in '*_mask'.")
    ] = None,
    predicted_pattern: Annotated[
        str | None, _option("NAME", "The same for the predicted masks.")
    ] = None,
    color_map: Annotated[
        str | None,
        _option(
            "MAP|FILE",
            "Each class's colour, as in sky=#4682b4,road=128,64,128. Or voc, cityscapes, greys, "
            "indexes or distinct.",
        ),
    ] = None,
    predicted_color_map: Annotated[
        str | None, _option("MAP|FILE", "The predictions' own, if it is not --color-map.")
    ] = None,
    threshold: Annotated[
        float | None, _option("LEVEL", "Make masks binary: 1 above this level, and otherwise 0.")
    ] = None,
    predicted_threshold: Annotated[
        float | None, _option("LEVEL", "The predictions' own, if it is not --threshold.")
    ] = None,
    true_value_map: Annotated[
        str | None,
        _option("MAP|FILE", "Renumber the true values: cityscapes, reduce-zero or 7=0,0=ignore."),
    ] = None,
    predicted_value_map: Annotated[
        str | None, _option("MAP|FILE", "The same for the predicted values.")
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
    evaluator = SegmentationEvaluator(
        ignore_value=ignored, merge_classes=parse_merges(merge_classes)
    )
    case = read_segmentation(
        truth,
        classes=parse_classes(classes),
        metadata=metadata,
        id_column=id_column,
        true_pattern=true_pattern,
        color_map=color_map,
        threshold=threshold,
        true_value_map=true_value_map,
    )
    predicted = read_segmentation_predictions(
        predictions,
        case,
        predicted_pattern=predicted_pattern,
        predicted_color_map=predicted_color_map,
        predicted_threshold=predicted_threshold,
        predicted_value_map=predicted_value_map,
    )
    return case, predicted, evaluator
