"""The areas and overlaps of rotated boxes and of 3D boxes."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet, ShapeGeometry, attached_rotated_boxes
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.prisms import Prisms
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox3D, Mask, Polygon, RotatedBox
from truthset_schemas.annotation.rotated import CROSSING, ORIENTED_BOX, sides_cross
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, option
from truthset_schemas.pixels.spans import points_of

_NOT_FOUR_CORNERS = (
    "an outline that is not four corners, so it is no rotated box. Score masks, or give "
    "DetectionEvaluator affinity=iou for any polygons"
)


class _PrismGeometry(ShapeGeometry):
    _sources: Prisms
    _targets: Prisms
    _crowd: Bools

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Floats:
        predicted, true = self._sources.take(sources), self._targets.take(targets)
        return predicted.overlaps(true, cells, self._crowd[targets])

    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        return self._sources.take(sources).extents(), self._targets.take(targets).extents()


class RotatedGeometry(_PrismGeometry):
    """Overlap is the intersection over union of quadrilaterals."""

    def __init__(self, objects: Objects) -> None:
        self._crowd = objects.crowd
        sides = (objects.targets, [objects.targets]), (objects.sources, objects.all_sources)
        self._targets, self._sources = true, predicted = [
            Prisms.flat(_checked_corners(items, whole, objects.warnings)) for items, whole in sides
        ]
        self._set_areas(objects, lambda: predicted.sizes, lambda: true.sizes)

    def measures(self, *, predicted: bool) -> dict[str, Floats]:
        corners = (self._sources if predicted else self._targets).corners.reshape(-1, 4, 2)
        # The lines between the midpoints of opposite sides.
        first, second = (
            (corners[:, at] + corners[:, at + 1] - corners[:, at + 2] - corners[:, at - 1]) / 2
            for at in (0, 1)
        )
        is_longer = np.hypot(*first.T) >= np.hypot(*second.T)
        along, across = np.where(is_longer[:, None], [first, second], [second, first])
        length, width = np.hypot(*along.T), np.hypot(*across.T)
        return {
            "length": length,
            "width": width,
            "aspect_ratio": length / np.where(width > 0, width, np.nan),
            "degrees": np.degrees(np.arctan2(along[:, 1], along[:, 0])).round(9) % 180,
        }


def _refuse(items: Items, rows: Bools, problem: str) -> None:
    if rows.any():
        raise InputError(f"{items.place(int(rows.argmax()))} has {problem}")


def _checked_corners(items: Items, whole: Iterable[Items] | None, warnings: list[str]) -> FloatGrid:
    """Return the corners, and warn if one side of the `whole` batch has only upright boxes."""
    corners, is_upright = _corners(items)
    others = (is_upright if part is items else _corners(part)[1] for part in whole or () if part)
    if next(others, False) and all(others):
        warnings.append(
            f"{items.file or f'{items.owner}.{items.path}'} has only upright boxes. If they have "
            "angles, these were not read"
        )
    return corners


def _corners(items: Items) -> tuple[FloatGrid, bool]:
    """Return each object's rotated box, polygon or upright box, and whether all are the last."""
    corners, missing = np.zeros((len(items), 8)), np.ones(len(items), np.bool_)
    for column in (attached_rotated_boxes(items), items.part(RotatedBox), items.part(Polygon)):
        if column is None or not missing.any():
            continue
        points, offsets = column.fields()["points"].items()
        if column.layout.is_of(RotatedBox) and missing.all() and len(points) == 4 * len(items):
            return points_of(points).reshape(-1, 8), False
        present = missing & (np.diff(offsets) > 0)
        corners[present] = _quadrilaterals(items, present, points, offsets[:-1], np.diff(offsets))
        missing &= ~present
    if not missing.any():
        return corners, False

    if (marks := items.attribute(ORIENTED_BOX)) is not None:
        has_angle = missing & np.array([mark == "angle" for mark in marks])
        _refuse(items, has_angle, f"an angle in unknown units: read it with {option('angles')}")
    boxes = BoxSet(items)
    _refuse(items, missing & ~boxes.present, "no box")
    if (masks := items.part(Mask)) is not None:
        present = missing & masks.fields()["size"].valid() & boxes.size.any(axis=1)
        if present.any():
            corners[present] = _mask_outlines(items, present, masks)
            missing &= ~present
    upright = np.hstack([boxes.top_left[missing], boxes.bottom_right[missing]])
    corners[missing] = upright[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    return corners, bool(missing.all())


def _mask_outlines(items: Items, present: Bools, masks: Column) -> FloatGrid:
    """YOLO's rows of four points, and COCO's, are masks of one polygon."""
    polygons = masks.fields().get("polygons")
    if polygons is None or polygons.layout.kind != "list":
        raise InputError(f"{items.place(int(present.argmax()))} has {_NOT_FOUR_CORNERS}")
    outlines, parts = polygons.items()
    _refuse(items, present & (np.diff(parts) != 1), _NOT_FOUR_CORNERS)
    points, offsets = outlines.items()
    starts = offsets[parts]
    return _quadrilaterals(items, present, points, starts[:-1], np.diff(starts))


def _quadrilaterals(
    items: Items, present: Bools, points: Column, starts: Ints, lengths: Ints
) -> FloatGrid:
    """Check and return the outlines that are `present`. One may repeat its first point last."""
    if not present.any():
        return np.zeros((0, 8))
    xy, is_quad = points_of(points), lengths == 4
    closed = np.flatnonzero(lengths == 5)
    is_quad[closed] = (xy[starts[closed]] == xy[starts[closed] + 4]).all(axis=1)
    _refuse(items, present & ~is_quad, _NOT_FOUR_CORNERS)
    corners: FloatGrid = xy[starts[present, None] + np.arange(4)].reshape(-1, 8)
    crossing = present.copy()
    crossing[present] = sides_cross(corners.T)
    _refuse(items, crossing, CROSSING)
    return corners


class CuboidGeometry(_PrismGeometry):
    """Overlap is the intersection over union of volumes, which area ranges apply to as well."""

    has_areas = False

    def __init__(self, objects: Objects) -> None:
        self._crowd, self._objects = objects.crowd, objects
        self._targets, self._sources = (
            Prisms.cuboids(*_cuboids(items), items.place)
            for items in (objects.targets, objects.sources)
        )
        # The range `all` ends at 1e10, which a van in cubic millimetres exceeds.
        self.source_areas = self._sources.sizes.clip(0, 1e10)
        self.target_areas = self._targets.sizes.clip(0, 1e10)

    def measures(self, *, predicted: bool) -> dict[str, Floats]:
        centers, sizes, _ = _cuboids(self._objects.sources if predicted else self._objects.targets)
        sides = dict(zip(("length", "width", "height"), sizes.T.copy(), strict=True))
        return sides | {"volume": sizes.prod(axis=1), "distance": np.hypot(*centers.T[:2])}


def _cuboids(items: Items) -> tuple[FloatGrid, FloatGrid, FloatGrid]:
    """Return the centres, the dimensions and the rotations."""
    column = items.part(BoundingBox3D)
    fields = {} if column is None else column.fields()
    present = fields["center"].valid() if fields else np.zeros(len(items), np.bool_)
    _refuse(items, ~present, "no 3D box. For 2D ones, give geometry='box' (--geometry box)")
    centers, sizes, angles = (
        arrays.to_numpy(fields[name].items()[0].array).reshape(-1, 3)
        if len(items)
        else np.zeros((0, 3))
        for name in ("center", "dimensions", "rotations")
    )
    return centers, sizes, angles
