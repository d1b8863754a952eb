"""Reads COCO results, and joins them to a test case's images and classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from truthset._io.json.inference import remaining_keys
from truthset._io.json.kernels import ARRAY, OBJECT
from truthset._io.json.values import Members, Values
from truthset._io.spelling import match_class_spellings, qualified
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.detection.coco import shapes
from truthset._tasks.detection.coco.dataset import list_in
from truthset._tasks.detection.coco.ids import (
    Id,
    positions_of,
    read_categories,
    read_ids,
    unused_label,
)
from truthset._tasks.detection.coco.pairing import embedded_list, image_rows
from truthset._tasks.detection.coco.repeats import repeats_to_drop, without_rows
from truthset._tasks.detection.coco.sources import CocoInput, Source
from truthset._tasks.detection.coco.types import CocoInference
from truthset._tasks.detection.reading import Angles, JoinBy, Reading, Repeats
from truthset_native import Floats, Ints, together
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.errors import InputError, memory_errors, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.pixels.spans import image_sizes

Numberer = Callable[[tuple[Ints, Ints, Floats]], Mapping[int, str]]


@memory_errors("reading files")
@reads_for_subsets
def read_coco_predictions(
    path: CocoInput,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> Predictions[CocoInference]:
    """Read a COCO results file, which may be gzipped, into one inference for each sample of a case.

    Results join the case by image and category id. A whole dataset with ids of its own joins by
    file name and class name instead, as do results whose `file_name` their ids do not fit.

    Returns `Predictions` with a `CocoInference` for each sample of `case`, in its order. Raises
    `InputError` if the file is malformed, or has a result for an image that `case` lacks.

    Parameters
    ----------
    path
        The file, or its contents as a list or a dict, or the `COCO` object that `loadRes` returns.
    name
        The model's name. By default, the file's, or `results`.
    join_by
        Whether results name their images by the case's `id`, or by file `name`. A result without a
        `file_name` may have the name, less its ending, as its `image_id`.
    repeats, ignore_rotation, angles
        As for `read_coco`.
    """
    require_labels("read_coco_predictions", case)
    source = Source.of(path, "results")
    reading = Reading(source.path, join_by, repeats, ignore_rotation, angles=angles)
    return read_results(reading, case, name, source=source)


def require_labels(reader: str, case: object) -> Mapping[Any, str]:
    """Return a test case's labels, which a reader of detections needs."""
    if not isinstance(case, TestCase) or case.labels is None:
        raise InputError(
            f"{reader} takes a TestCase that has labels by category id, as read_coco "
            f"gives, not {shown(case)}: make it with TestCase(..., labels=...)"
        )
    return case.labels


def read_results(
    reading: Reading,
    case: TestCase[Any, Any],
    name: str | None,
    numbering: Numberer | None = None,
    *,
    source: Source | None = None,
) -> Predictions[CocoInference]:
    """Read COCO results. `numbering` picks class names from the categories, samples and scores."""
    path, warnings = reading.path, reading.warnings
    source = source or Source.of(path, "results")
    results, dataset = _results_in(source.roots)
    results = source.placed(results)
    records = results.records("a result: an object with image_id, category_id, score and a shape")
    warnings += source.roots.tape.warnings
    reading.choose("format", "COCO dataset" if dataset else "COCO results")
    images = image_rows(records, dataset, case, reading, numbered=bool(numbering))
    known: Mapping[Any, str] = case.labels or {}
    if embedded_list(dataset, "categories"):
        reading.choose("classes", "by name")
    elif not numbering:
        reading.choose("classes", "by the ground truth's category ids", "--first-class")
    else:
        numbers = records["category_id"].numbers("a class number")
        is_whole = (numbers % 1 == 0) & (np.abs(numbers) < 2**31)
        records["category_id"].require(is_whole, "a class number")
        scores = np.nan_to_num(records["score"].floats()[0])
        known = numbering((numbers.astype(np.int64), images, scores))
    categories, labels = _category_labels(records["category_id"], dataset, known, warnings)
    if not numbering and _looks_off_by_one(labels, case):
        warnings.append(
            f"{path}: some results are of category 0, which has no objects, and none is of the "
            "last one: the model may count classes from 0 where the ground truth counts from 1 "
            "(--first-class)"
        )
    records, rows, offsets = shapes.in_image_order(records, images, len(case))

    sizes = image_sizes(content_of(case).samples)
    scores, geometry = together(
        lambda: records["score"].numbers("a finite number, to rank the prediction by"),
        lambda: shapes.read_shapes(records, sizes, offsets, reading, predicted=True),
        size=len(rows),
    )
    categories = categories[rows]
    if len(dropped := repeats_to_drop(records, offsets, geometry, categories, scores, reading)):
        records, kept, offsets = without_rows(records, offsets, dropped)
        rows, categories, scores = rows[kept], categories[kept], scores[kept]
        geometry = shapes.read_shapes(records, sizes, offsets, reading, predicted=True)
    fields = geometry.fields() | {
        "label": build.coded_texts(categories, labels),
        "score": build.numbers(scores),
    }
    has_pixels = geometry.masks or geometry.poses
    areas = _areas(geometry, int(rows.argmin())) if has_pixels else geometry.rotations.areas()
    if source.states_areas:
        stated = records["area"].numbers("an area in square pixels", optional=True)
        records["area"].require(~(stated < 0), "an area in square pixels")
        areas = stated if areas is None else np.where(np.isnan(stated), areas, stated)
    if areas is not None:
        fields["stated_area"] = build.numbers(areas)
    used = (*shapes.KEYS, *geometry.rotations.keys, "score", *["area"] * source.states_areas)
    extras = remaining_keys(records, used)
    if rotations := geometry.rotations.extras():
        extras = build.records(extras.fields() | rotations, len(records))
    if extras.layout.names:
        fields["extras"] = extras

    objects = build.lists(build.objects(ScoredInstance, fields), offsets)
    content = PredictionContent(
        build.objects(CocoInference, {"objects": objects}),
        case.sample_ids,
        source.provenance(reading.provenance(geometry.unreadable)),
    )
    return predictions_from_content(source.name if name is None else name, content)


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


def _category_labels(
    values: Values, dataset: Members | None, known: Mapping[Id, str], warnings: list[str]
) -> tuple[Ints, list[str]]:
    """Each result's class, as an index into a list of labels.

    A category that is not listed gets a label that none of the case's classes has.
    """
    codes, ids = read_ids(values)
    listed_labels = known
    if (categories := embedded_list(dataset, "categories")) is not None:
        listed_ids, names = read_categories(categories, warnings)
        variants = match_class_spellings(names, list(known.values()), values.tape.path, warnings)
        listed_labels = {
            category_id: _label_by_name(category_id, variants.get(name, name), known)
            for category_id, name in zip(listed_ids, names, strict=True)
        }
    labels = list(listed_labels.values())
    taken = {*labels, *known.values()}
    by_code = [
        labels[position] if position >= 0 else unused_label(f"category {category_id}", taken)
        for category_id, position in zip(ids, positions_of(ids, list(listed_labels)), strict=True)
    ]
    distinct = {label: code for code, label in enumerate(dict.fromkeys(by_code))}
    return np.array([distinct[label] for label in by_code], np.int64)[codes], list(distinct)


def _label_by_name(category: Id, name: str, known: Mapping[Id, str]) -> str:
    """A result category's label: its name, or the case's label for its id as a fallback."""
    same_id = known.get(category)
    by_id = name == str(category) or same_id == qualified(name, category)
    return same_id if same_id is not None and by_id and name not in known.values() else name


def _looks_off_by_one(predicted: Sequence[str], case: TestCase[Any, Any]) -> bool:
    """Whether results use an empty category 0, such as Roboflow's parent, and not the last one."""
    labels = case.labels or {}
    objects = content_of(case).ground_truths.fields().get("objects")
    if labels.get(0) not in predicted or objects is None or objects.layout.kind != "list":
        return False
    column = objects.items()[0].fields().get("label")
    codes, names = arrays.codes_of(column.array) if column else (np.zeros(0, np.int64), [])
    used = {names[code] for code in np.unique(codes).tolist() if code >= 0}
    return labels[0] not in used and list(labels.values())[-1] in used - set(predicted)
