"""TIDE (Bolya et al., 2020): each error's type, and the average precision that a fix would gain."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection import kernels, ranking
from truthset_evaluators.detection.accumulation import RECALL_LEVELS
from truthset_evaluators.detection.neighbours import Neighbours
from truthset_evaluators.error_analysis import ERROR_TYPES
from truthset_evaluators.match_arrays import (
    MatchArrays,
    are_within,
)
from truthset_evaluators.ratios import defined_mean
from truthset_native import Bools, Floats, Ints
from truthset_schemas.results import Results

CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_TYPES))
# There is a lane for each type, in which that type is fixed, and a last one in which none is.
_LANES = len(ERROR_TYPES) + 1
_ALL_LANES = 2**_LANES - 1


@dataclass(frozen=True)
class Typed:
    """For each match: its type or -1, and the row and overlap of the target that decided that.

    `mends` marks, for each object that was not found, the most confident of its class and location
    errors. A fix turns that one into a true positive, and drops the others.
    """

    types: Ints
    targets: Ints
    overlaps: Floats
    mends: Bools


def type_errors(
    matches: MatchArrays,
    classes: tuple[Ints, Ints],
    near: Neighbours,
    threshold: float,
    background: float,
) -> Typed:
    """The first rule that fits a false positive gives its type."""
    alike = classes[0][near.sources] == classes[1][near.targets]
    same, same_overlap = near.where(alike).nearest(len(matches))
    other, other_overlap = near.where(~alike).nearest(len(matches))
    rules = {
        LOCATION: (same >= 0) & (same_overlap <= threshold),
        CLASS: (other >= 0) & (other_overlap >= threshold),
        DUPLICATE: same >= 0,
        BOTH: (other >= 0) & (other_overlap > background),
        BACKGROUND: matches.has_kind("false_positive"),
    }
    types = np.select(list(rules.values()), list(rules), -1)
    own_class = (types == LOCATION) | (types == DUPLICATE)
    targets = np.where(own_class, same, np.where(types == BACKGROUND, -1, other))

    unfound = matches.has_kind("false_negative")
    hopeful = np.flatnonzero(((types == CLASS) | (types == LOCATION)) & unfound[targets])
    hopeful = hopeful[np.argsort(-matches.confidences[hopeful], kind="stable")]
    reached, firsts = np.unique(targets[hopeful], return_index=True)
    mends = np.zeros(len(matches), np.bool_)
    mends[hopeful[firsts]] = True
    unfound[reached] = False
    types[unfound], targets[unfound] = MISSED, np.flatnonzero(unfound)
    return Typed(types, targets, np.where(own_class, same_overlap, other_overlap), mends)


class Fixes:
    """The matches by class and falling confidence, as they would be with each type fixed."""

    def __init__(self, matches: MatchArrays, classes: tuple[Ints, Ints], typed: Typed) -> None:
        types, is_false = typed.types, matches.has_kind("false_positive")
        unfixed = _ALL_LANES & ~np.where(types >= 0, 1 << types.clip(0), 0)
        states = np.empty((len(matches), 3), np.int64)
        states[:, 0] = matches.has_kind("matched", "false_negative") * unfixed << kernels.RANK_BITS
        states[:, 1] = matches.has_kind("matched") * _ALL_LANES
        states[typed.mends & (types == LOCATION), 1] = 1 << LOCATION
        states[:, 2] = is_false * unfixed
        labels = np.where(is_false, *classes)

        # A prediction whose class is mended has a second row, among those of its new class.
        moved = np.flatnonzero(typed.mends & (types == CLASS))
        rows = np.insert(np.arange(len(matches)), moved, moved)
        states = np.insert(states, moved, [0, 1 << CLASS, 0], axis=0)
        labels = np.insert(labels, moved, classes[1][typed.targets[moved]])
        order, self._offsets = ranking.group(labels, len(matches.names) + 1)
        ranking.sort_runs(order, self._offsets, np.nan_to_num(matches.confidences[rows]))
        self._states, self._samples = states.take(order, axis=0), matches.samples[rows[order]]
        self._types = np.insert(types, moved, -1)[order].astype(np.int8)

    def gains(self, results: Results) -> list[tuple[int, float | None]]:
        """Each type's count and gain in some samples."""
        rows = np.flatnonzero(are_within(self._samples, results))
        count = len(self._offsets) - 1
        objects, precision = np.zeros((count, _LANES), np.int64), np.zeros((count, _LANES))
        kernels.accumulate(
            self._states.take(rows, axis=0),
            np.searchsorted(rows, self._offsets),
            np.zeros(0, np.int64),
            RECALL_LEVELS,
            objects,
            np.zeros((count * _LANES, 0), np.int64),
            precision.reshape(-1),
            np.zeros((0, len(RECALL_LEVELS))),
            np.empty((3, _LANES), np.int64),
            np.empty((_LANES, len(RECALL_LEVELS)), np.int64),
            np.empty((_LANES, len(RECALL_LEVELS))),
        )
        # As in TIDE, a class stays in the mean, at 0, when a fix leaves it no objects.
        *fixed, unfixed = map(defined_mean, precision[objects[:, -1] > 0].T)
        counts = np.bincount(self._types[rows] + 1, minlength=_LANES)[1:].tolist()
        gains = [None if math.isnan(one) else max(one - unfixed, 0.0) for one in fixed]
        return list(zip(counts, gains, strict=True))
