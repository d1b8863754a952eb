"""SGBench's functions, on one image's arrays. A triplet is a row of subject, object, predicate.

They check their arguments without `Setting`s, since they must not import pydantic.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.matching.keys import first_equal, first_occurrences
from truthset_evaluators.scene_graph.triplets import Keys, cut_off, means, predicate_ranks
from truthset_native import Bools, Floats, Ints
from truthset_schemas.errors import InputError, ParameterError, shown
from truthset_schemas.plain import as_array


def _integers(name: str, given: ArrayLike, shape: tuple[int, ...] = ()) -> Ints:
    values = as_array(given)
    if not values.size:
        return np.zeros((0, *shape), np.int64)
    is_integral = values.dtype.kind in "iu" or (
        values.dtype.kind == "f" and (np.isfinite(values) & (values == np.rint(values))).all()
    )
    if not is_integral or not values.ndim or values.shape[1:] != shape:
        expected = "rows of three integers" if shape else "a list of integers"
        raise ParameterError(name, f"cannot be {shown(given)}: it takes {expected}")
    return np.asarray(values, np.int64)


def _check_range(name: str, values: Ints, what: str, minimum: int, count: float) -> None:
    if (wrong := (values < minimum) | (values >= count)).any():
        index = np.argwhere(wrong)[0]
        known = "" if math.isinf(count) else f", and there are {count}"
        raise InputError(
            f"{name}[{index[0]}] has the {what} {values[tuple(index)]}, but they count from "
            f"0{known}"
        )


def _boxes(name: str, given: ArrayLike) -> Floats:
    boxes = as_array(given)
    boxes = boxes if boxes.size else np.zeros((0, 4))
    if boxes.shape[1:] != (4,) or boxes.dtype.kind not in "iuf" or not np.isfinite(boxes).all():
        raise ParameterError(name, f"cannot be {shown(given)}: it takes rows of x1, y1, x2, y2")
    boxes = boxes.astype(np.float64)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return np.ascontiguousarray(np.column_stack([boxes, areas]))


def as_mask_array(name: str, given: ArrayLike) -> NDArray[Any]:
    """Convert to an (N, H, W) array, in which every nonzero pixel is inside."""
    masks: NDArray[Any] = as_array(given)
    masks = masks if masks.size else np.zeros((0, 1, 1), np.bool_)
    if masks.ndim != 3 or masks.dtype.kind not in "biuf":
        raise InputError(f"{name} has the shape {masks.shape}, but masks have (N, H, W)")
    if masks.dtype.kind == "f" and (masks != np.rint(masks)).any():
        raise InputError(f"{name} has fractions: threshold it first, as in masks > 0.5")
    return masks


def _count(name: str, value: Any, minimum: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < minimum:
        problem = f"cannot be {shown(value)}: it takes a whole number from {minimum} up"
        raise ParameterError(name, problem)
    return int(value)


def _labels(name: str, given: ArrayLike, instances: NDArray[Any]) -> Ints:
    labels = _integers(name, given)
    if len(labels) != len(instances):
        raise InputError(f"{name} has {len(labels)} labels, for {len(instances)} instances")
    return labels


def _min_iou(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        problem = f"cannot be {shown(value)}: it takes a number from 0 to 1"
        raise ParameterError("min_thresh", problem)
    return float(value)


def match_boxes(
    gt_boxes: ArrayLike,
    pred_boxes: ArrayLike,
    gt_labels: ArrayLike,
    pred_labels: ArrayLike,
    min_thresh: float = 0.5,
) -> Ints:
    """`match_instances` for rows of x1, y1, x2, y2, with `min_thresh` as the minimum IoU."""
    from truthset_evaluators.scene_graph.instances import best_matches

    predicted, true = _boxes("pred_boxes", pred_boxes), _boxes("gt_boxes", gt_boxes)
    labels = _labels("pred_labels", pred_labels, predicted), _labels("gt_labels", gt_labels, true)
    return best_matches(*labels, predicted, true, _min_iou(min_thresh))[0]


def match_masks(
    gt_masks: ArrayLike,
    pred_masks: ArrayLike,
    gt_labels: ArrayLike,
    pred_labels: ArrayLike,
    min_thresh: float = 0.5,
) -> Ints:
    """`match_instances` for (N, H, W) masks, with `min_thresh` as the minimum IoU."""
    from truthset_evaluators.scene_graph.instances import best_matches
    from truthset_schemas.pixels.layers import spans_of_layers

    predicted, true = as_mask_array("pred_masks", pred_masks), as_mask_array("gt_masks", gt_masks)
    if len(predicted) and len(true) and predicted.shape[1:] != true.shape[1:]:
        raise InputError(
            f"pred_masks are {predicted.shape[1:]} pixels, but gt_masks are {true.shape[1:]}"
        )
    labels = _labels("pred_labels", pred_labels, predicted), _labels("gt_labels", gt_labels, true)
    spans = spans_of_layers(predicted), spans_of_layers(true)
    return best_matches(*labels, *spans, _min_iou(min_thresh))[0]


def match_instances(
    gt_instances: ArrayLike, gt_labels: ArrayLike, pred_instances: ArrayLike, pred_labels: ArrayLike
) -> Ints:
    """Match each predicted box or mask to the true one of its class with the highest IoU.

    The IoU must be at least 0.5. Several predictions can match the same true instance, and the
    first true instance wins ties. In a mask, every nonzero pixel is inside. Returns the index of
    each prediction's true instance, or -1. Raises `TruthsetError` if an array has the wrong shape
    or type.

    Examples
    --------
    >>> match_instances([[0, 0, 9, 9]], [3], [[0, 0, 9, 8], [0, 0, 9, 9]], [3, 4]).tolist()
    [0, -1]
    """
    true, predicted = as_array(gt_instances), as_array(pred_instances)
    match = match_masks if (true if true.size else predicted).ndim == 3 else match_boxes
    return match(true, predicted, gt_labels, pred_labels)


def remap_triplets(inst_pred2gt: ArrayLike, pred_triplets: ArrayLike) -> Ints:
    """Return the triplets with each subject and object replaced by its true instance, or -1."""
    mapping = _integers("inst_pred2gt", inst_pred2gt)
    triplets = _integers("pred_triplets", pred_triplets, (3,))
    _check_range("pred_triplets", triplets[:, :2], "instance", 0, len(mapping))
    return np.column_stack([mapping[triplets[:, :2]], triplets[:, 2]])


def _keys(
    gt_triplets: ArrayLike, matched_triplets: ArrayLike, count: int | None
) -> tuple[Ints, Keys, Keys]:
    """The predicates and keys of the unique true triplets, and the keys of the predicted ones."""
    limit = math.inf if count is None else _count("num_predicates", count, 1)
    sides = []
    for name, given, minimum in (
        ("gt_triplets", gt_triplets, 0),
        ("matched_triplets", matched_triplets, -1),
    ):
        sides.append(_integers(name, given, (3,)))
        _check_range(name, sides[-1][:, :2], "instance", minimum, math.inf)
        _check_range(name, sides[-1][:, 2], "predicate", 0, limit)
    sides[0] = np.unique(sides[0], axis=0)
    _, objects, predicates = (np.concatenate(sides).max(axis=0, initial=0) + 1).tolist()
    sizes = objects, predicates
    true, predicted = (Keys.of(side[:, 0], side[:, 1], side[:, 2], sizes) for side in sides)
    return sides[0][:, 2], true, predicted


def _in_top_k(k: Any, true: Ints, predicted: Ints) -> Bools:
    if not isinstance(k, numbers.Real) or isinstance(k, bool) or not float(k) >= 0:
        problem = f"cannot be {shown(k)}: it takes a count, or a float for a relative one"
        raise ParameterError("k", problem)
    limit = cut_off(int(k) if isinstance(k, numbers.Integral) else float(k), len(true))
    positions = first_equal(true, predicted)
    hits: Bools = (positions >= 0) & (positions < limit)
    return hits


def recall(
    k: float, mean: bool, gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int
) -> Any:
    """The fraction of the unique true triplets that are among the first k predicted ones.

    An integer `k` is absolute, and a float is a multiple of the number of true triplets.
    `matched_triplets` is the result of `remap_triplets`. Returns a float or, with `mean`, an array
    of each predicate's recall. It is NaN where there is no true triplet. Raises `TruthsetError` if
    an array has the wrong shape or type, or an index is out of range.

    Examples
    --------
    >>> recall(1, False, [[0, 1, 2], [1, 0, 2]], [[0, 1, 2], [1, 0, 2]], num_predicates=3)
    0.5
    """
    predicates, true, predicted = _keys(gt_triplets, matched_triplets, num_predicates)
    hits = _in_top_k(k, true.triplets, predicted.triplets)
    if mean:
        return means(predicates, hits, num_predicates)
    return float(hits.mean()) if len(hits) else math.nan


def pair_recall(
    k: float, gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int | None = None
) -> float:
    """Return the `recall` of (subject, object) pairs, whatever their predicates, or NaN."""
    _, true, predicted = _keys(gt_triplets, matched_triplets, num_predicates)
    hits = _in_top_k(k, true.pairs[first_occurrences(true.pairs)], predicted.pairs)
    return float(hits.mean()) if len(hits) else math.nan


def predicate_rank(
    gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int
) -> list[float]:
    """Return each predicate's mean rank among the predicates predicted for its true pairs.

    Ranks count from 0. The value is NaN for a predicate that is never predicted for a true pair.
    """
    predicates, true, predicted = _keys(gt_triplets, matched_triplets, num_predicates)
    ranks = predicate_ranks(true, predicted)
    return list(map(float, means(predicates, ranks, num_predicates)))


def instance_recall(num_gt_instances: int, inst_pred2gt: ArrayLike) -> float:
    """Return the fraction of the true instances that are matched, or NaN if there are none."""
    count = _count("num_gt_instances", num_gt_instances, 0)
    mapping = _integers("inst_pred2gt", inst_pred2gt)
    _check_range("inst_pred2gt", mapping, "instance", -1, count)
    return len(first_occurrences(mapping)) / count if count else math.nan
