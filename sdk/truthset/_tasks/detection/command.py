"""`truthset evaluate detection`."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from truthset._tasks.options import (
    ClassesOption,
    MergeClassesOption,
    MinAreaOption,
    SplitOption,
    parse_classes,
    parse_merges,
    parse_numbers,
    parse_pairs,
)


class Geometry(str, enum.Enum):
    """What detections are compared by."""

    box = "box"
    mask = "mask"
    keypoints = "keypoints"
    rotated = "rotated"
    solid = "3d"


class Rules(str, enum.Enum):
    """The benchmarks whose rules can be applied."""

    coco = "coco"
    lvis = "lvis"
    voc07 = "voc07"
    voc12 = "voc12"
    dota = "dota"


class ConfidenceColumn(str, enum.Enum):
    """Where a row of YOLO predictions has its confidence."""

    last = "last"
    second = "second"
    none = "none"


class TruthFormat(str, enum.Enum):
    """The formats of a dataset."""

    coco = "coco"
    yolo = "yolo"
    voc = "voc"
    dota = "dota"
    kitti = "kitti"


class RowFormat(str, enum.Enum):
    """What the files in a folder of predictions hold."""

    yolo = "yolo"
    voc = "voc"
    xyxy = "xyxy"
    xywh = "xywh"
    cxcywh = "cxcywh"
    dota = "dota"
    kitti = "kitti"


class Angles(str, enum.Enum):
    """The units and the direction of rotated boxes' angles."""

    auto = "auto"
    radians = "radians"
    degrees = "degrees"
    radians_ccw = "radians-ccw"
    degrees_ccw = "degrees-ccw"


class JoinBy(str, enum.Enum):
    """How predictions name their images."""

    id = "id"
    name_ = "name"


class Repeats(str, enum.Enum):
    """What becomes of exact copies of an object."""

    keep = "keep"
    drop = "drop"


# `truthset run` has these too.
MaxDetectionsOption = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Limits per image and class (LVIS: image), as in 1,10,100."),
]
RulesOption = Annotated[
    Rules | None, typer.Option(help="The benchmark whose rules apply. By default COCO's.")
]
TruthFormatOption = Annotated[TruthFormat | None, typer.Option(help="The ground truth's format.")]
TrackIdsOption = Annotated[
    bool | None,
    typer.Option("--track-ids/--no-track-ids", help="Whether YOLO rows end in a tracker's id."),
]
PolygonsOption = Annotated[
    bool,
    typer.Option("--polygons", help="Long YOLO rows are polygons, not poses or oriented boxes."),
]
IgnoreRotationOption = Annotated[
    bool,
    typer.Option("--ignore-rotation", help="Score COCO, VOC or DOTA boxes without their angles."),
]
AnglesOption = Annotated[
    Angles | None,
    typer.Option(help="The angles in COCO or VOC files: clockwise, unless they end in ccw."),
]
RepeatsOption = Annotated[
    Repeats | None, typer.Option(help="What to do with exact copies of an object.")
]


def detection(
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH", help="A COCO file, a data.yaml, or a YOLO, VOC, DOTA or KITTI folder."
        ),
    ],
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS",
            help="COCO results, a folder or quoted glob of shards, or a folder of label files.",
        ),
    ],
    geometry: Annotated[
        Geometry | None,
        typer.Option(
            help="What overlap is measured on. By default box, unless the ground truth plainly "
            "has rotated or 3D boxes."
        ),
    ] = None,
    thresholds: Annotated[
        str | None, typer.Option(metavar="LIST", help="Overlap thresholds, as in 0.5,0.75.")
    ] = None,
    area_ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--area-range",
            metavar="NAME=LOW,HIGH",
            help="An area range, in place of COCO's. Repeatable.",
        ),
    ] = None,
    max_detections: MaxDetectionsOption = None,
    sigmas: Annotated[
        str | None, typer.Option(metavar="LIST", help="One OKS sigma for each keypoint.")
    ] = None,
    confidence_threshold: Annotated[
        float,
        typer.Option(metavar="SCORE", help="The minimum score for counts, precision and recall."),
    ] = 0.5,
    merge_classes: MergeClassesOption = None,
    min_area: MinAreaOption = None,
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
        ConfidenceColumn | None,
        typer.Option(help="Where rows of predictions have their confidence."),
    ] = None,
    truth_format: TruthFormatOption = None,
    row_format: Annotated[
        RowFormat | None,
        typer.Option(
            help="What a folder of predictions holds. xyxy is `name confidence x1 y1 x2 y2`, and "
            "xywh and cxcywh have a size after the top left corner or the centre."
        ),
    ] = None,
    track_ids: TrackIdsOption = None,
    polygons: PolygonsOption = False,
    ignore_rotation: IgnoreRotationOption = False,
    join_by: Annotated[
        JoinBy | None, typer.Option(help="Whether predictions give images' ids or file names.")
    ] = None,
    repeats: RepeatsOption = None,
    angles: AnglesOption = None,
    predicted_angles: Annotated[
        Angles | None, typer.Option(help="The predictions' angles, if they differ.")
    ] = None,
    rules: RulesOption = None,
) -> tuple[Any, ...]:
    """Average precision and recall, for boxes, masks, keypoints, or rotated or 3D boxes."""
    from truthset._tasks.detection.any_format import read_detection_dataset, read_detections
    from truthset_evaluators.detection.evaluator import DetectionEvaluator
    from truthset_schemas.cases import content_of

    ranges = parse_pairs("--area-range", area_ranges, "NAME=LOW,HIGH, as in tiny=0,256")
    evaluator_for = functools.partial(
        DetectionEvaluator,
        thresholds=parse_numbers("thresholds", thresholds),
        area_ranges={name: parse_numbers("area_ranges", ends) for name, ends in ranges.items()}
        or None,
        max_detections=parse_numbers("max_detections", max_detections),
        sigmas=parse_numbers("sigmas", sigmas),
        confidence_threshold=confidence_threshold,
        rules=None if rules is None else rules.value,
        merge_classes=parse_merges(merge_classes),
        min_area=min_area,
    )
    if geometry is None and rules is Rules.dota and not ignore_rotation:
        geometry = Geometry.rotated
    evaluator = evaluator_for((geometry or Geometry.box).value)  # Bad settings fail at once.
    names = parse_classes(classes)
    shared: dict[str, Any] = {
        "classes": names,
        "polygons": polygons,
        "track_ids": track_ids,
        "repeats": repeats and repeats.value,
        "ignore_rotation": ignore_rotation,
    }
    case = read_detection_dataset(
        truth,
        truth_format=None if truth_format is None else truth_format.value,
        split=split,
        image_sizes=_parse_size(image_sizes),
        angles=angles_to_read(angles, geometry),
        **shared,
    )
    if geometry is None:
        geometry = _geometry_of(content_of(case).provenance.choices, ignore_rotation)
        evaluator = evaluator_for(geometry.value)
    detections = read_detections(
        predictions,
        case,
        first_class=first_class,
        confidence=confidence_column and confidence_column.value,
        row_format=row_format and row_format.value,
        join_by=join_by and join_by.value,
        angles=angles_to_read(predicted_angles or angles, geometry),
        **shared,
    )
    return case, detections, evaluator


def angles_to_read(angles: Angles | None, geometry: Geometry | None) -> Any:
    """Return the readers' `angles`. Asking for rotated boxes implies `auto`."""
    return angles.value if angles else "auto" if geometry is Geometry.rotated else None


def _geometry_of(choices: Iterable[Any], ignore_rotation: bool) -> Geometry:
    """Return the geometry that a reader found its files to declare."""
    from truthset._tasks.detection.reading import ROTATED, SOLID

    shapes = {choice.value for choice in choices if choice.subject == "shapes"}
    if SOLID.value in shapes:
        return Geometry.solid
    return Geometry.rotated if ROTATED.value in shapes and not ignore_rotation else Geometry.box


def _parse_size(text: str | None) -> Any:
    """Parse `WxH`. Any other text is a path."""
    size = re.fullmatch(r"(\d+)[xX,](\d+)", text or "")
    return (int(size[1]), int(size[2])) if size else text
