"""The detection evaluator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from truthset_evaluators.code_hash import FUNCTION_CODE, described
from truthset_evaluators.detection import settings, summary
from truthset_evaluators.detection.matching import geometry_of, match_objects
from truthset_evaluators.detection.objects import Objects, read_objects
from truthset_evaluators.detection.rule_warnings import warn_of_other_rules
from truthset_evaluators.detection.rules import COCO, EXTRA_PIXEL, RULES
from truthset_evaluators.evaluator import (
    BatchSplitting,
    Evaluator,
    Metrics,
    settings_as_json,
    with_subclass_measures,
)
from truthset_evaluators.in_parts import known_of_whole, part_scorer
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_schemas.errors import ParameterError, UsageError
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.part_warnings import CountedWarning
from truthset_schemas.plot import Plot
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import validate_settings

if TYPE_CHECKING:
    from truthset_evaluators.detection.parts import Shared
    from truthset_evaluators.error_analysis import ErrorAnalysis
    from truthset_evaluators.resampling import MetricKey, Resampler


class DetectionEvaluator(Evaluator):
    """Average precision and recall, for boxes, masks, keypoints or your own geometry.

    Its matches, its counts and each sample's score (F1) are at the easiest threshold.

    Parameters
    ----------
    geometry
        What overlap is measured on. `rotated` is for `RotatedBox`, and `3d` for `BoundingBox3D`.
    thresholds
        The overlaps (IoU, or OKS for keypoints) from which a prediction finds an object. They are
        inclusive. By default 0.5, 0.55, ..., 0.95, or 0.25, 0.5 and 0.7 for 3D boxes.
    area_ranges
        `(low, high)` in square pixels by name, both ends included. By default COCO's `small`,
        `medium` and `large`. The range `all` can be given too, and limits every other number.
    max_detections
        Caps on predictions for each image and class. Recall is given at each, and everything else
        at the largest. By default 1, 10 and 100, or 20 for keypoints. A warning says when the
        largest cuts a prediction that would have found an object.
    sigmas
        One OKS tolerance for each keypoint, or such a list for each class. By default, those that
        a YOLO dataset states, or else those of COCO's 17 human keypoints.
    confidence_threshold
        The score from which a prediction enters the counts, precision, recall and F1. It is
        inclusive, and plays no part in the `map` and `mar` numbers.
    by_label
        If False, any prediction may find any object, and all classes are scored as one.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold the geometry.
    affinity, distance
        In place of `geometry`: your own function of a predicted and a true object, as for `match`.
        It is called on all pairs in a sample, whatever their classes. The thresholds are then in
        its units, and a distance needs them stated. There are no area ranges by default.
    rules
        The benchmark whose rules apply. The defaults above are COCO's, and other rules bring their
        own. If none is named, COCO's apply, with a warning if the data is another benchmark's.
    merge_classes
        Classes to score as one, by their new name: `{"vehicle": ["car", "truck"]}`.
    min_area
        Smaller objects are ignored, as are predictions that find them or are smaller and find none.

    Examples
    --------
    >>> DetectionEvaluator("mask", thresholds=[0.75, 0.5]).configuration["thresholds"]
    [0.5, 0.75]
    >>> list(DetectionEvaluator(rules="voc07").measures)[:3]
    ['map', 'map_50', 'mar']
    """

    task = "detection"
    score_metric = "map"
    batch_splitting: BatchSplitting = "never"

    @validate_settings(
        max_detections=settings.MAX_DETECTIONS,
        confidence_threshold=settings.CONFIDENCE,
        min_area=settings.MIN_AREA,
    )
    def __init__(
        self,
        geometry: Literal["box", "mask", "keypoints", "rotated", "3d"] = settings.BOX_BY_DEFAULT,
        *,
        thresholds: Sequence[float] | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        max_detections: Sequence[int] | None = None,
        sigmas: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
        confidence_threshold: float = 0.5,
        by_label: bool = True,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
        affinity: Callable[[Any, Any], Any] | None = None,
        distance: Callable[[Any, Any], Any] | None = None,
        rules: Literal["coco", "lvis", "voc07", "voc12", "dota"] | None = None,
        merge_classes: Mapping[str, Sequence[str]] | None = None,
        min_area: float | None = None,
    ) -> None:
        chosen, self._are_rules_stated = settings.resolve_rules(rules, by_label), rules is not None
        kind = settings.resolve_geometry(geometry, affinity, distance, sigmas, chosen)
        self._pair_function = distance if affinity is None else affinity
        self._function_settings: dict[str, Any] = {}
        if self._pair_function is not None:
            name, code = described(self._pair_function)
            self._function_settings = {kind: name, FUNCTION_CODE: code}
        self._settings = settings.Settings(
            kind,
            settings.resolve_thresholds(thresholds, kind, chosen),
            settings.resolve_area_ranges(area_ranges, kind, chosen),
            settings.resolve_caps(max_detections, kind, chosen),
            settings.resolve_sigmas(sigmas),
            confidence_threshold,
            bool(by_label),
            ground_truth_field,
            inference_field,
            chosen,
            merge_classes=settings.resolve_merges(merge_classes, chosen),
            min_area=min_area or None,
        )

    @AggregateMeasures
    def measures(self) -> Measures:
        """Return the definition and the direction of each metric."""
        return summary.measures_for(self._settings)

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in. COCO's rules go without saying."""
        recorded = settings_as_json(vars(self._settings) | {"rules": self._settings.rules.name})
        if self._settings.rules == COCO:
            del recorded["rules"]
        for name in ("merge_classes", "min_area"):
            if recorded[name] is None:
                del recorded[name]
        return recorded | self._function_settings

    def scoring_choices(self) -> Sequence[ReaderChoice]:
        """Return what the rules assume, where the benchmark's implementations differ."""
        rules = self._settings.rules
        adds_pixel = rules.extra_pixel and self._settings.geometry == "box"
        return [EXTRA_PIXEL, *rules.choices] if adds_pixel else rules.choices

    @classmethod
    def from_configuration(cls, configuration: Mapping[str, Any]) -> Evaluator:
        """Recreate the evaluator. Without a user's function, it can aggregate but not score."""
        kind = configuration.get("geometry", "box")
        # A subclass may have had its own arguments with these names.
        given: dict[str, Any] = {**configuration, "affinity": None, "distance": None}
        rules: dict[str, Any] = {"rules": given["rules"]} if given.get("rules") in [*RULES] else {}
        given |= {"rules": None, "max_detections": given.get("max_detections") or None}
        if kind in settings.GEOMETRIES:
            defaults = cls(kind, **rules).required_configuration()
            if defaults.keys() <= configuration.keys():
                # A run's own settings. It has already warned of other rules, if that was due.
                rules.setdefault("rules", COCO.name)
            names = inspect.signature(cls).parameters.keys() - {"geometry", "rules"}
            # Leaving defaults out spares the import of pydantic.
            changed = (
                name for name in given if name in names and given[name] != defaults.get(name)
            )
            return cls(kind, **rules, **{name: given[name] for name in changed})
        given |= {"geometry": "box", kind: _missing_function, **rules}
        restored = super().from_configuration(given)
        assert isinstance(restored, cls)
        restored._function_settings = {name: configuration[name] for name in (kind, FUNCTION_CODE)}
        restored.batch_splitting = "always"  # It cannot score, so `merge` must join its shards.
        return restored

    def explain_errors(self, results: Results) -> ErrorAnalysis:
        """Return TIDE's error types, confusions across classes, label errors and object slices."""
        from truthset_evaluators.detection.error_analysis import DetectionErrorAnalysis

        return DetectionErrorAnalysis(results, self._settings)

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler | None:
        """Return a function that reweights the sorted matches, without sorting them again."""
        from truthset_evaluators.detection.draws import resampler

        return resampler(results, self._settings, metrics)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Match one sample's predictions."""
        return self._match(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Match the predictions of many samples, and return a `BatchResult`."""
        return self._match(batch)

    def for_parts(self, batch: Batch) -> Evaluator | None:
        """Check all samples' classes and ground truths, and return an evaluator of any part."""
        from truthset_evaluators.detection.parts import Shared, read_outline

        if (outline := read_outline(batch, self._settings)) is None:
            return None
        objects, settled = outline
        warnings = self._score(batch, objects, settled).warnings
        return part_scorer(self, Shared(settled, objects.true_classes, tuple(warnings)))

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the summary metrics, then precision, recall, F1 and the counts."""
        return summary.overall(self._totals(results), self._settings)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the same metrics for each class that has an object or a prediction."""
        return summary.per_label(self._totals(results), self._settings)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return a plot of precision-recall curves for each overlap threshold."""
        return summary.curves(Results.of(results), self._settings)

    def _match(self, batch: Batch) -> BatchResult:
        shared: Shared | None = known_of_whole(self)
        if shared is None:
            return self._score(batch, read_objects(batch, self._settings), self._settings)
        objects = read_objects(batch, shared.settings)
        objects = replace(objects, true_classes=shared.true_classes, all_sources=None)
        results = self._score(batch, objects, shared.settings)
        counted = (warning for warning in results.warnings if isinstance(warning, CountedWarning))
        results.warnings = [*shared.warnings, *counted]
        return results

    def _score(self, batch: Batch, objects: Objects, chosen: settings.Settings) -> BatchResult:
        if not self._are_rules_stated:
            warn_of_other_rules(batch, objects)
        if self._pair_function is None:
            geometry = geometry_of(objects, batch.samples, chosen)
        else:
            from truthset_evaluators.detection.custom import CustomGeometry, measured_pairs

            pairs = measured_pairs(batch, objects, chosen, self._pair_function)
            geometry = CustomGeometry(objects, chosen, pairs)
        if chosen.min_area and not geometry.has_areas:
            problem = "needs objects that all have an area in pixels"
            raise ParameterError("min_area", problem, settings.OWNER)
        return match_objects(batch, objects, geometry, chosen)

    def _totals(self, results: Sequence[SampleEvaluation]) -> summary.Totals:
        subset = Results.of(results)
        return subset.cached(self._settings, lambda: summary.totals_of(subset, self._settings))


def _missing_function(source: Any, target: Any) -> NoReturn:
    raise UsageError("a store does not keep the function that matched these objects")
