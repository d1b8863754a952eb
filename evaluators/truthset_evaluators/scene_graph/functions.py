"""SGBench's functions, on one image's arrays. A triplet is a row of subject, object, predicate."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.scene_graph.triplets import (
    Ints,
    Keys,
    cut_off,
    first_of,
    firsts,
    means,
    predicate_ranks,
)
from truthset_schemas.errors import InputError, checked_count, shown
from truthset_schemas.plain import as_array


def _integers(name: str, given: ArrayLike, shape: tuple[int, ...] = ()) -> Ints:
    values = as_array(given)
    if not values.size:
        return np.zeros((0, *shape), np.int64)
    is_whole = values.dtype.kind in "iu" or (
        values.dtype.kind == "f" and (np.isfinite(values) & (values == np.rint(values))).all()
    )
    if not is_whole or not values.ndim or values.shape[1:] != shape:
        wanted = "rows of three integers" if shape else "a list of integers"
        raise InputError(f"{name} cannot be {shown(given)}: it takes {wanted}")
    return np.asarray(values, np.int64)


def _require_within(name: str, values: Ints, what: str, least: int, count: float) -> None:
    if (wrong := (values < least) | (values >= count)).any():
        place = np.argwhere(wrong)[0]
        known = "" if math.isinf(count) else f", and there are {count}"
        raise InputError(
            f"{name}[{place[0]}] has the {what} {values[tuple(place)]}, but they count from "
            f"0{known}"
        )


def _labels(name: str, given: ArrayLike, count: int) -> Ints:
    labels = _integers(name, given)
    if len(labels) != count:
        raise InputError(f"{name} has {len(labels)} labels, for {count} instances")
    return labels


def _boxes(name: str, given: ArrayLike) -> NDArray[np.float64]:
    boxes = as_array(given)
    boxes = boxes if boxes.size else np.zeros((0, 4))
    if boxes.shape[1:] != (4,) or boxes.dtype.kind not in "iuf" or not np.isfinite(boxes).all():
        raise InputError(f"{name} cannot be {shown(given)}: it takes rows of x1, y1, x2, y2")
    boxes = boxes.astype(np.float64)
    return np.ascontiguousarray(
        np.column_stack([boxes, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)])
    )


def checked_masks(name: str, given: ArrayLike) -> NDArray[Any]:
    """Return an (N, H, W) array, in which what is not 0 is inside."""
    masks: NDArray[Any] = as_array(given)
    masks = masks if masks.size else np.zeros((0, 1, 1), np.bool_)
    if masks.ndim != 3 or masks.dtype.kind not in "biuf":
        raise InputError(f"{name} has the shape {masks.shape}, but masks have (N, H, W)")
    if masks.dtype.kind == "f" and (masks != np.rint(masks)).any():
        raise InputError(f"{name} has fractions: compare it first, as in masks > 0.5")
    return masks


def checked_threshold(name: str, value: Any) -> float:
    """Return an IoU from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} cannot be {shown(value)}: it takes a number from 0 to 1")
    return float(value)


def checked_k(k: Any) -> float:
    """Return an integer from 0 as that, and any other such number as a float."""
    if not isinstance(k, numbers.Real) or isinstance(k, bool) or not float(k) >= 0:
        raise InputError(f"k cannot be {shown(k)}: it takes a count, or a float for a relative one")
    return int(k) if isinstance(k, numbers.Integral) else float(k)


def match_boxes(
    gt_boxes: ArrayLike,
    pred_boxes: ArrayLike,
    gt_labels: ArrayLike,
    pred_labels: ArrayLike,
    min_thresh: float = 0.5,
) -> Ints:
    """`match_instances` for rows of x1, y1, x2, y2, at any IoU."""
    from truthset_evaluators.scene_graph.instances import best_matches, of_boxes

    found, true = _boxes("pred_boxes", pred_boxes), _boxes("gt_boxes", gt_boxes)
    labels = (
        _labels("pred_labels", pred_labels, len(found)),
        _labels("gt_labels", gt_labels, len(true)),
    )
    return best_matches(
        *labels, of_boxes(found, true), checked_threshold("min_thresh", min_thresh)
    )[0]


def match_masks(
    gt_masks: ArrayLike,
    pred_masks: ArrayLike,
    gt_labels: ArrayLike,
    pred_labels: ArrayLike,
    min_thresh: float = 0.5,
) -> Ints:
    """`match_instances` for (N, H, W) masks, at any IoU. What is not 0 is inside."""
    from truthset_evaluators.scene_graph.instances import best_matches, of_masks
    from truthset_schemas.pixels.layers import spans_of_layers

    found, true = checked_masks("pred_masks", pred_masks), checked_masks("gt_masks", gt_masks)
    if len(found) and len(true) and found.shape[1:] != true.shape[1:]:
        raise InputError(
            f"pred_masks are {found.shape[1:]} pixels, but gt_masks are {true.shape[1:]}"
        )
    labels = (
        _labels("pred_labels", pred_labels, len(found)),
        _labels("gt_labels", gt_labels, len(true)),
    )
    overlaps = of_masks(spans_of_layers(found), spans_of_layers(true))
    return best_matches(*labels, overlaps, checked_threshold("min_thresh", min_thresh))[0]


def match_instances(
    gt_instances: ArrayLike, gt_labels: ArrayLike, pred_instances: ArrayLike, pred_labels: ArrayLike
) -> Ints:
    """For each predicted box or mask, the true one of its class with most IoU from 0.5, or -1.

    Examples
    --------
    >>> match_instances([[0, 0, 9, 9]], [3], [[0, 0, 9, 8], [0, 0, 9, 9]], [3, 4]).tolist()
    [0, -1]
    """
    true, found = as_array(gt_instances), as_array(pred_instances)
    match = match_masks if (true if true.size else found).ndim == 3 else match_boxes
    return match(true, found, gt_labels, pred_labels)


def remap_triplets(inst_pred2gt: ArrayLike, pred_triplets: ArrayLike) -> Ints:
    """The triplets, in order, with each end as the true instance that it matched, or -1."""
    mapping, triplets = (
        _integers("inst_pred2gt", inst_pred2gt),
        _integers("pred_triplets", pred_triplets, (3,)),
    )
    _require_within("pred_triplets", triplets[:, :2], "instance", 0, len(mapping))
    return np.column_stack([mapping[triplets[:, :2]], triplets[:, 2]])


def _keys(
    gt_triplets: ArrayLike, matched_triplets: ArrayLike, count: int | None
) -> tuple[Ints, Keys, Keys]:
    """The distinct true triplets' predicates and keys, and the matched ones' keys."""
    limit = math.inf if count is None else checked_count("num_predicates", count)
    sides = []
    for name, given, least in (
        ("gt_triplets", gt_triplets, 0),
        ("matched_triplets", matched_triplets, -1),
    ):
        sides.append(_integers(name, given, (3,)))
        _require_within(name, sides[-1][:, :2], "instance", least, math.inf)
        _require_within(name, sides[-1][:, 2], "predicate", 0, limit)
    sides[0] = np.unique(sides[0], axis=0)
    _, objects, predicates = (np.concatenate(sides).max(axis=0, initial=0) + 1).tolist()
    true, found = (Keys.of(one[:, 0], one[:, 1], one[:, 2], (objects, predicates)) for one in sides)
    return sides[0][:, 2], true, found


def _within(k: float, true: Ints, found: Ints) -> NDArray[np.bool_]:
    places = first_of(true, found)
    hits: NDArray[np.bool_] = (places >= 0) & (places < cut_off(checked_k(k), len(true)))
    return hits


def recall(
    k: float, mean: bool, gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int
) -> Any:
    """The share of the distinct true triplets that are among the first k, or NaN if there is none.

    With `mean`, an array of that for each predicate. A float k is that many for each true triplet.
    """
    predicates, true, found = _keys(gt_triplets, matched_triplets, num_predicates)
    hits = _within(k, true.triplets, found.triplets)
    return (
        means(predicates, hits, num_predicates)
        if mean
        else float(means(0 * predicates, hits, 1)[0])
    )


def pair_recall(
    k: float, gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int | None = None
) -> float:
    """The share of the distinct true pairs that are among the first k, whatever the predicates."""
    _, true, found = _keys(gt_triplets, matched_triplets, num_predicates)
    hits = _within(k, true.pairs[firsts(true.pairs)], found.pairs)
    return float(hits.mean()) if len(hits) else math.nan


def predicate_rank(
    gt_triplets: ArrayLike, matched_triplets: ArrayLike, num_predicates: int
) -> list[float]:
    """For each predicate, the mean number of others that came before it for a true pair, or NaN."""
    predicates, true, found = _keys(gt_triplets, matched_triplets, num_predicates)
    ranks: list[float] = means(predicates, predicate_ranks(true, found), num_predicates).tolist()
    return ranks


def instance_recall(num_gt_instances: int, inst_pred2gt: ArrayLike) -> float:
    """The share of the true instances that some prediction took, or NaN if there is none."""
    count, mapping = (
        checked_count("num_gt_instances", num_gt_instances, 0),
        _integers("inst_pred2gt", inst_pred2gt),
    )
    _require_within("inst_pred2gt", mapping, "instance", -1, count)
    return len(firsts(mapping)) / count if count else math.nan
