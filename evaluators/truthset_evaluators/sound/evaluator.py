"""The sound event evaluator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from truthset_evaluators.evaluator import Evaluator, Metrics, settings_as_json
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.ratios import by_label, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw
from truthset_evaluators.sound import settings
from truthset_evaluators.sound.clip_tasks import ClipTask
from truthset_evaluators.sound.event_tasks import EventTask
from truthset_evaluators.sound.measures import MEASURES
from truthset_native import FloatGrid, Ints
from truthset_schemas.errors import InputError
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results, batch_of_one


class SoundEventEvaluator(Evaluator):
    """Detection or classification of sound events, or classification of clips.

    It takes the annotations and predictions of `truthset.sound`, or lists of `TimeSegment`s.

    Parameters
    ----------
    task
        `sound_event_detection`, `sound_event_classification`, `clip_classification` or
        `clip_multilabel_classification`.
    time_buffer, freq_buffer, affinity_threshold, matching
        As for `match_geometries`.
    confidence_threshold
        The least score at which a prediction names a class. mAP and PSDS use all scores. By default
        0, but in the multilabel task a tag must score above 0.5.
    families
        The further metrics of detection: any of `segment`, `event` and `intersection`.
    segment_length
        Of the segment-based metrics, in seconds.
    collar, offset_share
        In the event-based metrics, onsets may differ by `collar` seconds, and offsets by that or by
        this share of the true length. With an `offset_share` of None, offsets are not compared.
    dtc, gtc, cttc, alpha_ct, alpha_st, max_efpr
        The settings of `psds`, of which the first two are also those of `intersection_f1`.
    window, window_hop
        Adds the window-level metrics, for windows of this length that start every `window_hop`
        seconds. By default they do not overlap.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several could be meant.
    """

    task = settings.DETECTION
    _sample_metrics = ("average_precision", "true_class_probability")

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
        number = functools.partial(settings.checked_number, settings.OWNER)
        self.task = settings.checked_choice(settings.OWNER, "task", task, settings.TASKS)
        if confidence_threshold is None:
            confidence_threshold = 0.5 if task == settings.MULTILABEL else 0
        if window is not None:
            window = number("window", window, positive=True)
            hop = window if window_hop is None else window_hop
            window_hop = number("window_hop", hop, most=window, positive=True)
        elif window_hop is not None:
            raise InputError(f"{settings.OWNER}: window_hop needs a window")
        self._settings = settings.Settings(
            task,
            number("time_buffer", time_buffer),
            number("freq_buffer", freq_buffer),
            number("affinity_threshold", affinity_threshold, most=1),
            settings.checked_choice(settings.OWNER, "matching", matching, ("optimal", "greedy")),
            number("confidence_threshold", confidence_threshold, most=1),
            settings.checked_families(families),
            number("segment_length", segment_length, positive=True),
            number("collar", collar),
            None if offset_share is None else number("offset_share", offset_share),
            number("dtc", dtc, most=1),
            number("gtc", gtc, most=1),
            number("cttc", cttc, most=1),
            number("alpha_ct", alpha_ct, most=1),
            number("alpha_st", alpha_st),
            number("max_efpr", max_efpr, positive=True),
            window,
            window_hop,
            ground_truth_field,
            inference_field,
        )

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return MEASURES

    def _fixed_settings(self) -> Mapping[str, Any]:
        return settings_as_json(self._settings)

    def make_resampler(self, results: Results, wanted: Sequence[MetricKey]) -> Resampler:
        task = self._summary(Results(results.whole))
        task = task.narrowed({one.name for one in wanted})
        pick = Picker(wanted, task.classes)

        def measure(rows: Ints) -> FloatGrid:
            numbers = task.of(Results(results.whole, rows)).numbers
            return pick(1, numbers.overall, numbers.by_class)

        return draw_by_draw(results.rows, measure)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one clip."""
        return self._judge(batch_of_one(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many clips, without making an object for any interval or box."""
        return self._judge(batch)

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """The numbers of all classes together."""
        numbers = without_nan(self._summary(results).numbers.overall) if len(results) else {}
        return self._with_measures(numbers, results)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """The numbers of each class that is annotated or predicted."""
        if not len(results):
            return {}
        summary = self._summary(results)
        kept = np.flatnonzero(summary.occurring)
        columns = {name: values[kept] for name, values in summary.numbers.by_class.items()}
        return by_label([summary.classes[number] for number in kept.tolist()], columns)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """The confusion matrix and, for detection, the PSD-ROC curve."""
        return self._summary(results).plots() if len(results) else []

    @property
    def _kind(self) -> type[ClipTask] | type[EventTask]:
        on_events = self._settings.task in (settings.DETECTION, settings.EVENT_CLASSIFICATION)
        return EventTask if on_events else ClipTask

    def _judge(self, batch: Batch) -> BatchResult:
        summary, results = self._kind.judge(batch, self._settings)
        results.memo[self._settings] = summary
        return results

    def _summary(self, results: Sequence[SampleEvaluation]) -> ClipTask | EventTask:
        subset = Results.of(results)
        whole, key = subset.whole, self._settings
        if key not in subset.memo:
            if key not in whole.memo:
                whole.memo[key] = self._kind.recall(whole, key)
            subset.memo[key] = whole.memo[key] if subset.is_whole else whole.memo[key].of(subset)
        summary: ClipTask | EventTask = subset.memo[key]
        return summary
