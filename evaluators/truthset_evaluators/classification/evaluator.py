"""The classification evaluator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from truthset_evaluators.classification import summary
from truthset_evaluators.classification.decisions import OWNER, Decider, Settings, decisions_of
from truthset_evaluators.evaluator import (
    Evaluator,
    Metrics,
    settings_as_json,
    with_subclass_measures,
)
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.merged_classes import resolve_merges
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import COUNT, Setting, validate_settings

if TYPE_CHECKING:
    from truthset_evaluators.error_analysis import ErrorAnalysis
    from truthset_evaluators.resampling import MetricKey, Resampler


class ClassificationEvaluator(Evaluator):
    """Accuracy, precision, recall, F1, ROC AUC, average precision and calibration.

    The ground truth has a label, or a list of them. The inference has a label, a score for each
    class, or one score for the positive class of two. A binary task also gets the false match and
    false non-match rates of verification.

    Parameters
    ----------
    multilabel
        Whether a sample can have any number of classes. By default, if its true label is a list.
    positive_label
        The positive class of a binary task. It is found without this among True and False, 1 and 0,
        `yes` and `no`, and `positive` and `negative`.
    threshold
        The score from which a class is predicted, in a binary or multilabel task. It is inclusive,
        and by default 0.5. With a score for each of two classes, the higher wins unless it is set.
    top_k
        The k of each `top_k_accuracy`. By default 5.
    calibration_bins
        The number of equal bins of the expected calibration error.
    false_match_rates
        The rates at which a binary task's false non-match rate is given.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several could be meant.
    merge_classes
        Classes to score as one, by their new name: `{"vehicle": ["car", "truck"]}`. Its score is
        the sum of their probabilities or, for other scores and in a multilabel task, the highest.

    Examples
    --------
    >>> ClassificationEvaluator(positive_label="spam", threshold=0.9).configuration["threshold"]
    0.9
    """

    task = "classification"
    score_metric = "accuracy"
    batch_splitting = "never"

    @validate_settings(
        threshold=Setting(float, "a number", bools=True, allow_inf_nan=False),
        top_k=Setting(int, "whole numbers from 1 up", many=True, ge=1),
        calibration_bins=COUNT,
        false_match_rates=Setting(float, "numbers from 0 to 1", many=True, bools=True, ge=0, le=1),
    )
    def __init__(
        self,
        *,
        multilabel: bool | None = None,
        positive_label: str | int | None = None,
        threshold: float | None = None,
        top_k: int | Sequence[int] | None = None,
        calibration_bins: int = 15,
        false_match_rates: Sequence[float] = (0.1, 0.01, 0.001),
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
        merge_classes: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        label: Any = getattr(positive_label, "value", positive_label)  # It may be an enum member.
        if not isinstance(label, str | bool | None):
            label = Setting(int, "a class").validate("positive_label", label, OWNER)
        self._settings = Settings(
            None if multilabel is None else bool(multilabel),
            label,
            threshold,
            None if top_k is None else tuple(sorted(set(cast(Sequence[int], top_k)))),
            calibration_bins,
            tuple(sorted(set(false_match_rates), reverse=True)),
            ground_truth_field,
            inference_field,
            None if merge_classes is None else resolve_merges(merge_classes, OWNER),
        )

    @AggregateMeasures
    def measures(self) -> Measures:
        """Return the definition and the direction of each metric."""
        return summary.measures_for(self._settings)

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        recorded = settings_as_json(self._settings)
        if self._settings.merge_classes is None:  # Earlier releases did not record it.
            del recorded["merge_classes"]
        return recorded

    def explain_errors(self, results: Results) -> ErrorAnalysis:
        """Return the confusions, calibration, thresholds and label errors of the class scores."""
        from truthset_evaluators.classification.error_analysis import ClassificationErrorAnalysis

        return ClassificationErrorAnalysis(results, self._settings)

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a function that computes only the metrics that are asked for."""
        from truthset_evaluators.classification.draws import resampler

        return resampler(decisions_of(results, self._settings), self._settings, metrics)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one sample: 1 if it is given exactly its classes, and otherwise 0."""
        return self._score(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many samples, and return a `BatchResult`."""
        return self._score(batch)

    @with_subclass_measures(
        not_averaged=("rank", "true_positives", "false_positives", "false_negatives")
    )
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return accuracy, and the macro, micro and weighted means over the classes."""
        return self._summary(results).overall() if len(results) else {}

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return each class's one-vs-rest metrics."""
        return self._summary(results).per_label() if len(results) else {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return the confusion matrix, and the ROC, precision-recall and calibration curves."""
        return summary.plots_of(self._summary(results)) if len(results) else []

    def _score(self, batch: Batch) -> BatchResult:
        decisions = Decider(batch, self._settings).decisions()
        results = summary.batch_result(batch, decisions)
        results.cached(self._settings, lambda: decisions)
        return results

    def _summary(self, results: Sequence[SampleEvaluation]) -> summary.Summary:
        subset, settings = Results.of(results), self._settings
        return subset.cached(
            settings, lambda: summary.Summary(decisions_of(subset, settings), settings)
        )
