"""Holds one image's objects as arrays, and builds COCO's columns from many images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._tasks.detection.angles import rotated_boxes
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoInference
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import Instance, Mask, ScoredInstance
from truthset_schemas.annotation.rotated import ROTATED_BOX, area_within
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column, LazySequence
from truthset_schemas.frozen import FrozenDict


class Quadrilaterals(LazySequence[Mask]):
    """One image's masks, from rows of x1, y1, ..., y4. Making each as an object would be slow."""

    def __init__(self, height: int, width: int, corners: FloatGrid) -> None:
        self.size, self.corners = (height, width), corners

    def __len__(self) -> int:
        return len(self.corners)

    def _create(self, positions: Ints) -> list[Mask]:
        outlines = self.corners[positions].reshape(-1, 1, 4, 2).tolist()
        return [Mask(self.size, polygons=polygons) for polygons in outlines]


def _mask_column(parts: Sequence[Quadrilaterals]) -> Column:
    corners = np.concatenate([part.corners for part in parts])
    sizes = np.repeat([part.size for part in parts], list(map(len, parts)), axis=0)
    each, unset = np.arange(len(corners) + 1), build.numbers(np.zeros(len(corners), np.bool_))
    polygons = build.lists(build.lists(build.pairs(corners.reshape(-1, 2)), 4 * each), each)
    # The same fields as a column of `Mask` objects has, so that a test case's hash is the same.
    fields = {"size": build.pairs(sizes.astype(np.int64)), "crowd": unset, "ignore": unset}
    counts = build.texts([None] * len(corners))
    return build.objects(Mask, fields | {"counts": counts, "polygons": polygons})


@dataclass(frozen=True)
class Boxes:
    """One image's objects. `corners` is (left, top, right, bottom), and `numbers` the classes.

    `rotated` has x1, y1, ..., y4 for each object, if all of them are rotated boxes.
    """

    corners: FloatGrid
    numbers: Ints
    scores: Floats | None = None
    crowd: Bools | None = None
    ignore: Bools | None = None
    areas: Floats | None = None
    masks: Sequence[Any] | None = None
    keypoints: Sequence[Any] | None = None
    extras: Sequence[Mapping[str, Any]] | None = None
    rotated: FloatGrid | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def part(self, start: int, stop: int) -> Boxes:
        """Select consecutive objects."""
        parts = {name: part for name, part in vars(self).items() if part is not None}
        return Boxes(**{name: part[start:stop] for name, part in parts.items()})

    @classmethod
    def none(cls) -> Boxes:
        """An image with no objects."""
        return cls(np.zeros((0, 4)), np.zeros(0, np.int64))


def as_column(images: Sequence[Boxes], names: Mapping[Any, str], *, predicted: bool) -> Column:
    """Build a column of `CocoInference` or `CocoGroundTruth`. Unnamed classes use their number."""

    def joined(name: str, default: Any) -> Any:
        parts = (getattr(boxes, name) for boxes in images)
        filled = [
            np.full(len(boxes), default) if part is None else part
            for boxes, part in zip(images, parts, strict=True)
        ]
        return np.concatenate([np.full(0, default), *filled])

    corners = np.concatenate([np.zeros((0, 4)), *(boxes.corners for boxes in images)])
    numbers, codes = np.unique(joined("numbers", 0), return_inverse=True)
    labels = [names.get(number, str(number)) for number in numbers.tolist()]
    distinct = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    fields = {
        "top_left": build.pairs(corners[:, :2]),
        "bottom_right": build.pairs(corners[:, 2:]),
        "label": build.coded_texts(
            np.array([distinct[label] for label in labels], np.int64)[codes], list(distinct)
        ),
    }
    if predicted:
        fields["score"] = build.numbers(joined("scores", 1.0))
    else:
        fields |= {name: build.numbers(joined(name, False)) for name in ("crowd", "ignore")}
    if not predicted or any(boxes.areas is not None for boxes in images):
        fields["stated_area"] = build.numbers(joined("areas", np.nan))
    masks = [boxes.masks for boxes in images if len(boxes)]
    quads = [part for part in masks if isinstance(part, Quadrilaterals)]
    if quads and len(quads) == len(masks):
        fields["mask"] = _mask_column(quads)
    for name, part, default in (
        ("mask", "masks", None),
        ("keypoints", "keypoints", None),
        ("extras", "extras", FrozenDict()),
    ):
        if name not in fields and any(
            item for boxes in images for item in getattr(boxes, part) or ()
        ):
            parts = (getattr(boxes, part) or [default] * len(boxes) for boxes in images)
            fields[name] = Column.of([item for items in parts for item in items])
    if rotated := [boxes.rotated for boxes in images if boxes.rotated is not None]:
        points = np.concatenate(rotated)
        column = rotated_boxes(points, np.ones(len(points), np.bool_))
        fields["extras"] = build.records({ROTATED_BOX: column}, len(points))
        fields["stated_area"] = build.numbers(area_within(points.T))
    objects = build.objects(ScoredInstance if predicted else Instance, fields)
    lists = build.lists(objects, arrays.offsets_of(list(map(len, images))))
    return build.objects(CocoInference if predicted else CocoGroundTruth, {"objects": lists})
