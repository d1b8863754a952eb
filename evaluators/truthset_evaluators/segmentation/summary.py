"""The metrics of some samples, from the pixel counts in their matches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.confusion import confusion_plot
from truthset_evaluators.measures.counts import ClassCounts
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
    """Pixels are pooled over the samples first, and each class's ratios are taken after."""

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
        self._shared, self._true, self._found = (self._summed(name) for name in _COUNTS)

    def overall(self) -> Numbers:
        """Each mean is over the classes for which its ratio is defined."""
        return without_nan(_overall(self._columns, self._shared))

    def per_label(self) -> dict[str, Numbers]:
        """The numbers of each class that either side has."""
        return by_label(self._classes, self._columns)

    def resampler(self, wanted: Sequence[MetricKey]) -> Resampler:
        """The same numbers for draws of these samples."""
        samples, size = np.repeat(np.arange(len(self._sizes)), self._sizes), len(self._classes)
        tallies = [Tally(samples, self._labels, size, self._pixels(name)) for name in _COUNTS]
        pick = Picker(wanted, self._classes)

        def measure(shared: Floats, true: Floats, found: Floats) -> FloatGrid:
            columns = _columns(shared, true, found)
            return pick(1, _overall(columns, shared), columns)

        return lambda weights: np.vstack(list(map(measure, *(one(weights) for one in tallies))))

    def plots(self) -> list[Plot]:
        """The confusion matrix in pixels, and each class's IoU."""
        if not self._classes:
            return []
        right = np.flatnonzero(self._shared)
        true, found, pixels = [right], [right], [self._shared[right]]
        confusions, offsets = self._counts["confused_with"].items()
        if fields := confusions.fields():
            true.append(self._labels[arrays.owners_of(offsets)])
            found.append(self._positions(*arrays.codes_of(fields["label"].array)))
            pixels.append(arrays.to_numpy(fields["pixels"].array))
        matrix = confusion_plot(self._classes, *map(np.concatenate, (true, found, pixels)))
        return [
            *matrix,
            BarPlot("IoU", "Class", "IoU", [*self._classes], self._columns["iou"].tolist()),
        ]

    @cached_property
    def _columns(self) -> dict[str, NDArray[Any]]:
        return _columns(self._shared, self._true, self._found)

    def _positions(self, codes: Ints, names: list[str]) -> Ints:
        known = {name: position for position, name in enumerate(self._classes)}
        return np.array([*(known.get(name, -1) for name in names), -1])[codes]

    def _pixels(self, name: str) -> Ints:
        return arrays.to_numpy(self._counts[name].array) if len(self._labels) else self._labels

    def _summed(self, name: str) -> Ints:
        sums = np.zeros(len(self._classes), np.int64)
        np.add.at(sums, self._labels, self._pixels(name))
        return sums


def _columns(shared: Counts, true: Counts, found: Counts) -> dict[str, NDArray[Any]]:
    rates = ClassCounts(shared, found, true).rates()
    overlaps = {"iou": ratio(shared, true + found - shared), "dice": rates.pop("f1")}
    return overlaps | rates | {"pixels": true}


def _overall(columns: dict[str, NDArray[Any]], shared: Counts) -> dict[str, float]:
    true, pixels = columns["pixels"], int(columns["pixels"].sum())
    return {
        "mean_iou": defined_mean(columns["iou"]),
        "mean_dice": defined_mean(columns["dice"]),
        "pixel_accuracy": share(int(shared.sum()), pixels),
        "mean_accuracy": defined_mean(columns["recall"]),
        "frequency_weighted_iou": share(float(np.nansum(columns["iou"] * true)), pixels),
        "pixels": pixels,
    }
