"""One image's matches at confidence thresholds, under the names that Kolena gives them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from truthset._kolena.experimental.curves import Matches, missed_objects, predictions_in
from truthset._kolena.matching import MulticlassInferenceMatches
from truthset_schemas.annotation.shapes import ScoredLabel

Thresholds = Callable[[Any], float]  # From a label to its confidence threshold.


@dataclass(frozen=True)
class ImageResult:
    """What counts in one image. `found` and `confused` hold `(ground truth, inference)` pairs."""

    found: list[tuple[Any, Any]]
    wrong: list[Any]
    missed: list[Any]
    confused: list[tuple[Any, Any]]
    thresholds: float | list[ScoredLabel]

    @classmethod
    def of(cls, matches: Matches, thresholds: Thresholds) -> ImageResult:
        """Apply the thresholds. Without classes, the only one is that of the label None."""
        is_multiclass = isinstance(matches, MulticlassInferenceMatches)

        def counts(inference: Any) -> bool:
            return bool(inference.score >= thresholds(inference.label if is_multiclass else None))

        missed, predicted = missed_objects(matches), predictions_in(matches)
        labels = sorted({inference.label for inference in predicted}) if is_multiclass else []
        applied = [ScoredLabel(label, thresholds(label)) for label in labels]
        return cls(
            found=[pair for pair in matches.matched if counts(pair[1])],
            wrong=list(filter(counts, matches.unmatched_inf)),
            missed=[truth for truth, _ in missed]
            + [truth for truth, inference in matches.matched if not counts(inference)],
            confused=[pair for pair in missed if pair[1] is not None and counts(pair[1])],
            thresholds=applied if is_multiclass else thresholds(None),
        )

    def fields(self) -> dict[str, Any]:
        """The fields of Kolena's metrics for an image."""
        lists = {"TP": [pair[1] for pair in self.found], "FP": self.wrong, "FN": self.missed}
        if isinstance(self.thresholds, list):
            lists["Confused"] = [pair[1] for pair in self.confused]
        scores = [inference.score for inference in lists["TP"] + lists["FP"]]
        return {
            **lists,
            **{f"count_{name}": len(items) for name, items in lists.items()},
            **{f"has_{name}": bool(items) for name, items in lists.items()},
            "max_confidence_above_t": max(scores, default=None),
            "min_confidence_above_t": min(scores, default=None),
            "thresholds": self.thresholds,
        }
