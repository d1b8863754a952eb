"""Pairs one sample's predictions with its ground truth."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching import candidates
from truthset_evaluators.matching.affinities import Affinity, iou
from truthset_evaluators.matching.dense import RULES
from truthset_evaluators.matching.functions import PairFunction, as_affinity, pair_score
from truthset_native import Bools, Floats, Ints
from truthset_schemas.errors import InputError, ParameterError, shown
from truthset_schemas.frozen import NO_ENTRIES, FrozenDict
from truthset_schemas.match import Match
from truthset_schemas.match_columns import attributes_of, class_text, confidences_of
from truthset_schemas.match_lists import MatchLists
from truthset_schemas.settings import Setting, one_of, validate_settings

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

    labels = _label_codes(sources, targets)
    kinds = np.where(skipped, -1, labels[0] * bool(by_label)), labels[1] * bool(by_label)
    chosen, similarities = _choose(
        function, (sources, targets), kinds, method, min_similarity, counted, reusable
    )

    # A row for each source, as if it were unmatched, and then for each target that is.
    rows = np.flatnonzero(chosen >= 0)
    columns, is_missed = chosen[rows], np.ones(len(targets), np.bool_)
    is_missed[columns] = False
    missed = np.flatnonzero(is_missed)
    count = len(sources) + len(missed)
    is_ignored = np.concatenate([skipped, ~counted[missed]])
    is_ignored[rows] = ~counted[columns]
    partners = [None] * len(sources) + [targets[column] for column in missed.tolist()]
    affinities, metrics = [0.0] * count, [NO_ENTRIES] * count
    scores: list[float | None] = [0.0] * count

    values = as_affinity(similarities[rows], is_distance)
    correct = pair_score(values, as_affinity(min_similarity, is_distance))
    earned = np.where(candidates.agree(labels[0][rows], labels[1][columns]), correct, 0.0)
    pairs = rows, columns, similarities[rows], values, earned
    for row, column, similarity, value, score in zip(*map(np.ndarray.tolist, pairs), strict=True):
        partners[row], affinities[row], scores[row] = targets[column], value, score
        if is_distance:
            metrics[row] = FrozenDict(distance=abs(similarity))
    for row in np.flatnonzero(is_ignored).tolist():
        scores[row] = None
    sources += [None] * len(missed)
    return MatchLists(sources, partners, affinities, scores, metrics, is_ignored.tolist()).matches()


def _choose(
    function: PairFunction,
    sides: tuple[list[Any], list[Any]],
    kinds: tuple[Ints, Ints],
    method: str,
    threshold: float,
    counted: Bools,
    reusable: Bools,
) -> tuple[Ints, Floats]:
    """Return each source's target, or -1, and their similarity. `kinds` are as in `Candidates`."""
    (sources, targets), count = sides, len(sides[0])
    chosen, similarities = np.full(count, -1), np.zeros(count)
    if not (sources and targets):
        return chosen, similarities
    scores = [-math.inf if score is None else score for score in confidences_of(sources)]
    order = np.argsort(-np.array(scores), kind="stable")

    if (pairs := function.overlapping(sources, targets, threshold)) is not None:
        pairs = pairs.where(candidates.agree(kinds[0][pairs.sources], kinds[1][pairs.targets]))
        pairs = pairs._replace(sources=np.argsort(order)[pairs.sources]).in_order()
        listed = candidates.Candidates(pairs, kinds[0][order], kinds[1], 0.0)
        chosen[order] = candidates.RULES[method](listed, threshold, counted, reusable)
        similarities[order] = listed.affinities(chosen[order])
        return chosen, similarities

    matrix = function.similarities(sources, targets, candidates.agree(kinds[0][:, None], kinds[1]))
    ranked = matrix.take(order, axis=0)
    if function.is_distance and method == "optimal":  # Maximise the affinities' sum.
        ranked, threshold = np.where(ranked >= threshold, as_affinity(ranked, True), -np.inf), 0.0
    chosen[order] = RULES[method](ranked, threshold, counted, reusable)
    return chosen, matrix[np.arange(count), chosen]


def _as_list(name: str, items: Any) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise ParameterError(name, f"cannot be {shown(items)}: it takes a list", "match")
    return [item for item in items if item is not None]


def _flags(items: list[Any], name: str) -> Bools:
    return np.array(attributes_of(items, name, False), np.bool_)


def _label_codes(sources: list[Any], targets: list[Any]) -> tuple[Ints, Ints]:
    """Number the labels, with 0 for none. A plain string or number has none here."""
    given = attributes_of(sources + targets, "label")
    labels = [label if type(label) is str else class_text(label) for label in given]
    codes = {label: code for code, label in enumerate(dict.fromkeys([None, *labels]))}
    numbers = np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels))
    return numbers[: len(sources)], numbers[len(sources) :]
