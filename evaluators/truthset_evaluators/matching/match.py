"""Pairs one sample's predictions with its ground truth."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching.affinities import Affinity, iou
from truthset_evaluators.matching.dense import RULES
from truthset_evaluators.matching.functions import PairFunction, as_affinity, pair_score
from truthset_native import Bools
from truthset_schemas.errors import InputError, ParameterError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import Match
from truthset_schemas.match_columns import attribute_of, confidence_of, label_of
from truthset_schemas.settings import Setting, one_of, validate_settings

_NO_METRICS = FrozenDict[str, float]()
THRESHOLD = Setting(float, "a finite number", allow_inf_nan=False, bools=True)


@validate_settings(threshold=THRESHOLD, method=one_of(*RULES))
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

    Raises `TruthsetError` if an argument is invalid, or its function returns an invalid value.

    Parameters
    ----------
    affinity
        Any function of a source and a target, where a higher value means more similar.
    threshold
        The minimum affinity of a pair, or its maximum distance. It is inclusive, so a threshold of
        0 pairs boxes that do not touch.
    method
        `greedy` is COCO's rule: by decreasing `score`, in input order on ties, each source takes
        its best free target, the last one on ties. With `pascal`, each source considers only its
        best target, the first one on ties, and is unmatched if that is taken. `optimal` maximises
        the total affinity (measured from the threshold, if that is negative) and ignores scores.
    by_label
        If True, items with different labels cannot match. An item with no label can match any.
    ignored
        Regions to ignore. Any number of sources can match one, and are then ignored too. The same
        holds for a target marked `crowd`. A target marked `ignore` can match only one source,
        except with `pascal`.
    distance
        An alternative to `affinity`: a non-negative function, where lower means more similar. A
        pair at distance `d` has the affinity `1 / (1 + d)`, and `d` as its metric `distance`.

    Returns
    -------
    list[Match]
        One match for each source, in order, and then one for each unmatched target. A pair's score
        is its affinity, or 0 if the labels differ. Ignored matches have no score. A correct pair
        always scores above 0: under a negative threshold, an affinity `a` scores `1 / (1 - a)` if
        it is negative, and otherwise `1 + a`.

    Examples
    --------
    >>> from truthset_schemas.annotation import BoundingBox
    >>> box, far = BoundingBox((0, 0), (2, 2)), BoundingBox((5, 5), (6, 6))
    >>> [pair.status for pair in match([box, far], [box])]
    ['matched', 'false_positive']
    """
    is_distance = distance is not None
    if is_distance and affinity is not iou:
        raise InputError("match takes an affinity or a distance, but not both")
    if is_distance and threshold < 0:
        raise ParameterError("threshold", f"cannot be {threshold}: a distance is from 0 up")
    function = PairFunction(affinity if distance is None else distance, is_distance)
    if not callable(function.function):
        takes = "it takes a function of a source and a target, such as iou"
        raise ParameterError(function.noun, f"cannot be {shown(function.function)}: {takes}")
    min_similarity = -threshold if is_distance else threshold
    sources, targets = _as_list("sources", sources), _as_list("targets", targets)
    n_targets = len(targets)
    targets += _as_list("ignored", ignored)
    reusable = _flags(targets, "crowd")
    reusable[n_targets:] = True
    counted = ~(reusable | _flags(targets, "ignore"))
    skipped = _flags(sources, "ignore")

    chosen = np.full(len(sources), -1)
    agree = _labels_agree(sources, targets)
    matrix = function.similarities(sources, targets, (agree | (not by_label)) & ~skipped[:, None])
    if matrix.size:
        scores = [-math.inf if score is None else score for score in map(confidence_of, sources)]
        order = np.argsort(-np.array(scores), kind="stable")
        ranked, cutoff = matrix[order], min_similarity
        if is_distance and method == "optimal":  # Maximise the sum of affinities, not distances.
            ranked, cutoff = np.where(ranked >= cutoff, as_affinity(ranked, True), -np.inf), 0.0
        chosen[order] = RULES[method](ranked, cutoff, counted, reusable)

    matches = []
    for row, (source, column) in enumerate(zip(sources, chosen.tolist(), strict=True)):
        if column < 0:
            matches.append(_unmatched(source, None, ignored=bool(skipped[row])))
            continue
        similarity = float(matrix[row, column])
        value, score = as_affinity(similarity, is_distance), None
        if counted[column]:
            correct_score = pair_score(value, as_affinity(min_similarity, is_distance))
            score = correct_score if agree[row, column] else 0.0
        metrics = {"distance": abs(similarity)} if is_distance else _NO_METRICS
        matches.append(
            Match(source, targets[column], value, score, metrics, ignored=not counted[column])
        )
    taken = set(chosen.tolist())
    return matches + [
        _unmatched(None, target, ignored=not counted[column])
        for column, target in enumerate(targets)
        if column not in taken
    ]


def _unmatched(source: Any, target: Any, *, ignored: bool) -> Match:
    return Match(source, target, 0.0, None if ignored else 0.0, ignored=ignored)


def _as_list(name: str, items: Any) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise ParameterError(name, f"cannot be {shown(items)}: it takes a list", "match")
    return [item for item in items if item is not None]


def _flags(items: list[Any], name: str) -> Bools:
    return np.array([attribute_of(item, name, False) for item in items], np.bool_)


def _labels_agree(sources: list[Any], targets: list[Any]) -> Bools:
    """A plain string or number has no label here, so that only the affinity compares it."""
    codes: dict[str | None, int] = {None: 0}
    labels = (label_of(attribute_of(item, "label")) for item in (*sources, *targets))
    numbers = np.array([codes.setdefault(label, len(codes)) for label in labels], np.int64)
    predicted, true = numbers[: len(sources), None], numbers[len(sources) :]
    agree: Bools = (predicted == true) | (predicted == 0) | (true == 0)
    return agree
