"""Recognises oriented boxes among outlines, which may be rows of four points too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truthset._tasks.detection.angles import upright_around
from truthset._tasks.detection.boxes import Boxes, Quadrilaterals
from truthset._tasks.detection.reading import Reading
from truthset._tasks.detection.yolo.rows import Rows
from truthset_native import Bools, FloatGrid
from truthset_schemas.annotation.rotated import CROSSING, ORIENTED_BOX, area_within, sides_cross
from truthset_schemas.errors import option
from truthset_schemas.frozen import FrozenDict

_Point = Sequence[float]

_MIN_UPRIGHT_SHARE = 0.99  # Of the upright box around it, which an upright quadrilateral fills.
# How far a quadrilateral is from a parallelogram, as a share of its diagonal. Resizing an image
# shears its rectangles, and some datasets' corners were placed one by one.
_EXACT, _ROUGH = 0.02, 0.15


def _corners(outline: Sequence[_Point]) -> Sequence[_Point]:
    """Some tools close an outline by repeating its first point."""
    return outline[:-1] if len(outline) == 5 and outline[0] == outline[-1] else outline


def _four_point_outlines(images: Sequence[Boxes]) -> tuple[Bools, FloatGrid, bool]:
    """Return which objects have four points, those points, and whether all outlines do."""
    lengths, quads = [], [np.zeros((0, 8))]
    for boxes in images:
        if isinstance(boxes.masks, Quadrilaterals):
            lengths += [4] * len(boxes)
            quads.append(boxes.masks.corners)
            continue
        masks = boxes.masks or [None] * len(boxes)
        outlines = [_corners(one.polygons[0]) if one and one.polygons else () for one in masks]
        lengths += map(len, outlines)
        quads += [np.reshape(outline, (1, 8)) for outline in outlines if len(outline) == 4]
    return np.equal(lengths, 4), np.concatenate(quads), set(lengths) <= {0, 4}


def check_quadrilaterals(files: Sequence[Rows], images: Sequence[Boxes], reading: Reading) -> None:
    """If all outlines have four points, report the first that crosses. It is still a mask."""
    is_quad, quads, are_all = _four_point_outlines(images)
    if are_all and (is_crossing := sides_cross(quads.T.copy())).any():
        places = [(rows, row) for rows in files for row in range(len(rows.values))]
        rows, row = places[np.flatnonzero(is_quad)[is_crossing.argmax()]]
        reading.unreadable["rotated box"] = str(rows.error(row, f"has {CROSSING}"))


def mark_oriented(images: Sequence[Boxes], reading: Reading, *, declared: bool) -> list[Boxes]:
    """Mark tilted outlines of four points as oriented boxes, if they are declared or seem to be.

    They can be scored as rotated boxes or as masks. The mark keeps them from being scored upright.
    """
    is_quad, quads, are_all = _four_point_outlines(images)
    if not is_quad.any() or not (declared or are_all):
        return list(images)
    points, areas, around = quads.reshape(-1, 4, 2), area_within(quads.T), upright_around(quads)
    extents = around[:, 2:] - around[:, :2]
    is_tilted = areas < _MIN_UPRIGHT_SHARE * extents.prod(axis=1)
    if not is_tilted.any():
        return list(images)
    gaps = np.linalg.norm(points[:, ::2].sum(axis=1) - points[:, 1::2].sum(axis=1), axis=1)
    skew = np.median(gaps[is_tilted] / np.linalg.norm(extents[is_tilted], axis=1))
    if not declared and skew > _EXACT:
        if skew <= _ROUGH:
            reading.warn(
                "its rows of four points were read as polygons, but may be oriented boxes, whose "
                f"upright extents score too well. If they are polygons, give {option('polygons')}"
            )
        return list(images)
    reading.choose("rows of four points", "oriented boxes", "--polygons", assumed=not declared)
    is_quad[is_quad] = is_tilted
    extras = FrozenDict[str, str](), FrozenDict({ORIENTED_BOX: "corners"})
    marks = iter(is_quad.tolist())
    return [replace(one, extras=[extras[next(marks)] for _ in range(len(one))]) for one in images]
