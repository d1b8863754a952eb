"""Reads one split of a YOLO dataset."""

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
    ImageInfo,
    ImageSizes,
    detection_case,
    image_ids,
    look_up_sizes,
    short_names,
)
from truthset._tasks.detection.reading import ROTATED, Reading, Repeats
from truthset._tasks.detection.yolo.oriented import check_quadrilaterals, mark_oriented
from truthset._tasks.detection.yolo.rows import (
    Rows,
    has_visibilities,
    kinds_of,
    pose_shape,
    read_rows,
    settle_repeats,
)
from truthset._tasks.detection.yolo.splits import locate_split
from truthset._tasks.yolo_description import (
    describe,
)
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, counted, listed, memory_errors


@memory_errors("reading files")
def read_yolo(
    path: StrPath,
    *,
    split: str | None = None,
    name: str | None = None,
    classes: Classes | None = None,
    image_sizes: ImageSizes | None = None,
    polygons: bool = False,
    track_ids: bool | None = None,
    repeats: Repeats | None = None,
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
    polygons
        Declares that rows longer than a box are plain polygons, and not poses or oriented boxes.
    track_ids
        Declares that a row may end in a tracker's id, which is left out.
    repeats
        Whether to `keep` or `drop` exact copies of a row. By default they are dropped, as
        Ultralytics does, with a warning.
    """
    given = Path(os.path.abspath(as_path(path)))
    if not given.exists():
        raise InputError(f"{path}: cannot be read: No such file or directory")
    description = describe(given)
    chosen = locate_split(given, description, split)
    names = read_classes(classes) or description.names
    warnings = [*chosen.warnings, *(() if classes else description.warnings)]
    reading = Reading(given, repeats=repeats, warnings=warnings)
    reading.choose("format", "YOLO", "--truth-format")
    if chosen.name:
        reading.choose("split", repr(chosen.name), "--split", assumed=split is None)
    source = f"from {description.file.name}" if description.file and names else "only numbered"
    is_assumed = not classes and (not names or bool(description.warnings))
    reading.choose("classes", "as given" if classes else source, "--classes", assumed=is_assumed)
    paths = list(chosen.files)
    file_names = short_names(paths)
    infos = look_up_sizes(image_sizes, file_names)
    reading.choose("image sizes", "as given" if any(infos) else "from the images", "--image-sizes")
    missing = (file for file, info in zip(paths, infos, strict=True) if not info)
    if unsized := [file.name for file in missing if not file.exists()]:
        raise InputError(
            f"{path}: YOLO's boxes need each image's size, but {counted(len(unsized), 'image')} in "
            f"{paths[0].parent} cannot be found: {listed(unsized)}. Give the sizes (--image-sizes)"
        )
    samples, images = [], []
    has_ids = all(info and info.id is not None for info in infos)
    files = list(map(read_rows, chosen.files.values()))
    is_declared = polygons or description.task in ("segment", "obb")
    if track_ids:
        files = _without_track_ids(files, None if polygons else description.keypoint_shape)
        reading.choose("last number", "track id, if any", "--track-ids")
    keypoint_shape = None if polygons else description.keypoint_shape
    if not keypoint_shape and not is_declared:
        keypoint_shape = _inferred_keypoint_shape(files)
    if not keypoint_shape:
        files = _without_empty_outlines(files, reading)
    files = settle_repeats(files, reading, "drop")
    for image, image_id, file_name, info, rows in zip(
        paths, image_ids(file_names), file_names, infos, files, strict=True
    ):
        size = _size_of(image, info, is_common=isinstance(image_sizes, tuple | list))
        if names:
            rows.require_classes(names)
        sample = CocoImage(str(image), image_id, file_name, *size)
        if info and info.id is not None and has_ids:
            sample = replace(sample, id=info.id, file_name=info.file_name or file_name)
        samples.append(sample)
        images.append(rows.boxes(size, keypoint_shape, sigmas=description.sigmas))
    kinds = kinds_of(images)
    is_assumed = kinds != "boxes" and not is_declared and not description.keypoint_shape
    if description.task != "obb" or polygons:
        reading.choose("shapes", kinds, "--polygons", assumed=is_assumed)
    else:
        reading.choices.append(replace(ROTATED, option="--polygons"))
    if kinds == "poses" and description.sigmas:
        reading.choose("default sigmas", "from kpt_oks_sigmas", "--sigmas")
    if not polygons and description.task != "segment":
        check_quadrilaterals(files, images, reading)
        images = mark_oriented(images, reading, declared=description.task == "obb")
    if not names:
        highest = max(int(boxes.numbers.max(initial=0)) for boxes in images)
        names = {number: str(number) for number in range(min(highest, 10**5) + 1)}
    folder = stem_of(given if given.is_dir() else given.parent)
    title = "-".join(filter(None, [folder, chosen.name])) if name is None else name
    pairs = list(zip(samples, images, strict=True))
    return detection_case(title, pairs, disambiguate_names(names), reading.provenance())


def _size_of(image: Path, info: ImageInfo | None, *, is_common: bool) -> tuple[int, int]:
    """The size given for an image, but its own in place of one that is common to all."""
    if info and not (is_common and image.exists()):
        return info.size
    try:
        return image_size(image)
    except InputError as error:
        if info:
            return info.size
        raise InputError(f"{error}. YOLO's boxes need its size: give it (--image-sizes)") from None


def _without_track_ids(files: Sequence[Rows], pose: tuple[int, int] | None) -> list[Rows]:
    def has_id(row: list[float]) -> bool:
        is_longer = len(row) in (6, 6 + pose[0] * pose[1]) if pose else len(row) % 2 == 0
        return is_longer and row[-1].is_integer()

    return [
        replace(rows, values=[row[:-1] if has_id(row) else row for row in rows.values])
        for rows in files
    ]


def _without_empty_outlines(files: list[Rows], reading: Reading) -> list[Rows]:
    """Among polygons, leave out the rows that have a class and at most one point."""
    if not any(len(row) > 6 for rows in files for row in rows.values):
        return files
    kept, places = [], []
    for rows in files:
        is_empty = np.isin(list(map(len, rows.values)), (1, 3))
        places += [f"line {rows.lines[at]} of {rows.path.name}" for at in np.flatnonzero(is_empty)]
        kept.append(rows.only(np.flatnonzero(~is_empty).tolist()))
    if places:
        reading.warn(
            f"left out {counted(len(places), 'empty outline')}, with no points or only one, first "
            f"at {places[0]}"
        )
    return kept


def _inferred_keypoint_shape(files: Sequence[Rows]) -> tuple[int, int] | None:
    """Infer a `kpt_shape` from visibility flags. Other rows that look like poses are an error."""
    shapes = [row for rows in files for row in rows.shapes() if len(row) > 4]
    shape = pose_shape(shapes)
    if shape is None:
        return None
    if shape[1] == 3 and has_visibilities(np.reshape([row[4:] for row in shapes], (-1, 3))):
        return shape
    first = next(rows for rows in files if any(len(row) > 4 for row in rows.shapes()))
    raise InputError(
        f"{first.path}: its rows of {len(shapes[0]) + 1} numbers may be poses or polygons, and "
        f"look like poses. Say which in a data.yaml: `kpt_shape: {list(shape)}`, or "
        "`task: segment` (--polygons)"
    )
