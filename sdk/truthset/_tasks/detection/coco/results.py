"""Reads COCO results: a list of them, JSON Lines, or a whole dataset with scores."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.json.inference import remaining_keys
from truthset._io.json.kernels import ARRAY, OBJECT
from truthset._io.json.values import Members, Values, read_json
from truthset._tasks.detection.coco import joins, shapes
from truthset._tasks.detection.coco.dataset import list_in
from truthset._tasks.detection.coco.types import CocoInference
from truthset_native import Floats, Ints, together
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.cases import Provenance, TestCase, content_of
from truthset_schemas.columns import build
from truthset_schemas.errors import InputError, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.pixels.spans import image_sizes

Numberer = Callable[[tuple[Ints, Ints, Floats], list[str]], Mapping[int, str]]


def read_coco_predictions(
    path: StrPath, case: TestCase[Any, Any], *, name: str | None = None
) -> Predictions[CocoInference]:
    """Read a COCO results file, which may be gzipped, into one inference for each sample of a case.

    Results join the case by image and category id. A whole dataset with ids of its own joins by
    file name and class name instead, as do results whose `file_name` their ids do not fit.

    Returns `Predictions` with a `CocoInference` for each sample of `case`, in its order. Raises
    `InputError` if the file is malformed, or has a result for an image that `case` lacks.

    Parameters
    ----------
    name
        The model's name. By default, the file's.
    """
    require_labels("read_coco_predictions", case)
    return read_results(as_path(path), case, name)


def require_labels(reader: str, case: object) -> Mapping[Any, str]:
    """Return a test case's labels, which a reader of detections needs."""
    if not isinstance(case, TestCase) or case.labels is None:
        raise InputError(
            f"{reader} takes a TestCase that has labels by category id, as read_coco "
            f"gives, not {shown(case)}: make it with TestCase(..., labels=...)"
        )
    return case.labels


def read_results(
    path: Path, case: TestCase[Any, Any], name: str | None, numbering: Numberer | None = None
) -> Predictions[CocoInference]:
    """Read COCO results. `numbering` picks class names from the categories, samples and scores."""
    roots = read_json(path)
    results, dataset = _results_in(roots)
    records = results.records("a result: an object with image_id, category_id, score and a shape")
    warnings = list(roots.tape.warnings)
    images = joins.image_rows(records, dataset, case, warnings, numbered=bool(numbering))
    known: Mapping[Any, str] = case.labels or {}
    if numbering and not joins.embedded_list(dataset, "categories"):
        numbers = records["category_id"].numbers("a class number")
        records["category_id"].require(
            (numbers % 1 == 0) & (np.abs(numbers) < 2**31), "a class number"
        )
        known = numbering(
            (numbers.astype(np.int64), images, np.nan_to_num(records["score"].floats()[0])),
            warnings,
        )
    categories, labels = joins.category_labels(records["category_id"], dataset, known, warnings)
    if not numbering and joins.looks_off_by_one(labels, case):
        warnings.append(
            f"{path}: some results are of category 0, which has no objects, and none is of the "
            "last one: the model may count classes from 0 where the ground truth counts from 1"
        )
    records, rows, offsets = shapes.in_image_order(records, images, len(case))

    sizes = image_sizes(content_of(case).samples)
    scores, geometry = together(
        lambda: records["score"].numbers("a finite number, to rank the prediction by"),
        lambda: shapes.read_shapes(records, sizes, offsets, predicted=True),
        size=len(rows),
    )
    fields = geometry.fields() | {
        "label": build.coded_texts(categories[rows], labels),
        "score": build.numbers(scores),
    }
    if geometry.masks or geometry.poses:
        fields["stated_area"] = build.numbers(_areas(geometry, int(rows.argmin())))
    extras = remaining_keys(records, (*shapes.KEYS, "score"))
    if extras.layout.names:
        fields["extras"] = extras

    objects = build.lists(build.objects(ScoredInstance, fields), offsets)
    content = PredictionContent(
        build.objects(CocoInference, {"objects": objects}),
        case.sample_ids,
        Provenance(os.path.abspath(path), tuple(warnings), geometry.unreadable),
    )
    return predictions_from_content(stem_of(path) if name is None else name, content)


def _results_in(roots: Values) -> tuple[Values, Members | None]:
    """The results, and the dataset around them if there is one."""
    if (roots.kinds == ARRAY).all():
        return roots.elements()[0], None
    if len(roots) == 1 and roots.kinds[0] == OBJECT:
        dataset = roots.members()
        if "annotations" in dataset:
            return list_in(dataset, "annotations"), dataset
        if "image_id" not in dataset:
            raise roots.error(0, "a list of results, or a dataset with `annotations`")
    return roots, None


def _areas(geometry: shapes.Shapes, first: int) -> Floats:
    """As in pycocotools, the file's first result decides what areas are measured on."""
    areas = geometry.sizes[:, 0] * geometry.sizes[:, 1]
    if geometry.has_box[first]:
        return areas
    has_pose = geometry.poses and geometry.poses.present[first]
    if geometry.masks and (geometry.masks.present[first] or not has_pose):
        return np.where(geometry.masks.present, geometry.masks.areas, areas)
    if geometry.poses:
        extents = shapes.pose_extents(geometry.poses, labelled_only=False)
        return np.where(geometry.poses.present, extents[:, 2] * extents[:, 3], areas)
    return areas
