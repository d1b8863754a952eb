"""Error analysis for detection, at the easiest overlap threshold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from truthset_evaluators.detection import error_types, object_fields
from truthset_evaluators.detection.confusions import confusions
from truthset_evaluators.detection.label_errors import LabelErrors
from truthset_evaluators.detection.match_rows import batch_result
from truthset_evaluators.detection.matching import match_objects
from truthset_evaluators.detection.neighbours import Neighbours, neighbours_of
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.detection.stored_matches import StoredObjects, load_objects
from truthset_evaluators.error_analysis import ERROR_TYPES, ErrorAnalysis, ObjectFields
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.match_arrays import (
    MatchArrays,
    pair_rows,
)
from truthset_native import Bools, Ints
from truthset_schemas.results import BatchResult, Results

T = TypeVar("T")
_INSIDE = "objects inside the slice"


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
        return self._cached("errors", self._all_errors).within(self.results)

    def gains(self) -> list[tuple[int, float | None]]:
        fixes = self._cached(
            "fixes",
            lambda: error_types.Fixes(self.matches, self.match_classes(), self._error_types),
        )
        return fixes.gains(self.results)

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        minimum = self.confidence_threshold if confidence is None else confidence
        latest: dict[float, MatchArrays] = self._cached("confusion", dict)
        if (pairs := latest.get(minimum)) is None:
            near = self._near
            pairs = confusions(self.matches, near.where(near.overlaps >= self._overlap), minimum)
            latest.clear()
            latest[minimum] = pairs
        return pairs.within(self.results)

    def label_errors(self) -> MatchArrays:
        def find() -> LabelErrors:
            assigned = self._error_types
            if self._settings.has_custom_geometry:  # The scores need overlaps from 0 to 1.
                assigned = replace(
                    assigned, overlaps=self._settings.score_of(assigned.overlaps).clip(0, 1)
                )
            return LabelErrors(self.matches, assigned, self._near, self.confidence_threshold)

        return self._cached("label errors", find).ranked(self.results)

    def object_fields(self) -> tuple[ObjectFields, ObjectFields]:
        return self._cached("fields", lambda: object_fields.of(self._stored, self._settings))

    def restrict(self, sources: Bools, targets: Bools) -> BatchResult:
        whole, objects = self.results.whole, self._stored.objects
        sources, targets = sources & self._inside[0], targets & self._inside[1]
        outcomes = match_objects(objects, self._stored.geometry, self._settings, (sources, targets))
        results = batch_result(whole.batch, objects, outcomes, self._settings)
        results.cached(_INSIDE, lambda: (sources, targets))
        return results

    def match_classes(self) -> tuple[Ints, Ints]:
        matches, none = self.matches, len(self.matches.names)
        if self._settings.by_label:
            return matches.source_labels % (none + 1), matches.target_labels % (none + 1)
        return np.full(len(matches), none), np.full(len(matches), none)

    def _cached(self, name: str, compute: Callable[[], T]) -> T:
        return self.results.whole.cached((DetectionErrorAnalysis, name), compute)

    def _all_errors(self) -> MatchArrays:
        assigned = self._error_types
        rows = np.flatnonzero(assigned.types >= 0)
        types = assigned.types[rows]
        sources = np.where(types == error_types.MISSED, -1, rows)
        pairs = pair_rows(self.matches, sources, assigned.targets[rows], assigned.overlaps[rows])
        return replace(pairs, kind_names=ERROR_TYPES, kinds=types)

    @property
    def _inside(self) -> tuple[Bools | bool, Bools | bool]:
        """Masks of the sources and targets in the object slice that these results are of."""
        return self.results.whole.cached(_INSIDE, lambda: (True, True))

    @property
    def _stored(self) -> StoredObjects:
        whole, inside = self.results.whole, self._inside[1]
        return self._cached(
            "objects", lambda: load_objects(whole, self.matches, self._settings, inside)
        )

    @property
    def _near(self) -> Neighbours:
        settings = self._settings

        def measure() -> Neighbours:
            minimum = min(settings.background, settings.min_similarities[0])
            near = neighbours_of(self._stored, self.matches, minimum)
            return replace(near, overlaps=settings.as_affinity(near.overlaps))

        return self._cached("near", measure)

    @property
    def _error_types(self) -> error_types.ErrorTypes:
        return self._cached(
            "typed",
            lambda: error_types.assign_error_types(
                self.matches,
                self.match_classes(),
                self._near,
                self._overlap,
                self._settings.as_affinity(self._settings.background),
            ),
        )
