"""Ranks the annotations that a model's errors suggest are wrong, missing or misplaced."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from truthset_evaluators.detection.error_types import BACKGROUND, CLASS, LOCATION, ErrorTypes
from truthset_evaluators.error_analysis import (
    LABEL_ERRORS,
)
from truthset_evaluators.match_arrays import MatchArrays, pair_rows, sort_by_score
from truthset_evaluators.matching.pairs import Pairs
from truthset_evaluators.scored_predictions import are_probabilities
from truthset_native import Floats
from truthset_schemas.results import Results

WRONG_CLASS, MISSING, MISPLACED, SPURIOUS = range(len(LABEL_ERRORS))


class LabelErrors:
    """The confident false positives and the missed objects of all samples, each with a score."""

    def __init__(self, matches: MatchArrays, assigned: ErrorTypes, near: Pairs, confidence: float):
        probability = _as_probabilities(matches.confidences)
        is_confident = matches.confidences >= confidence
        strongest_nearby = np.zeros(len(matches))
        np.maximum.at(strongest_nearby, near.targets, probability[near.sources])

        types, is_missed = assigned.types, matches.has_kind("false_negative")
        is_evidence = (types == CLASS) | (types == BACKGROUND) | assigned.is_fixable
        rows = np.flatnonzero((is_confident & is_evidence) | is_missed)
        types, missed, overlaps = types[rows], is_missed[rows], assigned.overlaps[rows]
        targets = np.where(missed, rows, assigned.targets[rows])
        rules = {
            WRONG_CLASS: (types == CLASS, (probability[rows] - probability[targets]) * overlaps),
            MISSING: (types == BACKGROUND, probability[rows]),
            MISPLACED: (types == LOCATION, probability[rows] * (1 - overlaps)),
            SPURIOUS: (missed, (1 - strongest_nearby[rows]) / 2),
        }
        conditions, scores = zip(*rules.values(), strict=True)
        self._candidates = replace(
            pair_rows(matches, np.where(missed, -1, rows), targets, overlaps),
            kinds=np.select(conditions, list(rules)),
            scores=np.select(conditions, scores),
        )
        objects = np.flatnonzero(matches.has_kind("matched", "false_negative"))
        self._objects = replace(matches.take(objects), scores=is_confident[objects].astype(float))

    def ranked(self, results: Results) -> MatchArrays:
        """Return the candidates in some samples, likeliest first. Each annotation appears once."""
        candidates, objects = self._candidates.within(results), self._objects.within(results)
        counts, hits = (
            np.bincount(objects.target_labels + 1, weights, len(candidates.names) + 1)
            for weights in (None, objects.scores)
        )
        # A miss says little of the annotation if the model seldom finds that class.
        recall = (hits / counts.clip(1))[candidates.target_labels + 1]
        scores = candidates.scores * np.where(candidates.kinds == SPURIOUS, recall, 1)
        ranked = sort_by_score(replace(candidates, kind_names=LABEL_ERRORS, scores=scores))
        keys = (ranked.samples << 32) + ranked.target_indexes
        keys = np.where(ranked.target_indexes < 0, -1 - np.arange(len(ranked)), keys)
        return ranked.take(np.sort(np.unique(keys, return_index=True)[1]))


def _as_probabilities(confidences: Floats) -> Floats:
    """Return the confidences, or their percentile ranks if they are not from 0 to 1."""
    if not are_probabilities(confidences):
        given = np.sort(confidences[~np.isnan(confidences)])
        shares = np.searchsorted(given, confidences, side="right") / len(given)
        confidences = np.where(np.isnan(confidences), 0, shares)
    return np.nan_to_num(confidences)
