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


def pair_counts(truth: NDArray[Any], predicted: NDArray[Any]) -> dict[tuple[int, int], int]:
    """How many pixels have each pair of values. Masks have long runs, so those are counted."""
    true, found = truth.ravel(), predicted.ravel()
    starts = np.flatnonzero(
        np.append(True, (true[1:] != true[:-1]) | (found[1:] != found[:-1]))[: len(true)]
    )
    keys = true[starts].astype(np.int64) << 32 | found[starts].astype(np.int64) & 0xFFFFFFFF
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(codes, np.diff(starts, append=len(true))).astype(np.int64)
    pairs = zip(true[starts[firsts]].tolist(), found[starts[firsts]].tolist(), strict=True)
    return dict(zip(pairs, counts.tolist(), strict=True))


def name_of(value: int, labels: Mapping[Any, str]) -> str | None:
    """A value's class. With no labels it is the number, and an unnamed 0 is the background."""
    if not labels:
        return str(value)
    return labels.get(value, BACKGROUND if value == 0 else None)


@dataclass
class Tally:
    """Pixels by true class and predicted class. A predicted class of None is the ignore value."""

    cells: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def result(self) -> SampleResult:
        """A match for each class that either mask has. The sample's score is their mean IoU."""
        true, found = Counter[str](), Counter[Any]()
        confused: dict[str, list[dict[str, Any]]] = {}
        for (label, said), pixels in self.cells.items():
            true[label] += pixels
            found[said] += pixels
            if said != label:
                confused.setdefault(label, []).append({"label": said, "pixels": pixels})
        matches = []
        for label in in_natural_order(name for name in (*true, *found) if name is not None):
            shared = self.cells[label, label]
            iou = shared / (true[label] + found[label] - shared)
            metrics = {
                "true_pixels": true[label],
                "predicted_pixels": found[label],
                "shared_pixels": shared,
                "confused_with": confused.get(label, []),
            }
            source, target = (label if pixels[label] else None for pixels in (found, true))
            matches.append(Match(source, target, iou, iou, metrics))
        total, right = true.total(), sum(self.cells[label, label] for label in true)
        score = sum(match.affinity for match in matches) / len(matches) if matches else None
        return SampleResult(
            matches, score, {"pixel_accuracy": right / total if total else None, "pixels": total}
        )
