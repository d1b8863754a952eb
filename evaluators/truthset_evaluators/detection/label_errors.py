"""A detector's errors in which the annotation may be what is wrong."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from truthset_evaluators.detection.error_types import BACKGROUND, CLASS, LOCATION, Typed
from truthset_evaluators.detection.neighbours import Neighbours
from truthset_evaluators.error_analysis import LABEL_ERRORS
from truthset_evaluators.match_arrays import (
    MatchArrays,
    pair_rows,
    sort_by_score,
)
from truthset_evaluators.scored_predictions import are_probabilities
from truthset_native import Floats
from truthset_schemas.results import Results

WRONG_CLASS, MISSING, MISPLACED, SPURIOUS = range(len(LABEL_ERRORS))


class Suspects:
    """The confident false positives and the unfound objects of all samples, each with a score."""

    def __init__(self, matches: MatchArrays, typed: Typed, near: Neighbours, confidence: float):
        belief, is_sure = _beliefs(matches.confidences), matches.confidences >= confidence
        strongest_nearby = np.zeros(len(matches))
        np.maximum.at(strongest_nearby, near.targets, belief[near.sources])

        types, is_unfound = typed.types, matches.has_kind("false_negative")
        is_telling = is_sure & ((types == CLASS) | (types == BACKGROUND) | typed.mends)
        rows = np.flatnonzero(is_telling | is_unfound)
        types, unfound, overlaps = types[rows], is_unfound[rows], typed.overlaps[rows]
        targets = np.where(unfound, rows, typed.targets[rows])
        rules = {
            WRONG_CLASS: (types == CLASS, (belief[rows] - belief[targets]) * overlaps),
            MISSING: (types == BACKGROUND, belief[rows]),
            MISPLACED: (types == LOCATION, belief[rows] * (1 - overlaps)),
            SPURIOUS: (unfound, (1 - strongest_nearby[rows]) / 2),
        }
        fits, scores = zip(*rules.values(), strict=True)
        self._suspects = replace(
            pair_rows(matches, np.where(unfound, -1, rows), targets, overlaps),
            kinds=np.select(fits, list(rules)),
            scores=np.select(fits, scores),
        )
        objects = np.flatnonzero(matches.has_kind("matched", "false_negative"))
        self._objects = replace(matches.take(objects), scores=is_sure[objects].astype(float))

    def ranked(self, results: Results) -> MatchArrays:
        """Those of some samples, the likeliest first. An annotation is named only once."""
        found, objects = self._suspects.within(results), self._objects.within(results)
        counts, hits = (
            np.bincount(objects.target_labels + 1, weights, len(found.names) + 1)
            for weights in (None, objects.scores)
        )
        # A miss says little of the annotation if the model seldom finds that class.
        recall = (hits / counts.clip(1))[found.target_labels + 1]
        scores = found.scores * np.where(found.kinds == SPURIOUS, recall, 1)
        ranked = sort_by_score(replace(found, kind_names=LABEL_ERRORS, scores=scores))
        keys = (ranked.samples << 32) + ranked.target_indexes
        keys = np.where(ranked.target_indexes < 0, -1 - np.arange(len(ranked)), keys)
        return ranked.take(np.sort(np.unique(keys, return_index=True)[1]))


def _beliefs(confidences: Floats) -> Floats:
    """Confidences from 0 to 1. Those on another scale give way to their ranks."""
    if not are_probabilities(confidences):
        given = np.sort(confidences[~np.isnan(confidences)])
        shares = np.searchsorted(given, confidences, side="right") / len(given)
        confidences = np.where(np.isnan(confidences), 0, shares)
    return np.nan_to_num(confidences)
