"""Reads `segmentation`: polygons, or run lengths as a list or a string."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset._io.json.kernels import ARRAY, NULL, OBJECT, STRING
from truthset._io.json.values import Values
from truthset_native import Bools, FloatGrid, IntGrid, Ints
from truthset_schemas.annotation import Mask
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.pixels.spans import MAX_SIDE, InvalidCountsError, MaskSet, encode_counts


@dataclass(frozen=True)
class Segmentations:
    """A mask for each row that is `present`. `areas` and `boxes` are empty unless measured."""

    column: Column
    present: Bools
    areas: Ints
    boxes: FloatGrid


def read_segmentations(
    values: Values, image_sizes: IntGrid, *, measure: bool
) -> Segmentations | None:
    """Read and check the masks, if there are any. `image_sizes` has each row's (height, width)."""
    kinds = values.kinds
    encoded = kinds == OBJECT
    values.require(
        encoded | (kinds == ARRAY) | (kinds == NULL), "a list of polygons, or an RLE object"
    )
    polygons, has_polygon = _polygons(values)
    present = encoded | has_polygon
    if not present.any():
        return None
    sized = (image_sizes > 0) & (image_sizes <= MAX_SIDE)
    values.require(
        ~has_polygon | (sized[:, 0] & sized[:, 1]),
        "on an image that states its width and height, which filling a polygon needs",
    )
    members = values.members()
    sizes = _sizes(members["size"], encoded)
    if not encoded.all():
        sizes, stated = image_sizes.copy(), sizes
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
