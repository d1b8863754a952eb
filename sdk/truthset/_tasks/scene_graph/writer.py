"""Writes predictions as SGBench reads them."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from truthset._core.running.plan import Plan, align
from truthset._io.files import StrPath, as_path, atomic_write
from truthset._tasks.scene_graph.masks import write_layered_seg_mask
from truthset._tasks.scene_graph.predictions import INDEX, VERSION, names_in
from truthset_evaluators.class_names import is_number
from truthset_schemas.annotation import BoundingBox, Mask
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.models import Predictions
from truthset_schemas.scene_graph import SceneGraphPrediction


def write_scene_graph_predictions(
    predictions: Predictions[Any], case: TestCase[Any, Any], path: StrPath
) -> None:
    """Write predictions for SGBench: boxes as JSON or, if the path ends in `.zip`, masks.

    The case gives the image ids, and the numbers of predicates and classes.

    Raises `TruthsetError` if a label has no number in the case, or an instance for a ZIP archive
    has no mask.
    """
    target, images = as_path(path), []
    predicates, classes = (
        {name: number for number, name in enumerate(names)} for names in names_in(case)
    )
    graphs = list(zip(case.sample_ids, align(predictions, Plan(case), []), strict=True))
    for image, graph in graphs:
        if not isinstance(graph, SceneGraphPrediction):
            raise UsageError(
                f"image {image!r} has {shown(graph)}, and needs a SceneGraphPrediction"
            )
        instances = [
            {
                "bbox": _box(instance),
                "category": _number(getattr(instance, "label", ""), classes, image),
            }
            for instance in graph.instances
        ]
        rankings = {
            key: [
                [triplet.subject, triplet.object, _number(triplet.predicate, predicates, image)]
                for triplet in ranking
            ]
            for key, ranking in (("triplets", graph.triplets), ("ng_triplets", graph.ng_triplets))
            if ranking is not None
        }
        images.append({"id": image, "annotation": instances, **rankings})
    document = {"version": VERSION, "images": images}
    with atomic_write(target) as partial:
        if target.suffix.lower() != ".zip":
            partial.write_text(json.dumps(document))
            return
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for number, (image, graph) in enumerate(graphs):
                if graph.instances:
                    images[number]["seg_filename"] = name = f"{number}.tiff"
                    archive.writestr(name, _tiff(graph, image))
            archive.writestr(INDEX, json.dumps(document))


def _number(name: str, numbers: Mapping[str, int], image: str) -> int:
    if name not in numbers and not is_number(name):
        raise InputError(
            f"image {image!r} has {name!r}, which is not among {listed(numbers) or 'numbers'}"
        )
    return numbers[name] if name in numbers else int(name)


def _box(instance: Any) -> list[float]:
    if isinstance(instance, BoundingBox):
        return [*instance.top_left, *instance.bottom_right]
    rows, columns = (np.flatnonzero(instance.to_array().any(axis=axis)).tolist() for axis in (1, 0))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] if rows else [0, 0, 0, 0]


def _tiff(graph: SceneGraphPrediction, image: str) -> bytes:
    masks: list[Any] = [
        instance if isinstance(instance, Mask) else getattr(instance, "mask", None)
        for instance in graph.instances
    ]
    if None in masks or len({mask.size for mask in masks}) > 1:
        raise InputError(
            f"image {image!r} needs a mask of one size for each instance, to be in a ZIP"
        )
    file = io.BytesIO()
    write_layered_seg_mask(np.stack([mask.to_array() for mask in masks]), file)
    return file.getvalue()
