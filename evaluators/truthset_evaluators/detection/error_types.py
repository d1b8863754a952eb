"""TIDE's error types (Bolya et al., 2020), and the average precision that fixing each gains."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection import kernels, ranking
from truthset_evaluators.error_analysis import (
    ERROR_TYPES,
)
from truthset_evaluators.match_arrays import MatchArrays, are_within
from truthset_evaluators.matching import sparse
from truthset_evaluators.matching.pairs import Pairs
from truthset_evaluators.ratios import defined_mean
from truthset_native import Bools, Floats, Ints
from truthset_schemas.results import Results

CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_TYPES))
# There is a lane for each type, in which that type is fixed, and a last one in which none is.
_LANES = len(ERROR_TYPES) + 1
_ALL_LANES = 2**_LANES - 1


@dataclass(frozen=True)
class ErrorTypes:
    """For each match: its error type or -1, and the row and overlap of the deciding target.

    For each missed object, `is_fixable` marks the most confident of its class and location errors.
    A fix turns that error into a true positive, and drops the others.
    """

    types: Ints
    targets: Ints
    overlaps: Floats
    is_fixable: Bools


def assign_types(
    matches: MatchArrays,
    classes: tuple[Ints, Ints],
    near: Pairs,
    threshold: float,
    background: float,
) -> ErrorTypes:
    """Give each false positive the type of the first rule that applies to it."""
    same_class = classes[0][near.sources] == classes[1][near.targets]
    same, same_overlap = _nearest(near.where(same_class), len(matches))
    other, other_overlap = _nearest(near.where(~same_class), len(matches))
    rules = {
        LOCATION: (same >= 0) & (same_overlap <= threshold),
        CLASS: (other >= 0) & (other_overlap >= threshold),
        DUPLICATE: same >= 0,
        BOTH: (other >= 0) & (other_overlap > background),
        BACKGROUND: matches.has_kind("false_positive"),
    }
    types = np.select(list(rules.values()), list(rules), -1)
    is_same_class = (types == LOCATION) | (types == DUPLICATE)
    targets = np.where(is_same_class, same, np.where(types == BACKGROUND, -1, other))

    missed = matches.has_kind("false_negative")
    candidates = np.flatnonzero(((types == CLASS) | (types == LOCATION)) & missed[targets])
    candidates = candidates[np.argsort(-matches.confidences[candidates], kind="stable")]
    reached, firsts = np.unique(targets[candidates], return_index=True)
    is_fixable = np.zeros(len(matches), np.bool_)
    is_fixable[candidates[firsts]] = True
    missed[reached] = False
    types[missed], targets[missed] = MISSED, np.flatnonzero(missed)
    overlaps = np.where(is_same_class, same_overlap, other_overlap)
    return ErrorTypes(types, targets, overlaps, is_fixable)


def _nearest(near: Pairs, count: int) -> tuple[Ints, Floats]:
    """Return each row's best target and their overlap, or -1 and -1. The first wins a tie."""
    best = sparse.best(near.sources, near.overlaps, count)
    return np.append(near.targets, -1)[best], np.append(near.overlaps, -1.0)[best]


class Fixes:
    """The matches by class and descending confidence, as they would be with each type fixed."""

    def __init__(
        self, matches: MatchArrays, classes: tuple[Ints, Ints], assigned: ErrorTypes
    ) -> None:
        types, is_false = assigned.types, matches.has_kind("false_positive")
        unfixed = _ALL_LANES & ~np.where(types >= 0, 1 << types.clip(0), 0)
        states = np.empty((len(matches), 3), np.int64)
        states[:, 0] = matches.has_kind("matched", "false_negative") * unfixed << kernels.RANK_BITS
        states[:, 1] = matches.has_kind("matched") * _ALL_LANES
        states[assigned.is_fixable & (types == LOCATION), 1] = 1 << LOCATION
        states[:, 2] = is_false * unfixed
        labels = np.where(is_false, *classes)

        # A prediction whose class is corrected has a second row, among those of its new class.
        moved = np.flatnonzero(assigned.is_fixable & (types == CLASS))
        rows = np.insert(np.arange(len(matches)), moved, moved)
        states = np.insert(states, moved, [0, 1 << CLASS, 0], axis=0)
        labels = np.insert(labels, moved, classes[1][assigned.targets[moved]])
        order, self._offsets = ranking.group(labels, len(matches.names) + 1)
        ranking.sort_runs(order, self._offsets, np.nan_to_num(matches.confidences[rows]))
        self._states, self._samples = states.take(order, axis=0), matches.samples[rows[order]]
        self._types = np.insert(types, moved, -1)[order].astype(np.int8)

    def gains(self, results: Results, levels: Floats) -> list[tuple[int, float | None]]:
        """Return each type's count and gain in average precision, in some samples."""
        rows = np.flatnonzero(are_within(self._samples, results))
        count = len(self._offsets) - 1
        objects, precision = np.zeros((count, _LANES), np.int64), np.zeros((count, _LANES))
        states = self._states.take(rows, axis=0)
        kernels.accumulate(
            states,
            np.searchsorted(rows, self._offsets),
            np.zeros(0, np.int64),
            levels,
            objects,
            np.zeros((count * _LANES, 0), np.int64),
            precision.reshape(-1),
            np.zeros((0, len(levels))),
            *kernels.scratch(states, _LANES, levels),
        )
        # As in TIDE, a class stays in the mean, at 0, when a fix leaves it no objects.
        *fixed, unfixed = map(defined_mean, precision[objects[:, -1] > 0].T)
        counts = np.bincount(self._types[rows] + 1, minlength=_LANES)[1:].tolist()
        gains = [None if math.isnan(value) else max(value - unfixed, 0.0) for value in fixed]
        return list(zip(counts, gains, strict=True))
