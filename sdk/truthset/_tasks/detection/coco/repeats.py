"""Finds the annotations or results that repeat an earlier one exactly."""

from __future__ import annotations

import numpy as np

from truthset._io.json.values import Members
from truthset._tasks.detection.coco.shapes import Shapes
from truthset._tasks.detection.reading import Reading
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays

_MAX_FULLY_SEARCHED = 50_000


def repeats_to_drop(
    records: Members, offsets: Ints, shapes: Shapes, classes: Ints, values: Floats, reading: Reading
) -> Ints:
    """Report repeats among records that are sorted by image, and return the rows to leave out.

    `values` has each record's score, or its crowd flag.
    """
    sizes, corners = np.diff(offsets), shapes.corners
    images = np.flatnonzero(sizes)
    if len(records) > _MAX_FULLY_SEARCHED and not reading.repeats:
        # To keep large files fast, search only the images whose first box seems to recur, as it
        # does where an image was written twice.
        firsts = offsets[images]
        same = np.flatnonzero(values == np.repeat(values[firsts], sizes[images]))
        owners = np.searchsorted(firsts, same, side="right") - 1
        owners = owners[corners[same, 0] == corners[firsts[owners], 0]]
        images = images[np.bincount(owners, minlength=len(images)) > 1]
    rows, owners = arrays.ranges(offsets[images], sizes[images]), np.repeat(images, sizes[images])
    # Repeats have equal sums, and few other rows do.
    sums = owners * np.pi + corners[:, 0][rows] * np.e + corners[:, 1][rows] + values[rows]
    ordered = np.sort(sums)
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return rows[:0]
    is_candidate = np.isin(sums, shared)
    rows, owners = rows[is_candidate], owners[is_candidate]
    keys = np.column_stack([owners, classes[rows], values[rows], corners[rows], shapes.sizes[rows]])
    if shapes.rotations.corners is not None:
        keys = np.hstack([keys, shapes.rotations.corners[rows]])
    parts = [records[key] for key in ("segmentation", "keypoints") if key in records]
    earliest: dict[tuple[object, ...], int] = {}
    repeated = [
        row
        for row, key in zip(rows.tolist(), keys.tolist(), strict=True)
        if earliest.setdefault((*key, *(repr(part.value(row)) for part in parts)), row) != row
    ]
    drops = repeated and reading.drops_repeats(len(repeated), records.owners.place(repeated[0]))
    return np.array(repeated if drops else [], np.int64)


def without_rows(records: Members, offsets: Ints, dropped: Ints) -> tuple[Members, Ints, Ints]:
    """Return the other records, their rows and their offsets."""
    kept = np.delete(np.arange(len(records)), dropped)
    return records.take(kept), kept, np.searchsorted(kept, offsets)
