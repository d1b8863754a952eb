"""From images of masks to spans, without the transposing that spans' column order would need."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Bytes, Ints, kernel
from truthset_schemas.columns import arrays
from truthset_schemas.pixels.spans import Spans, encode_counts

_BLOCK = 128


@kernel
def _list_differences(one: Bytes, other: Bytes, places: Ints) -> int:
    """Note where they differ, while there is room, and return how often they do."""
    count = 0
    for start in range(0, len(one), _BLOCK):
        ours, theirs = one[start : start + _BLOCK], other[start : start + _BLOCK]
        if len(ours) == _BLOCK:  # Most of a mask is even, and this loop is vectorized.
            mixed = np.uint8(0)
            for at in range(_BLOCK):
                mixed = np.uint8(mixed | ours[at] ^ theirs[at])
            if not mixed:
                continue
        for at in range(len(ours)):
            if ours[at] != theirs[at]:
                if count < len(places):
                    places[count] = start + at
                count += 1
    return count


def _differences(one: NDArray[Any], other: NDArray[Any]) -> Ints:
    """Where two arrays of the same type and length differ."""
    if one.itemsize > 1:
        return np.flatnonzero(one != other)
    places, count = np.empty(0, np.int64), 2**16
    while count > len(places):
        places = np.empty(count, np.int64)
        count = _list_differences(one.view(np.uint8), other.view(np.uint8), places)
    return places[:count]


def _changes(layers: NDArray[Any]) -> tuple[Ints, Ints, NDArray[Any], NDArray[Any]]:
    """The layer and the position of each change down the columns, and the values around it."""
    count, height, width = layers.shape
    flat = np.ascontiguousarray(layers).reshape(-1)
    above, below = flat[: max(len(flat) - width, 0)], flat[width:]
    at = _differences(above, below)
    rows, columns = np.divmod(at, width)
    owners, rows = np.divmod(rows, height)
    inside = np.flatnonzero(rows < height - 1)
    # Each column goes on from the foot of the one before, and nothing lies beyond either end.
    nothing = np.zeros((count, 1), layers.dtype)
    feet, heads = np.hstack([nothing, layers[:, -1]]), np.hstack([layers[:, 0], nothing])
    wrapped = np.nonzero(feet != heads)
    return (
        np.append(owners[inside], wrapped[0]),
        np.append((columns * height + rows + 1)[inside], wrapped[1] * height),
        np.append(above[at[inside]], feet[wrapped]),
        np.append(below[at[inside]], heads[wrapped]),
    )


def _as_spans(owners: Ints, positions: Ints, count: int) -> Spans:
    edges = np.sort(owners << 40 | positions).reshape(-1, 2)
    offsets = np.searchsorted(edges[:, 0], np.arange(count + 1) << 40)
    return Spans(edges & (2**40 - 1), offsets[:-1], offsets[1:])


def spans_of_layers(layers: NDArray[Any]) -> Spans:
    """A mask for each layer of an (N, H, W) array, of the pixels that are not 0."""
    owners, positions, before, after = _changes(layers if layers.itemsize == 1 else layers != 0)
    switches = (before == 0) != (after == 0)
    return _as_spans(owners[switches], positions[switches], len(layers))


def spans_of_ids(image: NDArray[np.uint32], ids: Ints) -> Spans:
    """A mask for each id, of the pixels that equal it."""
    _, positions, *sides = _changes(image[None] + np.uint32(1))
    order, values = np.argsort(ids, kind="stable"), np.concatenate(sides).astype(np.int64) - 1
    first = np.searchsorted(ids[order], values)
    counts = np.searchsorted(ids[order], values, "right") - first
    owners = order[arrays.ranges(first, counts)]
    return _as_spans(owners, np.repeat(np.tile(positions, 2), counts), len(ids))


def as_counts(masks: Spans, pixels: int) -> tuple[Bytes, Ints]:
    """COCO's run lengths of masks that lie end to end, and where each one's text starts."""
    edges = masks.spans.ravel()
    stops = np.insert(edges, 2 * masks.stops, pixels)
    runs = stops - np.insert(edges, 2 * masks.starts, 0)
    offsets = arrays.offsets_of(2 * (masks.stops - masks.starts) + 1)
    is_spare = np.zeros(len(runs), np.bool_)  # A mask that has the last pixel has no run after it.
    is_spare[offsets[1:] - 1] = runs[offsets[1:] - 1] == 0
    spare = arrays.offsets_of(is_spare[offsets[1:] - 1])
    text, starts = encode_counts(runs[~is_spare], offsets - spare)
    return text.copy(), starts
