"""Reads a training loop's label maps, or a score for each class and pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.batches import BatchReader, Joined, require_same_length
from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.annotation import LabelMap
from truthset_schemas.annotation.masks import as_class_array
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.plain import as_array
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.sample import GroundTruth, Inference
from truthset_schemas.settings import one_of, validate_settings

_THRESHOLDS = {"logits": 0.0, "probabilities": 0.5}


@dataclass(frozen=True)
class LabelMapGroundTruth(GroundTruth):
    """The true class of each pixel."""

    mask: LabelMap


@dataclass(frozen=True)
class LabelMapInference(Inference):
    """The predicted class of each pixel."""

    mask: LabelMap


class SegmentationBatchReader(BatchReader):
    """Keeps each map compressed, and of the scores only each pixel's best class."""

    @validate_settings(scores=one_of(*_THRESHOLDS))
    def __init__(self, evaluator: Evaluator, classes: Any, *, scores: str | None = None) -> None:
        super().__init__(evaluator, disambiguate_names(read_classes(classes) or {}) or None)
        self._scores, self._ignored = scores, evaluator.configuration["ignore_value"]

    def read(self, predictions: Any, targets: Any) -> list[Any]:
        for name, given in (("predictions", predictions), ("targets", targets)):
            if not isinstance(given, list | tuple) and getattr(given, "ndim", 0) not in (3, 4):
                found = (
                    f"of shape {tuple(given.shape)}" if hasattr(given, "shape") else shown(given)
                )
                raise InputError(
                    f"{name} cannot be {found}: it takes a list of maps, or an array of shape "
                    "(N, H, W) or (N, C, H, W)"
                )
        require_same_length(predictions, targets)
        rows = []
        for row, (prediction, target) in enumerate(zip(predictions, targets, strict=True)):
            true = self._class_map(target, f"targets[{row}]")
            predicted = self._predicted(prediction, true, row)
            maps = [LabelMap.from_array(side, self.classes or {}) for side in (predicted, true)]
            rows.append((LabelMapInference(maps[0]), LabelMapGroundTruth(maps[1])))
        return rows

    def describe(self, row: Any) -> str:
        return "label maps"

    def join(self, rows: Sequence[Any]) -> Joined:
        notes = [ReaderChoice("scores", self._scores, assumed=False)] if self._scores else []
        return *super().join(rows)[:2], notes

    def _predicted(self, given: Any, true: NDArray[Any], row: int) -> NDArray[Any]:
        place = f"predictions[{row}]"
        values = given if hasattr(given, "ndim") else as_array(given)
        shape = tuple(values.shape)
        if len(shape) > 3 or shape[-2:] != true.shape:
            raise InputError(
                f"{place} has the shape {shape}, but targets[{row}] has {true.shape}: it takes "
                "(H, W) or (C, H, W), with the target's height and width"
            )
        if len(shape) == 3 and shape[0] > 1:
            return self._class_map(self._best_classes(values, true, row), place)
        pixels = as_array(values).reshape(true.shape)
        if pixels.dtype.kind == "f":
            _refuse_nan(pixels, place)
            if self._scores:
                if self._scores == "probabilities" and ((pixels < 0) | (pixels > 1)).any():
                    raise InputError(f"{place} has values outside 0 to 1, so not probabilities")
                self._require_scored(true, 2, row, "one score, for class 1 of two")
                pixels = pixels >= _THRESHOLDS[self._scores]
            elif (pixels != np.floor(pixels)).any():
                raise InputError(
                    f"{place} has one score for each pixel: say where class 1 starts, with "
                    "scores='logits' or scores='probabilities'"
                )
        return self._class_map(pixels, place)

    def _best_classes(self, scores: Any, true: NDArray[Any], row: int) -> Any:
        """A tensor's own methods do this on its device, so that only the map is copied."""
        count = len(scores)
        if self.classes and list(self.classes) != list(range(count)):
            raise InputError(
                f"predictions[{row}] has {counted(count, 'channel')}, but classes names "
                f"{listed(self.classes, 10)}: it needs a name for each number from 0 to {count - 1}"
            )
        self._require_scored(true, count, row, counted(count, "channel"))
        highest = scores.max(0)
        # torch's `max` also gives the indexes, and several times quicker than its `argmax`.
        highest, best = highest if isinstance(highest, tuple) else (highest, scores.argmax(0))
        _refuse_nan(highest, f"predictions[{row}]")
        return best

    def _require_scored(self, true: NDArray[Any], count: int, row: int, having: str) -> None:
        if (others := true[(true >= count) & (true != self._ignored)]).size:
            raise InputError(
                f"targets[{row}] has the class {others[0]}, but predictions[{row}] has {having}. "
                "If it means unlabelled, give it to the evaluator as ignore_value"
            )

    def _class_map(self, given: Any, place: str) -> NDArray[Any]:
        values = as_array(given)
        if values.dtype.kind == "f" and (fractions := values[values != np.floor(values)]).size:
            raise InputError(f"{place} has {fractions[0]:g}, but a class number is whole")
        is_small = (
            values.dtype.kind in "iu" and 0 <= values.min(initial=0) <= values.max(initial=0) < 256
        )
        pixels = as_class_array(place, values.astype(np.uint8) if is_small else values)
        flat = pixels.ravel()
        if self.classes or flat.min(initial=0) < 0:
            starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])  # One of each run.
            numbers = set(np.unique(starts).tolist()) - {self._ignored, 0}
            known = self.classes or {number for number in numbers if number > 0}
            if unknown := sorted(numbers.difference(known)):
                problem = "classes does not name" if self.classes else "is negative"
                raise InputError(
                    f"{place} has {listed(unknown)}, which {problem}. If it means unlabelled, give "
                    "it to the evaluator as ignore_value"
                )
        return pixels


def _refuse_nan(scores: Any, place: str) -> None:
    highest = scores.max() if 0 not in scores.shape else 0  # NaN spreads to the maximum.
    if highest != highest:
        raise InputError(f"{place} has a score that is NaN")
