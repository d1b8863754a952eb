"""Kolena's matchers: the core's Pascal VOC rule, with the outcome arranged as Kolena's is."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from truthset_evaluators.matching.affinities import plain_iou, plain_ious
from truthset_evaluators.matching.dense import pascal
from truthset_native import FloatGrid, Ints
from truthset_schemas.annotation.base import Region
from truthset_schemas.errors import InputError, shown
from truthset_schemas.extensible import with_attribute

GT = TypeVar("GT", bound=Region)
Inf = TypeVar("Inf", bound=Region)


@dataclass(frozen=True)
class InferenceMatches(Generic[GT, Inf]):
    """What `match_inferences` finds. Each inference is a copy that has an `iou`."""

    matched: list[tuple[GT, Inf]]
    unmatched_gt: list[GT]
    unmatched_inf: list[Inf]


@dataclass(frozen=True)
class MulticlassInferenceMatches(Generic[GT, Inf]):
    """What `match_inferences_multiclass` finds. Each inference is a copy that has an `iou`.

    A missed ground truth is paired with the inference of another label that lies on it, or None.
    Such an inference is in `unmatched_inf` too.
    """

    matched: list[tuple[GT, Inf]]
    unmatched_gt: list[tuple[GT, Inf | None]]
    unmatched_inf: list[Inf]


def iou(a: Region, b: Region) -> float:
    """Like `truthset.matching.iou`, but symmetric: `crowd` plays no part."""
    return plain_iou(a, b)


def match_inferences(
    ground_truths: Iterable[GT],
    inferences: Iterable[Inf],
    *,
    ignored_ground_truths: Iterable[GT] | None = None,
    mode: Literal["pascal"] = "pascal",
    iou_threshold: float = 0.5,
    required_match_fields: Sequence[str] | None = None,
) -> InferenceMatches[GT, Inf]:
    """Match by Pascal VOC's rule, whatever the labels.

    By falling `score`, each inference wants the ground truth of highest IoU, the earliest on ties,
    if that is at least `iou_threshold`. If it is taken, the inference is unmatched. If it is an
    ignored one, the inference is left out. Only items that agree in `required_match_fields` match.

    Examples
    --------
    >>> from truthset.annotation import BoundingBox, ScoredBoundingBox
    >>> truth, found = BoundingBox((0, 0), (2, 2)), ScoredBoundingBox((0, 0), (2, 1), 0.9)
    >>> match_inferences([truth], [found]).matched[0][1].iou
    0.5
    """
    result: InferenceMatches[GT, Inf] = InferenceMatches([], [], [])
    sides = ground_truths, inferences, ignored_ground_truths
    for scene in _scenes("match_inferences", sides, mode, iou_threshold, required_match_fields):
        missed, _ = scene.match(scene.overlaps, scene.by_score, result)
        result.unmatched_gt.extend(scene.truths[column] for column in missed)
    return result


def match_inferences_multiclass(
    ground_truths: Iterable[GT],
    inferences: Iterable[Inf],
    *,
    ignored_ground_truths: Iterable[GT] | None = None,
    mode: Literal["pascal"] = "pascal",
    iou_threshold: float = 0.5,
    required_match_fields: Sequence[str] | None = None,
) -> MulticlassInferenceMatches[GT, Inf]:
    """Match within each `label` as `match_inferences` does, and then what is left across labels."""
    result: MulticlassInferenceMatches[GT, Inf] = MulticlassInferenceMatches([], [], [])
    caller, sides = (
        "match_inferences_multiclass",
        (ground_truths, inferences, ignored_ground_truths),
    )
    for scene in _scenes(caller, sides, mode, iou_threshold, required_match_fields):
        true, found = (_attributes(caller, side, "label") for side in (scene.truths, scene.found))
        ranks = {label: rank for rank, label in enumerate(sorted({*true, *found}, key=str))}
        true_ranks, found_ranks = (np.array([ranks[one] for one in side]) for side in (true, found))
        alike = np.where(found_ranks[:, None] == true_ranks, scene.overlaps, -np.inf)
        order = scene.by_score[np.argsort(found_ranks[scene.by_score], kind="stable")]
        missed, unmatched = scene.match(alike, order, result)

        missed.sort(key=lambda column: ranks[true[column]])
        confused = {
            column: with_attribute(scene.found[row], "iou", float(scene.overlaps[row, column]))
            for row, column in scene.pair_leftovers(unmatched, missed)
            if found[row] != true[column]
        }
        in_order = [*confused, *(column for column in missed if column not in confused)]
        result.unmatched_gt.extend((scene.truths[at], confused.get(at)) for at in in_order)
    return result


class _Scene:
    """Items that may match. `truths` has the real ground truths, and then the ignored ones."""

    def __init__(self, caller: str, sides: Sequence[list[Any]], threshold: float) -> None:
        real, self.found, ignored = sides
        self.truths = real + ignored
        self.overlaps = plain_ious(self.found, self.truths)
        self._real, self._threshold = len(real), threshold
        self._scores = np.array(_attributes(caller, self.found, "score"))
        if self._scores.dtype.kind not in "biuf":
            wrong = next(one for one in self.found if not isinstance(one.score, numbers.Real))
            raise InputError(f"{caller}: the score of {shown(wrong)} is not a number")
        self._scores = self._scores.astype(np.float64)
        self.by_score = np.argsort(-self._scores, kind="stable")
        self._heeded = [column for column, truth in enumerate(real) if truth not in ignored]

    def match(self, overlaps: FloatGrid, order: Ints, result: Any) -> tuple[list[int], list[int]]:
        """Add the inferences to a result, in order. Return the missed and the unmatched."""
        chosen = self._choose(overlaps[order], self._real).tolist()
        best = overlaps[:, self._heeded].max(axis=1, initial=0.0).tolist()
        unmatched = []
        for row, column in zip(order.tolist(), chosen, strict=True):
            if column < 0:
                unmatched.append(row)
                result.unmatched_inf.append(with_attribute(self.found[row], "iou", best[row]))
            elif column < self._real:
                inference = with_attribute(self.found[row], "iou", float(overlaps[row, column]))
                result.matched.append((self.truths[column], inference))
        return sorted(set(range(self._real)).difference(chosen)), unmatched

    def pair_leftovers(self, rows: list[int], columns: list[int]) -> list[tuple[int, int]]:
        """Match some inferences with some ground truths, beside all the ignored ones."""
        if not rows or not columns:
            return []
        order = np.array(rows)[np.argsort(-self._scores[rows], kind="stable")]
        candidates = [*columns, *range(self._real, len(self.truths))]
        chosen = self._choose(self.overlaps[order][:, candidates], len(columns))
        paired = np.flatnonzero((chosen >= 0) & (chosen < len(columns)))
        return [(int(order[at]), columns[chosen[at]]) for at in paired]

    def _choose(self, overlaps: FloatGrid, real: int) -> Ints:
        if not overlaps.size:
            return np.full(len(overlaps), -1)
        counted = np.arange(overlaps.shape[1]) < real
        return pascal(overlaps, self._threshold, counted, ~counted)


def _scenes(
    caller: str, given: Sequence[Any], mode: object, threshold: Any, fields: Sequence[str] | None
) -> Iterator[_Scene]:
    if mode != "pascal":
        raise InputError(f"{caller}: mode cannot be {shown(mode)}: it takes 'pascal'")
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"{caller}: iou_threshold cannot be {shown(threshold)}: it takes a number")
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
    return (_Scene(caller, group, float(threshold)) for group in groups.values())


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
