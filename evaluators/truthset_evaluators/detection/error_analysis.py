"""Error analysis at the easiest overlap threshold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from truthset_evaluators.detection.corrections import corrected
from truthset_evaluators.detection.error_types import MISSED, ErrorTypes, Fixes, assign_types
from truthset_evaluators.detection.label_errors import LabelErrors
from truthset_evaluators.detection.matching import match_objects
from truthset_evaluators.detection.neighbours import Classes, Neighbours, confusable, neighbours_of
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.detection.stored_objects import (
    StoredObjects,
    load_objects,
    object_fields,
)
from truthset_evaluators.error_analysis import (
    ERROR_TYPES,
    ErrorAnalysis,
    ObjectFields,
    UnsuitableError,
    fill_labels,
)
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.match_arrays import MatchArrays, pair_rows
from truthset_evaluators.matching import sparse
from truthset_native import Bools, Ints
from truthset_schemas.results import BatchResult, Results

T = TypeVar("T")
_INSIDE = "objects inside the slice"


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
            pairs = _confusions(
                self.matches, self.match_classes(), self._near(), self._overlap, minimum
            )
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
    def _near(self) -> Neighbours:
        minimum = min(self._settings.background, self._settings.min_similarities[0])
        near = neighbours_of(self._stored(), self.matches, self.match_classes(), minimum)
        affinities = self._settings.as_affinity(near.pairs.overlaps)
        return replace(near, pairs=near.pairs._replace(overlaps=affinities))

    @_shared
    def _types(self) -> ErrorTypes:
        background = self._settings.as_affinity(self._settings.background)
        classes = self.match_classes()
        return assign_types(self.matches, classes, self._near().pairs, self._overlap, background)

    @_shared
    def _fixes(self) -> Fixes:
        return Fixes(self.matches, self.match_classes(), self._types())

    @_shared
    def _all_errors(self) -> MatchArrays:
        assigned = self._types()
        rows = np.flatnonzero(assigned.types >= 0)
        types = assigned.types[rows]
        sources = np.where(types == MISSED, -1, rows)
        pairs = pair_rows(self.matches, sources, assigned.targets[rows], assigned.overlaps[rows])
        return replace(pairs, kind_names=ERROR_TYPES, kinds=types)

    @_shared
    def _label_errors(self) -> LabelErrors:
        types = self._types()
        if self._settings.has_custom_geometry:  # The scores need overlaps from 0 to 1.
            types = replace(types, overlaps=self._settings.score_of(types.overlaps).clip(0, 1))
        return LabelErrors(self.matches, types, self._near().pairs, self.confidence_threshold)


def _confusions(
    matches: MatchArrays, classes: Classes, near: Neighbours, overlap: float, confidence: float
) -> MatchArrays:
    """Keep the matches from a confidence up, then pair false positives with unmatched objects."""
    kept, is_matched = matches.confidences >= confidence, matches.has_kind("matched")
    is_target = matches.has_kind("matched", "false_negative")
    rows = np.arange(len(matches))
    partners = np.where(is_matched & kept, rows, -1)
    affinities, free = matches.affinities.copy(), is_target & (partners < 0)

    close = confusable(near, classes, kept, free, matches.confidences)
    close = close.where(close.overlaps >= overlap)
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
