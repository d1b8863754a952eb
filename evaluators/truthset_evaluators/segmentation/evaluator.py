"""Scores semantic masks. Reading files is left to the subclass that users are given."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.evaluator import Evaluator, Metrics, settings_as_json
from truthset_evaluators.fields import Items, find_items
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.measures.shorthand import higher
from truthset_evaluators.segmentation.checks import Counted, check_all
from truthset_evaluators.segmentation.counting import pair_counts
from truthset_evaluators.segmentation.summary import Summary
from truthset_native import in_threads
from truthset_schemas.annotation import LabelMap, SegmentationMask
from truthset_schemas.annotation.label_map import class_numbers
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
from truthset_schemas.results import Batch, BatchResult, Results, batch_of_one

if TYPE_CHECKING:
    from truthset_evaluators.resampling import MetricKey, Resampler


@dataclass(frozen=True)
class _Settings:
    ignore_value: int | None
    ground_truth_field: str | None
    inference_field: str | None


class PixelEvaluator(Evaluator):
    """`SegmentationEvaluator`, without its way to read files."""

    task = "segmentation"
    score_metric = "mean_iou"

    def __init__(
        self,
        *,
        ignore_value: int | None = 255,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        if not isinstance(ignore_value, numbers.Integral | None):
            raise InputError(
                f"{type(self).__name__}: ignore_value cannot be {shown(ignore_value)}: "
                "it takes a whole number or None"
            )
        ignored = None if ignore_value is None else int(ignore_value)
        self._settings = _Settings(ignored, ground_truth_field, inference_field)

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return (
            higher("iou", "dice", "precision", "recall", "pixels")
            | higher("mean_iou", "frequency_weighted_iou", per_class="iou")
            | higher("mean_dice", per_class="dice")
            | higher("pixel_accuracy", "mean_accuracy", per_class="recall")
        )

    def _fixed_settings(self) -> Mapping[str, Any]:
        return settings_as_json(self._settings)

    def make_resampler(self, results: Results, wanted: Sequence[MetricKey]) -> Resampler:
        return _summary(results).resampler(wanted)

    def read_mask(self, locator: str) -> ArrayLike:
        """Return the class numbers in the file that a `SegmentationMask` names."""
        raise UsageError(f"{type(self).__name__} reads no files, such as {shown(locator)}")

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Count one sample's pixels. It has a match for each class that either mask has."""
        return self._count(batch_of_one(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Count the pixels of many samples on all cores, holding few masks at a time."""
        return self._count(batch)

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Mean IoU, mean Dice and pixel accuracy."""
        numbers = _summary(results).overall()
        return self._with_measures(numbers, results)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """IoU, Dice, precision and recall for each class."""
        return _summary(results).per_label()

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """The confusion matrix in pixels, and each class's IoU."""
        return _summary(results).plots()

    def _count(self, batch: Batch) -> BatchResult:
        truths = _masks(
            batch, batch.ground_truths, self._settings.ground_truth_field, "ground_truth_field"
        )
        found = _masks(batch, batch.inferences, self._settings.inference_field, "inference_field")

        def count(row: int) -> Counted:
            sample_id, truth, said = batch.sample_ids[row], truths[row], found[row]
            true, predicted = self._pixels(truth, sample_id), self._pixels(said, sample_id)
            pairs = pair_counts(true, predicted) if true.shape == predicted.shape else {}
            labels = truth.labels or batch.label_names or {}
            own = said.labels or batch.label_names or labels
            return Counted(sample_id, (true.shape, predicted.shape), (labels, own), pairs)

        tallies, warnings = check_all(
            in_threads(count, range(len(batch))), self._settings.ignore_value, batch.labels
        )
        results = BatchResult.of(batch, [tally.result() for tally in tallies])
        results.warnings = warnings
        return results

    def _pixels(self, mask: Any, sample_id: str) -> NDArray[Any]:
        try:
            if isinstance(mask, LabelMap):
                return mask.to_array()
            return class_numbers(mask.locator, self.read_mask(mask.locator))
        except TruthsetError as error:
            raise InputError(f"sample {sample_id}: {error}") from None
        except Exception as error:
            raise UserCodeError(
                f"{type(self).__name__}.read_mask failed on sample {sample_id}, "
                f"{shown(mask.locator)}: {type(error).__name__}: {error}"
            ) from error


def _masks(batch: Batch, owner: Column, name: str | None, option: str) -> Column:
    items: Items = find_items(
        owner,
        batch.sample_ids,
        [lambda layout: layout.is_of((SegmentationMask, LabelMap))],
        wanted="SegmentationMask or LabelMap",
        name=name,
        option=option,
        file=None,
    )
    counts = (items.offsets[1:] - items.offsets[:-1]).tolist()
    if odd := [sample_id for sample_id, n in zip(batch.sample_ids, counts, strict=True) if n != 1]:
        raise InputError(
            f"{items.owner}.{items.path} must hold one mask, but does not in "
            f"{counted(len(odd), 'sample')}: {listed(odd)}"
        )
    return items.column


def _summary(results: Sequence[SampleEvaluation]) -> Summary:
    subset = Results.of(results)
    if Summary not in subset.memo:
        subset.memo[Summary] = Summary(subset)
    summary: Summary = subset.memo[Summary]
    return summary
