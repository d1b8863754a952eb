"""The tracking evaluator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NoReturn

import numpy as np

from truthset_evaluators.code_hash import FUNCTION_CODE, described
from truthset_evaluators.error_analysis import ErrorAnalysis, NotApplicableError
from truthset_evaluators.evaluator import (
    Evaluator,
    Metrics,
    settings_as_json,
    with_subclass_measures,
)
from truthset_evaluators.in_parts import known_of_whole, part_scorer
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.ratios import as_numbers
from truthset_evaluators.resampling import MetricKey, Resampler
from truthset_evaluators.tracking.scoring import ALPHAS
from truthset_evaluators.tracking.summary import CLASS_MEASURES, MEASURES, Summary, video_metrics
from truthset_evaluators.tracking.videos import ScoredVideos, Settings
from truthset_native import Bools
from truthset_schemas.columns import arrays
from truthset_schemas.errors import ParameterError, UsageError, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Curve, CurvePlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import FLAG, Setting, one_of, validate_settings

_THRESHOLD = Setting(float, "a number above 0, up to 1", gt=0, le=1)


class TrackingEvaluator(Evaluator):
    """HOTA, CLEAR and IDF1 of multi-object tracking, as in TrackEval. A sample is a video.

    Each side needs a list of boxes that have a `frame` and a `track_id`, or a list of frames or of
    tracks that hold them. An invalid setting raises `TruthsetError`.

    Parameters
    ----------
    iou_threshold
        The minimum overlap of a match, for CLEAR and IDF1. HOTA has its own thresholds.
    affinity
        A function of a predicted and a true object that gives their overlap from 0 to 1, in place
        of the IoU of boxes. It may be `vectorized`.
    by_label
        Whether to score each class on its own, where both sides have labels.
    untracked
        What to do with an object whose `track_id` is None or -1: `separate` makes it a track of one
        frame, and `ignore` leaves it out. The default is `separate`, with a warning.
    ground_truth_field, inference_field
        The field that holds the objects. Needed only if several fields qualify.

    Examples
    --------
    >>> from truthset_schemas.tracking import TrackedBox, TrackingGroundTruth, TrackingInference
    >>> truth = TrackingGroundTruth([TrackedBox((0, 0), (4, 4), frame, 1) for frame in (1, 2)])
    >>> found = TrackingInference([TrackedBox((0, 0), (4, 4), frame, frame) for frame in (1, 2)])
    >>> TrackingEvaluator().evaluate_sample("video", truth, found).metrics["id_switches"]
    1
    """

    task = "tracking"
    score_metric = "hota"

    @validate_settings(
        iou_threshold=_THRESHOLD, by_label=FLAG, untracked=one_of("separate", "ignore")
    )
    def __init__(
        self,
        *,
        iou_threshold: float = 0.5,
        affinity: Callable[..., Any] | None = None,
        by_label: bool = True,
        untracked: Literal["separate", "ignore"] | None = None,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        self._settings = Settings(
            iou_threshold, by_label, untracked, ground_truth_field, inference_field
        )
        self._affinity, self._function_settings = affinity, {}
        if affinity is not None:
            if not callable(affinity):
                problem = f"cannot be {shown(affinity)}: it takes a function"
                raise ParameterError("affinity", problem, type(self).__name__)
            name, code = described(affinity)
            self._function_settings = {"affinity": name, FUNCTION_CODE: code}

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return {**MEASURES, **CLASS_MEASURES}

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return settings_as_json(self._settings) | self._function_settings

    @classmethod
    def from_configuration(cls, configuration: Mapping[str, Any]) -> Evaluator:
        """Recreate the evaluator. Without a user's function, it can aggregate but not score."""
        restored = super().from_configuration({**configuration, "affinity": None})
        if FUNCTION_CODE in configuration and isinstance(restored, TrackingEvaluator):
            restored._affinity = _missing_affinity
            restored._function_settings = {
                name: configuration[name] for name in ("affinity", FUNCTION_CODE)
            }
        return restored

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Return the matches, score and metrics of one video."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Return the results of many videos, without creating an object for any box."""
        return self._evaluate(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return a copy that has the fields, the classes and the warnings of all videos."""
        return part_scorer(self, ScoredVideos(batch, self._settings, self._affinity).survey)

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the metrics of the videos' pooled counts."""
        subset = Results.of(results)
        return _summary(subset.whole).overall(subset.rows)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the metrics of each class, if the classes were scored on their own."""
        subset = Results.of(results)
        return _summary(subset.whole).per_class(subset.rows)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return a plot of HOTA and its parts at each threshold of overlap."""
        subset = Results.of(results)
        curves = [
            Curve(ALPHAS.round(2).tolist(), as_numbers(values), name)
            for name, values in _summary(subset.whole).curves(subset.rows).items()
            if not np.isnan(values).any()
        ]
        return [CurvePlot("HOTA by overlap", "Minimum overlap", "Value", curves)] if curves else []

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler that adds up the videos' totals."""
        return _summary(results.whole).resampler(results.rows, metrics)

    def explain_errors(self, results: Results) -> ErrorAnalysis:
        """Return the misses, the false positives and the switches as types of error."""
        return _TrackingErrors(results)

    def _evaluate(self, batch: Batch) -> BatchResult:
        videos = ScoredVideos(batch, self._settings, self._affinity, known_of_whole(self))
        metrics, (matches, counts) = video_metrics(videos.totals), videos.matches()
        return BatchResult.from_arrays(
            batch,
            scores=metrics["hota"],
            metrics=metrics | {"totals": videos.totals},
            matches=matches,
            match_counts=counts,
            warnings=videos.survey.warnings,
        )


def _summary(whole: BatchResult) -> Summary:
    return whole.cached(Summary, lambda: Summary([row["totals"] for row in whole.metrics]))


def _missing_affinity(source: Any, target: Any) -> NoReturn:
    raise UsageError("a store does not keep the affinity function: pass your own TrackingEvaluator")


class _TrackingErrors(ErrorAnalysis):
    error_types = ("false_negative", "false_positive", "switch")
    has_all_predictions = True

    def true_positives(self) -> Bools:
        return self.matches.has_kind("matched")

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        raise NotApplicableError("tracking has no confusion matrix: see error_types")

    def errors(self) -> MatchArrays:
        matches, stored = self.matches, self.results.whole.matches.fields()
        switches = stored["metrics"].fields().get("switch") if "metrics" in stored else None
        conditions = [
            matches.has_kind("false_negative"),
            matches.has_kind("false_positive"),
            switches is not None and arrays.is_among(switches.array, True),
        ]
        kinds = np.select(conditions, list(range(len(conditions))), -1)
        errors = replace(matches, kind_names=self.error_types, kinds=kinds)
        return errors.take(kinds >= 0).within(self.results)

    def gains(self) -> list[tuple[int, float | None]]:
        errors = self.errors()
        return [(int(errors.has_kind(name).sum()), None) for name in self.error_types]
