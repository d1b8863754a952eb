"""Kolena's matching functions: the Pascal VOC rule, with results in Kolena's form and order."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from truthset_evaluators.matching.affinities import plain_iou, plain_ious
from truthset_evaluators.matching.dense import pascal
from truthset_evaluators.matching.match import THRESHOLD
from truthset_native import FloatGrid, Ints
from truthset_schemas.annotation.shapes import Region
from truthset_schemas.declarations import has_slots
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.settings import one_of, validate_settings

GT = TypeVar("GT", bound=Region)
Inf = TypeVar("Inf", bound=Region)
_validated = validate_settings(mode=one_of("pascal"), iou_threshold=THRESHOLD)


@dataclass(frozen=True)
class InferenceMatches(Generic[GT, Inf]):
    """The result of `match_inferences`. Each inference is a copy that has an `iou`."""

    matched: list[tuple[GT, Inf]]
    unmatched_gt: list[GT]
    unmatched_inf: list[Inf]


@dataclass(frozen=True)
class MulticlassInferenceMatches(Generic[GT, Inf]):
    """The result of `match_inferences_multiclass`. Each inference is a copy that has an `iou`.

    A missed ground truth is paired with the inference of another label that overlaps it, or None.
    Such an inference is in `unmatched_inf` too.
    """

    matched: list[tuple[GT, Inf]]
    unmatched_gt: list[tuple[GT, Inf | None]]
    unmatched_inf: list[Inf]


def iou(a: Region, b: Region) -> float:
    """Return the IoU as `truthset.matching.iou` does, but ignoring `crowd`, so it is symmetric."""
    return plain_iou(a, b)


@_validated
def match_inferences(
    ground_truths: Iterable[GT],
    inferences: Iterable[Inf],
    *,
    ignored_ground_truths: Iterable[GT] | None = None,
    mode: Literal["pascal"] = "pascal",
    iou_threshold: float = 0.5,
    required_match_fields: Sequence[str] | None = None,
) -> InferenceMatches[GT, Inf]:
    """Match inferences to ground truths by Pascal VOC's rule, whatever their labels.

    By decreasing `score`, each inference takes the ground truth of highest IoU, the first on ties,
    if the IoU is at least `iou_threshold`. If that ground truth is already taken, the inference is
    unmatched. If it is an ignored one, the inference is left out. Only items that are equal in
    `required_match_fields` can match.

    Returns the matched pairs and the unmatched items of each side. Raises `TruthsetError` if an
    item is not a region, an inference has no numeric score, or a setting is invalid.

    Examples
    --------
    >>> from truthset.annotation import BoundingBox, ScoredBoundingBox
    >>> truth, box = BoundingBox((0, 0), (2, 2)), ScoredBoundingBox((0, 0), (2, 1), 0.9)
    >>> match_inferences([truth], [box]).matched[0][1].iou
    0.5
    """
    result: InferenceMatches[GT, Inf] = InferenceMatches([], [], [])
    sides = ground_truths, inferences, ignored_ground_truths
    for group in _groups("match_inferences", sides, iou_threshold, required_match_fields):
        missed, _ = group.match(group.overlaps, group.by_score, result)
        result.unmatched_gt.extend(group.truths[column] for column in missed)
    return result


@_validated
def match_inferences_multiclass(
    ground_truths: Iterable[GT],
    inferences: Iterable[Inf],
    *,
    ignored_ground_truths: Iterable[GT] | None = None,
    mode: Literal["pascal"] = "pascal",
    iou_threshold: float = 0.5,
    required_match_fields: Sequence[str] | None = None,
) -> MulticlassInferenceMatches[GT, Inf]:
    """Match within each `label` as `match_inferences` does, and then the rest across labels.

    Returns `MulticlassInferenceMatches`. Raises `TruthsetError` on invalid input.
    """
    result: MulticlassInferenceMatches[GT, Inf] = MulticlassInferenceMatches([], [], [])
    caller = "match_inferences_multiclass"
    sides = ground_truths, inferences, ignored_ground_truths
    for group in _groups(caller, sides, iou_threshold, required_match_fields):
        true = _attributes(caller, group.truths, "label")
        predicted = _attributes(caller, group.inferences, "label")
        ranks = {label: rank for rank, label in enumerate(sorted({*true, *predicted}, key=str))}
        true_ranks = np.array([ranks[label] for label in true])
        predicted_ranks = np.array([ranks[label] for label in predicted])
        same_label = np.where(predicted_ranks[:, None] == true_ranks, group.overlaps, -np.inf)
        order = group.by_score[np.argsort(predicted_ranks[group.by_score], kind="stable")]
        missed, unmatched = group.match(same_label, order, result)

        missed.sort(key=lambda column: ranks[true[column]])
        confused = {
            column: _with_iou(group.inferences[row], float(group.overlaps[row, column]))
            for row, column in group.pair_leftovers(unmatched, missed)
            if predicted[row] != true[column]
        }
        in_order = [*confused, *(column for column in missed if column not in confused)]
        for column in in_order:
            result.unmatched_gt.append((group.truths[column], confused.get(column)))
    return result


class _Group:
    """Items that may match each other. `truths` ends with the ignored ground truths."""

    def __init__(self, caller: str, sides: Sequence[list[Any]], threshold: float) -> None:
        real, self.inferences, ignored = sides
        self.truths = real + ignored
        self.overlaps = plain_ious(self.inferences, self.truths)
        self._n_counted, self._threshold = len(real), threshold
        self._scores = np.array(_attributes(caller, self.inferences, "score"))
        if self._scores.dtype.kind not in "biuf":
            wrong = (item for item in self.inferences if not isinstance(item.score, numbers.Real))
            raise InputError(f"{caller}: the score of {shown(next(wrong))} is not a number")
        self._scores = self._scores.astype(np.float64)
        self.by_score = np.argsort(-self._scores, kind="stable")
        self._not_ignored = [column for column, truth in enumerate(real) if truth not in ignored]

    def match(self, overlaps: FloatGrid, order: Ints, result: Any) -> tuple[list[int], list[int]]:
        """Add the inferences to `result`, in `order`. Return the unmatched columns and rows."""
        chosen = self._choose(overlaps[order], self._n_counted).tolist()
        best = overlaps[:, self._not_ignored].max(axis=1, initial=0.0).tolist()
        unmatched = []
        for row, column in zip(order.tolist(), chosen, strict=True):
            if column < 0:
                unmatched.append(row)
                result.unmatched_inf.append(_with_iou(self.inferences[row], best[row]))
            elif column < self._n_counted:
                inference = _with_iou(self.inferences[row], float(overlaps[row, column]))
                result.matched.append((self.truths[column], inference))
        return sorted(set(range(self._n_counted)).difference(chosen)), unmatched

    def pair_leftovers(self, rows: list[int], columns: list[int]) -> list[tuple[int, int]]:
        """Match these inferences to these ground truths. All ignored ones still take part."""
        if not rows or not columns:
            return []
        order = np.array(rows)[np.argsort(-self._scores[rows], kind="stable")]
        candidates = [*columns, *range(self._n_counted, len(self.truths))]
        chosen = self._choose(self.overlaps[order][:, candidates], len(columns))
        paired = np.flatnonzero((chosen >= 0) & (chosen < len(columns)))
        return [(int(order[index]), columns[chosen[index]]) for index in paired]

    def _choose(self, overlaps: FloatGrid, n_counted: int) -> Ints:
        if not overlaps.size:
            return np.full(len(overlaps), -1)
        counted = np.arange(overlaps.shape[1]) < n_counted
        return pascal(overlaps, self._threshold, counted, ~counted)


def _groups(
    caller: str, given: Sequence[Any], threshold: float, fields: Sequence[str] | None
) -> Iterator[_Group]:
    sides = [_regions(caller, () if side is None else side) for side in given]
    names = [fields] if isinstance(fields, str) else list(fields or ())
    items = [item for side in sides for item in side] if names else []
    for name in names if items else ():
        if not any(hasattr(item, name) for item in items):
            raise InputError(
                f"{caller}: required_match_fields names {shown(name)}, which no ground truth or "
                f"inference has. One of them is {shown(items[0])}"
            )
    groups: dict[tuple[Any, ...], list[list[Any]]] = {} if names else {(): sides}
    for number, side in enumerate(sides if names else ()):
        for item in side:
            key = tuple(getattr(item, name, None) for name in names)
            groups.setdefault(key, [[], [], []])[number].append(item)
    return (_Group(caller, group, threshold) for group in groups.values())


def _regions(caller: str, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, Iterable) else [None]
    for item in items:
        if not isinstance(item, Region):
            raise InputError(
                f"{caller} takes lists of boxes, polygons, masks or segments, "
                f"not {shown(given if item is None else item)}"
            )
    return items


def _attributes(caller: str, items: list[Any], name: str) -> list[Any]:
    try:
        return [getattr(item, name) for item in items]
    except AttributeError:
        lacking = next(item for item in items if not hasattr(item, name))
        raise InputError(f"{caller} needs a {name}, and {shown(lacking)} has none") from None


def _with_iou(inference: Any, iou: float) -> Any:
    """A copy that has this `iou`, as a field or else as an extra. It is not validated again."""
    cls: Any = type(inference)
    name = "iou" if "iou" in cls.__dataclass_fields__ else "extras"
    value = iou if name == "iou" else FrozenDict(inference.extras, iou=iou)
    if has_slots(cls):
        result = copy.copy(inference)
        object.__setattr__(result, name, value)
    else:  # Several times faster.
        result = object.__new__(cls)
        object.__setattr__(result, "__dict__", {**inference.__dict__, name: value})
    return result
