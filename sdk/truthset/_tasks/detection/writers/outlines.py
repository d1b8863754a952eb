"""Turns a mask into the single polygon that a YOLO row holds, with the same pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from truthset_native import FloatGrid
from truthset_schemas.annotation import Mask
from truthset_schemas.pixels.conversion import spans_of

_SUBPIXELS = 5  # COCO rounds a polygon's points to fifths of a pixel.


def outline_of(mask: Mask) -> FloatGrid:
    """Return the points as fractions of the image's size. An empty mask's all coincide."""
    parts = [part for part in mask.polygons or () if len(part) > 2]
    points = _joined(parts) if parts else None
    # Where joined parts overlap they cancel, so their pixels are traced instead.
    if points is None or (len(parts) > 1 and not _has_pixels_of(mask, points)):
        rings = _traced(mask)
        points = _joined(rings) if rings else np.zeros((3, 2))
    return _as_fractions(points, mask.size[::-1])


def _joined(rings: Sequence[Any]) -> FloatGrid:
    """Link closed rings by lines that are drawn there and back, and so cover no pixel."""
    first, *others = (np.array(ring, np.float64) for ring in rings)
    path, starts = [first], [first[:1]]
    for ring in others:
        nearest = np.abs(ring - starts[-1]).sum(axis=1).argmin()
        path += [starts[-1], np.roll(ring, -nearest, axis=0)]
        starts.append(path[-1][:1])
    return np.concatenate([*path, *starts[:0:-1]])


def _has_pixels_of(mask: Mask, points: FloatGrid) -> bool:
    return np.array_equal(Mask(mask.size, polygons=[points.tolist()]).to_array(), mask.to_array())


def _traced(mask: Mask) -> list[FloatGrid]:
    """The rings around a mask's pixels and around its holes."""
    import shapely

    height, strips = mask.size[0], []
    for start, stop in spans_of([mask]).spans.tolist():
        for x in range(start // height, (stop - 1) // height + 1):
            strips.append((x, max(start - x * height, 0), x + 1, min(stop - x * height, height)))
    if not strips:
        return []
    region = shapely.union_all(shapely.box(*np.transpose(strips)))
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(region, 0)))
    return [shapely.get_coordinates(ring)[:-1] for ring in rings]


def _as_fractions(points: FloatGrid, size: tuple[int, int]) -> FloatGrid:
    """Divide, and correct the last bit where it would move a point to another fifth of a pixel."""

    def rounded(pixels: FloatGrid) -> Any:
        return np.trunc(_SUBPIXELS * pixels + 0.5)

    fractions: FloatGrid = points / size
    shift = rounded(points) - rounded(fractions * size)
    np.nextafter(fractions, fractions + shift, out=fractions)
    return fractions
