"""Reads a training loop's detections: torchvision's dict of tensors for each image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from truthset._io.batches import BatchReader, Joined, require_same_length
from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset._tasks.detection.boxes import Boxes, as_column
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
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.pixels.spans import MaskSet
from truthset_schemas.plain import as_array
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.settings import NUMBER, one_of, validate_settings

# The key that each geometry scores, beside the boxes.
_SHAPE_KEYS = {"box": (), "mask": ("masks",), "keypoints": ("keypoints",)}
_MAX_FRACTION = 2  # A box in fractions of the image may overhang it.


class _Image(NamedTuple):
    predicted: Boxes
    true: Boxes
    is_format_assumed: bool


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
        self._required: Sequence[str] = _SHAPE_KEYS.get(settings["geometry"], ())
        # A user's own measure of overlap may read either shape.
        self._shapes = self._required if settings["geometry"] in _SHAPE_KEYS else SHAPES
        self._sigmas = settings["sigmas"] or HUMAN_SIGMAS
        self._has_areas = len(settings["area_ranges"]) > 1

    def read(self, predictions: Any, targets: Any) -> list[_Image]:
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
            is_assumed = self._box_format is None and any(
                target_field(side, "boxes") is not None and not stated_box_format(side)
                for side in sides
            )
            images.append(_Image(predicted, true, is_assumed))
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
        inferences = as_column(predicted, names, predicted=True)
        return inferences, as_column(true, names, predicted=False), notes

    @property
    def _threshold(self) -> float:
        return 0.5 if self._mask_threshold is None else self._mask_threshold

    def _parse(self, given: Any, place: str, *, predicted: bool) -> Boxes:
        target = self._with_shapes(given, place, predicted)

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
            box_format=(self._box_format or "xyxy") if "boxes" in _keys(given) else "xyxy",
        )
        if self.classes and (unknown := set(boxes.numbers.tolist()) - self.classes.keys()):
            raise InputError(
                f"{place}: labels has {listed(sorted(unknown))}, but classes names only "
                f"{listed(self.classes, 10)}"
            )
        if "keypoints" in self._required and not isinstance(self._sigmas, Mapping):
            counts = {len(pose.points) for pose in boxes.keypoints or () if pose}
            if others := counts - {0, len(self._sigmas)}:
                raise InputError(
                    f"{place}: keypoints has {counted(min(others), 'point')} for an object, but "
                    f"the evaluator has sigmas for {len(self._sigmas)}: give it one for each point"
                )
        return boxes

    def _with_shapes(self, given: Any, place: str, predicted: bool) -> Any:
        """Check for the keys that are needed, encode the masks, and give lone masks their boxes."""
        keys = _keys(given)
        if not keys:
            raise InputError(f"{place} cannot be {shown(given)}: it takes a dict of arrays")
        needed = ["labels", *["boxes"] * ("masks" not in self._required)]
        if "labels" in keys and as_array(target_field(given, "labels")).size:
            needed += [*["scores"] * predicted, *self._required]
        if missing := [key for key in needed if key not in keys]:
            raise InputError(f"{place} has no {listed(missing)}, only {listed(keys, 10)}")
        if "masks" not in self._shapes:
            return given
        target = {key: target_field(given, key) for key in keys}
        if "masks" in keys:
            target["masks"] = [
                self._encode(mask, f"{place}: masks[{row}]", predicted)
                for row, mask in enumerate(target["masks"])
            ]
        if "boxes" not in keys:
            target["boxes"] = _boxes_around(target.get("masks", []))
        return target

    def _encode(self, mask: Any, place: str, predicted: bool) -> Any:
        pixels = as_array(mask) if hasattr(mask, "ndim") or isinstance(mask, list) else mask
        is_soft = isinstance(pixels, np.ndarray) and pixels.dtype.kind == "f" and pixels.size
        if is_soft:
            low, high = pixels.min(), pixels.max()
            if np.isnan(low):
                raise InputError(f"{place} has NaN")
            if predicted and self._mask_threshold is None and (low < 0 or high > 1):
                raise InputError(
                    f"{place} runs from {low:g} to {high:g}, so it does not hold probabilities. "
                    "For logits, pass mask_threshold=0"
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
    usual = ("boxes", "labels", "scores", "crowd", "iscrowd", "is_crowd", "ignore", "area", *SHAPES)
    keys = target if isinstance(target, Mapping) else usual
    return [key for key in keys if target_field(target, key) is not None]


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
