"""Scores semantic masks. The public subclass, `SegmentationEvaluator`, adds reading files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.evaluator import Evaluator, Metrics, with_subclass_measures
from truthset_evaluators.fields import find_items
from truthset_evaluators.measures.declared import AggregateMeasures, Measures, higher
from truthset_evaluators.resampling import MetricKey, Resampler
from truthset_evaluators.segmentation.counting import (
    ValueCounts,
    count_by_class,
    pair_counts,
    sample_result,
)
from truthset_evaluators.segmentation.summary import Summary
from truthset_native import in_threads
from truthset_schemas.annotation import LabelMap, SegmentationMask
from truthset_schemas.annotation.label_map import as_class_array
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import (
    InputError,
    TruthsetError,
    UsageError,
    UserCodeError,
    counted,
    listed,
    shown,
)
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import Setting, validate_settings


class PixelEvaluator(Evaluator):
    """The base of `SegmentationEvaluator`, which works only on masks in memory."""

    task = "segmentation"
    score_metric = "mean_iou"
    batch_splitting = "across_machines"

    @validate_settings(ignore_value=Setting(int | None, "a whole number or None", bools=True))
    def __init__(
        self,
        *,
        ignore_value: int | None = 255,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        self._settings: dict[str, Any] = {
            "ignore_value": ignore_value,
            "ground_truth_field": ground_truth_field,
            "inference_field": inference_field,
        }

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return (
            higher("iou", "dice", "precision", "recall", "pixels")
            | higher("mean_iou", "frequency_weighted_iou", per_class="iou")
            | higher("mean_dice", per_class="dice")
            | higher("pixel_accuracy", "mean_accuracy", per_class="recall")
        )

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return dict(self._settings)

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler that sums each class's pixels in each draw."""
        return _summary(results).resampler(metrics)

    def read_mask(self, locator: str) -> ArrayLike:
        """Return the class numbers in the file that a `SegmentationMask` names."""
        raise UsageError(f"{type(self).__name__} reads no files, such as {shown(locator)}")

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Return one sample's result, with a match for each class that is in either mask."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Return the results of many samples. It uses all cores, and few masks are in memory."""
        return self._evaluate(batch)

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the mean IoU, mean Dice and pixel accuracy."""
        return _summary(results).overall()

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the IoU, Dice, precision and recall of each class."""
        return _summary(results).per_label()

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return the confusion matrix in pixels, and each class's IoU."""
        return _summary(results).plots()

    def _evaluate(self, batch: Batch) -> BatchResult:
        settings = self._settings
        true_masks = _masks(batch, batch.ground_truths, settings, "ground_truth_field")
        predicted_masks = _masks(batch, batch.inferences, settings, "inference_field")

        def count(row: int) -> ValueCounts:
            sample_id, masks = batch.sample_ids[row], (true_masks[row], predicted_masks[row])
            true, predicted = (self._pixels(mask, sample_id) for mask in masks)
            pairs = pair_counts(true, predicted) if true.shape == predicted.shape else {}
            true_labels = masks[0].labels or batch.label_names or {}
            labels = true_labels, masks[1].labels or batch.label_names or true_labels
            return ValueCounts(sample_id, (true.shape, predicted.shape), labels, pairs)

        counts = in_threads(count, range(len(batch)))
        confusions, warnings = count_by_class(counts, settings["ignore_value"], batch.labels)
        return BatchResult.of(batch, list(map(sample_result, confusions)), warnings=warnings)

    def _pixels(self, mask: Any, sample_id: str) -> NDArray[Any]:
        try:
            if isinstance(mask, LabelMap):
                return mask.to_array()
            return as_class_array(mask.locator, self.read_mask(mask.locator))
        except TruthsetError as error:
            raise InputError(f"sample {sample_id}: {error}") from None
        except Exception as error:
            raise UserCodeError(
                f"{type(self).__name__}.read_mask failed on sample {sample_id}, "
                f"{shown(mask.locator)}: {type(error).__name__}: {error}"
            ) from error


def _masks(batch: Batch, owner: Column, settings: Mapping[str, Any], option: str) -> Column:
    items = find_items(
        owner,
        batch.sample_ids,
        [lambda layout: layout.is_of((SegmentationMask, LabelMap))],
        wanted="SegmentationMask or LabelMap",
        name=settings[option],
        option=option,
        file=None,
    )
    counts = (items.offsets[1:] - items.offsets[:-1]).tolist()
    wrong = [sample_id for sample_id, n in zip(batch.sample_ids, counts, strict=True) if n != 1]
    if wrong:
        raise InputError(
            f"{items.owner}.{items.path} must hold one mask, but does not in "
            f"{counted(len(wrong), 'sample')}: {listed(wrong)}"
        )
    return items.column


def _summary(results: Sequence[SampleEvaluation]) -> Summary:
    subset = Results.of(results)
    return subset.cached(Summary, lambda: Summary(subset))
