"""`truthset evaluate panoptic`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer


def _folder(side: str) -> Any:
    description = f"The {side} PNG files. By default, the JSON file's path without its ending."
    return typer.Option(metavar="FOLDER", help=description)


def panoptic(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A COCO panoptic JSON file.")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="The same.")],
    masks: Annotated[Path | None, _folder("true")] = None,
    predicted_masks: Annotated[Path | None, _folder("predicted")] = None,
) -> tuple[Any, ...]:
    """Panoptic, segmentation and recognition quality."""
    from truthset._tasks.panoptic.readers import read_panoptic, read_panoptic_predictions
    from truthset_evaluators.panoptic.evaluator import PanopticEvaluator

    case = read_panoptic(truth, masks=masks)
    found = read_panoptic_predictions(predictions, case, predicted_masks=predicted_masks)
    return case, found, PanopticEvaluator()
