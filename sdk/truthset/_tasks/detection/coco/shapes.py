"""Reads what annotations and results have in common: a box, a mask and keypoints."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from truthset._io.json.kernels import ARRAY, NULL
from truthset._io.json.values import Members, Values
from truthset._io.limits import MAX_COORDINATE
from truthset._tasks.detection.coco.segmentations import Segmentations, read_segmentations
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.annotation import Keypoints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import extents

KEYS = ("image_id", "category_id", "bbox", "segmentation", "keypoints")
_BOX = "[x, y, width, height]"


@dataclass(frozen=True)
class Poses:
    """Keypoints for each row that is `present`."""

    column: Column
    present: Bools
    points: FloatGrid
    visibility: Floats
    offsets: Ints


@dataclass(frozen=True)
class Shapes:
    """Every row has a box: its own if `has_box`, and else the one around its mask or keypoints."""

    corners: FloatGrid
    sizes: FloatGrid
    has_box: Bools
    masks: Segmentations | None
    poses: Poses | None
    unreadable: dict[str, str]

    def fields(self) -> dict[str, Column]:
        """Return these shapes as fields of an `Instance`."""
        fields = {
            "top_left": build.pairs(self.corners),
            "bottom_right": build.pairs(self.corners + self.sizes),
            "stated_size": build.pairs(self.sizes),
        }
        parts = {"mask": self.masks, "keypoints": self.poses}
        return fields | {name: part.column for name, part in parts.items() if part}


def in_image_order(records: Members, images: Ints, count: int) -> tuple[Members, Ints, Ints]:
    """Sort records stably by image, without those of image -1. Returns rows and offsets too."""
    rows = np.arange(len(images))
    if len(images) and (images[0] < 0 or (images[1:] < images[:-1]).any()):
        rows = np.argsort(images, kind="stable")[np.count_nonzero(images < 0) :]
        records, images = records.take(rows), images[rows]
    return records, rows, np.searchsorted(images, np.arange(count + 1))


def read_shapes(
    records: Members, image_sizes: IntGrid, offsets: Ints, *, predicted: bool
) -> Shapes:
    """Read the shapes. If every row has a box, a bad mask or pose is only marked unreadable."""
    corners, sizes, has_box = _boxes(records["bbox"])
    all_boxed = bool(has_box.all())
    masks, poses, unreadable = None, None, {}
    for name, key in (("mask", "segmentation"), ("keypoints", "keypoints")):
        try:
            if key in records and name == "mask":
                own_sizes = np.repeat(image_sizes, np.diff(offsets), axis=0)
                masks = read_segmentations(records[key], own_sizes, measure=not all_boxed)
            elif key in records:
                poses = _poses(records[key], predicted)
        except InputError as error:
            if not all_boxed:
                raise
            unreadable[name] = str(error)

    if not all_boxed:
        boxes, known = np.hstack([corners, sizes]), has_box
        if masks:
            boxes, known = np.where(known[:, None], boxes, masks.boxes), known | masks.present
        if poses:
            pose_boxes = pose_extents(poses, labelled_only=not predicted)
            boxes, known = np.where(known[:, None], boxes, pose_boxes), known | poses.present
        if predicted and masks:  # A predicted mask may be empty.
            known = known | (records["segmentation"].kinds == ARRAY)
        records["bbox"].require(known, f"{_BOX}, as there is no segmentation or keypoints either")
        corners, sizes = boxes[:, :2].copy(), boxes[:, 2:].copy()
    return Shapes(corners, sizes, has_box, masks, poses, unreadable)


def pose_extents(poses: Poses, *, labelled_only: bool) -> FloatGrid:
    """The rectangle around each row's keypoints."""
    return extents(poses.points, poses.offsets, poses.visibility > 0 if labelled_only else None)


def _boxes(values: Values) -> tuple[FloatGrid, FloatGrid, Bools]:
    has_box = values.lengths == 4
    if not has_box.all():
        is_list = (values.kinds == ARRAY) | (values.kinds == NULL)
        values.require(has_box | (is_list & (values.lengths == 0)), _BOX)
    corners, sizes, _ = values.number_rows(2, 2)
    if not has_box.all():
        stated = corners, sizes
        corners, sizes = np.zeros((2, len(values), 2))
        corners[has_box], sizes[has_box] = stated
    if len(sizes) and sizes.min() < 0:
        values.require((sizes.min(axis=1) >= 0), f"{_BOX}, with no negative width or height")
    if len(sizes) and max(-corners.min(), corners.max(), sizes.max()) > MAX_COORDINATE:
        values.require(
            np.abs(np.hstack([corners, sizes])).max(axis=1) <= MAX_COORDINATE, f"{_BOX}, in pixels"
        )
    return corners, sizes, has_box


def _unused(triples: FloatGrid, predicted: bool) -> NDArray[np.bool_]:
    """Mask of values that are never scored: predicted visibility, and unlabelled x and y."""
    if predicted:
        return np.tile([False, False, True], (len(triples), 1))
    return np.outer(triples[:, 2] == 0, [True, True, False])


def _poses(values: Values, predicted: bool) -> Poses | None:
    is_list = (values.kinds == ARRAY) | (values.kinds == NULL)
    values.require(is_list & (values.lengths % 3 == 0), "a flat list of x, y, visibility triples")
    present = values.lengths > 0
    if not present.any():
        return None
    points, thirds, offsets = values.number_rows(
        2, 1, may_be_null=lambda rows: _unused(rows, predicted)
    )
    visibility = thirds.ravel()
    fields = {
        "points": build.lists(build.pairs(points), offsets, present),
        "visibility": build.lists(build.numbers(visibility), offsets, present),
    }
    return Poses(build.objects(Keypoints, fields, present), present, points, visibility, offsets)
