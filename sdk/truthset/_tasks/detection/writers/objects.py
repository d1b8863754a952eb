"""Gathers the objects of any type into the few parts that COCO and YOLO files have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.fields import Items, part_name
from truthset_schemas.annotation import BoundingBox, Keypoints, Mask, Polygon
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError

NO_LABEL = "object"
_READ_BY_SCORING = ("label", "crowd", "ignore", "stated_area", "stated_size", "area", "extras")


@dataclass(frozen=True)
class WrittenObject:
    """One annotation or prediction.

    `box` is x, y, width and height. Unless `has_box`, it encloses the mask or the keypoints.
    """

    place: Callable[[], str]
    label: str
    box: list[float]
    has_box: bool
    stated_area: float | None
    score: float
    crowd: bool
    ignore: bool
    mask: Mask | None
    pose: Keypoints | None
    extras: dict[str, Any]

    @property
    def box_area(self) -> float:
        return self.box[2] * self.box[3]

    def triples(self) -> list[tuple[float, float, float]]:
        """Each keypoint's x, y and visibility."""
        points = self.pose.points if self.pose else []
        flags = (self.pose and self.pose.visibility) or [2.0] * len(points)
        return [
            (x, y, int(flag) if flag.is_integer() else flag)
            for (x, y), flag in zip(points, flags, strict=True)
        ]


def objects_of(
    items: Items, size_of: Callable[[int], tuple[int, int]], *, predicted: bool
) -> list[list[WrittenObject]]:
    """Return each sample's objects. `size_of` gives a sample's (width, height)."""
    codes, names = items.labels()
    if (codes < 0).any() and (codes >= 0).any():
        raise InputError(f"{items.place(int(codes.argmin()))} has no label, but other objects do")
    labels = [[*names, NO_LABEL][code] for code in codes.tolist()]
    scores = items.numbers("score", np.nan) if predicted else np.ones(len(items))
    if np.isnan(scores).any():
        raise InputError(f"{items.place(int(np.isnan(scores).argmax()))} has no score")
    areas = items.numbers("stated_area", np.nan)
    if not predicted:
        areas = np.where(np.isnan(areas), items.numbers("area", np.nan), areas)
    boxes, own_boxes = BoxSet(items), items.part(BoundingBox)
    has_box = [False] * len(items)
    if own_boxes is not None:
        has_box = own_boxes.fields()["top_left"].valid().tolist()
    rectangles = np.hstack([boxes.top_left, boxes.size]).tolist()
    masks, polygons, poses = (_parts(items, cls) for cls in (Mask, Polygon, Keypoints))
    crowd, ignore = (items.numbers(name, False).tolist() for name in ("crowd", "ignore"))
    extras = _extras(items, predicted)

    samples: list[list[WrittenObject]] = [[] for _ in items.sample_ids]
    for row, sample in enumerate(items.samples.tolist()):
        mask, pose = masks[row], poses[row]
        if mask is None and polygons[row] is not None:
            mask = Mask(size_of(sample)[::-1], polygons=[polygons[row].points])
        if not boxes.present[row]:
            if pose is None:
                raise InputError(f"{items.place(row)} has no box, mask or keypoints")
            rectangles[row] = _box_around(pose, predicted)
        samples[sample].append(
            WrittenObject(
                partial(items.place, row),
                labels[row],
                rectangles[row],
                has_box[row],
                None if np.isnan(areas[row]) else float(areas[row]),
                float(scores[row]),
                crowd[row],
                ignore[row],
                mask,
                pose,
                extras[row],
            )
        )
    return samples


def _parts(items: Items, cls: type) -> Sequence[Any]:
    column = items.part(cls)
    if column is None or not column.valid().any():
        return [None] * len(items)
    return [part if isinstance(part, cls) else None for part in column]


def _box_around(pose: Keypoints, predicted: bool) -> list[float]:
    """As scoring finds it: a prediction's around all points, and a label's around labelled ones."""
    points = np.reshape(pose.points, (-1, 2))
    if pose.visibility is not None and not predicted:
        points = points[np.array(pose.visibility) > 0]
    if not len(points):
        return [0.0] * 4
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def _extras(items: Items, predicted: bool) -> list[dict[str, Any]]:
    """Each object's extras, and those of its fields that scoring does not read."""
    read = {*_READ_BY_SCORING, "score"} if predicted else set(_READ_BY_SCORING)
    shapes: set[str | None] = set()
    for cls in (BoundingBox, Mask, Polygon, Keypoints):
        is_own = items.part(cls) is items.column
        shapes |= set(field_types(cls)) if is_own else {part_name(items.column.layout, cls)}
    extras: list[dict[str, Any]] = [{} for _ in range(len(items))]
    for holder in (*items.wrapped(), items.column):
        fields = holder.fields()
        if holder is not items.column:  # Of a wrapped annotation, only its extras are not geometry.
            fields = {"extras": fields["extras"]} if "extras" in fields else {}
        for name, column in fields.items():
            if name == "extras":
                for kept, values in zip(extras, column, strict=True):
                    kept.update({key: values[key] for key in values or () if key not in read})
            elif name not in read | shapes:
                for kept, value in zip(extras, column, strict=True):
                    kept.update({} if value is None else {name: value})
    return extras
