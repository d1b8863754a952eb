"""Counts the pixels of one sample by true and predicted class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_schemas.match import Match, SampleResult

BACKGROUND = "background"


def pair_counts(truth: NDArray[Any], prediction: NDArray[Any]) -> dict[tuple[int, int], int]:
    """Count the pixels with each pair of values. Counting runs of pixels is faster."""
    true, predicted = truth.ravel(), prediction.ravel()
    starts = np.flatnonzero(
        np.append(True, (true[1:] != true[:-1]) | (predicted[1:] != predicted[:-1]))[: len(true)]
    )
    keys = true[starts].astype(np.int64) << 32 | predicted[starts].astype(np.int64) & 0xFFFFFFFF
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(codes, np.diff(starts, append=len(true))).astype(np.int64)
    pairs = zip(true[starts[first]].tolist(), predicted[starts[first]].tolist(), strict=True)
    return dict(zip(pairs, counts.tolist(), strict=True))


def name_of(value: int, labels: Mapping[Any, str]) -> str | None:
    """The class of a pixel value: its label, or its number if there are no labels at all.

    A value that the labels lack is the background if it is 0, and otherwise None.
    """
    if not labels:
        return str(value)
    return labels.get(value, BACKGROUND if value == 0 else None)


@dataclass
class Confusion:
    """One sample's pixels by true and predicted class. A predicted None is the ignore value."""

    cells: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def result(self) -> SampleResult:
        """A match for each class that either mask has. The sample's score is their mean IoU."""
        true, predicted = Counter[str](), Counter[Any]()
        confused: dict[str, list[dict[str, Any]]] = {}
        for (label, predicted_label), pixels in self.cells.items():
            true[label] += pixels
            predicted[predicted_label] += pixels
            if predicted_label != label:
                confused.setdefault(label, []).append({"label": predicted_label, "pixels": pixels})
        matches = []
        for label in in_natural_order(name for name in (*true, *predicted) if name is not None):
            shared = self.cells[label, label]
            iou = shared / (true[label] + predicted[label] - shared)
            metrics = {
                "true_pixels": true[label],
                "predicted_pixels": predicted[label],
                "shared_pixels": shared,
                "confused_with": confused.get(label, []),
            }
            source, target = (label if pixels[label] else None for pixels in (predicted, true))
            matches.append(Match(source, target, iou, iou, metrics))
        total, correct = true.total(), sum(self.cells[label, label] for label in true)
        score = sum(match.affinity for match in matches) / len(matches) if matches else None
        return SampleResult(
            matches, score, {"pixel_accuracy": correct / total if total else None, "pixels": total}
        )
