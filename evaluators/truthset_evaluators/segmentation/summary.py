"""The metrics of some samples, from the pixel counts in their matches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.measures.counts import ClassCounts
from truthset_evaluators.plots import confusion_plot
from truthset_evaluators.ratios import (
    Counts,
    Numbers,
    by_label,
    defined_mean,
    ratio,
    share,
    without_nan,
)
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, Tally
from truthset_native import FloatGrid, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.plot import BarPlot, Plot
from truthset_schemas.results import Results

_COUNTS = ("shared_pixels", "true_pixels", "predicted_pixels")


class Summary:
    """Pixels are pooled over the samples before each class's ratios are computed."""

    def __init__(self, results: Results) -> None:
        whole = results.whole
        self._matches = whole.matches.take(whole.match_rows(results.rows)).fields()
        self._sizes = np.diff(whole.match_offsets)[results.rows]
        sides = [
            arrays.codes_of(self._matches[f"{side}_label"].array) for side in ("source", "target")
        ]
        self._classes = in_natural_order(
            values[code] for codes, values in sides for code in np.unique(codes) if code >= 0
        )
        self._labels = np.maximum(*(self._positions(*side) for side in sides))
        self._counts = self._matches["metrics"].fields()
        self._shared, true, predicted = map(self._summed, _COUNTS)
        self._class_metrics = _class_metrics(self._shared, true, predicted)

    def overall(self) -> Numbers:
        """Each mean is over the classes for which its ratio is defined."""
        return without_nan(_overall(self._class_metrics, self._shared))

    def per_label(self) -> dict[str, Numbers]:
        """The metrics of each class that is true or predicted."""
        return by_label(self._classes, self._class_metrics)

    def resampler(self, metrics: Sequence[MetricKey]) -> Resampler:
        samples, size = np.repeat(np.arange(len(self._sizes)), self._sizes), len(self._classes)
        tallies = [Tally(samples, self._labels, size, self._pixels(name)) for name in _COUNTS]
        pick = Picker(metrics, self._classes)

        def measure(shared: Floats, true: Floats, predicted: Floats) -> FloatGrid:
            by_class = _class_metrics(shared, true, predicted)
            return pick(1, _overall(by_class, shared), by_class)

        return lambda weights: np.vstack(list(map(measure, *(tally(weights) for tally in tallies))))

    def plots(self) -> list[Plot]:
        """The confusion matrix in pixels, and each class's IoU."""
        if not self._classes:
            return []
        correct = np.flatnonzero(self._shared)
        true, predicted, pixels = [correct], [correct], [self._shared[correct]]
        confusions, offsets = self._counts["confused_with"].items()
        if fields := confusions.fields():
            true.append(self._labels[arrays.owners_of(offsets)])
            predicted.append(self._positions(*arrays.codes_of(fields["label"].array)))
            pixels.append(arrays.to_numpy(fields["pixels"].array))
        matrix = confusion_plot(self._classes, *map(np.concatenate, (true, predicted, pixels)))
        ious = self._class_metrics["iou"].tolist()
        return [*matrix, BarPlot("IoU", "Class", "IoU", [*self._classes], ious)]

    def _positions(self, codes: Ints, names: list[str]) -> Ints:
        known = {name: position for position, name in enumerate(self._classes)}
        return np.array([*(known.get(name, -1) for name in names), -1])[codes]

    def _pixels(self, name: str) -> Ints:
        return arrays.to_numpy(self._counts[name].array) if len(self._labels) else self._labels

    def _summed(self, name: str) -> Ints:
        sums = np.zeros(len(self._classes), np.int64)
        np.add.at(sums, self._labels, self._pixels(name))
        return sums


def _class_metrics(shared: Counts, true: Counts, predicted: Counts) -> dict[str, NDArray[Any]]:
    rates = ClassCounts(shared, predicted, true).rates()
    overlaps = {"iou": ratio(shared, true + predicted - shared), "dice": rates.pop("f1")}
    return overlaps | rates | {"pixels": true}


def _overall(by_class: dict[str, NDArray[Any]], shared: Counts) -> dict[str, float]:
    true, pixels = by_class["pixels"], int(by_class["pixels"].sum())
    return {
        "mean_iou": defined_mean(by_class["iou"]),
        "mean_dice": defined_mean(by_class["dice"]),
        "pixel_accuracy": share(int(shared.sum()), pixels),
        "mean_accuracy": defined_mean(by_class["recall"]),
        "frequency_weighted_iou": share(float(np.nansum(by_class["iou"] * true)), pixels),
        "pixels": pixels,
    }
