"""Converts mask images to spans, without transposing them to the spans' column-major order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Bytes, Ints, kernel
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.kernels import POSITION_BITS
from truthset_schemas.pixels.spans import Spans, encode_counts, spans_of_edges

_BLOCK = 128


@kernel
def _list_differences(left: Bytes, right: Bytes, indexes: Ints) -> int:
    """Write the indexes where two arrays differ, as many as fit, and return their count."""
    count = 0
    for start in range(0, len(left), _BLOCK):
        left_block, right_block = left[start : start + _BLOCK], right[start : start + _BLOCK]
        if len(left_block) == _BLOCK:  # Most blocks are equal, and this loop is vectorized.
            differs = np.uint8(0)
            for index in range(_BLOCK):
                differs = np.uint8(differs | left_block[index] ^ right_block[index])
            if not differs:
                continue
        for index in range(len(left_block)):
            if left_block[index] != right_block[index]:
                if count < len(indexes):
                    indexes[count] = start + index
                count += 1
    return count


def _differences(left: NDArray[Any], right: NDArray[Any]) -> Ints:
    """Return the indexes where two arrays of the same dtype and length differ."""
    if left.itemsize > 1:
        return np.flatnonzero(left != right)
    indexes, count = np.empty(0, np.int64), 2**16
    while count > len(indexes):
        indexes = np.empty(count, np.int64)
        count = _list_differences(left.view(np.uint8), right.view(np.uint8), indexes)
    return indexes[:count]


def _changes(layers: NDArray[Any]) -> tuple[Ints, Ints, NDArray[Any], NDArray[Any]]:
    """Return each change's layer, column-major position, and values before and after."""
    count, height, width = layers.shape
    flat = np.ascontiguousarray(layers).reshape(-1)
    above, below = flat[: max(len(flat) - width, 0)], flat[width:]
    changed = _differences(above, below)
    rows, columns = np.divmod(changed, width)
    owners, rows = np.divmod(rows, height)
    inside = np.flatnonzero(rows < height - 1)
    # Each column continues from the bottom of the previous one, with zeros beyond both ends.
    padding = np.zeros((count, 1), layers.dtype)
    bottoms, tops = np.hstack([padding, layers[:, -1]]), np.hstack([layers[:, 0], padding])
    wrapped = np.nonzero(bottoms != tops)
    return (
        np.append(owners[inside], wrapped[0]),
        np.append((columns * height + rows + 1)[inside], wrapped[1] * height),
        np.append(above[changed[inside]], bottoms[wrapped]),
        np.append(below[changed[inside]], tops[wrapped]),
    )


def _as_spans(owners: Ints, positions: Ints, count: int) -> Spans:
    return spans_of_edges(np.sort(owners << POSITION_BITS | positions).reshape(-1, 2), count)


def spans_of_layers(layers: NDArray[Any]) -> Spans:
    """Return a mask of the nonzero pixels of each layer of an (N, H, W) array."""
    owners, positions, before, after = _changes(layers if layers.itemsize == 1 else layers != 0)
    is_edge = (before == 0) != (after == 0)
    return _as_spans(owners[is_edge], positions[is_edge], len(layers))


def spans_of_ids(image: NDArray[np.uint32], ids: Ints) -> Spans:
    """Return a mask for each id, of the pixels that equal it."""
    _, positions, *sides = _changes(image[None] + np.uint32(1))
    order, values = np.argsort(ids, kind="stable"), np.concatenate(sides).astype(np.int64) - 1
    first = np.searchsorted(ids[order], values)
    counts = np.searchsorted(ids[order], values, "right") - first
    owners = order[arrays.ranges(first, counts)]
    return _as_spans(owners, np.repeat(np.tile(positions, 2), counts), len(ids))


def as_counts(masks: Spans, pixels: int) -> tuple[Bytes, Ints]:
    """Return COCO's run-length strings, concatenated, and their offsets. Spans must be packed."""
    edges = masks.spans.ravel()
    stops = np.insert(edges, 2 * masks.stops, pixels)
    runs = stops - np.insert(edges, 2 * masks.starts, 0)
    offsets = arrays.offsets_of(2 * (masks.stops - masks.starts) + 1)
    is_dropped = np.zeros(len(runs), np.bool_)  # COCO omits a final run of length 0.
    is_dropped[offsets[1:] - 1] = runs[offsets[1:] - 1] == 0
    dropped = arrays.offsets_of(is_dropped[offsets[1:] - 1])
    text, starts = encode_counts(runs[~is_dropped], offsets - dropped)
    return text.copy(), starts
