"""Writes a COCO dataset, and results for it."""

from __future__ import annotations

import contextlib
import gzip
import json
import math
import os
from collections.abc import Iterator
from typing import Any, Literal

import pydantic_core

from truthset._core.results.evaluation import Evaluation
from truthset._io.files import StrPath, atomic_write
from truthset._tasks.detection.coco.shapes import KEYS
from truthset._tasks.detection.image_sets import ImageSizes
from truthset._tasks.detection.writers.objects import WrittenObject
from truthset._tasks.detection.writers.writing import Writing, destinations, make_parent
from truthset_evaluators.detection.objects import NEGATIVE, NOT_EXHAUSTIVE
from truthset_schemas.annotation import Mask
from truthset_schemas.annotation.shapes import Region
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, listed

_RESERVED = (*KEYS, "iscrowd")
_LVIS_KEYS = {NEGATIVE: "neg_category_ids", NOT_EXHAUSTIVE: "not_exhaustive_category_ids"}


def write_coco(
    case: TestCase[Any, Any] | Evaluation,
    path: StrPath,
    *,
    failures: bool = False,
    predictions: StrPath | None = None,
    geometry: Literal["box", "mask", "keypoints"] | None = None,
    ground_truth_field: str | None = None,
    image_sizes: ImageSizes | None = None,
    overwrite: bool = False,
) -> None:
    """Write a test case, or the labels of an evaluation or a slice, as a COCO dataset file.

    A warning names whatever COCO cannot hold. Raises `TruthsetError` if there is no sample to
    write, the ground truth has no boxes, masks or keypoints, or a file exists or cannot be written.

    Parameters
    ----------
    path
        The file, which is gzipped if its name ends in `.gz`.
    failures
        Write only those samples of an evaluation that have a false positive or a miss.
    predictions
        A second file, for an evaluation's predictions as COCO results.
    geometry
        What the `area` of an object that states none is measured on. By default, what the
        evaluation scored, or else its mask if it has one.
    ground_truth_field
        As for `DetectionEvaluator`. By default, the evaluation's.
    image_sizes
        For samples without a `width` and a `height`, in the forms that `read_yolo` takes. By
        default, their files are measured. Only polygons need a size.
    overwrite
        Whether to replace files that exist.
    """
    paths = destinations(path, predictions)
    for target in paths:
        if os.path.lexists(target) and not overwrite:
            raise InputError(f"{target} exists: name another file, or pass overwrite=True")
    writing = Writing(
        "write_coco",
        case,
        failures=failures,
        predictions=predictions is not None,
        geometry=geometry,
        ground_truth_field=ground_truth_field,
        sizes=image_sizes,
        class_lists=list(_LVIS_KEYS),
    )
    categories = {label: key for key, label in reversed(writing.labels.items())}
    dataset = {
        "info": {"description": case.tests if isinstance(case, Evaluation) else case.name},
        "licenses": [],
        "images": writing.image_entries(),
        "annotations": list(_annotations(writing, categories)),
        "categories": [{"id": key, "name": label} for key, label in writing.labels.items()],
    }
    _add_lvis_keys(dataset, writing, categories)
    texts = [json_text(dataset), json_text(list(_results(writing, categories)))]
    writing.note_order(writing.image_ids, "read_coco")
    writing.warn()
    with contextlib.ExitStack() as stack:  # Neither file appears unless both could be written.
        for target, text in zip(paths, texts, strict=False):
            make_parent(target)
            data = gzip.compress(text, mtime=0) if target.suffix == ".gz" else text
            stack.enter_context(atomic_write(target)).write_bytes(data)


def json_text(document: object) -> bytes:
    """JSON in ASCII, since pycocotools reads files in the locale's encoding."""
    return json.dumps(pydantic_core.to_jsonable_python(document)).encode()


def _add_lvis_keys(dataset: dict[str, Any], writing: Writing, categories: dict[str, Any]) -> None:
    """LVIS lists classes in each image, and states the frequency in a class's category."""
    for name, lists in writing.class_lists.items():
        for image, labels in zip(dataset["images"], lists, strict=True):
            if labels is not None:
                image[_LVIS_KEYS[name]] = [categories[label] for label in labels]
    if NEGATIVE in writing.class_lists:
        by_id = {category["id"]: category for category in dataset["categories"]}
        for entry in dataset["annotations"]:
            if "frequency" in entry:
                by_id[entry["category_id"]]["frequency"] = entry.pop("frequency")


def _annotations(writing: Writing, categories: dict[str, Any]) -> Iterator[dict[str, Any]]:
    truths = writing.all_truths()
    _note_losses(writing, truths)
    stated = [one.extras.get("id") for one in truths]
    # pycocotools scores wrongly with an id of 0, or with one that repeats.
    are_whole = all(type(one) is int and one > 0 for one in stated)
    keeps_ids = are_whole and len(set(stated)) == len(stated)
    ids = iter(stated if keeps_ids else range(1, len(truths) + 1))
    counts = {one.label: len(one.pose.points) for one in truths if one.pose}
    usual_count = max(counts.values(), default=0)
    for image_id, objects in zip(writing.image_ids, writing.truths, strict=True):
        for one in objects:
            entry = {"id": next(ids), "image_id": image_id, "category_id": categories[one.label]}
            entry |= {"bbox": one.box, "area": _area(one, writing), "iscrowd": int(one.crowd)}
            if one.mask:
                entry["segmentation"] = _segmentation(one.mask)
            if counts:
                triples = one.triples() or [(0, 0, 0)] * counts.get(one.label, usual_count)
                entry["keypoints"] = [value for triple in triples for value in triple]
                entry["num_keypoints"] = sum(triple[2] > 0 for triple in triples)
            if one.ignore:
                entry["ignore"] = 1
            extras = {key: value for key, value in one.extras.items() if key not in _RESERVED}
            if (own_id := extras.pop("id", None)) is not None and not keeps_ids:
                extras.setdefault("original_id", own_id)
            yield entry | extras


def _note_losses(writing: Writing, truths: list[WrittenObject]) -> None:
    writing.note_each(
        (one for one in truths if one.ignore and not one.crowd),
        "COCO's scoring will count the {} marked `ignore`, since it ignores only crowds",
    )
    writing.note_each(
        (one for one in truths if one.pose and one.pose.extras.keys() - one.extras.keys()),
        "left out the extras of the keypoints of {}. If they are sigmas, give those when scoring",
    )
    writing.note_each(
        (one for one in truths if any(isinstance(item, Region) for item in one.extras.values())),
        "a further shape of {} was written as plain data, which will not be scored",
    )
    if writing.geometry is None:
        writing.note_each(
            (one for one in truths if one.mask and one.has_box and one.stated_area is None),
            "the area of {} was measured on the mask, which moves the small, medium and large "
            "metrics of boxes. Say what will be scored, with geometry",
        )
    if clashing := {key for one in truths for key in one.extras if key in _RESERVED}:
        writing.note(f"left out the objects' own {listed(sorted(clashing))}, as COCO uses the name")


def _area(one: WrittenObject, writing: Writing) -> float:
    if one.stated_area is not None:
        return one.stated_area
    return one.mask.area if one.mask and writing.geometry in (None, "mask") else one.box_area


def _segmentation(mask: Mask) -> Any:
    if not mask.polygons or not all(mask.polygons):
        return _run_lengths(mask)
    # pycocotools takes a part of two points for a box, so its last point is repeated.
    parts = ([*part, *part[-1:] * (3 - len(part))] for part in mask.polygons)
    return [[value for point in part for value in point] for part in parts]


def _run_lengths(mask: Mask) -> dict[str, Any]:
    counts = mask.counts or Mask.from_array(mask.to_array()).counts
    return {"size": mask.size, "counts": counts}


def _results(writing: Writing, categories: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Results with a `bbox` are sized by it, so it is left out if they were sized otherwise."""
    found = [one for objects in writing.predictions for one in objects]
    is_boxed = not all(one.mask or one.pose for one in found) or all(
        math.isclose(_area(one, writing), one.box_area) for one in found
    )
    for image_id, objects in zip(writing.image_ids, writing.predictions, strict=False):
        for one in objects:
            entry = {"image_id": image_id, "category_id": categories[one.label], "score": one.score}
            if is_boxed:
                entry["bbox"] = one.box
            if one.mask:
                entry["segmentation"] = _run_lengths(one.mask)
            if one.pose:
                entry["keypoints"] = [value for triple in one.triples() for value in triple]
            yield entry | {key: value for key, value in one.extras.items() if key not in KEYS}
