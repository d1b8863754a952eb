"""Reads a COCO dataset: images, annotations and categories."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from truthset._io.files import StrPath, stem_of
from truthset._io.json.inference import remaining_fields
from truthset._io.json.values import Members
from truthset._tasks.detection.coco.annotations import read_annotations
from truthset._tasks.detection.coco.ids import Id, distinct_labels
from truthset._tasks.detection.coco.repeats import RepeatSearch
from truthset._tasks.detection.coco.rows import Gatherer, Rows, joined
from truthset._tasks.detection.coco.shapes import with_rotations
from truthset._tasks.detection.coco.sources import CocoInput, Source
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset._tasks.detection.reading import Angles, Reading, Repeats
from truthset_native import IntGrid
from truthset_schemas.annotation import Instance
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import counted, memory_errors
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
    """Read a dataset from a file or from memory."""
    reading.choose("format", "COCO", "--truth-format")
    reading.choose("classes", "named by its categories")
    listing, gatherer, ignored = read_annotations(source, reading)
    images, image_ids, category_ids = (
        listing.images,
        listing.image_ids.known,
        listing.categories.known,
    )
    rows = _gathered(gatherer, len(image_ids), reading)
    used = np.flatnonzero(np.bincount(rows.categories))
    labels = distinct_labels(category_ids, listing.names, set(used.tolist()))

    areas = rows.optional["area"]
    if "enclosed" in rows.optional and "mask" not in rows.optional:
        stated, enclosed = (
            arrays.to_numpy(rows.optional[name].array, np.nan) for name in ("area", "enclosed")
        )
        areas = build.numbers(np.where(np.isnan(stated), enclosed, stated))
    if len(rows) and not arrays.to_numpy(areas.array, np.nan).any() and rows.sizes.all():
        reading.warn("every area is 0, so every object counts as small")
    fields = rows.shape_fields() | {
        "label": build.coded_texts(rows.categories, labels),
        "crowd": build.numbers(rows.values > 0),
        "ignore": build.numbers(np.zeros(len(rows), np.bool_)),
        "stated_area": areas,
        "extras": build.records(with_rotations(rows.extras, rows.optional, reading), len(rows)),
    }
    is_lvis = "neg_category_ids" in images
    if ignored and not is_lvis:
        reading.warn(
            f"`ignore` is set on {counted(ignored, 'annotation')}, which has no effect "
            "in COCO's scoring: only `iscrowd` does. The other benchmarks' rules honour it"
        )

    if is_lvis and (entries := listing.category_entries) is not None:
        from truthset._tasks.detection.coco import lvis

        fields["extras"] = lvis.with_frequencies(fields["extras"], entries, rows.categories)
    objects = build.lists(build.objects(Instance, fields), rows.offsets(range(len(image_ids))))
    content = CaseContent(
        FrozenList(map(str, image_ids)),
        _samples(images, image_ids, listing.sizes, image_root),
        lvis.lvis_truths(objects, images, category_ids, labels)
        if is_lvis
        else build.objects(CocoGroundTruth, {"objects": objects}),
        source.provenance(reading.provenance()),
    )
    by_id = dict(zip(category_ids, labels, strict=True))
    return case_from_content(stem_of(source.path) if name is None else name, content, by_id)


def _gathered(gatherer: Gatherer, count: int, reading: Reading) -> Rows:
    """The annotations in the order of their images. Sorting by parts takes less memory."""
    search, pieces = RepeatSearch(gatherer, reading), []
    # Nested keys are in the file's order, which parts would change, and the case's hash with it.
    for part in gatherer.parts(count, whole=gatherer.has_nested_extras):
        rows = gatherer.gather(part).without_columns(reading.unreadable)
        pieces.append(rows.without_rows(search.rows_to_drop(part, rows)))
    search.report()
    rows = joined(pieces)
    if len(pieces) > 1:
        pieces.clear()
        pa.default_memory_pool().release_unused()  # Arrow would keep the room that they took.
    return rows


def _metadata(images: Members) -> Column:
    """An image's other keys, with those of its `metadata` merged in unless they clash."""
    fields = remaining_fields(images, ("id", "file_name", "width", "height"))
    if "metadata" in fields and fields["metadata"].layout.kind == "record":
        inner = fields["metadata"].fields()
        if not inner.keys() & fields.keys():
            del fields["metadata"]
            fields |= inner
    return build.records(fields, len(images))


def _samples(images: Members, ids: Sequence[Id], sizes: IntGrid, root: StrPath | None) -> Column:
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
