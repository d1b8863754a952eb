"""Reads what annotations and results have in common: a box, a mask and keypoints."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset.formats._coco.segmentations import Segmentations, read_segmentations
from truthset.formats._json.kernels import ARRAY, NULL
from truthset.formats._json.values import Members, Values
from truthset_schemas.annotation import Keypoints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.native import Bools, FloatGrid, Floats, IntGrid, Ints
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
        """The columns of an `Instance` that these make up."""
        fields = {
            "top_left": build.pairs(self.corners),
            "bottom_right": build.pairs(self.corners + self.sizes),
            "stated_size": build.pairs(self.sizes),
        }
        parts = {"mask": self.masks, "keypoints": self.poses}
        return fields | {name: part.column for name, part in parts.items() if part}


def in_image_order(records: Members, images: Ints, count: int) -> tuple[Members, Ints, Ints]:
    """Sort records stably by image, dropping those of image -1. Returns their rows and offsets too."""
    rows = np.arange(len(images))
    if len(images) and (images[0] < 0 or (images[1:] < images[:-1]).any()):
        rows = np.argsort(images, kind="stable")[np.count_nonzero(images < 0) :]
        records, images = records.take(rows), images[rows]
    return records, rows, np.searchsorted(images, np.arange(count + 1))


def read_shapes(
    records: Members, image_sizes: IntGrid, offsets: Ints, *, predicted: bool
) -> Shapes:
    """A faulty mask or pose is noted as unreadable, if every row has a box to be scored by."""
    corners, sizes, has_box = _boxes(records["bbox"])
    all_boxed = bool(has_box.all())
    masks, poses, unreadable = None, None, {}
    for name, key in (("mask", "segmentation"), ("keypoints", "keypoints")):
        try:
            if key in records and name == "mask":
                own_sizes = np.repeat(image_sizes, np.diff(offsets), axis=0)
                masks = read_segmentations(records[key], own_sizes, measure=not all_boxed)
            elif key in records:
                poses = _poses(records[key])
        except InputError as error:
            if not all_boxed:
                raise
            unreadable[name] = str(error)

    if not all_boxed:
        boxes, known = np.hstack([corners, sizes]), has_box
        if masks:
            boxes, known = np.where(known[:, None], boxes, masks.boxes), known | masks.present
        if poses:
            around = pose_extents(poses, labelled_only=not predicted)
            boxes, known = np.where(known[:, None], boxes, around), known | poses.present
        records["bbox"].require(known, f"{_BOX}, as there is no segmentation or keypoints either")
        corners, sizes = boxes[:, :2].copy(), boxes[:, 2:].copy()
    return Shapes(corners, sizes, has_box, masks, poses, unreadable)


def pose_extents(poses: Poses, *, labelled_only: bool) -> FloatGrid:
    """The rectangle around each row's keypoints."""
    if not labelled_only:
        return extents(poses.points, poses.offsets)
    labelled = poses.visibility > 0
    return extents(poses.points[labelled], arrays.offsets_of(labelled)[poses.offsets])


def _boxes(values: Values) -> tuple[FloatGrid, FloatGrid, Bools]:
    has_box = values.lengths == 4
    if not has_box.all():
        is_list = (values.kinds == ARRAY) | (values.kinds == NULL)
        values.require(has_box | (is_list & (values.lengths == 0)), _BOX)
    boxes = values.elements()[0].numbers().reshape(-1, 2, 2)
    if not has_box.all():
        stated, boxes = boxes, np.zeros((len(values), 2, 2))
        boxes[has_box] = stated
    # As complex numbers, each (x, y) is copied in one step.
    corners, sizes = (boxes.view(np.complex128)[:, half].copy().view(np.float64) for half in (0, 1))
    if len(sizes) and (sizes.min() < 0 or max(-corners.min(), boxes.max()) > 1e100):
        values.require((sizes >= 0).all(axis=1), f"{_BOX}, with no negative width or height")
        values.require((np.abs(boxes) <= 1e100).all(axis=(1, 2)), f"{_BOX}, in pixels")
    return corners, sizes, has_box


def _poses(values: Values) -> Poses | None:
    is_list = (values.kinds == ARRAY) | (values.kinds == NULL)
    values.require(is_list & (values.lengths % 3 == 0), "a flat list of x, y, visibility triples")
    present = values.lengths > 0
    if not present.any():
        return None
    elements, offsets = values.elements()
    triples, offsets = elements.numbers().reshape(-1, 3), offsets // 3
    points, visibility = triples[:, :2].copy(), triples[:, 2].copy()
    fields = {
        "points": build.lists(build.pairs(points), offsets, present),
        "visibility": build.lists(build.numbers(visibility), offsets, present),
    }
    return Poses(build.objects(Keypoints, fields, present), present, points, visibility, offsets)
