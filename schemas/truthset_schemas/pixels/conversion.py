"""Validates and converts the pixels of a single `Mask`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, shown
from truthset_schemas.pixels.kernels import decode_counts
from truthset_schemas.pixels.spans import MAX_SIDE, MaskSet, Spans, encode_counts
from truthset_schemas.plain import as_array

_MAX_PIXELS = 2**31


def check_mask(owner: str, size: tuple[int, int], counts: str | None, polygons: object) -> None:
    """Raise `InputError` unless the fields of a `Mask` are consistent with each other."""
    if not all(0 < side <= MAX_SIDE for side in size):
        raise InputError(
            f"{owner}.size cannot be {size}: it takes a height and a width from 1 to {MAX_SIDE:,}"
        )
    if (counts is None) == (polygons is None):
        raise InputError(f"{owner} takes exactly one of counts and polygons")
    if counts is not None:
        text = np.frombuffer(counts.encode(errors="replace"), np.uint8)
        ends = np.array([0, len(text)])
        no_spans, offsets = np.empty((0, 2), np.int64), np.empty(2, np.int64)
        if decode_counts(text, ends[:1], ends[1:], np.array([size]), no_spans, offsets) >= 0:
            raise InputError(
                f"{owner}.counts cannot be {shown(counts)}: it takes COCO run lengths that "
                f"add up to the {size[0]} x {size[1]} pixels of size"
            )


def spans_of(masks: Sequence[object]) -> Spans:
    """Return the pixels of `Mask` objects."""
    return MaskSet.of(Column.of(masks)).spans(np.arange(len(masks)))


def encode_runs(owner: str, counts: Any) -> str:
    """Return a list of run lengths as COCO's compressed string."""
    runs = as_array(counts)
    if runs.ndim != 1 or runs.dtype.kind not in "iu":
        raise InputError(f"{owner}.counts cannot be {shown(counts)}: it takes text or integers")
    text, _ = encode_counts(runs.astype(np.int64), np.array([0, len(runs)]))
    return text.tobytes().decode()


def encode_array(owner: str, array: Any) -> tuple[tuple[int, int], str]:
    """Return an array's size and its compressed run lengths."""
    pixels = as_array(array)
    if pixels.ndim != 2 or pixels.dtype.kind not in "biuf":
        raise InputError(
            f"{owner}.from_array takes a (height, width) array of booleans, "
            f"not one of shape {pixels.shape} and type {pixels.dtype}"
        )
    is_boolean = pixels.dtype.kind == "b"
    inside = pixels if is_boolean else pixels != 0
    values = pixels[:0] if is_boolean else pixels[inside]
    if len(values) and ((values != values[0]).any() or values[0] % 1):
        raise InputError(
            f"{owner}.from_array takes 0 and one other integer, not "
            f"{shown(np.unique(pixels).tolist())}: compare first, as in array > 0.5 or array == 3"
        )
    runs = np.diff(np.concatenate([[0], _edges(inside), [inside.size]]))
    return (inside.shape[0], inside.shape[1]), encode_runs(owner, runs)


def _edges(inside: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Where runs start, column by column. Sorting them is quicker than transposing the pixels."""
    height, width = inside.shape
    if not inside.size:
        return np.zeros(0, np.int64)
    rows, columns = np.divmod(np.flatnonzero(inside[1:] != inside[:-1]), width)
    tops = np.flatnonzero(inside[0] != np.append(False, inside[-1, :-1]))
    return np.sort(np.concatenate([tops * height, columns * height + rows + 1]))


def decode_array(mask: object, height: int, width: int) -> NDArray[np.bool_]:
    if height * width > _MAX_PIXELS:
        raise InputError(
            f"a mask of {height:,} x {width:,} pixels is too large for an array: the limit is "
            f"{_MAX_PIXELS:,} pixels"
        )
    runs = np.diff(spans_of([mask]).spans.ravel(), prepend=0, append=height * width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T.copy()


def as_points(owner: str, polygons: Any) -> list[Any]:
    """Return outlines as lists of points, from such lists or from flat x, y lists."""
    outlines = []
    for position, polygon in enumerate(polygons):
        points = as_array(getattr(polygon, "points", polygon))
        if points.ndim == 0 or points.size % 2 or points.shape[1:][-1:] not in ((), (2,)):
            raise InputError(
                f"{owner}.polygons[{position}] cannot be {shown(polygon)}: "
                "it takes (x, y) points, or a flat list of x, y, x, y"
            )
        outlines.append(points.reshape(-1, 2).tolist())
    return outlines
