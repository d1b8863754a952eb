"""The areas and overlaps of boxes and masks, and the interface that matching sees."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.ranking import run_offsets
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, FloatGrid, Floats, IntGrid, Ints
from truthset_schemas.annotation import BoundingBox, Mask, Polygon, RotatedBox
from truthset_schemas.annotation.rotated import ORIENTED_BOX, ROTATED_BOX
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, option
from truthset_schemas.pixels.spans import (
    MAX_SIDE,
    MaskSet,
    Outlines,
    Spans,
    extents,
    image_sizes,
    points_of,
)

MeasureAreas = Callable[[], NDArray[Any]]
_MASKS_AT_ONCE = 2000


class Pairs(NamedTuple):
    """Pairs of a source and a target. Each source's pairs are adjacent, and sorted by target."""

    sources: Ints
    targets: Ints
    overlaps: Floats

    def where(self, mask: Bools) -> Pairs:
        """Return the pairs where a mask is true."""
        return Pairs(self.sources[mask], self.targets[mask], self.overlaps[mask])

    @staticmethod
    def join(parts: list[Pairs]) -> Pairs:
        """Concatenate any number of parts."""
        empty = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        return Pairs(*map(np.concatenate, zip(empty, *parts, strict=True)))


class Geometry(abc.ABC):
    """The shapes of a batch's objects. Their areas assign them to the area ranges."""

    source_areas: Floats
    target_areas: Floats
    unscorable: Bools | None = None  # Targets that have no shape to compare.
    kept_pairs: Pairs | None = None  # Overlaps that the matches store, for want of a formula.
    has_areas = True  # If not, the areas are all 0, or are volumes.
    pairs_per_job = 200_000  # Bounds the memory that one call of `overlaps` takes.

    @abc.abstractmethod
    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        """Return the cells' concatenated overlap matrices, given the objects that they index."""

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


class BoxGeometry(Geometry):
    """Overlap is the intersection over union of boxes."""

    def __init__(self, objects: Objects) -> None:
        self._crowd = objects.crowd
        self._sources, self._targets = BoxSet(objects.sources), BoxSet(objects.targets)
        for items, boxes in ((objects.sources, self._sources), (objects.targets, self._targets)):
            if not boxes.present.all():
                raise InputError(f"{items.place(int(boxes.present.argmin()))} has no box")
        _require_upright(objects.targets)
        _require_upright(objects.sources)
        self._set_areas(objects, self._sources.areas, self._targets.areas)

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        predicted, true = self._sources.rows(sources), self._targets.rows(targets)
        return cells.box_overlaps(predicted, true, self._crowd[targets])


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


class _Masks:
    """The masks of the sources or the targets, with polygons to fill for objects that have none."""

    def __init__(self, items: Items) -> None:
        self.items = items
        column = items.part(Mask)
        self.masks = None if column is None else MaskSet.of(column)
        self.sizes = np.zeros((len(items), 2), np.int64) if self.masks is None else self.masks.sizes
        self.has_mask: Bools = self.sizes[:, 0] > 0
        self.missing = ~self.has_mask
        self._outlines: list[Outlines] = []
        if (polygons := items.part(Polygon)) is not None:
            points, offsets = polygons.fields()["points"].items()
            present = self.missing & (np.diff(offsets) > 0)
            kept = np.repeat(present, np.diff(offsets))
            self._add(present, points_of(points)[kept], np.diff(offsets)[present])

    def _add(self, present: Bools, points: Floats, lengths: Ints) -> None:
        offsets = arrays.offsets_of(lengths)
        self._outlines.append(Outlines(points, offsets, arrays.offsets_of(present)))
        self.missing = self.missing & ~present

    def add_rectangles(self) -> int:
        """Use the box of each object that has no mask. Return the number of such objects."""
        boxes = BoxSet(self.items)
        present = self.missing & boxes.present
        corners = np.hstack([boxes.top_left[present], boxes.bottom_right[present]])
        points = corners.take([0, 1, 0, 3, 2, 3, 2, 1], axis=1).reshape(-1, 2)
        self._add(present, points, np.full(len(corners), 4))
        return len(corners)

    def spans(self, rows: Ints, canvases: IntGrid) -> Spans:
        """Return the pixels of some objects. `canvases` has each sample's (height, width)."""
        sizes = canvases[self.items.samples[rows]]
        layers = [] if self.masks is None else [self.masks.spans(rows)]
        layers += [outlines.fill(rows, sizes) for outlines in self._outlines]
        spans = layers.pop()
        for layer in layers:
            spans = spans.filled_from(layer)
        return spans

    def areas(self, canvases: IntGrid) -> Ints:
        """Return each object's number of pixels."""
        rows = np.arange(len(self.items))
        parts = (rows[start : start + _MASKS_AT_ONCE] for start in rows[::_MASKS_AT_ONCE])
        return np.concatenate([rows[:0], *(self.spans(part, canvases).areas() for part in parts)])


class MaskGeometry(Geometry):
    """Overlap is the intersection over union of pixels."""

    pairs_per_job = 2000

    def __init__(self, objects: Objects, samples: Column) -> None:
        self._crowd = objects.crowd
        sources = self._sources = _Masks(objects.sources)
        targets = self._targets = _Masks(objects.targets)
        boxes = sources.add_rectangles() if sources.missing.any() else 0
        for side in (targets, sources):
            if side.missing.any():
                raise InputError(
                    f"{side.items.place(int(side.missing.argmax()))} has no mask: its segmentation "
                    f"is absent or empty ({counted(int(side.missing.sum()), 'object')} in all). "
                    "Give it one, or score boxes"
                )
        if boxes:
            objects.warnings.append(
                f"the box stands in for the missing mask of {counted(boxes, 'prediction')}"
            )
        self._canvases = canvases = self._find_canvases(samples)
        self._set_areas(objects, lambda: sources.areas(canvases), lambda: targets.areas(canvases))

    def _find_canvases(self, samples: Column) -> IntGrid:
        """Return each sample's size: its masks', else its `height` and `width`, else unlimited."""
        stated = image_sizes(samples)
        canvases = np.where((stated > 0) & (stated < MAX_SIDE), stated, MAX_SIDE)
        for side in (self._sources, self._targets):
            rows = np.flatnonzero(side.has_mask)
            firsts = rows[run_offsets(side.items.samples[rows])[:-1]]
            canvases[side.items.samples[firsts]] = side.sizes[firsts]
        for side in (self._targets, self._sources):
            expected = canvases.take(side.items.samples, axis=0)
            differs = side.sizes != expected
            mismatched = side.has_mask & (differs[:, 0] | differs[:, 1])
            if mismatched.any():
                row = int(mismatched.argmax())
                raise InputError(
                    f"{side.items.place(row)} has a mask of size {side.sizes[row].tolist()}, but "
                    f"another mask of that sample has {expected[row].tolist()}. Sizes are "
                    "[height, width]: resize masks to the image's"
                )
        return canvases

    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        predicted = self._sources.spans(sources, self._canvases)
        true = self._targets.spans(targets, self._canvases)
        return cells.mask_overlaps(predicted, true, self._crowd[targets])
