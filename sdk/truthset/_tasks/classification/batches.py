"""Reads a training loop's classes: arrays of scores, class numbers or 0/1 flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset._io.batches import BatchReader, Joined, batch_array, require_rows, require_same_length
from truthset._tasks.class_lists import disambiguate_names, read_classes
from truthset._tasks.classification.labels import Labels
from truthset._tasks.classification.types import ClassificationGroundTruth, ClassificationInference
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.scored_predictions import are_probabilities
from truthset_native import FloatGrid
from truthset_schemas.columns import build
from truthset_schemas.errors import InputError, ParameterError, counted, listed
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.settings import Setting, one_of, validate_settings

Notes = list[ReaderChoice | str]
_SUM_TOLERANCE = 0.02  # bfloat16 keeps 8 bits of each probability.


class _Row(NamedTuple):
    """Each side is a class number, or a vector: of floats for scores, and of Booleans for flags."""

    predicted: Any
    true: Any


class ClassificationBatchReader(BatchReader):
    """Scores are kept as given, and are converted once all are known."""

    @validate_settings(
        scores=one_of("logits", "probabilities", "raw"),
        ignore_label=Setting(int, "a class number, such as -100"),
    )
    def __init__(
        self,
        evaluator: Evaluator,
        classes: Any,
        *,
        scores: str | None = None,
        ignore_label: int | None = None,
    ) -> None:
        super().__init__(evaluator, disambiguate_names(read_classes(classes) or {}) or None)
        self._scores, self._ignored = scores, ignore_label
        self._multilabel = evaluator.configuration["multilabel"]
        self._threshold = evaluator.configuration["threshold"]
        if scores == "logits" and self._threshold is not None and not 0 < self._threshold < 1:
            raise ParameterError(
                "scores",
                "is 'logits', which become probabilities, but the evaluator's threshold is "
                f"{self._threshold:g}: give a probability, or pass scores='raw'",
            )

    def read(self, predictions: Any, targets: Any) -> list[_Row | None]:
        predicted, true = batch_array("predictions", predictions), batch_array("targets", targets)
        require_same_length(predicted, true)
        if not len(true):
            return []
        for name, values in (("predictions", predicted), ("targets", true)):
            if values.ndim > 2 or not values.size:
                raise InputError(f"{name} has the shape {values.shape}: it takes (N,) or (N, C)")
        is_kept = np.ones(len(true), np.bool_)
        if self._ignored is not None:
            is_kept = (true != self._ignored).reshape(len(true), -1).any(axis=1)
        if self._scores and predicted.dtype.kind in "iu" and predicted.size > len(true):
            predicted = predicted.astype(np.float64)  # A quantized model's scores are integers.
        if predicted.dtype.kind == "f":
            predicted = self._read_scores(predicted.reshape(len(true), -1), is_kept)
        else:
            predicted = self._read_labels("predictions", predicted, is_kept)
        true = self._read_labels("targets", true, is_kept)
        self._check_classes(predicted, true, is_kept)
        sides = (list(side) if side.ndim == 2 else side.tolist() for side in (predicted, true))
        return [_Row(*row) if kept else None for kept, *row in zip(is_kept, *sides, strict=True)]

    def describe(self, row: _Row) -> str:
        return " against ".join(map(_form, row))

    def join(self, rows: Sequence[_Row]) -> Joined:
        predicted, true = (np.array(side) for side in zip(*rows, strict=True))
        notes: Notes = []
        truths = self._labels(true, multilabel=bool(self._multilabel))
        multilabel = truths.offsets is not None if self._multilabel is None else self._multilabel
        if true.ndim == 2 and self._multilabel is None:
            value = "any number" if multilabel else "one"
            notes.append(ReaderChoice("classes of a sample", value, "multilabel"))
        if predicted.dtype.kind == "f":
            is_binary = predicted.shape[1] == 1 and true.ndim == 1
            table = np.array(predicted.T, np.float64, order="C")
            table = self._as_probabilities(table, multilabel or is_binary, notes)
            names = self._names([1] if is_binary else range(len(table)))
            columns = dict(zip(names, map(build.numbers, table), strict=True))
            fields = {"scores": build.records(columns, len(rows))}
        else:
            fields = self._labels(predicted, multilabel=multilabel).fields()
        inferences = build.objects(ClassificationInference, fields)
        return inferences, build.objects(ClassificationGroundTruth, truths.fields()), notes

    def _read_scores(self, scores: NDArray[Any], is_kept: NDArray[Any]) -> NDArray[Any]:
        skipped = ~is_kept[:, None]
        # Minus infinity masks a class, so long as another is left.
        is_masked = (scores == -np.inf) & np.isfinite(scores).any(axis=1, keepdims=True)
        valid = np.isfinite(scores) | is_masked | skipped
        require_rows("predictions", scores, valid, "but a score must be finite")
        is_ambiguous = self._scores is None and self._threshold is not None
        if self._scores == "probabilities" or is_ambiguous:
            problem = (
                "which is no probability. Pass scores='logits' if the evaluator's threshold is a "
                "probability, or scores='raw' if it applies to these values"
                if is_ambiguous
                else "but scores='probabilities' takes values from 0 to 1"
            )
            require_rows("predictions", scores, (scores >= 0) & (scores <= 1) | skipped, problem)
        return scores.copy()

    def _read_labels(self, name: str, values: NDArray[Any], is_kept: NDArray[Any]) -> NDArray[Any]:
        """Class numbers of shape (N,), or flags of shape (N, C)."""
        if values.ndim == 2 and (values.shape[1] > 1 or self._multilabel):
            valid = (values == 0) | (values == 1) | ~is_kept[:, None]
            require_rows(name, values, valid, "but a row of flags has only 0 and 1")
            return np.asarray(values == 1)
        values = values.reshape(-1)
        if values.dtype.kind == "f":
            is_whole = np.isfinite(values) & (values == np.floor(values))
            require_rows(name, values, is_whole, "but a class number is whole")
        numbers = values.astype(np.int64)
        if self.classes:
            valid = np.isin(numbers, list(self.classes))
            problem = f"but classes names only {listed(self.classes, 10)}"
        else:
            valid, problem = numbers >= 0, "but class numbers count from 0"
        advice = ". If it means unlabelled, pass it as ignore_label" * (name == "targets")
        require_rows(name, numbers, valid | ~is_kept, problem + advice)
        return numbers

    def _check_classes(self, predicted: NDArray[Any], true: NDArray[Any], is_kept: Any) -> None:
        """Check that the two sides and `classes` have the same number of classes."""
        widths = {
            name: side.shape[1]
            for name, side in (("predictions", predicted), ("targets", true))
            if side.ndim == 2
        }
        is_binary = widths == {"predictions": 1}
        counts = {"predictions": 2} if is_binary else widths
        if len(set(counts.values())) > 1:
            raise InputError(
                f"predictions has the shape {predicted.shape}, but targets {true.shape}"
            )
        for name, count in counts.items():
            having = "one score, for class 1 of two" if is_binary else counted(count, "column")
            if self.classes and list(self.classes) != list(range(count)):
                raise InputError(
                    f"{name} has {having}, but classes names {listed(self.classes, 10)}: it needs "
                    f"a name for each number from 0 to {count - 1}"
                )
            for other, side in (("predictions", predicted), ("targets", true)):
                if side.ndim == 1:
                    require_rows(other, side, (side < count) | ~is_kept, f"but {name} has {having}")

    def _names(self, numbers: Any) -> list[str]:
        return [self.classes[number] if self.classes else str(number) for number in numbers]

    def _labels(self, values: NDArray[Any], *, multilabel: bool) -> Labels:
        if values.ndim == 2:
            names = self._names(range(values.shape[1]))
            return Labels.of_flags(values, names, multilabel=multilabel)
        numbers, codes = np.unique(values, return_inverse=True)
        return Labels(codes.astype(np.int64), self._names(numbers.tolist()))

    def _as_probabilities(self, table: FloatGrid, is_independent: bool, notes: Notes) -> FloatGrid:
        """`table` has a row for each class. Independent classes get a sigmoid, not a softmax."""
        kind, function = self._scores, "sigmoid" if is_independent else "softmax"
        if kind is None and not are_probabilities(table):
            kind = "logits"
            notes.append(
                f"the predictions have scores outside 0 to 1, so they were taken as logits, and "
                f"given a {function}. Pass scores='logits', or scores='raw' to leave them alone"
            )
        elif kind is None:
            kind = "probabilities"
            if not is_independent and (np.abs(table.sum(axis=0) - 1) > _SUM_TOLERANCE).any():
                notes.append(
                    "the predictions were taken as probabilities, though a sample's do not add up "
                    "to 1. Pass scores='probabilities', or scores='logits'"
                )
        value = f"logits, given a {function}" if kind == "logits" else kind
        notes.append(ReaderChoice("scores", value, "scores", assumed=self._scores is None))
        if kind != "logits":
            return table
        from scipy import special

        converted: FloatGrid = special.expit(table) if is_independent else special.softmax(table, 0)
        return converted


def _form(side: Any) -> str:
    if isinstance(side, int):
        return "a class number"
    return counted(len(side), "score" if side.dtype.kind == "f" else "flag")
