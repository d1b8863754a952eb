"""Pairs one sample's predictions with its ground truth."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching.affinities import Affinity, iou
from truthset_evaluators.matching.functions import PairFunction, as_affinity, pair_score
from truthset_evaluators.matching.rules import RULES
from truthset_native import Bools
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import Match
from truthset_schemas.match_columns import attribute_of, confidence_of, label_of

_NO_METRICS = FrozenDict[str, float]()


def match(
    sources: Iterable[Any],
    targets: Iterable[Any],
    *,
    affinity: Affinity = iou,
    threshold: float = 0.5,
    method: Literal["greedy", "optimal", "pascal"] = "greedy",
    by_label: bool = True,
    ignored: Iterable[Any] = (),
    distance: Affinity | None = None,
) -> list[Match]:
    """Pair predictions (`sources`) with true objects (`targets`).

    Parameters
    ----------
    affinity
        Any function of a source and a target, where more means more alike.
    threshold
        The least affinity of a pair, or its greatest distance. It is inclusive, so an affinity of 0
        pairs boxes that do not touch.
    method
        `greedy` is COCO's rule: by falling `score`, in input order on ties, each source takes the
        best free target, the later one on ties. In `pascal`, each wants only its best target, the
        earlier one on ties, and is unmatched if that is taken. `optimal` gives the greatest total
        affinity (counted from the threshold, if that is negative) and does not look at scores.
    by_label
        Whether items with different labels are kept apart. An item with no label goes with any.
    ignored
        Further regions, each of which excuses any number of sources. So does a target marked
        `crowd`. One marked `ignore` excuses one source, or any number under `pascal`.
    distance
        In place of `affinity`: a function from 0 up, where less means more alike. A pair at the
        distance `d` has the affinity `1 / (1 + d)`, and `d` as its metric `distance`.

    Returns
    -------
    list[Match]
        One match for each source, in order, and then one for each target that none took. A pair's
        score is its affinity, or 0 if the labels differ. Ignored matches have no score. A right
        pair always scores above 0: under a negative threshold, an affinity `a` scores `1 / (1 - a)`
        if it is negative, and otherwise `1 + a`.

    Examples
    --------
    >>> from truthset_schemas.annotation import BoundingBox
    >>> box, far = BoundingBox((0, 0), (2, 2)), BoundingBox((5, 5), (6, 6))
    >>> [one.status for one in match([box, far], [box])]
    ['matched', 'false_positive']
    """
    if method not in RULES:
        raise InputError(
            f"match: method cannot be {shown(method)}: it takes one of {listed(RULES)}"
        )
    if distance is not None and affinity is not iou:
        raise InputError("match takes an affinity or a distance, but not both")
    compare = PairFunction(affinity if distance is None else distance, distance is not None)
    if not callable(compare.function):
        raise InputError(
            f"match: {compare.noun} cannot be {shown(compare.function)}: it takes a function of a "
            "source and a target, such as iou"
        )
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"match: threshold cannot be {shown(threshold)}: it takes a finite number")
    if compare.is_distance and threshold < 0:
        raise InputError(f"match: threshold cannot be {threshold}: a distance is from 0 up")
    least = -float(threshold) if compare.is_distance else float(threshold)
    found, real = _as_list("sources", sources), _as_list("targets", targets)
    true = real + _as_list("ignored", ignored)
    reusable = _flags(true, "crowd")
    reusable[len(real) :] = True
    counted = ~(reusable | _flags(true, "ignore"))
    skipped = _flags(found, "ignore")

    chosen = np.full(len(found), -1)
    agree = _labels_agree(found, true)
    matrix = compare.similarities(found, true, (agree | (not by_label)) & ~skipped[:, None])
    if matrix.size:
        scores = [-math.inf if score is None else score for score in map(confidence_of, found)]
        order = np.argsort(-np.array(scores), kind="stable")
        ranked, bar = matrix[order], least
        if compare.is_distance and method == "optimal":  # It is affinities that are added up.
            ranked, bar = np.where(ranked >= least, as_affinity(ranked, True), -np.inf), 0.0
        chosen[order] = RULES[method](ranked, bar, counted, reusable)

    matches = []
    for row, (source, column) in enumerate(zip(found, chosen.tolist(), strict=True)):
        if column < 0:
            matches.append(_alone(source, None, counts=not skipped[row]))
            continue
        similarity = float(matrix[row, column])
        value, score = as_affinity(similarity, compare.is_distance), None
        if counted[column]:
            right = pair_score(value, as_affinity(least, compare.is_distance))
            score = right if agree[row, column] else 0.0
        metrics = {"distance": abs(similarity)} if compare.is_distance else _NO_METRICS
        matches.append(
            Match(source, true[column], value, score, metrics, ignored=not counted[column])
        )
    taken = set(chosen.tolist())
    missed = (column for column in range(len(true)) if column not in taken)
    return matches + [_alone(None, true[column], counts=counted[column]) for column in missed]


def _alone(source: Any, target: Any, *, counts: bool) -> Match:
    return Match(source, target, 0.0, 0.0 if counts else None, ignored=not counts)


def _as_list(name: str, items: Any) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise InputError(f"match: {name} cannot be {shown(items)}: it takes a list")
    return [item for item in items if item is not None]


def _flags(items: list[Any], name: str) -> Bools:
    return np.array([attribute_of(item, name, False) for item in items], np.bool_)


def _labels_agree(sources: list[Any], targets: list[Any]) -> Bools:
    codes: dict[str | None, int] = {None: 0}
    found, true = (
        np.array([codes.setdefault(_stated_label(item), len(codes)) for item in side], np.int64)
        for side in (sources, targets)
    )
    agree: Bools = (found[:, None] == true) | (found[:, None] == 0) | (true == 0)
    return agree


def _stated_label(item: Any) -> str | None:
    """Bare words or numbers are compared by the affinity alone, so they have no label here."""
    return label_of(attribute_of(item, "label"))
