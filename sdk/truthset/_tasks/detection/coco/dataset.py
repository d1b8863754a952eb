"""Reads a COCO dataset: images, annotations and categories."""

from __future__ import annotations

import os

import numpy as np

from truthset._io.files import StrPath
from truthset._io.json.inference import remaining_keys
from truthset._io.json.kernels import ARRAY, FALSE, NULL, OBJECT, TRUE
from truthset._io.json.values import Members, Values
from truthset._tasks.detection.coco import shapes
from truthset._tasks.detection.coco.ids import (
    Id,
    distinct_labels,
    positions_of,
    read_categories,
    read_ids,
    read_images,
)
from truthset._tasks.detection.coco.repeats import repeats_to_drop, without_rows
from truthset._tasks.detection.coco.sources import CocoInput, Source
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset._tasks.detection.reading import Angles, Reading, Repeats
from truthset_native import Bools, IntGrid, Ints
from truthset_schemas.annotation import Instance
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, memory_errors
from truthset_schemas.frozen import FrozenList
from truthset_schemas.plain import INT_LIMIT


@memory_errors("reading files")
def read_coco(
    path: CocoInput,
    *,
    name: str | None = None,
    image_root: StrPath | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Read a COCO dataset file, which may be gzipped, into a test case ordered by image id.

    Returns a `TestCase` with a sample for each image. Its `labels` has the class names by category
    id. Raises `InputError` if the file cannot be read or is not a COCO dataset. The message gives
    the place.

    Parameters
    ----------
    path
        The file, or its contents as a dict, or pycocotools' `COCO` object.
    name
        The case's name. By default, the file's, or `dataset`.
    image_root
        The folder that each image's `file_name` is joined to, to make its `locator`.
    repeats
        Whether to `keep` or `drop` exact copies of an annotation. By default they are kept, with a
        warning.
    ignore_rotation
        Whether boxes that have a `rotation` may be scored as if they had none.
    angles
        What the angles of rotated boxes are: `radians` or `degrees`, clockwise, or the same with
        `-ccw` for counterclockwise. `auto` takes the usual units of each key that has some. Without
        it, a rotated box that is beside a `bbox` is not read.

    Examples
    --------
    >>> dataset = {
    ...     "images": [{"id": 7, "file_name": "yard.jpg"}],
    ...     "annotations": [{"image_id": 7, "category_id": 1, "bbox": [10, 10, 40, 30]}],
    ...     "categories": [{"id": 1, "name": "crate"}],
    ... }
    >>> image, truth = read_coco(dataset)[0]
    >>> image.file_name, truth.objects[0].label
    ('yard.jpg', 'crate')
    """
    source = Source.of(path, "dataset")
    reading = Reading(source.path, None, repeats, ignore_rotation, angles=angles)
    return read_dataset(source, reading, name, image_root)


def read_dataset(
    source: Source, reading: Reading, name: str | None, image_root: StrPath | None = None
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Read a parsed dataset."""
    path, roots, warnings = source.path, source.roots, reading.warnings
    expected = "a COCO dataset: an object with images, annotations and categories"
    if len(roots) != 1 or roots.kinds[0] != OBJECT:
        raise InputError(
            f"{path}: the ground truth should be {expected}, but this is not one. "
            "If these are predictions, give the ground truth first"
        )
    dataset = roots.members()
    warnings += roots.tape.warnings
    reading.choose("format", "COCO", "--truth-format")
    reading.choose("classes", "named by its categories")
    images, image_ids = read_images(list_in(dataset, "images"), warnings)
    category_ids, names = read_categories(list_in(dataset, "categories"), warnings)
    annotations = source.placed(list_in(dataset, "annotations")).records("an annotation")

    image_rows = _listed_rows(annotations["image_id"], image_ids, "images", warnings)
    categories = _listed_rows(annotations["category_id"], category_ids, "categories", warnings)
    image_rows = np.where(categories < 0, -1, image_rows)
    annotations, rows, offsets = shapes.in_image_order(annotations, image_rows, len(image_ids))
    labels = distinct_labels(category_ids, names, set(categories[rows].tolist()))

    sizes = np.stack([_side(images["height"]), _side(images["width"])], axis=1)
    geometry = shapes.read_shapes(annotations, sizes, offsets, reading, predicted=False)
    crowd = _flags(annotations["iscrowd"])
    dropped = repeats_to_drop(
        annotations, offsets, geometry, categories[rows], crowd.astype(float), reading
    )
    if len(dropped):
        annotations, kept, offsets = without_rows(annotations, offsets, dropped)
        rows, crowd = rows[kept], crowd[kept]
        geometry = shapes.read_shapes(annotations, sizes, offsets, reading, predicted=False)
    areas = annotations["area"].numbers("an area in square pixels", optional=True)
    annotations["area"].require(~(areas < 0), "an area in square pixels")
    if not geometry.masks and (enclosed := geometry.rotations.areas()) is not None:
        areas = np.where(np.isnan(areas), enclosed, areas)
    fields = geometry.fields() | {
        "label": build.coded_texts(categories[rows], labels),
        "crowd": build.numbers(crowd),
        "ignore": build.numbers(np.zeros(len(rows), np.bool_)),
        "stated_area": build.numbers(areas),
        "extras": _annotation_extras(annotations, geometry),
    }
    if len(areas) and not areas.any() and geometry.sizes.all():
        warnings.append(f"{path}: every area is 0, so every object counts as small")
    # pycocotools' own evaluation leaves `ignore` and `_ignore` on the annotations in memory.
    ignore = annotations["ignore"].only(~crowd & (annotations["_ignore"].kinds == NULL))
    marked = np.count_nonzero((ignore.floats()[0] > 0) | (ignore.kinds == TRUE))
    is_lvis = "neg_category_ids" in images
    if marked and not is_lvis:
        warnings.append(
            f"{path}: `ignore` is set on {counted(int(marked), 'annotation')}, which has no effect "
            "in COCO's scoring: only `iscrowd` does. The other benchmarks' rules honour it"
        )

    if is_lvis:
        from truthset._tasks.detection.coco import lvis

        entries = list_in(dataset, "categories")
        fields["extras"] = lvis.with_frequencies(fields["extras"], entries, categories[rows])
    objects = build.lists(build.objects(Instance, fields), offsets)
    content = CaseContent(
        FrozenList(map(str, image_ids)),
        _samples(images, image_ids, sizes, image_root),
        lvis.lvis_truths(objects, images, category_ids, labels)
        if is_lvis
        else build.objects(CocoGroundTruth, {"objects": objects}),
        source.provenance(reading.provenance(geometry.unreadable)),
    )
    by_id = dict(zip(category_ids, labels, strict=True))
    return case_from_content(source.name if name is None else name, content, by_id)


def list_in(dataset: Members, key: str) -> Values:
    """The elements of one of a dataset's lists."""
    values = dataset[key]
    values.require(values.kinds == ARRAY, f"a list: a COCO dataset needs its {key}")
    return values.elements()[0]


def _listed_rows(values: Values, known: list[Id], key: str, warnings: list[str]) -> Ints:
    """The position of each annotation's image or category, or -1 if the dataset omits it."""
    codes, ids = read_ids(values)
    positions = positions_of(ids, known)
    rows = positions[codes]
    if len(rows) and (rows < 0).all():
        raise values.error(0, f"the id of one of the {key}: {listed(known) or 'there are none'}")
    if (rows < 0).any():
        unknown = [ids[code] for code in np.flatnonzero(positions < 0)]
        warnings.append(
            f"{values.tape.path}: left out {counted(int((rows < 0).sum()), 'annotation')}, because "
            f"`{key}` does not list {listed(unknown)} "
            f"(the first is {values.place(int(rows.argmin()))})"
        )
    return rows


def _side(values: Values) -> Ints:
    """Each image's width or height, or 0 where it is not given."""
    stated = values.only(~values.is_blank())
    sides = np.nan_to_num(stated.numbers("a number of pixels", optional=True))
    values.require(np.abs(sides) < 2**31, "a number of pixels")
    return np.maximum(sides, 0).astype(np.int64)


def _annotation_extras(annotations: Members, geometry: shapes.Shapes) -> Column:
    known = *shapes.KEYS, *geometry.rotations.keys, "area", "iscrowd"
    extras = remaining_keys(annotations, known).fields()
    if "num_keypoints" in extras and extras["num_keypoints"].layout.kind != "int":
        counts = annotations["num_keypoints"].numbers("a number of keypoints", optional=True)
        extras["num_keypoints"] = build.numbers(counts)  # Scoring reads it, so it cannot stay text.
    return build.records(extras | geometry.rotations.extras(), len(annotations))


def _metadata(images: Members) -> Column:
    """An image's other keys, with those of its `metadata` merged in unless they clash."""
    fields = remaining_keys(images, ("id", "file_name", "width", "height")).fields()
    if "metadata" in fields and fields["metadata"].layout.kind == "record":
        inner = fields["metadata"].fields()
        if not inner.keys() & fields.keys():
            del fields["metadata"]
            fields |= inner
    return build.records(fields, len(images))


def _flags(values: Values) -> Bools:
    kinds = values.kinds
    numbers = values.only(~np.isin(kinds, (NULL, FALSE, TRUE))).numbers("0 or 1", optional=True)
    values.require(np.isnan(numbers) | (numbers == 0) | (numbers == 1), "0 or 1")
    flags: Bools = (kinds == TRUE) | (numbers == 1)
    return flags


def _samples(images: Members, ids: list[Id], sizes: IntGrid, root: StrPath | None) -> Column:
    file_names = images["file_name"].strings().to_pylist()
    file_names = [name or str(image_id) for name, image_id in zip(file_names, ids, strict=True)]
    locators = file_names
    if root is not None:
        locators = [os.path.join(root, name.replace("\\", "/")) for name in file_names]
    if all(isinstance(image_id, int) and abs(image_id) < INT_LIMIT for image_id in ids):
        id_column = build.numbers(np.array(ids, np.int64))
    else:
        id_column = build.texts(list(map(str, ids)))
    fields = {
        "locator": build.texts(locators),
        "id": id_column,
        "file_name": build.texts(file_names),
        "width": build.numbers(sizes[:, 1], sizes[:, 1] > 0),
        "height": build.numbers(sizes[:, 0], sizes[:, 0] > 0),
        "metadata": _metadata(images),
    }
    return build.objects(CocoImage, fields)
