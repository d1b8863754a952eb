"""Scores semantic masks. The public subclass, `SegmentationEvaluator`, adds reading files."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.evaluator import Evaluator, Metrics, with_subclass_measures
from truthset_evaluators.fields import find_items
from truthset_evaluators.in_parts import checked, part_scorer
from truthset_evaluators.measures.counts import ClassCounts
from truthset_evaluators.measures.declared import AggregateMeasures, Measures, higher
from truthset_evaluators.merged_classes import new_names, resolve_merges
from truthset_evaluators.plots import confusion_plot
from truthset_evaluators.ratios import Counts, by_label, defined_mean, ratio, share, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, Tally
from truthset_evaluators.segmentation.counting import (
    check_counts,
    confusion_of,
    pair_counts,
    sample_result,
)
from truthset_evaluators.segmentation.value_counts import Side, ValueCounts
from truthset_native import FloatGrid, Floats, Ints, in_threads
from truthset_schemas.annotation import LabelMap, SegmentationMask
from truthset_schemas.annotation.masks import as_class_array
from truthset_schemas.columns import arrays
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
from truthset_schemas.plot import BarPlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import Setting, validate_settings

_COUNTS = ("shared_pixels", "true_pixels", "predicted_pixels")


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
        merge_classes: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._settings: dict[str, Any] = {
            "ignore_value": ignore_value,
            "ground_truth_field": ground_truth_field,
            "inference_field": inference_field,
        }
        if merge_classes is not None and (
            merges := resolve_merges(merge_classes, type(self).__name__)
        ):
            self._settings["merge_classes"] = merges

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

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return a copy that checks the masks once all parts have been counted."""
        return part_scorer(self)

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the mean IoU, mean Dice and pixel accuracy."""
        return without_nan(_summary(results).overall)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the IoU, Dice, precision and recall of each class."""
        summary = _summary(results)
        return by_label(summary.classes, summary.by_class)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return the confusion matrix in pixels, and each class's IoU."""
        return _summary(results).plots()

    def _evaluate(self, batch: Batch) -> BatchResult:
        settings = self._settings
        true_masks = _masks(batch, batch.ground_truths, settings, "ground_truth_field")
        predicted_masks = _masks(batch, batch.inferences, settings, "inference_field")

        def count(row: int) -> ValueCounts:
            sample_id, names = batch.sample_ids[row], batch.label_names
            true, true_side = self._load(true_masks[row], sample_id, names or {})
            predicted, side = self._load(predicted_masks[row], sample_id, names or true_side.labels)
            pairs = pair_counts(true, predicted) if true.shape == predicted.shape else {}
            return ValueCounts(sample_id, (true_side, side), pairs)

        counts = in_threads(count, range(len(batch)))
        ignored, merges = settings["ignore_value"], settings.get("merge_classes", {})
        check = functools.partial(check_counts, ignored, batch.labels, merges)
        warnings, renamed = checked(self, counts, check), new_names(merges)
        results = [sample_result(confusion_of(sample, ignored, renamed)) for sample in counts]
        return BatchResult.of(batch, results, warnings=warnings)

    def _read_file(self, mask: SegmentationMask) -> tuple[NDArray[Any], Side]:
        """Return a file's class numbers, and what else is known of it."""
        pixels = as_class_array(mask.locator, self.read_mask(mask.locator))
        return pixels, Side(pixels.shape, mask.labels)

    def _load(
        self, mask: Any, sample_id: str, default_labels: Mapping[Any, str]
    ) -> tuple[NDArray[Any], Side]:
        try:
            if isinstance(mask, LabelMap):
                pixels, side = mask.to_array(), Side(mask.size, mask.labels)
            else:
                pixels, side = self._read_file(mask)
            return pixels, side._replace(labels=side.labels or default_labels)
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


def _summary(results: Sequence[SampleEvaluation]) -> _Summary:
    subset = Results.of(results)
    return subset.cached(_Summary, lambda: _Summary(subset))


class _Summary:
    """Pixels are pooled over the samples before each class's ratios are computed."""

    def __init__(self, results: Results) -> None:
        whole = results.whole
        self._matches = whole.matches.take(whole.match_rows(results.rows)).fields()
        self._sizes = np.diff(whole.match_offsets)[results.rows]
        sides = [
            arrays.codes_of(self._matches[f"{side}_label"].array) for side in ("source", "target")
        ]
        self.classes = in_natural_order(
            values[code] for codes, values in sides for code in np.unique(codes) if code >= 0
        )
        self._labels = np.maximum(*(self._positions(*side) for side in sides))
        self._counts = self._matches["metrics"].fields()
        self._shared, true, predicted = map(self._summed, _COUNTS)
        self.by_class = _class_metrics(self._shared, true, predicted)
        self.overall = _overall(self.by_class, self._shared)

    def resampler(self, metrics: Sequence[MetricKey]) -> Resampler:
        samples, size = np.repeat(np.arange(len(self._sizes)), self._sizes), len(self.classes)
        tallies = [Tally(samples, self._labels, size, self._pixels(name)) for name in _COUNTS]
        pick = Picker(metrics, self.classes)

        def measure(shared: Floats, true: Floats, predicted: Floats) -> FloatGrid:
            by_class = _class_metrics(shared, true, predicted)
            return pick(1, _overall(by_class, shared), by_class)

        return lambda weights: np.vstack(list(map(measure, *(tally(weights) for tally in tallies))))

    def plots(self) -> list[Plot]:
        """The confusion matrix in pixels, and each class's IoU."""
        if not self.classes:
            return []
        correct = np.flatnonzero(self._shared)
        true, predicted, pixels = [correct], [correct], [self._shared[correct]]
        confusions, offsets = self._counts["confused_with"].items()
        if fields := confusions.fields():
            true.append(self._labels[arrays.owners_of(offsets)])
            predicted.append(self._positions(*arrays.codes_of(fields["label"].array)))
            pixels.append(arrays.to_numpy(fields["pixels"].array))
        matrix = confusion_plot(self.classes, *map(np.concatenate, (true, predicted, pixels)))
        ious = self.by_class["iou"].tolist()
        return [*matrix, BarPlot("IoU", "Class", "IoU", [*self.classes], ious)]

    def _positions(self, codes: Ints, names: list[str]) -> Ints:
        known = {name: position for position, name in enumerate(self.classes)}
        return np.array([*(known.get(name, -1) for name in names), -1])[codes]

    def _pixels(self, name: str) -> Ints:
        return arrays.to_numpy(self._counts[name].array) if len(self._labels) else self._labels

    def _summed(self, name: str) -> Ints:
        sums = np.zeros(len(self.classes), np.int64)
        np.add.at(sums, self._labels, self._pixels(name))
        return sums


def _class_metrics(shared: Counts, true: Counts, predicted: Counts) -> dict[str, NDArray[Any]]:
    rates = ClassCounts(shared, predicted, true).rates()
    overlaps = {"iou": ratio(shared, true + predicted - shared), "dice": rates.pop("f1")}
    return overlaps | rates | {"pixels": true}


def _overall(by_class: dict[str, NDArray[Any]], shared: Counts) -> dict[str, float]:
    """Each mean is over the classes for which its ratio is defined."""
    true, pixels = by_class["pixels"], int(by_class["pixels"].sum())
    return {
        "mean_iou": defined_mean(by_class["iou"]),
        "mean_dice": defined_mean(by_class["dice"]),
        "pixel_accuracy": share(int(shared.sum()), pixels),
        "mean_accuracy": defined_mean(by_class["recall"]),
        "frequency_weighted_iou": share(float(np.nansum(by_class["iou"] * true)), pixels),
        "pixels": pixels,
    }
