"""Reads a training loop's detections: torchvision's dict of tensors for each image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truthset._io.batches import BatchReader, Joined, require_same_length
from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset._tasks.detection.angles import checked_corners, upright_around
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.types import LvisGroundTruth
from truthset._tasks.detection.targets import (
    BOX_FORMATS,
    SHAPES,
    as_mask,
    parse_boxes,
    stated_box_format,
    target_field,
)
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.matching.poses import HUMAN_SIGMAS
from truthset_native import FloatGrid
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.pixels.spans import MaskSet
from truthset_schemas.plain import as_array
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.settings import NUMBER, one_of, validate_settings

# The key that each geometry scores, beside the boxes.
_SHAPE_KEYS = {"box": (), "rotated": (), "mask": ("masks",), "keypoints": ("keypoints",)}
# The lists of classes that LVIS gives each image, and their fields in its ground truth.
_LVIS_FIELDS = {
    "neg_category_ids": "negative_labels",
    "not_exhaustive_category_ids": "not_exhaustive_labels",
}
_MAX_FRACTION = 2  # A box in fractions of the image may overhang it.


class _Image(NamedTuple):
    predicted: Boxes
    true: Boxes
    is_format_assumed: bool
    label_lists: Mapping[str, list[str]]


class DetectionBatchReader(BatchReader):
    """Takes a dict for each image, or an object with the same attributes."""

    @validate_settings(box_format=one_of(*BOX_FORMATS), mask_threshold=NUMBER)
    def __init__(
        self,
        evaluator: Evaluator,
        classes: Any,
        *,
        box_format: str | None = None,
        mask_threshold: float | None = None,
    ) -> None:
        super().__init__(evaluator, disambiguate_names(read_classes(classes) or {}) or None)
        self._box_format, self._mask_threshold = box_format, mask_threshold
        settings = evaluator.configuration
        self._geometry, self._is_lvis = settings["geometry"], settings.get("rules") == "lvis"
        self._required: Sequence[str] = _SHAPE_KEYS.get(self._geometry, ())
        # A user's own measure of overlap may read either shape.
        self._shapes = self._required if self._geometry in _SHAPE_KEYS else SHAPES
        self._sigmas = settings["sigmas"] or HUMAN_SIGMAS
        self._has_areas = len(settings["area_ranges"]) > 1

    def read(self, predictions: Any, targets: Any) -> list[_Image]:
        if self._geometry == "3d":
            raise UsageError(
                "3D boxes have no form as arrays: give Inference and GroundTruth objects"
            )
        for name, given in (("predictions", predictions), ("targets", targets)):
            if not isinstance(given, list | tuple):
                raise InputError(
                    f"{name} cannot be {shown(given)}: it takes a list with a dict for each image"
                )
        require_same_length(predictions, targets)
        images = []
        for row, sides in enumerate(zip(predictions, targets, strict=True)):
            predicted = self._parse(sides[0], f"predictions[{row}]", predicted=True)
            true = self._parse(sides[1], f"targets[{row}]", predicted=False)
            _require_comparable(predicted, true, row)
            is_open = self._box_format is None and self._geometry != "rotated"
            is_assumed = is_open and any(
                target_field(side, "boxes") is not None and not stated_box_format(side)
                for side in sides
            )
            lists = self._label_lists(sides[1], f"targets[{row}]") if self._is_lvis else {}
            images.append(_Image(predicted, true, is_assumed, lists))
        return images

    def read_ids(self, targets: Any) -> list[Any] | None:
        ids = [target_field(target, "image_id") for target in targets]
        return None if all(value is None for value in ids) else ids

    def describe(self, row: _Image) -> str:
        return "dicts of arrays"

    def join(self, rows: Sequence[_Image]) -> Joined:
        predicted, true = [row.predicted for row in rows], [row.true for row in rows]
        notes: list[ReaderChoice | str] = list(self._scale_warnings(predicted, true))
        is_assumed = any(row.is_format_assumed for row in rows)
        if is_assumed or self._box_format:
            value = self._box_format or "xyxy"
            notes.append(ReaderChoice("box format", value, "box_format", assumed=is_assumed))
        if "masks" in self._required:
            is_assumed = self._mask_threshold is None
            value = f"pixels above {self._threshold:g}"
            notes.append(ReaderChoice("masks", value, "mask_threshold", assumed=is_assumed))
        names = self.classes or {}
        truths = as_column(true, names, predicted=False)
        if self._is_lvis:
            lists = Column.of([row.label_lists for row in rows])
            truths = build.objects(LvisGroundTruth, truths.fields() | lists.fields())
        return as_column(predicted, names, predicted=True), truths, notes

    @property
    def _threshold(self) -> float:
        return 0.5 if self._mask_threshold is None else self._mask_threshold

    def _parse(self, given: Any, place: str, *, predicted: bool) -> Boxes:
        target, rotated = self._with_shapes(given, place, predicted), None
        box_format = (self._box_format or "xyxy") if "boxes" in _keys(given) else "xyxy"
        if self._geometry == "rotated":
            rotated = _rotated_corners(target["boxes"], place)
            target["boxes"], box_format = upright_around(rotated), "xyxy"

        def refuse(key: str, problem: str) -> None:
            raise InputError(
                f"{place}: {key} needs a value for each box, but {problem}. If boxes are filtered, "
                f"filter {key} too"
            )

        boxes = parse_boxes(
            target,
            place,
            self.classes,
            predicted=predicted,
            on_mismatch=refuse,
            shapes=self._shapes,
            box_format=box_format,
        )
        self._require_classes(boxes.numbers.tolist(), f"{place}: labels")
        if "keypoints" in self._required and not isinstance(self._sigmas, Mapping):
            counts = {len(pose.points) for pose in boxes.keypoints or () if pose}
            if others := counts - {0, len(self._sigmas)}:
                raise InputError(
                    f"{place}: keypoints has {counted(min(others), 'point')} for an object, but "
                    f"the evaluator has sigmas for {len(self._sigmas)}: give it one for each point"
                )
        if self._is_lvis and not predicted and "frequency" in target:
            stated = as_array(target["frequency"]).ravel().tolist()
            if len(stated) != len(boxes):
                refuse("frequency", f"it has {len(stated)}")
            boxes = replace(boxes, extras=[FrozenDict(frequency=str(one)) for one in stated])
        return boxes if rotated is None else replace(boxes, rotated=rotated)

    def _require_classes(self, numbers: list[int], place: str) -> None:
        if self.classes and (unknown := set(numbers) - self.classes.keys()):
            raise InputError(
                f"{place} has {listed(sorted(unknown))}, but classes names only "
                f"{listed(self.classes, 10)}"
            )
        if not self.classes and min(numbers, default=0) < 0:
            raise InputError(
                f"{place} has {min(numbers)}, but class numbers count from 0: drop the rows that "
                "are padding, or name the class in classes"
            )

    def _label_lists(self, target: Any, place: str) -> dict[str, list[str]]:
        lists, names = {}, self.classes or {}
        for key, name in _LVIS_FIELDS.items():
            numbers = as_array(given := target_field(target, key))
            if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
                raise InputError(
                    f"{place}: {key} cannot be {shown(given)}: LVIS's rules need a list of class "
                    "numbers, even an empty one"
                )
            self._require_classes(numbers.tolist(), f"{place}: {key}")
            lists[name] = [names.get(number, str(number)) for number in numbers.tolist()]
        return lists

    def _with_shapes(self, given: Any, place: str, predicted: bool) -> dict[str, Any]:
        """Check for the keys that are needed, encode the masks, and give lone masks their boxes."""
        keys = _keys(given)
        if not keys:
            raise InputError(f"{place} cannot be {shown(given)}: it takes a dict of arrays")
        needed = ["labels", *["boxes"] * ("masks" not in self._required)]
        if "labels" in keys and as_array(target_field(given, "labels")).size:
            needed += [*["scores"] * predicted, *self._required]
        if missing := [key for key in needed if key not in keys]:
            raise InputError(f"{place} has no {listed(missing)}, only {listed(keys, 10)}")
        target = {key: target_field(given, key) for key in keys}
        if "difficult" in keys:  # Pascal VOC's word for it.
            target.setdefault("ignore", target["difficult"])
        if "masks" in keys and "masks" in self._shapes:
            target["masks"] = [
                self._encode(mask, f"{place}: masks[{row}]", predicted)
                for row, mask in enumerate(target["masks"])
            ]
        if "boxes" not in keys:
            masks, count = target.get("masks", []), as_array(target["labels"]).size
            if len(masks) != count:
                raise InputError(
                    f"{place} has {counted(len(masks), 'mask')} and {counted(count, 'label')}"
                )
            target["boxes"] = _boxes_around(masks)
        return target

    def _encode(self, mask: Any, place: str, predicted: bool) -> Any:
        pixels = as_array(mask) if hasattr(mask, "ndim") or isinstance(mask, list) else mask
        if isinstance(pixels, np.ndarray) and pixels.dtype.kind in "iuf" and pixels.size:
            low, high = pixels.min(), pixels.max()
            if np.isnan(low):
                raise InputError(f"{place} has NaN")
            is_clear = (low >= 0 and high <= 1) or (predicted and self._mask_threshold is not None)
            is_logits = predicted and pixels.dtype.kind == "f"
            if not is_clear and (is_logits or low < 0 or ((pixels != 0) & (pixels != high)).any()):
                advice = (
                    "pass mask_threshold (for logits, mask_threshold=0)"
                    if predicted
                    else "compare first"
                )
                raise InputError(
                    f"{place} runs from {low:g} to {high:g}, so it is neither binary nor "
                    f"probabilities: {advice}"
                )
        try:
            return as_mask(pixels, self._threshold if predicted else 0.5)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def _scale_warnings(self, predicted: list[Boxes], true: list[Boxes]) -> list[str]:
        if "masks" in self._required:
            return []
        extents = {
            name: max(boxes.corners.max() for boxes in side if len(boxes))
            for name, side in (("predicted", predicted), ("true", true))
            if any(map(len, side))
        }
        small = [name for name, extent in extents.items() if 0 < extent < _MAX_FRACTION]
        is_mixed = len(small) < len(extents)
        if not small or not (is_mixed or self._has_areas):
            return []
        effect = "the others are not" if is_mixed else "the area ranges are in pixels"
        return [
            f"the {' and the '.join(small)} boxes seem to be fractions of the image, but {effect}: "
            "multiply them by the image's width and height"
        ]


def _keys(target: Any) -> list[str]:
    flags = "crowd", "iscrowd", "is_crowd", "ignore", "difficult"
    usual = "boxes", "labels", "scores", "area", "frequency", *flags, *SHAPES
    keys = target if isinstance(target, Mapping) else usual
    return [key for key in keys if target_field(target, key) is not None]


def _rotated_corners(given: Any, place: str) -> FloatGrid:
    """Only corners are taken, since libraries differ in the units and the direction of angles."""
    boxes = as_array(given)
    if boxes.dtype.kind not in "iuf" or (boxes.size and boxes.shape[1:] not in ((8,), (4, 2))):
        raise InputError(
            f"{place}: boxes has the shape {boxes.shape}, but rotated boxes are given by their "
            "corners, as (N, 8) or (N, 4, 2). In torchvision, that is the format XYXYXYXY"
        )
    corners = boxes.reshape(-1, 8).astype(np.float64)
    return checked_corners(corners, lambda row: f"{place}: box {row}")


def _boxes_around(masks: list[Any]) -> Any:
    boxes = MaskSet.of(Column.of(masks)).measure()[1] if masks else np.zeros((0, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _require_comparable(predicted: Boxes, true: Boxes, row: int) -> None:
    """The evaluator would refuse these too, but only once the epoch is over."""
    sizes = {mask.size for side in (predicted, true) for mask in side.masks or () if mask}
    if len(sizes) > 1:
        raise InputError(
            f"the masks of predictions[{row}] and targets[{row}] have the sizes "
            f"{listed(sorted(sizes))}: resize them all to the image's"
        )
