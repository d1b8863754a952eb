"""Reads a YOLO detection dataset."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.images import image_size
from truthset._tasks.class_lists import Classes, disambiguate_names, read_classes
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset._tasks.detection.image_sets import (
    ImageSizes,
    detection_case,
    image_ids,
    look_up_sizes,
    short_names,
)
from truthset._tasks.detection.yolo.description import Description, describe
from truthset._tasks.detection.yolo.layout import locate_split
from truthset._tasks.detection.yolo.poses import has_visibilities, pose_shape
from truthset._tasks.detection.yolo.rows import Rows, read_rows
from truthset_schemas.cases import Provenance, TestCase
from truthset_schemas.errors import InputError, counted, listed


def read_yolo(
    path: StrPath,
    *,
    split: str | None = None,
    name: str | None = None,
    classes: Classes | None = None,
    image_sizes: ImageSizes | None = None,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Read one split of a YOLO dataset into the same types as `read_coco`.

    Returns a `TestCase` with a sample for each image, sorted by id, with its boxes in pixels.
    Raises `InputError` if the split is absent, a label file is malformed, or an image's size is
    unknown.

    Parameters
    ----------
    path
        A `data.yaml`, an `obj.data`, a list of images, or a folder.
    split
        By default, the first of `val`, `test` and `train` that is there.
    classes
        The name of each class number, in place of the dataset's own.
    image_sizes
        For missing images: one `(width, height)`, a dict of them by file name, a table
        with those columns, or a COCO file, whose image ids are then used too.
    """
    given = Path(os.path.abspath(as_path(path)))
    if not given.exists():
        raise InputError(f"{path}: cannot be read: No such file or directory")
    description = describe(given)
    chosen = locate_split(given, description, split)
    names = read_classes(classes) or description.names
    paths = list(chosen.files)
    file_names = short_names(paths)
    infos = look_up_sizes(image_sizes, file_names)
    if isinstance(image_sizes, tuple | list):  # An image's own size overrides a common one.
        infos = [None if file.exists() else size for file, size in zip(paths, infos, strict=True)]
    if unsized := [
        file.name for file, info in zip(paths, infos, strict=True) if not info and not file.exists()
    ]:
        raise InputError(
            f"{path}: YOLO's boxes need each image's size, but {counted(len(unsized), 'image')} in "
            f"{paths[0].parent} cannot be found: {listed(unsized)}. Give the sizes (--image-sizes)"
        )
    images = []
    has_ids = all(info and info.id is not None for info in infos)
    files = list(map(read_rows, chosen.files.values()))
    keypoint_shape = _keypoint_shape(files, description)
    for image, image_id, file_name, info, rows in zip(
        paths, image_ids(file_names), file_names, infos, files, strict=True
    ):
        size = info.size if info else image_size(image)
        if names:
            rows.require_classes(names)
        sample = CocoImage(str(image), image_id, file_name, *size)
        if info and info.id is not None and has_ids:
            sample = replace(sample, id=info.id, file_name=info.file_name or file_name)
        images.append((sample, rows.boxes(size, keypoint_shape)))
    if not names:
        highest = max(int(boxes.numbers.max(initial=0)) for _, boxes in images)
        names = {number: str(number) for number in range(min(highest, 10**5) + 1)}
    folder = stem_of(given if given.is_dir() else given.parent)
    title = "-".join(filter(None, [folder, chosen.name])) if name is None else name
    return detection_case(
        title,
        images,
        disambiguate_names(names),
        Provenance(str(given), (*chosen.warnings, *(() if classes else description.warnings))),
    )


def _keypoint_shape(files: Sequence[Rows], description: Description) -> tuple[int, int] | None:
    """The stated `kpt_shape`, or one inferred from visibility flags. Other poses are an error."""
    if description.keypoint_shape or description.has_polygons:
        return description.keypoint_shape
    shapes = [row for rows in files for row in rows.shapes() if len(row) > 4]
    shape = pose_shape(shapes)
    if shape is None:
        return None
    if shape[1] == 3 and has_visibilities(np.reshape([row[4:] for row in shapes], (-1, 3))):
        return shape
    first = next(rows for rows in files if any(len(row) > 4 for row in rows.shapes()))
    raise InputError(
        f"{first.path}: its rows of {len(shapes[0]) + 1} numbers may be poses or polygons, and "
        f"look like poses. Say which in a data.yaml: `kpt_shape: {list(shape)}`, or `task: segment`"
    )
