"""From images of masks to spans, without the transposing that spans' column order would need."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_schemas.columns import arrays
from truthset_schemas.native import Bytes, Ints
from truthset_schemas.pixels.spans import Spans, encode_counts


def _changes(layers: NDArray[Any]) -> tuple[Ints, Ints, NDArray[Any], NDArray[Any]]:
    """The layer and the position of each change down the columns, and the values around it."""
    count, height, width = layers.shape
    flat, each = np.ascontiguousarray(layers).reshape(-1), 8 // layers.itemsize
    above, below = flat[: max(len(flat) - width, 0)], flat[width:]
    whole = (
        len(above) // each * each
    )  # Most of a mask is even, so eight bytes are compared at once.
    words = np.flatnonzero(above[:whole].view(np.uint64) != below[:whole].view(np.uint64))
    ones, others = (side[:whole].view(np.uint64)[words].view(flat.dtype) for side in (above, below))
    differing = np.flatnonzero(ones != others)
    rest = whole + np.flatnonzero(above[whole:] != below[whole:])
    at = np.append(words[differing // each] * each + differing % each, rest)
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
