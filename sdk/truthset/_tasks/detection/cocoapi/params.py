"""pycocotools' `Params`, and the `DetectionEvaluator` that they describe."""

from __future__ import annotations

from typing import Any

import numpy as np

from truthset_evaluators.detection.evaluator import DetectionEvaluator
from truthset_evaluators.detection.summary import RECALL_LEVELS
from truthset_evaluators.matching.poses import HUMAN_SIGMAS
from truthset_native import Floats
from truthset_schemas.errors import ParameterError, shown
from truthset_schemas.plain import as_array

OWNER = "COCOeval"
# The evaluator's arguments, as a caller of `COCOeval` knows them.
PARAMETERS = {
    "thresholds": "params.iouThrs",
    "area_ranges": "params.areaRng",
    "max_detections": "params.maxDets",
    "sigmas": "params.kpt_oks_sigmas",
}
_GEOMETRIES: dict[str, Any] = {"bbox": "box", "segm": "mask", "keypoints": "keypoints"}


class Params:
    """The settings of a `COCOeval`, with pycocotools' names and defaults.

    Raises `TruthsetError` if `iouType` is not `bbox`, `segm` or `keypoints`.

    Attributes
    ----------
    imgIds, catIds
        The images and the categories to score. `COCOeval` fills in those of its ground truth.
    iouThrs, recThrs
        The thresholds of overlap, and the levels of recall at which precision is read.
    maxDets
        Caps on the predictions for each image and category.
    areaRng, areaRngLbl
        The `[low, high]` of each range of areas, and its name.
    useCats
        If 0, any prediction may find any object.
    kpt_oks_sigmas
        The tolerance of each keypoint.
    iouType, useSegm
        What overlap is measured on. Unless `useSegm` is None, it chooses `segm` or `bbox`.
    """

    def __init__(self, iouType: str = "segm") -> None:
        self.iouType = iouType
        self.useSegm: int | None = None
        self._set_defaults(_geometry(iouType))

    def setDetParams(self) -> None:
        """Restore the defaults for boxes and masks."""
        self._set_defaults("box")

    def setKpParams(self) -> None:
        """Restore the defaults for keypoints."""
        self._set_defaults("keypoints")

    def _set_defaults(self, geometry: Any) -> None:
        defaults = DetectionEvaluator(geometry).configuration
        ranges = defaults["area_ranges"]
        self.imgIds: Any = []
        self.catIds: Any = []
        self.iouThrs: Any = np.array(defaults["thresholds"])
        self.recThrs: Any = RECALL_LEVELS.copy()
        self.maxDets: Any = list(defaults["max_detections"])
        self.areaRng: Any = list(map(list, ranges.values()))
        self.areaRngLbl: Any = list(ranges)
        self.useCats: int = 1
        if geometry == "keypoints":
            self.kpt_oks_sigmas: Any = np.array(HUMAN_SIGMAS)


def _geometry(iou_type: object) -> Any:
    if not isinstance(iou_type, str) or iou_type not in _GEOMETRIES:
        problem = f"cannot be {shown(iou_type)}: it takes 'bbox', 'segm' or 'keypoints'"
        raise ParameterError("iouType", problem, OWNER)
    return _GEOMETRIES[iou_type]


def ids_in(params: Params, name: str) -> list[Any]:
    """Return `imgIds` or `catIds` as distinct Python values, in their order."""
    given = getattr(params, name)
    is_one = isinstance(given, str) or np.isscalar(given) or getattr(given, "ndim", 1) == 0
    try:
        ids = [
            one.item() if hasattr(one, "item") else one for one in ([given] if is_one else given)
        ]
    except (TypeError, ValueError):
        ids = [None]
    if not all(isinstance(one, int | float | str) for one in ids):
        raise ParameterError(f"params.{name}", f"cannot be {shown(given)}: it takes ids", OWNER)
    return list(dict.fromkeys(ids))


def in_id_order(ids: list[Any]) -> list[Any]:
    """Sort ids as `read_coco` does."""
    return sorted(ids, key=lambda one: (isinstance(one, str), one))


def numbers_in(params: Params, name: str) -> Floats:
    """Return a list of numbers, or of pairs for `areaRng`, as an array."""
    given, item_shape = getattr(params, name), (2,) if name == "areaRng" else ()
    values = np.atleast_1d(as_array(given))
    is_valid = values.dtype.kind in "iuf" and values.size and values.shape[1:] == item_shape
    if not is_valid or np.isnan(values).any():
        takes = "[low, high] pairs" if item_shape else "numbers"
        problem = f"cannot be {shown(given)}: it takes a list of {takes}"
        raise ParameterError(f"params.{name}", problem, OWNER)
    return values.astype(np.float64)


def evaluator_for(params: Params) -> DetectionEvaluator:
    """Return an evaluator that has each of the thresholds, area ranges and caps."""
    geometry, sigmas = _geometry(params.iouType), None
    if geometry == "keypoints" and hasattr(params, "kpt_oks_sigmas"):
        sigmas = tuple(numbers_in(params, "kpt_oks_sigmas").tolist())
    try:
        return DetectionEvaluator(
            geometry,
            thresholds=np.unique(numbers_in(params, "iouThrs")).tolist(),
            area_ranges=_named_ranges(params),
            max_detections=numbers_in(params, "maxDets").tolist(),
            sigmas=None if sigmas == HUMAN_SIGMAS else sigmas,
            by_label=bool(params.useCats),
        )
    except ParameterError as error:
        name = PARAMETERS.get(error.parameter, error.parameter)
        raise ParameterError(name, error.problem, OWNER) from None


def _named_ranges(params: Params) -> dict[str, tuple[float, float]]:
    """A label that is absent, repeats or cannot name a metric gives way to the range's position."""
    labels = dict(enumerate(params.areaRngLbl))
    ranges: dict[str, tuple[float, float]] = {}
    for position, (low, high) in enumerate(numbers_in(params, "areaRng").tolist()):
        name = str(labels.get(position, ""))
        while name in ranges or not name[:1].isalpha():
            name = f"range_{position}" + "_" * (name == f"range_{position}")
        ranges[name] = low, high
    return ranges
