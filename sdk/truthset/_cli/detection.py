"""`truthset evaluate detection`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli.options import (
    ByOption,
    JsonOption,
    ModelOption,
    NoStoreOption,
    PlotsOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.scoring import Output, numbers
from truthset_schemas.errors import InputError


class Geometry(str, enum.Enum):
    """What detections are compared by."""

    box = "box"
    mask = "mask"
    keypoints = "keypoints"


def detection(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A COCO dataset file.")],
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="A COCO results file.")
    ],
    geometry: Annotated[Geometry, typer.Option(help="What overlap is measured on.")] = Geometry.box,
    model: ModelOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    thresholds: Annotated[
        str | None, typer.Option(metavar="LIST", help="Overlap thresholds, as in 0.5,0.75.")
    ] = None,
    area_range: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW,HIGH", help="An area range, in place of COCO's. Repeatable."
        ),
    ] = None,
    max_detections: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Caps for each image and class, as in 1,10,100."),
    ] = None,
    sigmas: Annotated[
        str | None, typer.Option(metavar="LIST", help="One OKS sigma for each keypoint.")
    ] = None,
    confidence_threshold: Annotated[
        float,
        typer.Option(metavar="SCORE", help="The least score for counts, precision and recall."),
    ] = 0.5,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """COCO's average precision and recall, for boxes, masks or keypoints."""
    evaluator = ts.evaluators.DetectionEvaluator(
        geometry.value,
        thresholds=numbers("--thresholds", thresholds),
        area_ranges=_area_ranges(area_range),
        max_detections=numbers("--max-detections", max_detections),
        sigmas=numbers("--sigmas", sigmas),
        confidence_threshold=confidence_threshold,
    )

    def read() -> Any:
        case = ts.formats.read_coco(truth)
        return case, ts.formats.read_coco_predictions(predictions, case, name=model)

    Output(store, no_store, where, by, plots, as_json).evaluate(read, evaluator)


def _area_ranges(given: list[str] | None) -> dict[str, Any] | None:
    ranges = {}
    for text in given or ():
        name, equals, ends = text.partition("=")
        if not equals:
            raise InputError(
                f"--area-range cannot be {text!r}: it takes NAME=LOW,HIGH, as in tiny=0,256"
            )
        ranges[name] = numbers("--area-range", ends)
    return ranges or None
