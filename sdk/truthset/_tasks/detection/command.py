"""`truthset evaluate detection`."""

from __future__ import annotations

import enum
import re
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
from truthset_schemas.errors import InputError


class Geometry(str, enum.Enum):
    """What detections are compared by."""

    box = "box"
    mask = "mask"
    keypoints = "keypoints"


class Column(str, enum.Enum):
    """Where a row of YOLO predictions has its confidence."""

    last = "last"
    second = "second"


@with_flags
def detection(
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH", help="A COCO file, a YOLO data.yaml or folder, or a VOC folder."
        ),
    ],
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS", help="COCO results, or a folder of YOLO or VOC files."
        ),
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
    split: SplitOption = None,
    classes: ClassesOption = None,
    image_sizes: Annotated[
        str | None,
        typer.Option(
            metavar="WxH|FILE",
            help="For YOLO labels with no images: a size, a table or a COCO file.",
        ),
    ] = None,
    first_class: Annotated[
        int | None, typer.Option(metavar="N", help="The predictions' number for the first class.")
    ] = None,
    confidence_column: Annotated[
        Column | None, typer.Option(help="Where YOLO prediction rows have their confidence.")
    ] = None,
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
        from truthset._tasks.detection.recognising import format_of, read_dataset, read_detections

        kind, names = format_of(truth), class_names(classes)
        if kind == "folders":
            raise InputError(f"{truth}: it has no data.yaml, YOLO labels or VOC files")
        case = read_dataset(
            truth, kind, split=split, classes=names, image_sizes=_sizes(image_sizes)
        )
        return case, read_detections(
            predictions,
            case,
            kind,
            name=model,
            classes=names if kind == "coco" else None,  # A COCO file names its own.
            first_class=first_class,
            confidence=confidence_column and confidence_column.value,
        )

    Output(store, no_store, where, by, plots, as_json).evaluate(read, evaluator)


def _sizes(text: str | None) -> Any:
    size = re.fullmatch(r"(\d+)[xX,](\d+)", text or "")
    return (int(size[1]), int(size[2])) if size else text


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
