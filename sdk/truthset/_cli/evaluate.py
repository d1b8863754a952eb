"""`truthset evaluate`: one command for each task."""

from __future__ import annotations

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli.options import ByOption, JsonOption, StoreOption, WhereOption
from truthset._cli.report import build_report, print_report
from truthset._progress import Activity
from truthset._text import printable
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    from truthset import Evaluator, Predictions, Store, TestCase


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
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model's name. By default, the file's.")
    ] = None,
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
    store: StoreOption = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Keep nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """COCO's average precision and recall, for boxes, masks or keypoints."""
    evaluator = ts.evaluators.DetectionEvaluator(
        geometry.value,
        thresholds=_numbers("--thresholds", thresholds),
        area_ranges=_area_ranges(area_range),
        max_detections=_numbers("--max-detections", max_detections),
        sigmas=_numbers("--sigmas", sigmas),
        confidence_threshold=confidence_threshold,
    )
    destination = None if no_store else ts.Store(store)
    with Activity(f"reading {truth}"):
        case = ts.formats.read_coco(truth)
    with Activity(f"reading {predictions}"):
        found = ts.formats.read_coco_predictions(predictions, case, name=model)
    _score(found, case, evaluator, destination, where, by, as_json)


def _score(
    predictions: Predictions[Any],
    case: TestCase[Any, Any],
    evaluator: Evaluator,
    store: Store | None,
    where: str | None,
    by: list[str] | None,
    as_json: bool,
) -> None:
    """The whole evaluation is stored, and only once its slices have proved valid."""
    evaluation = ts.evaluate(predictions, case, evaluator)
    report = build_report(evaluation, where, by)
    if store is not None:
        with Activity("storing"):
            store.add(evaluation)
    print_report(report, evaluator.score_metric, as_json=as_json)
    if store is not None and not as_json:
        sys.stdout.flush()
        print(printable(f"stored as {evaluation.id} in {store.path}"), file=sys.stderr)


def _numbers(option: str, text: str | None) -> Any:
    if text is None:
        return None
    try:
        return [float(part) for part in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise InputError(
            f"{option} cannot be {text!r}: it takes numbers with commas between"
        ) from None


def _area_ranges(given: list[str] | None) -> dict[str, Any] | None:
    ranges = {}
    for text in given or ():
        name, equals, ends = text.partition("=")
        if not equals:
            raise InputError(
                f"--area-range cannot be {text!r}: it takes NAME=LOW,HIGH, as in tiny=0,256"
            )
        ranges[name] = _numbers("--area-range", ends)
    return ranges or None
