"""Explains a detector's errors, at the lowest overlap threshold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from truthset_evaluators.detection import error_types, object_fields
from truthset_evaluators.detection.confusions import confusions
from truthset_evaluators.detection.label_errors import Suspects
from truthset_evaluators.detection.match_rows import batch_result
from truthset_evaluators.detection.matching import judge
from truthset_evaluators.detection.neighbours import Neighbours, neighbours_of
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.detection.stored_matches import Recalled, recall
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
    """Overlaps across classes are measured once, for all samples."""

    absent_label = "(background)"
    has_all_predictions = True

    def __init__(self, results: Results, settings: Settings) -> None:
        super().__init__(results)
        self._settings = settings
        self._overlap = settings.as_affinity(float(settings.least_similarities[0]))
        self.confidence_threshold = settings.confidence_threshold

    def true_positives(self) -> Bools:
        return has_status(self.results.whole, "matched")  # Labels differ only without `by_label`.

    def errors(self) -> MatchArrays:
        return self._cached("errors", self._all_errors).within(self.results)

    def gains(self) -> list[tuple[int, float | None]]:
        fixes = self._cached(
            "fixes", lambda: error_types.Fixes(self.matches, self.match_classes(), self._typed)
        )
        return fixes.gains(self.results)

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        least = self.confidence_threshold if confidence is None else confidence
        latest: dict[float, MatchArrays] = self._cached("confusion", dict)
        if (found := latest.get(least)) is None:
            near = self._near
            found = confusions(self.matches, near.where(near.overlaps >= self._overlap), least)
            latest.clear()
            latest[least] = found
        return found.within(self.results)

    def label_errors(self) -> MatchArrays:
        def found() -> Suspects:
            typed = self._typed
            if self._settings.is_custom:  # Suspects are weighed by overlaps from 0 to 1.
                typed = replace(typed, overlaps=self._settings.score_of(typed.overlaps).clip(0, 1))
            return Suspects(self.matches, typed, self._near, self.confidence_threshold)

        suspects = self._cached("suspects", found)
        return suspects.ranked(self.results)

    def object_fields(self) -> tuple[ObjectFields, ObjectFields]:
        return self._cached("fields", lambda: object_fields.of(self._recalled, self._settings))

    def restrict(self, sources: Bools, targets: Bools) -> BatchResult:
        whole, objects = self.results.whole, self._recalled.objects
        if _INSIDE in whole.memo:
            sources, targets = sources & whole.memo[_INSIDE][0], targets & whole.memo[_INSIDE][1]
        verdicts = judge(objects, self._recalled.geometry, self._settings, (sources, targets))
        results = batch_result(whole.batch, objects, verdicts, self._settings)
        results.memo[_INSIDE] = sources, targets
        return results

    def match_classes(self) -> tuple[Ints, Ints]:
        matches, none = self.matches, len(self.matches.names)
        if self._settings.by_label:
            return matches.source_labels % (none + 1), matches.target_labels % (none + 1)
        return np.full(len(matches), none), np.full(len(matches), none)

    def _cached(self, name: str, compute: Callable[[], T]) -> T:
        return self.results.whole.cached((DetectionErrorAnalysis, name), compute)

    def _all_errors(self) -> MatchArrays:
        typed = self._typed
        rows = np.flatnonzero(typed.types >= 0)
        types = typed.types[rows]
        sources = np.where(types == error_types.MISSED, -1, rows)
        found = pair_rows(self.matches, sources, typed.targets[rows], typed.overlaps[rows])
        return replace(found, kind_names=ERROR_TYPES, kinds=types)

    @property
    def _recalled(self) -> Recalled:
        whole = self.results.whole
        _, inside = whole.memo.get(_INSIDE, (True, True))
        return self._cached("objects", lambda: recall(whole, self.matches, self._settings, inside))

    @property
    def _near(self) -> Neighbours:
        settings = self._settings

        def measured() -> Neighbours:
            least = min(settings.background, settings.least_similarities[0])
            near = neighbours_of(self._recalled, self.matches, least)
            return replace(near, overlaps=settings.as_affinity(near.overlaps))

        return self._cached("near", measured)

    @property
    def _typed(self) -> error_types.Typed:
        return self._cached(
            "typed",
            lambda: error_types.type_errors(
                self.matches,
                self.match_classes(),
                self._near,
                self._overlap,
                self._settings.as_affinity(self._settings.background),
            ),
        )
