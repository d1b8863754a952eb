"""Error analysis at the easiest overlap threshold. The types are TIDE's (Bolya et al., 2020)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from truthset_evaluators.detection import kernels, ranking
from truthset_evaluators.detection.corrections import corrected
from truthset_evaluators.detection.geometry import Pairs
from truthset_evaluators.detection.matching import match_objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.detection.stored_objects import (
    StoredObjects,
    load_objects,
    neighbours_of,
    object_fields,
)
from truthset_evaluators.error_analysis import (
    ERROR_TYPES,
    LABEL_ERRORS,
    ErrorAnalysis,
    ObjectFields,
    UnsuitableError,
    fill_labels,
)
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.match_arrays import MatchArrays, are_within, pair_rows, sort_by_score
from truthset_evaluators.matching import sparse
from truthset_evaluators.ratios import defined_mean
from truthset_evaluators.scored_predictions import are_probabilities
from truthset_native import Bools, Floats, Ints
from truthset_schemas.results import BatchResult, Results

T = TypeVar("T")
_INSIDE = "objects inside the slice"
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERROR_TYPES))
# There is a lane for each type, in which that type is fixed, and a last one in which none is.
_LANES = len(ERROR_TYPES) + 1
_ALL_LANES = 2**_LANES - 1
WRONG_CLASS, MISSING, MISPLACED, SPURIOUS = range(len(LABEL_ERRORS))


def _shared(method: Callable[[DetectionErrorAnalysis], T]) -> Callable[[DetectionErrorAnalysis], T]:
    """Cache a method's result with the whole run, so that every slice shares it."""
    return lambda self: self.results.whole.cached(method.__qualname__, lambda: method(self))


class DetectionErrorAnalysis(ErrorAnalysis):
    """Overlaps across classes are computed once, for all samples, and shared by every slice."""

    absent_label = "(background)"
    has_all_predictions = True

    def __init__(self, results: Results, settings: Settings) -> None:
        super().__init__(results)
        self._settings = settings
        self._overlap = settings.as_affinity(float(settings.min_similarities[0]))
        self.confidence_threshold = settings.confidence_threshold

    def true_positives(self) -> Bools:
        return has_status(self.results.whole, "matched")  # Labels differ only without `by_label`.

    def errors(self) -> MatchArrays:
        return self._all_errors().within(self.results)

    def gains(self) -> list[tuple[int, float | None]]:
        return self._fixes().gains(self.results, self._settings.rules.recall_levels)

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        minimum = self.confidence_threshold if confidence is None else confidence
        latest: dict[float, MatchArrays] = self.results.whole.cached(_confusions, dict)
        if (pairs := latest.get(minimum)) is None:
            near, classes = self._near(), self.match_classes()
            # Pascal VOC's rule can leave a prediction unmatched beside a free object of its class.
            differs = classes[0][near.sources] != classes[1][near.targets]
            close = near.where(differs & (near.overlaps >= self._overlap))
            pairs = _confusions(self.matches, close, minimum)
            latest.clear()
            latest[minimum] = pairs
        return pairs.within(self.results)

    def label_errors(self) -> MatchArrays:
        return self._label_errors().ranked(self.results)

    def corrected(self, errors: MatchArrays) -> Any:
        return corrected(self.results.whole.batch, self._stored().objects, self._settings, errors)

    def object_fields(self) -> tuple[ObjectFields, ObjectFields]:
        whole, settings = self.results.whole, self._settings
        return whole.cached(ObjectFields, lambda: object_fields(self._stored(), settings))

    def restrict(self, sources: Bools, targets: Bools) -> BatchResult:
        stored, inside = self._stored(), self._inside()
        batch, masks = self.results.whole.batch, (sources & inside[0], targets & inside[1])
        if self._settings.rules.is_federated:
            self._check_declarations()
        results = match_objects(batch, stored.objects, stored.geometry, self._settings, masks)
        results.cached(_INSIDE, lambda: masks)
        return results

    def match_classes(self) -> tuple[Ints, Ints]:
        matches, none = self.matches, len(self.matches.names)
        if self._settings.by_label:
            return matches.source_labels % (none + 1), matches.target_labels % (none + 1)
        return np.full(len(matches), none), np.full(len(matches), none)

    def _inside(self) -> tuple[Bools | bool, Bools | bool]:
        """Return the masks of the sources and targets in the object slice that was scored."""
        return self.results.whole.cached(_INSIDE, lambda: (True, True))

    @_shared
    def _stored(self) -> StoredObjects:
        return load_objects(self.results.whole, self.matches, self._settings, self._inside()[1])

    @_shared
    def _check_declarations(self) -> None:
        """Scoring again reads what the ground truth declares, and a store keeps no property."""
        whole, stored = self.results.whole, self._stored()
        sides = stored.objects.sources, stored.objects.targets
        sources, targets = (np.ones(len(items), np.bool_) for items in sides)
        masks = sources & self._inside()[0], targets & self._inside()[1]
        again = match_objects(whole.batch, stored.objects, stored.geometry, self._settings, masks)
        if not whole.matches.fields()["state"].array.equals(again.matches.fields()["state"].array):
            raise UnsuitableError(
                f"{sides[1].owner} no longer declares what it did when it was scored: if it "
                "computes `frequency` or its lists of labels, import that class"
            )

    @_shared
    def _near(self) -> Pairs:
        minimum = min(self._settings.background, self._settings.min_similarities[0])
        near = neighbours_of(self._stored(), self.matches, minimum)
        return near._replace(overlaps=self._settings.as_affinity(near.overlaps))

    @_shared
    def _types(self) -> _ErrorTypes:
        background = self._settings.as_affinity(self._settings.background)
        classes = self.match_classes()
        return _assign_types(self.matches, classes, self._near(), self._overlap, background)

    @_shared
    def _fixes(self) -> _Fixes:
        return _Fixes(self.matches, self.match_classes(), self._types())

    @_shared
    def _all_errors(self) -> MatchArrays:
        assigned = self._types()
        rows = np.flatnonzero(assigned.types >= 0)
        types = assigned.types[rows]
        sources = np.where(types == MISSED, -1, rows)
        pairs = pair_rows(self.matches, sources, assigned.targets[rows], assigned.overlaps[rows])
        return replace(pairs, kind_names=ERROR_TYPES, kinds=types)

    @_shared
    def _label_errors(self) -> _LabelErrors:
        types = self._types()
        if self._settings.has_custom_geometry:  # The scores need overlaps from 0 to 1.
            types = replace(types, overlaps=self._settings.score_of(types.overlaps).clip(0, 1))
        return _LabelErrors(self.matches, types, self._near(), self.confidence_threshold)


def _confusions(matches: MatchArrays, close: Pairs, confidence: float) -> MatchArrays:
    """Keep the matches from a confidence up, then pair false positives with unmatched objects."""
    kept, is_matched = matches.confidences >= confidence, matches.has_kind("matched")
    is_target = matches.has_kind("matched", "false_negative")
    rows = np.arange(len(matches))
    partners = np.where(is_matched & kept, rows, -1)
    affinities, free = matches.affinities.copy(), is_target & (partners < 0)

    close = close.where(kept[close.sources] & free[close.targets])
    chosen = sparse.greedy(close.sources, close.targets, close.overlaps, matches.confidences)
    taken = chosen[chosen >= 0]
    partners[close.sources[taken]] = close.targets[taken]
    affinities[close.sources[taken]] = close.overlaps[taken]
    free[close.targets[taken]] = False

    is_source = kept & matches.has_kind("matched", "false_positive")
    kept_rows = np.flatnonzero(is_source | free)
    sources = np.where(is_source[kept_rows], kept_rows, -1)
    targets = np.where(is_source[kept_rows], partners[kept_rows], kept_rows)
    return pair_rows(fill_labels(matches), sources, targets, affinities[kept_rows])


@dataclass(frozen=True)
class _ErrorTypes:
    """For each match: its error type or -1, and the row and overlap of the deciding target.

    For each missed object, `is_fixable` marks the most confident of its class and location errors.
    A fix turns that error into a true positive, and drops the others.
    """

    types: Ints
    targets: Ints
    overlaps: Floats
    is_fixable: Bools


def _assign_types(
    matches: MatchArrays,
    classes: tuple[Ints, Ints],
    near: Pairs,
    threshold: float,
    background: float,
) -> _ErrorTypes:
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
    return _ErrorTypes(types, targets, overlaps, is_fixable)


def _nearest(near: Pairs, count: int) -> tuple[Ints, Floats]:
    """Return each row's best target and their overlap, or -1 and -1. The first wins a tie."""
    best = sparse.best(near.sources, near.overlaps, count)
    return np.append(near.targets, -1)[best], np.append(near.overlaps, -1.0)[best]


class _Fixes:
    """The matches by class and descending confidence, as they would be with each type fixed."""

    def __init__(
        self, matches: MatchArrays, classes: tuple[Ints, Ints], assigned: _ErrorTypes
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


class _LabelErrors:
    """The confident false positives and the missed objects of all samples, each with a score."""

    def __init__(self, matches: MatchArrays, assigned: _ErrorTypes, near: Pairs, confidence: float):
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
