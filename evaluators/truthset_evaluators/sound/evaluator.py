"""The sound event evaluator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from truthset_evaluators.evaluator import (
    Evaluator,
    Metrics,
    settings_as_json,
    with_subclass_measures,
)
from truthset_evaluators.in_parts import known_of_whole, part_scorer
from truthset_evaluators.measures.counts import RATES
from truthset_evaluators.measures.declared import (
    AggregateMeasures,
    Measures,
    average_precisions,
    higher,
    lower,
)
from truthset_evaluators.measures.definitions import Mean, Sum
from truthset_evaluators.ratios import by_label, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw
from truthset_evaluators.sound import settings
from truthset_evaluators.sound.matches import class_totals
from truthset_evaluators.sound.reading import read_clip_tags, read_events
from truthset_evaluators.sound.settings import FRACTION, NON_NEGATIVE, POSITIVE
from truthset_evaluators.sound.tasks import ClipTask, EventTask
from truthset_native import FloatGrid, Ints
from truthset_schemas.errors import ParameterError
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import one_of, validate_settings


class SoundEventEvaluator(Evaluator):
    """Detection or classification of sound events, or classification of clips.

    It takes the annotations and predictions of `truthset.sound`, or lists of `TimeSegment`s.
    An invalid setting raises `TruthsetError`.

    Parameters
    ----------
    task
        `sound_event_detection`, `sound_event_classification`, `clip_classification` or
        `clip_multilabel_classification`.
    time_buffer, freq_buffer, affinity_threshold, matching
        As for `match_geometries`.
    confidence_threshold
        The minimum score of a predicted class. mAP and PSDS use all scores. By default 0, but in
        the multilabel task a tag must score above 0.5.
    families
        The additional detection metrics to compute: any of `segment`, `event` and `intersection`.
    segment_length
        The length of a segment in the segment-based metrics, in seconds.
    collar, offset_share
        In the event-based metrics, onsets may differ by `collar` seconds, and offsets by that or by
        this share of the true length. With an `offset_share` of None, offsets are not compared.
    dtc, gtc, cttc, alpha_ct, alpha_st, max_efpr
        The parameters of `psds`. `dtc` and `gtc` also apply to `intersection_f1`.
    window, window_hop
        Adds the window-level metrics, for windows of this length that start every `window_hop`
        seconds. By default they do not overlap.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several fields qualify.

    Examples
    --------
    >>> SoundEventEvaluator(families=["event"], collar=0.1).configuration["collar"]
    0.1
    """

    task = settings.DETECTION
    batch_splitting = "never"

    @validate_settings(
        task=one_of(*settings.TASKS),
        matching=settings.MATCHING,
        families=settings.FAMILY_NAMES,
        offset_share=settings.OPTIONAL_NON_NEGATIVE,
        **dict.fromkeys(["time_buffer", "freq_buffer", "collar", "alpha_st"], NON_NEGATIVE),
        **dict.fromkeys(["segment_length", "max_efpr", "window", "window_hop"], POSITIVE),
        **dict.fromkeys(["affinity_threshold", "confidence_threshold"], FRACTION),
        **dict.fromkeys(["dtc", "gtc", "cttc", "alpha_ct"], FRACTION),
    )
    def __init__(
        self,
        task: str = settings.DETECTION,
        *,
        time_buffer: float = 0.01,
        freq_buffer: float = 100,
        affinity_threshold: float = 0,
        matching: Literal["optimal", "greedy"] = "optimal",
        confidence_threshold: float | None = None,
        families: Sequence[str] = settings.FAMILIES,
        segment_length: float = 1,
        collar: float = 0.2,
        offset_share: float | None = 0.2,
        dtc: float = 0.5,
        gtc: float = 0.5,
        cttc: float = 0.3,
        alpha_ct: float = 0,
        alpha_st: float = 0,
        max_efpr: float = 100,
        window: float | None = None,
        window_hop: float | None = None,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        if window_hop is not None and (window is None or window_hop > window):
            problem = f"cannot be {window_hop:g}: it needs a window that is at least as long"
            raise ParameterError("window_hop", problem, "SoundEventEvaluator")
        window_hop = window_hop or window
        if confidence_threshold is None:
            confidence_threshold = 0.5 if task == settings.MULTILABEL else 0
        families = tuple(family for family in settings.FAMILIES if family in families)
        self.task, self._settings = task, settings.Settings.of(locals())

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return _measures()

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return settings_as_json(self._settings)

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler that skips the families of metrics that are not requested."""
        limited = self._settings.limited_to({key.name for key in metrics})
        task = replace(self._task(Results(results.whole)), settings=limited)
        pick = Picker(metrics, task.classes)

        def measure(rows: Ints) -> FloatGrid:
            values = task.take(rows).metrics
            return pick(1, values.overall, values.by_class)

        return draw_by_draw(results.rows, measure)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Return the matches, score and metrics of one clip."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Return the results of many clips, without creating an object for any interval or box."""
        return self._evaluate(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return a copy that has the classes and the warnings of all clips."""
        if self._task_class is EventTask:
            events, warnings = read_events(batch, self._settings)
            classes = events.classes
        else:
            (classes, _, _), _, warnings = read_clip_tags(batch, self._settings)
        return part_scorer(self, (frozenset(classes), warnings))

    @with_subclass_measures(not_averaged=("average_precision", "true_class_probability"))
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the metrics over all classes."""
        return without_nan(self._task(results).metrics.overall) if len(results) else {}

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the metrics of each class that is annotated or predicted."""
        if not len(results):
            return {}
        task = self._task(results)
        predicted = task.matches.predicted_classes
        if isinstance(task, EventTask) and self._settings.window:  # Window metrics count all tags.
            predicted = task.events.predicted.tags.classes
        used = np.append(task.matches.true_classes, predicted)
        kept = np.flatnonzero(class_totals(used, len(task.classes)))
        columns = {name: values[kept] for name, values in task.metrics.by_class.items()}
        return by_label([task.classes[label] for label in kept.tolist()], columns)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return the confusion matrix and, for detection, the PSD-ROC curve."""
        return self._task(results).plots() if len(results) else []

    @property
    def _task_class(self) -> type[ClipTask] | type[EventTask]:
        on_events = self._settings.task in (settings.DETECTION, settings.EVENT_CLASSIFICATION)
        return EventTask if on_events else ClipTask

    def _evaluate(self, batch: Batch) -> BatchResult:
        if whole := known_of_whole(self):
            _, results = self._task_class.evaluate(replace(batch, labels=whole[0]), self._settings)
            results.batch, results.warnings = batch, whole[1]
            return results
        task, results = self._task_class.evaluate(batch, self._settings)
        results.cached(self._settings, lambda: task)
        return results

    def _task(self, results: Sequence[SampleEvaluation]) -> ClipTask | EventTask:
        subset, key = Results.of(results), self._settings
        task = subset.whole.cached(key, lambda: self._task_class.from_stored(subset.whole, key))
        return task if subset.is_whole else subset.cached(key, lambda: task.take(subset.rows))


@functools.cache
def _measures() -> Measures:
    """Every metric of the four tasks: overall, per class and per clip."""
    measures = (
        average_precisions("map", "window_map", "average_precision")
        | higher("accuracy", "balanced_accuracy", "top_3_accuracy", per_class="recall")
        | higher("support", "mean_affinity", "true_class_probability", "window_call_recall")
        | higher("intersection_f1", "psds", "psds1", "psds2")
        | higher("score", per_class="f1")
    )
    measures["jaccard"] = Mean("jaccard", lower_is_better=False)
    for name in ("pairs", "false_alarms", "misses"):
        measures[name] = Sum(name, lower_is_better=name != "pairs")
    for family in ("", "window_", "segment_", "event_"):
        measures |= higher(*(family + name for name in RATES))
        measures |= higher(f"{family}f1_macro", per_class=f"{family}f1")
    for family in ("segment_", "event_"):
        kinds = "error", "substitution", "deletion", "insertion"
        measures |= lower(*(f"{family}{kind}_rate" for kind in kinds))
    return FrozenDict(measures)
