"""Reads what annotations and results have in common: a box, a mask and keypoints."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from truthset._io.json.kernels import ARRAY, NULL, OBJECT, STRING
from truthset._io.json.values import Members, Values
from truthset._io.limits import MAX_COORDINATE
from truthset._tasks.detection.coco.rotations import Rotations
from truthset._tasks.detection.reading import Reading
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.annotation.rotated import ROTATED_BOX
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import (
    MAX_SIDE,
    InvalidCountsError,
    MaskSet,
    encode_counts,
    extents,
)

KEYS = ("image_id", "category_id", "bbox", "segmentation", "keypoints")
SHAPE_COLUMNS = ("mask", "keypoints", "rotated")
_BOX = "[x, y, width, height]"


@dataclass(frozen=True)
class Segmentations:
    """A mask for each row that is `present`. `areas` and `boxes` are empty unless measured."""

    column: Column
    present: Bools
    areas: Ints
    boxes: FloatGrid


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
    """Every row has a box: its own if `has_box`, and else the one around its mask or keypoints.

    A predicted mask may be empty. `error_without_masks` is due if no other row has one either.
    """

    corners: FloatGrid
    sizes: FloatGrid
    has_box: Bools
    masks: Segmentations | None
    poses: Poses | None
    rotations: Rotations
    has_polygons: bool
    error_without_masks: InputError | None

    def columns(self) -> dict[str, Column]:
        """Return those of `SHAPE_COLUMNS` that any row has."""
        masks, poses = (part.column if part else None for part in (self.masks, self.poses))
        found = zip(SHAPE_COLUMNS, (masks, poses, self.rotations.column()), strict=True)
        return {name: column for name, column in found if column is not None}


def read_shapes(
    records: Members,
    image_sizes: IntGrid,
    images: Ints,
    reading: Reading,
    *,
    predicted: bool,
    measure: bool = False,
) -> Shapes:
    """Read the shapes. `images` has each record's row of `image_sizes`.

    Masks are measured if some row has no box, or with `measure`. Otherwise a bad mask or pose is
    only marked unreadable.
    """
    rotations = Rotations(records, reading)
    corners, sizes, has_box = _boxes(rotations.read_boxes(records["bbox"]))
    has_box = rotations.complete(corners, sizes, has_box)
    all_boxed = bool(has_box.all())
    measure, masks, poses, error = measure or not all_boxed, None, None, None
    for name, key in (("mask", "segmentation"), ("keypoints", "keypoints")):
        try:
            if key in records and name == "mask":
                masks = _segmentations(records[key], image_sizes, images, measure=measure)
            elif key in records:
                poses = _poses(records[key], predicted)
        except InputError as problem:
            if measure:
                raise
            reading.unreadable[name] = str(problem)

    if not all_boxed:
        boxes, known = np.hstack([corners, sizes]), has_box
        if masks:
            boxes, known = np.where(known[:, None], boxes, masks.boxes), known | masks.present
        if poses:
            pose_boxes = pose_extents(poses, labelled_only=not predicted)
            boxes, known = np.where(known[:, None], boxes, pose_boxes), known | poses.present
        wanted = f"{_BOX}, as there is no segmentation or keypoints either"
        is_empty = predicted & (records["segmentation"].kinds == ARRAY)
        records["bbox"].require(known | is_empty, wanted)
        error = None if known.all() else records["bbox"].error(int(known.argmin()), wanted)
        corners, sizes = boxes[:, :2].copy(), boxes[:, 2:].copy()
    has_polygons = bool(masks and records["segmentation"].lengths.any())
    return Shapes(corners, sizes, has_box, masks, poses, rotations, has_polygons, error)


def stated_areas(records: Members) -> Floats:
    """Each record's `area`, or NaN."""
    values, wanted = records["area"], "an area in square pixels"
    areas = values.numbers(wanted, optional=True)
    values.require(~(areas < 0), wanted)
    return areas


def with_rotations(
    extras: dict[str, Column], shapes: dict[str, Column], reading: Reading
) -> dict[str, Column]:
    """Add any rotated boxes to the extras, unless they are to be ignored."""
    is_kept = "rotated" in shapes and not reading.ignore_rotation
    return extras | {ROTATED_BOX: shapes["rotated"]} if is_kept else extras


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
        largest = np.abs(np.hstack([corners, sizes])).max(axis=1)
        values.require(largest <= MAX_COORDINATE, f"{_BOX}, in pixels")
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


def _segmentations(
    values: Values, image_sizes: IntGrid, images: Ints, *, measure: bool
) -> Segmentations | None:
    """Read and check the masks, if there are any. `image_sizes` has heights and widths."""
    kinds = values.kinds
    encoded = kinds == OBJECT
    is_list = (kinds == ARRAY) | (kinds == NULL)
    values.require(encoded | is_list, "a list of polygons, or an RLE object")
    polygons, has_polygon = _polygons(values)
    present = encoded | has_polygon
    if not present.any():
        return None
    is_sized = ((image_sizes > 0) & (image_sizes <= MAX_SIDE)).all(axis=1)
    values.require(
        ~has_polygon | is_sized[images],
        "on an image that states its width and height, which filling a polygon needs",
    )
    members = values.members()
    sizes = _sizes(members["size"], encoded)
    if not encoded.all():
        sizes, stated = image_sizes[images], sizes
        sizes[encoded] = stated
    counts = _counts(members["counts"], encoded)
    fields = {"size": build.pairs(sizes, present), "counts": counts, "polygons": polygons}
    column = build.objects(Mask, fields, present)
    try:
        if measure:
            return Segmentations(column, present, *MaskSet.of(column).measure())
        if encoded.any():
            MaskSet.of(column).check()
    except InvalidCountsError as error:
        height, width = sizes[error.args[0]]
        expected = f"COCO run lengths that add up to the {height} x {width} pixels of its size"
        raise members["counts"].error(error.args[0], expected) from None
    return Segmentations(column, present, np.zeros(0, np.int64), np.zeros((0, 4)))


def _polygons(values: Values) -> tuple[Column, Bools]:
    """Each row's polygons, and whether it has any. That takes a part with at least two points."""
    tape = values.tape
    filled = values.lengths > 0
    firsts = Values(tape, (values.nodes + 1) * filled, values.place)
    flat = filled & (firsts.kinds != ARRAY)  # One outline, without the list around it.
    parts, offsets = values.only(filled & ~flat).elements()
    if flat.any():
        nested = parts
        offsets = arrays.offsets_of(np.diff(offsets) + flat)
        owners = arrays.owners_of(offsets)
        nodes = values.nodes[owners]
        nodes[~flat[owners]] = nested.nodes
        parts = Values(
            tape, nodes, lambda row: f"{values.place(owners[row])}[{row - offsets[owners[row]]}]"
        )
    parts.require((parts.kinds == ARRAY) & (parts.lengths % 2 == 0), "a flat list of x, y pairs")

    has_polygon = np.diff(arrays.offsets_of(parts.lengths >= 4)[offsets]) > 0
    kept = np.flatnonzero(np.repeat(has_polygon, np.diff(offsets)))
    points, _, part_offsets = parts.take(kept).number_rows(2, 0)
    outlines = build.lists(build.pairs(points), part_offsets)
    return build.lists(outlines, np.searchsorted(kept, offsets), has_polygon), has_polygon


def _sizes(values: Values, encoded: Bools) -> IntGrid:
    expected = f"[height, width], each from 1 to {MAX_SIDE:,}"
    values.require(~encoded | (values.lengths == 2), expected)
    sizes = values.number_rows(2, 0)[0]
    whole = np.clip(sizes, 1, MAX_SIDE).astype(np.int64)
    valid = whole == sizes
    values.take(np.flatnonzero(encoded)).require(valid[:, 0] & valid[:, 1], expected)
    return whole


def _counts(values: Values, encoded: Bools) -> Column:
    """The run lengths as strings, compressing those that are lists."""
    listed = values.kinds == ARRAY
    values.require(~encoded | listed | (values.kinds == STRING), "run lengths, as text or a list")
    strings = values.strings()
    if listed.any():
        import pyarrow.compute

        elements, offsets = values.elements()
        runs = elements.numbers()
        elements.require((runs >= 0) & (runs < 2**53) & (runs % 1 == 0), "a run length")
        compressed = arrays.bytes_to_arrow(*encode_counts(runs.astype(np.int64), offsets), listed)
        strings = pyarrow.compute.coalesce(strings, compressed)
    return Column(strings, build.TEXT)
