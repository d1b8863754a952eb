"""Pairs one sample's predictions with its ground truth."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching.affinities import Affinity, affinity_matrix, iou
from truthset_evaluators.matching.rules import RULES
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.match import Match
from truthset_schemas.match_columns import attribute_of, confidence_of, label_of
from truthset_schemas.native import Bools, FloatGrid
from truthset_schemas.scalars import unwrapped


def match(
    sources: Iterable[Any],
    targets: Iterable[Any],
    *,
    affinity: Affinity = iou,
    threshold: float = 0.5,
    method: Literal["greedy", "optimal", "pascal"] = "greedy",
    by_label: bool = True,
    ignored: Iterable[Any] = (),
) -> list[Match]:
    """Pair predictions (`sources`) with true objects (`targets`).

    Parameters
    ----------
    affinity
        Any function of a source and a target, where more means more alike.
    threshold
        The least affinity of a pair. It is inclusive, so 0 pairs boxes that do not touch.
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

    Returns
    -------
    list[Match]
        One match for each source, in order, and then one for each target that none took. A pair's
        score is its affinity, or 0 if the labels differ. Ignored matches have no score.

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
    if not callable(affinity):
        raise InputError(
            f"match: affinity cannot be {shown(affinity)}: it takes a function, such as iou"
        )
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"match: threshold cannot be {shown(threshold)}: it takes a finite number")
    found, real = _as_list("sources", sources), _as_list("targets", targets)
    true = real + _as_list("ignored", ignored)
    reusable = _flags(true, "crowd")
    reusable[len(real) :] = True
    counted = ~(reusable | _flags(true, "ignore"))
    skipped = _flags(found, "ignore")

    chosen = np.full(len(found), -1)
    agree = _labels_agree(found, true)
    matrix = _matrix(affinity, found, true, (agree | (not by_label)) & ~skipped[:, None])
    if matrix.size:
        scores = [-math.inf if score is None else score for score in map(confidence_of, found)]
        order = np.argsort(-np.array(scores), kind="stable")
        chosen[order] = RULES[method](matrix[order], float(threshold), counted, reusable)

    matches = []
    for row, (source, column) in enumerate(zip(found, chosen.tolist(), strict=True)):
        if column < 0:
            matches.append(_alone(source, None, counts=not skipped[row]))
        elif counted[column]:
            value = float(matrix[row, column])
            matches.append(Match(source, true[column], value, value if agree[row, column] else 0.0))
        else:
            matches.append(Match(source, true[column], float(matrix[row, column]), ignored=True))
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


def _matrix(
    affinity: Affinity, sources: list[Any], targets: list[Any], allowed: Bools
) -> FloatGrid:
    matrix = affinity_matrix(affinity, sources, targets) if allowed.any() else None
    if matrix is not None:
        return np.where(allowed, matrix, -np.inf)
    matrix = np.full(allowed.shape, -np.inf)
    for row, column in np.argwhere(allowed).tolist():
        value = unwrapped(affinity(sources[row], targets[column]))
        if not isinstance(value, numbers.Real) or not float(value) < math.inf:
            raise InputError(
                f"match: the affinity of {shown(sources[row])} and {shown(targets[column])} "
                f"is {shown(value)}, not a finite number"
            )
        matrix[row, column] = float(value)
    return matrix
