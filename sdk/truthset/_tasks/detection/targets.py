"""Validates one image's arrays, as torchvision and MAITE give them, and copies them to `Boxes`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._tasks.detection.boxes import Boxes
from truthset_native import FloatGrid
from truthset_schemas.annotation import Keypoints, Mask
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.plain import as_array

SHAPES = ("masks", "keypoints")
BOX_FORMATS = {
    "xyxy": "x0, y0, x1, y1",
    "xywh": "x, y, width, height",
    "cxcywh": "centre x, centre y, width, height",
}


def target_field(target: Any, name: str) -> Any:
    """An attribute, or a key of a dict such as torchvision gives."""
    return target.get(name) if isinstance(target, Mapping) else getattr(target, name, None)


def stated_box_format(target: Any) -> str | None:
    """The format that torchvision's `BoundingBoxes` carry."""
    name = getattr(getattr(target_field(target, "boxes"), "format", None), "name", None)
    return name.lower() if isinstance(name, str) else None


def parse_boxes(
    target: Any,
    place: str,
    names: Mapping[int, str] | None,
    *,
    predicted: bool,
    on_mismatch: Callable[[str, str], None],
    shapes: Collection[str] = SHAPES,
    box_format: str = "xyxy",
    mask_threshold: float = 0.5,
) -> Boxes:
    """Return a target's objects. Only the `shapes` that are named are converted.

    A key that does not have a value for each box is left out, after a call of `on_mismatch` with
    the key and the problem. `names` says which column of a box's scores is whose.
    """
    boxes, labels = (as_array(target_field(target, name)) for name in ("boxes", "labels"))
    if not boxes.size and not labels.size:
        return Boxes.none()
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if boxes.dtype.kind not in "iuf" or boxes.shape[1:] != (4,) or labels.shape != boxes.shape[:1]:
        raise InputError(
            f"{place}: boxes should have the shape (N, 4) and labels (N,), but they have "
            f"{boxes.shape} and {labels.shape}"
        )
    corners = _corners(boxes, stated_box_format(target) or box_format, place)
    if labels.dtype.kind not in "iu" and (labels.dtype.kind != "f" or (labels % 1 != 0).any()):
        raise InputError(f"{place}: labels are whole numbers, not {listed(labels.tolist())}")
    numbers = labels.astype(np.int64)

    def fits(key: str, values: Any, matters: bool = True) -> bool:
        if len(values) != len(numbers) and matters:
            count = counted(len(values), "value")
            on_mismatch(key, f"it has {count} and there are boxes for {len(numbers)}")
        return len(values) == len(numbers)

    def per_box(dtype: Any, *keys: str) -> Any:
        key = next((key for key in keys if target_field(target, key) is not None), None)
        if predicted or key is None:
            return None
        values = _per_box_numbers(target_field(target, key), key, place)
        return values.astype(dtype) if fits(key, values, bool((values > 0).any())) else None

    def shapes_of(key: str, convert: Callable[[Any], Any]) -> Any:
        values = target_field(target, key) if key in shapes else None
        if values is None or not fits(key, values):
            return None
        try:
            return list(map(convert, as_array(values) if hasattr(values, "ndim") else values))
        except InputError as error:
            raise InputError(f"{place}: {key}: {error}") from None

    return Boxes(
        corners,
        numbers,
        _scores(target_field(target, "scores"), numbers, names, place, required=predicted),
        per_box(np.bool_, "crowd", "iscrowd", "is_crowd"),  # torchvision has COCO's `iscrowd`.
        per_box(np.bool_, "ignore"),
        per_box(np.float64, "area"),
        shapes_of("masks", lambda mask: as_mask(mask, mask_threshold)),
        shapes_of("keypoints", as_pose),
    )


def _corners(boxes: NDArray[Any], box_format: str, place: str) -> FloatGrid:
    if box_format not in BOX_FORMATS:
        raise InputError(f"{place}: boxes are {box_format}, but it takes {listed(BOX_FORMATS)}")
    corners = boxes.astype(np.float64)
    is_valid, problem = np.isfinite(corners), "is not finite"
    if is_valid.all():
        if box_format == "cxcywh":
            corners[:, :2] -= corners[:, 2:] / 2
        if box_format != "xyxy":
            corners[:, 2:] += corners[:, :2]
        is_valid = corners[:, 2:] >= corners[:, :2]
        problem = f"is inverted, or is not {BOX_FORMATS[box_format]}"
    if not is_valid.all():
        row = is_valid.all(axis=1).argmin()
        raise InputError(f"{place}: box {row}, {boxes[row].astype(float).tolist()}, {problem}")
    return corners


def _per_box_numbers(given: Any, key: str, place: str) -> NDArray[np.float64]:
    """An area may be NaN, which means that it is not stated."""
    values = as_array(given).reshape(-1)
    try:
        numbers: NDArray[np.float64] = values.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{place}: {key} takes numbers, not {listed(values.tolist())}") from None
    if np.isinf(numbers).any():
        raise InputError(
            f"{place}: {key}[{np.isinf(numbers).argmax()}] is infinite. Half precision ends at "
            "65,504, so compute it in 32 bits"
        )
    if key != "area" and np.isnan(numbers).any():
        raise InputError(f"{place}: {key}[{np.isnan(numbers).argmax()}] is NaN: it takes 0 or 1")
    if key == "area" and (numbers < 0).any():
        raise InputError(f"{place}: area[{(numbers < 0).argmax()}] is negative")
    return numbers


def _scores(
    given: Any,
    numbers: NDArray[Any],
    names: Mapping[int, str] | None,
    place: str,
    *,
    required: bool,
) -> Any:
    scores = as_array(given)
    if scores.ndim == 2 and len(scores) == len(numbers) and scores.size:
        # Classes that start at 1, or have gaps, may still have just one column each.
        is_packed = names is not None and len(names) == scores.shape[1]
        columns = np.searchsorted(sorted(names or ()), numbers) if is_packed else numbers
        has_columns = columns.min() >= 0 and columns.max() < scores.shape[1]
        scores = scores[np.arange(len(numbers)), columns] if has_columns else scores.max(axis=1)
    if scores.shape == numbers.shape and scores.dtype.kind in "biuf" and np.isfinite(scores).all():
        return scores.astype(np.float64)
    if required:
        raise InputError(
            f"{place}: each of the {len(numbers)} boxes needs a finite score, not {shown(given)}"
        )
    return None


def as_mask(mask: Any, threshold: float = 0.5) -> Mask | None:
    """A mask from an array, whose pixels are those above the threshold."""
    if mask is None or isinstance(mask, Mask):
        return mask
    pixels = as_array(mask)
    pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels
    if pixels.ndim != 2 or pixels.dtype.kind not in "biuf":
        found = pixels.shape if pixels.ndim else shown(mask)
        raise InputError(f"each is a Mask, (height, width) or (1, height, width), not {found}")
    return Mask.from_array(pixels if pixels.dtype.kind == "b" else pixels > threshold)


def as_pose(pose: Any) -> Keypoints | None:
    """Keypoints from rows of x, y and perhaps visibility."""
    if pose is None or isinstance(pose, Keypoints):
        return pose
    points = as_array(pose)
    if points.ndim != 2 or points.shape[1] < 2:
        raise InputError(f"each has rows of x, y and perhaps visibility, not {points.shape}")
    visibility = points[:, 2].tolist() if points.shape[1] > 2 else None
    return Keypoints(points[:, :2].tolist(), visibility=visibility)
