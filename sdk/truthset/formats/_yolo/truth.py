"""Reads a YOLO detection dataset."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from truthset._images import image_size
from truthset.formats._class_lists import Classes, read_classes, told_apart
from truthset.formats._coco.types import CocoGroundTruth, CocoImage
from truthset.formats._files import StrPath, checked_path, stem_of
from truthset.formats._image_sets import ImageSizes, detection_case, ids_of, look_up, short_names
from truthset.formats._yolo.description import describe
from truthset.formats._yolo.layout import find_split
from truthset.formats._yolo.rows import read_rows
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
    """Read one split of a YOLO dataset into the types that COCO files give.

    Parameters
    ----------
    path
        A `data.yaml`, an `obj.data`, a list of images, or a folder.
    split
        By default, the first of `val`, `test` and `train` that is there.
    classes
        The name of each class number, in place of the dataset's own.
    image_sizes
        For images that are not here: one `(width, height)`, a dict of them by file name, a table
        with those columns, or a COCO file, whose image ids are then used too.
    """
    given = Path(os.path.abspath(checked_path(path)))
    if not given.exists():
        raise InputError(f"{path}: cannot be read: No such file or directory")
    description = describe(given)
    found = find_split(given, description, split)
    names = read_classes(classes) or description.names
    paths = list(found.files)
    file_names = short_names(paths)
    known = look_up(image_sizes, file_names)
    if isinstance(image_sizes, tuple | list):  # One size for all yields to an image's own.
        known = [None if one.exists() else size for one, size in zip(paths, known, strict=True)]
    if unsized := [
        one.name
        for one, stated in zip(paths, known, strict=True)
        if not stated and not one.exists()
    ]:
        raise InputError(
            f"{path}: YOLO's boxes need each image's size, but {counted(len(unsized), 'image')} in "
            f"{paths[0].parent} cannot be found: {listed(unsized)}. Give the sizes (--image-sizes)"
        )
    images = []
    has_ids = all(stated and stated.id is not None for stated in known)
    for image, own_id, file_name, stated in zip(
        paths, ids_of(file_names), file_names, known, strict=True
    ):
        size = stated.size if stated else image_size(image)
        rows = read_rows(found.files[image])
        if names:
            rows.require_classes(names)
        sample = CocoImage(str(image), own_id, file_name, *size)
        if stated and stated.id is not None and has_ids:
            sample = replace(sample, id=stated.id, file_name=stated.file_name or file_name)
        images.append((sample, rows.boxes(size, description.keypoint_shape)))
    if not names:
        highest = max(int(boxes.numbers.max(initial=0)) for _, boxes in images)
        names = {number: str(number) for number in range(min(highest, 10**5) + 1)}
    folder = stem_of(given if given.is_dir() else given.parent)
    title = "-".join(filter(None, [folder, found.name])) if name is None else name
    return detection_case(
        title,
        images,
        told_apart(names),
        Provenance(str(given), (*found.warnings, *(() if classes else description.warnings))),
    )
