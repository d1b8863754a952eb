"""`truthset evaluate scene-graph`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli.flags import with_flags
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


@with_flags
def scene_graph(
    annotation: Annotated[Path, typer.Argument(metavar="ANNOTATION", help="An OpenPSG file.")],
    prediction: Annotated[
        Path,
        typer.Argument(metavar="PREDICTION", help="SGBench's JSON of boxes, or its ZIP of masks."),
    ],
    gt_masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder of panoptic PNG files, for a ZIP."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Images to decode at once. By default, one a core."),
    ] = None,
    model: ModelOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    k: Annotated[
        str, typer.Option("--k", metavar="LIST", help="How many triplets count.")
    ] = "20,50,100",
    relative_k: Annotated[
        str, typer.Option(metavar="LIST", help="The same, for each true triplet.")
    ] = "1,2,10",
    iou_threshold: Annotated[
        float, typer.Option(metavar="IOU", help="The least at which instances match.")
    ] = 0.5,
    graph_constraint: Annotated[
        bool,
        typer.Option("--graph-constraint", help="Count only a matched pair's first predicate."),
    ] = False,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Recall and mean recall of ranked triplets, on boxes or masks."""
    evaluator = ts.scene_graph.SceneGraphEvaluator(
        k=numbers("--k", k, int),
        relative_k=numbers("--relative-k", relative_k),
        iou_threshold=iou_threshold,
        graph_constraint=graph_constraint,
    )

    def read() -> Any:
        from truthset._tasks.scene_graph.predictions import is_archive

        masks = gt_masks if is_archive(prediction) else None
        case = ts.formats.read_scene_graphs(annotation, gt_masks=masks, workers=workers)
        return case, ts.formats.read_scene_graph_predictions(
            prediction, case, name=model, workers=workers
        )

    Output(store, no_store, where, by, plots, as_json).evaluate(read, evaluator)
