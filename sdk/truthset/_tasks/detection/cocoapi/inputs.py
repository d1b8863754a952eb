"""Reads the chosen images and categories of two `COCO` objects."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

from truthset._io.json.in_memory import read_data
from truthset._tasks.detection.coco.dataset import read_dataset
from truthset._tasks.detection.coco.results import read_results
from truthset._tasks.detection.coco.sources import Source
from truthset._tasks.detection.cocoapi.params import OWNER, Params, in_id_order
from truthset._tasks.detection.reading import Reading
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.models import Predictions


def require_coco(name: str, coco: object) -> None:
    """Refuse what lacks the index of a `COCO` object."""
    if not all(hasattr(coco, index) for index in ("imgs", "cats", "imgToAnns")):
        raise UsageError(
            f"{OWNER}: {name} cannot be {shown(coco)}: it takes pycocotools' COCO object. For "
            "files, dicts and lists, use truthset.formats.read_coco and read_coco_predictions"
        )


def scored_images(truth: Any, found: Any, params: Params, warnings: list[str]) -> list[Any]:
    """Return those of `imgIds` that either object knows, and warn of ids that match nothing."""
    chosen = set(params.imgIds)
    for name, coco in (("cocoGt", truth), ("cocoDt", found)):
        if not coco.imgToAnns and getattr(coco, "dataset", {}).get("annotations"):
            raise InputError(f"{name} has annotations, but no index: call its createIndex() first")
        strays = [key for key in coco.imgToAnns if key not in truth.imgs and key not in chosen]
        if strays := [key for key in strays if coco.imgToAnns[key]]:
            warnings.append(
                f"{name}: left out the annotations of {counted(len(strays), 'image')} that cocoGt "
                f"does not list: {listed(strays)}"
            )
    images = [
        key
        for key in params.imgIds
        if key in truth.imgs or truth.imgToAnns.get(key) or found.imgToAnns.get(key)
    ]
    for name, known in (("imgIds", truth.imgs), ("catIds", truth.cats)):
        if unknown := [key for key in getattr(params, name) if key not in known]:
            warnings.append(
                f"params.{name} has {counted(len(unknown), 'id')} that cocoGt does not list: "
                f"{listed(unknown)}. Its ids are {listed(known, 3) or 'none'}"
            )
    return images


def read_inputs(
    cocos: tuple[Any, Any], images: list[Any], params: Params, name: str | None, warnings: list[str]
) -> tuple[TestCase[Any, Any], Predictions[Any]]:
    """Return the test case and the predictions. The case's labels are in the order of their ids."""
    truth, found = cocos
    annotations = _chosen("cocoGt", truth, images, params, truth.cats, warnings)
    results = _chosen("cocoDt", found, images, params, truth.cats, warnings)
    dataset = {
        "images": [truth.imgs.get(key, {"id": key}) for key in images],
        "annotations": annotations,
        "categories": [truth.cats.get(key, {"id": key}) for key in in_id_order(params.catIds)],
    }
    if name is None:  # Under one name, a store would save a part as the whole's next version.
        is_whole = truth.imgs.keys() <= set(images) and truth.cats.keys() <= set(params.catIds)
        name = "cocoGt" if is_whole else "part of cocoGt"
    source = _source("cocoGt", dataset, annotations)
    # pycocotools reads `bbox` alone, and its callers have no way to declare angles.
    case = read_dataset(source, Reading(source.path, ignore_rotation=True), name)

    # `loadRes` gives each box its rectangle as a mask, which would take most of the time to read.
    is_boxed = params.iouType != "segm" and all("bbox" in one for one in results)
    source = _source("cocoDt", results, results, ["iscrowd", *["segmentation"] * is_boxed])
    return case, read_results(Reading(source.path, "id"), case, None, source=source)


def _chosen(
    name: str,
    coco: Any,
    images: list[Any],
    params: Params,
    known: Collection[Any],
    warnings: list[str],
) -> list[Any]:
    """The annotations to score, in the order that decides pycocotools' ties."""
    ranks = {key: rank for rank, key in enumerate(params.catIds)}
    chosen = list(itertools.chain.from_iterable(coco.imgToAnns.get(key, ()) for key in images))
    try:
        others = {one["category_id"] for one in chosen} - ranks.keys()
    except (KeyError, TypeError):
        return chosen  # The reader says which has no id.
    if unlisted := [key for key in others if key not in known]:
        warnings.append(
            f"{name}: left out the annotations of categories that cocoGt does not list: "
            f"{listed(sorted(unlisted, key=str))}"
        )
    if others:
        chosen = [one for one in chosen if one["category_id"] in ranks]
    return chosen if params.useCats else sorted(chosen, key=lambda one: ranks[one["category_id"]])


def _source(name: str, data: Any, annotations: list[Any], without: Collection[str] = ()) -> Source:
    def place(row: int) -> str:
        return f"anns[{shown(annotations[row].get('id'))}]"

    roots = read_data(Path(name), data, without=without)
    return Source(Path(name), roots, states_areas=True, place=place)
