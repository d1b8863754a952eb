"""The areas and overlaps of boxes, and the interface that matching sees."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.fields import Items, part_name
from truthset_evaluators.matching.candidates import Candidates
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import Pairs, are_many, overlapping
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import BoundingBox, Mask, Polygon, RotatedBox
from truthset_schemas.annotation.rotated import ORIENTED_BOX, ROTATED_BOX
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, option
from truthset_schemas.pixels.spans import (
    MaskSet,
    extents,
    points_of,
)

MeasureAreas = Callable[[], NDArray[Any]]


class Geometry(abc.ABC):
    """The shapes of a batch's objects. Their areas assign them to the area ranges."""

    source_areas: Floats
    target_areas: Floats
    unscorable: Bools | None = None  # Targets that have no shape to compare.
    kept_pairs: Pairs | None = None  # Overlaps that the matches store, for want of a formula.
    has_areas = True  # If not, the areas are all 0, or are volumes.
    pairs_per_job = 200_000  # Bounds the memory that one call of `candidates` takes.

    @abc.abstractmethod
    def candidates(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Candidates:
        """Return the cells' pairs that overlap by `minimum`, given the objects that they index."""

    def comparable_groups(self) -> tuple[Ints, Ints]:
        """Return a group for each source and target. Only shapes in one group can be compared."""
        return np.zeros_like(self.source_areas, int), np.zeros_like(self.target_areas, int)

    def measures(self, *, predicted: bool) -> dict[str, Floats]:
        """Return sizes to slice one side's objects by, in place of their upright boxes' sizes."""
        return {}

    def _set_areas(self, objects: Objects, sources: MeasureAreas, targets: MeasureAreas) -> None:
        """Use each side's stated areas, or else measured ones. A prediction's `area` is unused."""
        self.source_areas = _areas(objects.sources, ("stated_area",), sources)
        self.target_areas = _areas(objects.targets, ("stated_area", "area"), targets)


class ShapeGeometry(Geometry):
    """A geometry in which shapes that are apart have an overlap of 0."""

    @abc.abstractmethod
    def overlaps(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Floats:
        """Return the cells' concatenated overlap matrices. Any below `minimum` may be too low."""

    @abc.abstractmethod
    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        """Return a left, top, right and bottom for each object. Those of overlapping ones meet."""

    def candidates(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Candidates:
        if len(cells.table) > 1 or not are_many(cells.pairs):
            overlaps = self.overlaps(cells, sources, targets, minimum)
            kept = np.flatnonzero(overlaps >= minimum)
            pairs = Pairs(*cells.pairs_at(kept), overlaps[kept])
            return Candidates.of(pairs, len(sources), len(targets))

        def measure(rows: Ints, columns: Ints) -> Floats:
            predicted, rows = np.unique(sources[rows], return_inverse=True)
            true, columns = np.unique(targets[columns], return_inverse=True)
            return self.overlaps(Cells.listed(rows, columns), predicted, true, minimum)

        pairs = overlapping(*self.extents(sources, targets), measure, minimum)
        return Candidates.of(pairs, len(sources), len(targets), floor=0.0)


def _areas(items: Items, names: tuple[str, ...], measure: MeasureAreas) -> Floats:
    stated = [name for name in names if items.attribute(name) is not None]
    if not stated:
        return measure().astype(np.float64, copy=False)
    areas = items.numbers(stated[0], np.nan)
    if np.isnan(areas).any():
        return np.where(np.isnan(areas), _areas(items, tuple(stated[1:]), measure), areas)
    return areas


class BoxSet:
    """The boxes of some objects. An object with only a mask or a polygon gets its bounding box."""

    def __init__(self, items: Items) -> None:
        self.present: Bools = np.zeros(len(items), np.bool_)
        if (boxes := items.part(BoundingBox)) is not None:
            self._read(boxes)
        else:
            self.top_left, self.bottom_right, self.size = np.zeros((3, len(items), 2))
        if not self.present.all() and (polygons := items.part(Polygon)) is not None:
            points, offsets = polygons.fields()["points"].items()
            self._add(np.diff(offsets) > 0, extents(points_of(points), offsets))
        if not self.present.all() and (masks := items.part(Mask)) is not None:
            self._add(masks.fields()["size"].valid(), MaskSet.of(masks).measure()[1])

    def _read(self, boxes: Column) -> None:
        fields = boxes.fields()
        self.present = fields["top_left"].valid()
        self.top_left = points_of(fields["top_left"])
        self.bottom_right = points_of(fields["bottom_right"])
        stated = fields.get("stated_size")
        if stated is not None and stated.valid().all():
            self.size = points_of(stated)
            return
        self.size = self.bottom_right - self.top_left
        if stated is not None:
            self.size = np.where(stated.valid()[:, None], points_of(stated), self.size)

    def _add(self, has_shape: Bools, boxes: FloatGrid) -> None:
        new = (has_shape & ~self.present)[:, None]
        self.top_left = np.where(new, boxes[:, :2], self.top_left)
        self.size = np.where(new, boxes[:, 2:], self.size)
        self.bottom_right = np.where(new, self.top_left + self.size, self.bottom_right)
        self.present = self.present | has_shape

    def areas(self) -> Floats:
        """Return each box's width times its height."""
        return self.size[:, 0] * self.size[:, 1]

    def rows(self, rows: Ints) -> FloatGrid:
        """Return some boxes as rows of left, top, right, bottom and area."""
        corners = self.top_left.take(rows, axis=0), self.bottom_right.take(rows, axis=0)
        size = self.size.take(rows, axis=0)
        return np.column_stack([*corners, size[:, 0] * size[:, 1]])


class BoxGeometry(ShapeGeometry):
    """Overlap is the intersection over union of boxes."""

    def __init__(self, objects: Objects) -> None:
        self._crowd = objects.crowd
        self._sources, self._targets = BoxSet(objects.sources), BoxSet(objects.targets)
        for items, boxes in ((objects.sources, self._sources), (objects.targets, self._targets)):
            if not boxes.present.all():
                raise _no_box(items, int(boxes.present.argmin()))
        _require_upright(objects.targets)
        _require_upright(objects.sources)
        self._set_areas(objects, self._sources.areas, self._targets.areas)

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Floats:
        return cells.box_overlaps(*self.extents(sources, targets), self._crowd[targets])

    def extents(self, sources: Ints, targets: Ints) -> tuple[FloatGrid, FloatGrid]:
        return self._sources.rows(sources), self._targets.rows(targets)


def _no_box(items: Items, row: int) -> InputError:
    wrapped = part_name(items.column.layout, BoundingBox)
    if wrapped is None or items.fields[wrapped][row] is None:
        return InputError(f"{items.place(row)} has no box")
    return InputError(
        f"{items.place(row)} holds its box in the field {wrapped!r}, but other objects in that "
        "list are boxes themselves: give them all one of the two forms"
    )


def attached_rotated_boxes(items: Items) -> Column | None:
    """Return the rotated boxes that readers attach to upright ones."""
    column = items.attribute(ROTATED_BOX)
    return column if column is not None and column.layout.is_of(RotatedBox) else None


def _require_upright(items: Items) -> None:
    """Refuse rotated boxes, unless each is beside an upright box in a type of the user's."""
    rotated, upright = items.part(RotatedBox), items.part(BoundingBox)
    own = None
    if rotated is not None and (upright is None or upright is rotated):
        own = rotated.fields()["points"]
    extras = items.fields["extras"].fields() if "extras" in items.fields else {}
    attached = attached_rotated_boxes(items) if ROTATED_BOX in extras else None
    for column in (own, attached, items.attribute(ORIENTED_BOX)):
        if column is None or not column.valid().any():
            continue
        row = int(column.valid().argmax())
        advice = f". To score it as upright, read it with {option('ignore_rotation')}"
        if column[row] == "corners":
            advice = f". If such rows are plain polygons, read them with {option('polygons')}"
        raise InputError(
            f"{items.place(row)} is an oriented box: as upright ones, two that cross would match. "
            f"Score it with geometry='rotated' (--geometry rotated){advice * (column is not own)}"
        )
