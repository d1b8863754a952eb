"""Reads OpenPSG's ground truth."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.images import find_on_disk
from truthset._io.joining import require_distinct
from truthset._io.json.inference import remaining_keys
from truthset._io.json.kernels import ARRAY, NULL, STRING
from truthset._io.json.values import Members, Values, read_json
from truthset._io.segments import mask_fields, read_segment_ids
from truthset._tasks.class_lists import disambiguate_names
from truthset._tasks.detection.coco.ids import positions_of
from truthset._tasks.scene_graph import lists
from truthset_native import IntGrid, Ints
from truthset_schemas.annotation import Instance, LabeledBoundingBox, LabeledMask, Mask
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, ParameterError, counted, listed, memory_errors
from truthset_schemas.frozen import FrozenList
from truthset_schemas.pixels.layers import spans_of_ids
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.scene_graph import SceneGraph, SceneGraphImage
from truthset_schemas.settings import one_of

_KNOWN_KEYS = (
    "image_id",
    "file_name",
    "width",
    "height",
    "relations",
    "annotations",
    "segments_info",
)


@memory_errors("reading files")
def read_scene_graphs(
    path: StrPath,
    *,
    gt_masks: StrPath | None = None,
    name: str | None = None,
    workers: int | None = None,
    split: str | None = None,
) -> TestCase[SceneGraphImage, SceneGraph]:
    """Read the test images of an OpenPSG file that have a relation.

    Returns a test case of pairs of `SceneGraphImage` and `SceneGraph`, whose labels are the
    predicates and classes. Raises `TruthsetError` if the file or a mask is malformed, or no test
    image has a relation.

    Parameters
    ----------
    gt_masks
        The folder that each `pan_seg_file_name` is in. Without it, instances have only boxes.
    workers
        How many images are decoded at once. By default, one for each core.
    split
        `test` for the images in `test_image_ids`, `train` for the others, or `all`. By default,
        `test` if the file has that list, and otherwise `all`.
    """
    file = as_path(path)
    top = lists.top_level(read_json(file), "data", "an OpenPSG file")
    warnings = list(top.owners.tape.warnings)
    predicates = _names(top["predicate_classes"])
    classes = _names(top["thing_classes"], top["stuff_classes"])
    if not predicates:
        raise InputError(f"{file}: it has no predicate_classes")
    choices = [_split_choice(top, file, split)]
    ids, images = _test_images(top, file, choices[0].value, warnings, choices)
    shapes = "boxes" if gt_masks is None else "masks"
    numbering = "things and then stuff, from 0" if classes else "the numbers themselves"
    choices += [
        ReaderChoice("instances", shapes, "--gt-masks", assumed=False),
        ReaderChoice("classes", numbering, assumed=False),
    ]
    declared = np.column_stack(
        [np.nan_to_num(images[side].numbers(optional=True)) for side in ("height", "width")]
    )
    sizes = declared.clip(0, 2**31).astype(np.int64)
    instances, offsets = _instances(images, ids, classes, sizes, gt_masks, workers, warnings)
    graphs = {
        "instances": build.lists(instances, offsets),
        "relations": lists.relations_of(images["relations"], offsets, predicates),
    }
    names = zip(images["file_name"].strings().to_pylist(), ids, strict=True)
    samples = {
        "locator": build.texts([file_name or key for file_name, key in names]),
        "id": build.texts(ids),
        "width": build.numbers(sizes[:, 1], sizes[:, 1] > 0),
        "height": build.numbers(sizes[:, 0], sizes[:, 0] > 0),
        "metadata": remaining_keys(images, _KNOWN_KEYS),
    }
    columns = build.objects(SceneGraphImage, samples), build.objects(SceneGraph, graphs)
    origin = Provenance(os.path.abspath(file), tuple(warnings), choices=tuple(choices))
    content = CaseContent(FrozenList(ids), *columns, origin)
    labels: dict[Any, str] = dict(enumerate(predicates))
    labels |= {f"{lists.CLASS_KEY}{number}": label for number, label in enumerate(classes)}
    return case_from_content(stem_of(file) if name is None else name, content, labels)


def _names(*parts: Values) -> list[str]:
    names = [
        name for part in parts for name in lists.ids_of(lists.items_of(part, "a list of names")[0])
    ]
    return list(disambiguate_names(dict(enumerate(names))).values())


def _split_choice(top: Members, file: Path, split: str | None) -> ReaderChoice:
    has_splits = "test_image_ids" in top
    if split is None:
        return ReaderChoice(
            "split", "test" if has_splits else "all", "--split", assumed=not has_splits
        )
    if one_of("test", "train", "all").validate("split", split) != "all" and not has_splits:
        raise ParameterError("split", f"cannot be {split!r}: {file} has no test_image_ids")
    return ReaderChoice("split", split, "--split", assumed=False)


def _test_images(
    top: Members, file: Path, split: str, warnings: list[str], choices: list[ReaderChoice]
) -> tuple[list[str], Members]:
    """Return the ids and entries of the split's images that have a relation."""
    entries = top["data"].elements()[0]
    keys = entries.records("an image")
    ids = lists.ids_of(keys["image_id"])
    wanted = set(ids)
    if split != "all":
        listed_ids = lists.ids_of(lists.items_of(top["test_image_ids"], "a list of ids")[0])
        wanted = {
            ids[row] if row >= 0 else key
            for key, row in zip(listed_ids, positions_of(listed_ids, ids), strict=True)
        }
        wanted = wanted if split == "test" else set(ids) - wanted
    relations, is_test = keys["relations"], np.array([key in wanted for key in ids], np.bool_)
    relations.require(np.isin(relations.kinds, (ARRAY, NULL)) | ~is_test, "a list of triplets")
    rows = np.flatnonzero(is_test & (relations.lengths > 0)).tolist()
    if not rows:
        among = "other images" if split == "train" else "test_image_ids"
        raise InputError(
            f"{file}: no image with a relation is among its {among}, "
            f"{listed(sorted(wanted)) or 'which are empty'}. "
            f"Its images are {listed(ids, 3) or 'none'}"
        )
    if absent := sorted(wanted.difference(ids)):
        warnings.append(
            f"{file}: its data lacks {counted(len(absent), 'test image')}: {listed(absent)}"
        )
    if skipped := int(is_test.sum()) - len(rows):
        left_out = f"{counted(skipped, 'image')} with no relation"
        choices.append(ReaderChoice("left out", left_out, assumed=False))
    ids = [ids[row] for row in rows]
    require_distinct(ids, str(file))
    return ids, lists.images_at(entries, rows, ids)


def _box_fields(annotations: Members) -> dict[str, Column]:
    """Detectron2's `bbox_mode` is 0 for corners, as in PSG, and 1 for a corner and sides."""
    modes = np.nan_to_num(annotations["bbox_mode"].numbers("0 or 1", optional=True))
    annotations["bbox_mode"].require(np.isin(modes, (0, 1)), "0 or 1, for a box in pixels")
    return lists.box_fields(lists.corners_of(annotations["bbox"], modes == 1))


def _instances(
    images: Members,
    ids: Sequence[str],
    classes: Sequence[str],
    sizes: IntGrid,
    folder: StrPath | None,
    workers: int | None,
    warnings: list[str],
) -> tuple[Column, Ints]:
    """Return all instances and each image's offset. With masks, also fill in `sizes`."""
    annotations, box_offsets = lists.items_of(images["annotations"], "a list of boxes")
    boxes = annotations.records("an annotation")
    if folder is None:
        images["annotations"].require(
            np.diff(box_offsets) > 0, "a list of boxes, unless masks are scored (--gt-masks)"
        )
        fields = _box_fields(boxes) | {"label": lists.labels_of(boxes["category_id"], classes)}
        return build.objects(LabeledBoundingBox, fields), box_offsets
    root = as_path(folder)
    entries, offsets = lists.items_of(images["segments_info"], "a list")
    images["segments_info"].require(np.diff(offsets) > 0, "a list of segments")
    segments, files = entries.records("a segment"), images["pan_seg_file_name"]
    files.require(files.kinds == STRING, "the name of a PNG file")
    numbers = lists.whole_numbers(segments["id"], 2**24, "an id")
    names = files.strings().to_pylist()
    is_empty = np.zeros(len(numbers), np.bool_)

    def read(image: int) -> tuple[Any, Any]:
        path = root / names[image].replace("\\", "/")
        # `root` may also be the folder of the files themselves.
        places = map(find_on_disk, (path, root / path.name))
        path = next(filter(os.path.exists, places), path)
        segment_ids = numbers[offsets[image] : offsets[image + 1]]
        try:
            pixels = read_segment_ids(path)
        except InputError as error:
            raise InputError(f"image {ids[image]!r}: {error}") from None
        if sizes[image].all() and pixels.shape != tuple(sizes[image]):
            raise InputError(
                f"image {ids[image]!r}: {path} is {pixels.shape[1]}x{pixels.shape[0]} pixels, but "
                f"the image is {sizes[image, 1]}x{sizes[image, 0]}"
            )
        sizes[image] = pixels.shape
        spans = spans_of_ids(pixels, segment_ids)
        if (spans.starts == spans.stops).all():
            raise InputError(
                f"image {ids[image]!r}: {path} has none of its segments, "
                f"{listed(segment_ids.tolist())}"
            )
        is_empty[offsets[image] : offsets[image + 1]] = spans.starts == spans.stops
        return spans, pixels.shape

    masks = mask_fields(read, offsets, workers)
    if is_empty.any():
        warnings.append(
            f"{root}: its files have no pixel of {counted(int(is_empty.sum()), 'segment')}, which "
            f"nothing can match. The first is {entries.place(int(is_empty.argmax()))}"
        )
    labels = {"label": lists.labels_of(segments["category_id"], classes)}
    if not np.array_equal(offsets, box_offsets) or "bbox" not in boxes:
        return build.objects(LabeledMask, {**masks, **labels}), offsets
    fields = _box_fields(boxes) | labels | {"mask": build.objects(Mask, masks)}
    return build.objects(Instance, fields), offsets
