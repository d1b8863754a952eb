"""The true and the predicted classes of each sample, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.classification.classes import Classes, usual_pair
from truthset_evaluators.classification.label_fields import (
    LabelFields,
    LabelList,
    meaning_by_name,
    positive_scores,
    read_label_fields,
)
from truthset_evaluators.classification.settings import OWNER, Settings
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.errors import InputError, ParameterError, counted, listed, option
from truthset_schemas.results import Batch

DEFAULT_THRESHOLD = 0.5
_POSITIVE_OPTION = option("positive_label")
MAX_CELLS = 2**29  # Classes times samples, at 8 bytes a score.


@dataclass(frozen=True)
class Decisions:
    """An index into `classes` for each sample or, if multilabel, a (n_classes, n_samples) mask.

    Attributes
    ----------
    predicted
        It is -1 where the model named no class.
    scores
        A row for each class, with minus infinity where there is no score.
    confidence
        The score of each sample's predicted class, or NaN.
    positive
        The positive class of a binary task.
    """

    classes: list[str]
    truth: NDArray[Any]
    predicted: NDArray[Any]
    scores: FloatGrid | None = None
    confidence: Floats | None = None
    positive: int | None = None
    true_items: tuple[LabelList, Ints] | None = None
    predicted_items: tuple[LabelList, Ints] | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def is_multilabel(self) -> bool:
        """Whether a sample can have any number of classes."""
        return self.truth.ndim == 2

    def is_true(self, label: int) -> Bools:
        """Return the mask of the samples that truly have this class."""
        flags: Bools = self.truth[label] if self.is_multilabel else self.truth == label
        return flags

    def take(self, rows: Ints) -> Decisions:
        """Return the decisions for some of the samples."""
        arrays = {
            name: getattr(self, name) for name in ("truth", "predicted", "scores", "confidence")
        }
        return replace(
            self,
            **{
                name: array.take(rows, axis=-1)
                for name, array in arrays.items()
                if array is not None
            },
        )


def decide(batch: Batch, settings: Settings) -> Decisions:
    """Read the labels and scores, validate them, and apply the threshold or the argmax."""
    return _Decider(batch, settings).decisions()


class _Decider:
    def __init__(self, batch: Batch, settings: Settings) -> None:
        ids = batch.sample_ids
        self.ids, self.settings, self.count = ids, settings, len(batch)
        self.truth = read_label_fields(
            batch.ground_truths, ids, settings.ground_truth_field, predicted=False
        )
        self.inference = read_label_fields(
            batch.inferences, ids, settings.inference_field, predicted=True
        )
        if self.truth.scored:  # Scores in the ground truth are not used.
            self.truth.named, self.truth.scored = self.truth.scored, None
        assert self.truth.named is not None
        self.true: LabelList = self.truth.named
        self.multilabel = self.true.is_list if settings.multilabel is None else settings.multilabel
        self.classes = Classes(batch, self.truth, self.inference)
        self.threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
        self.warnings: list[str] = []

    def decisions(self) -> Decisions:
        positive = None if self.multilabel else self._positive()
        if self.multilabel:
            decisions = self._multilabel()
        elif positive is not None:
            decisions = self._binary(positive)
        else:
            decisions = self._multiclass()
        items = self.inference.named or self.inference.scored
        return replace(
            decisions,
            true_items=(self.true, self.classes.codes(self.true)),
            predicted_items=(items, self.classes.codes(items)) if items and items.path else None,
            warnings=self.warnings,
        )

    def _multiclass(self) -> Decisions:
        if self.settings.threshold is not None:
            raise ParameterError(
                "threshold",
                f"is for a binary task, which needs a {_POSITIVE_OPTION}, or a multilabel one. "
                f"The classes here are {listed(self.classes.names)}",
                OWNER,
            )
        truth, scores = self._single_labels(self.truth, self.true, required=True), self._scores()
        if self.inference.named:
            predicted = self._single_labels(self.inference, self.inference.named, required=False)
            self._warn_of_unexpected_labels()
        else:
            assert scores is not None
            predicted = _argmax(scores)
        confidence = self._stated_confidence() if scores is None else _scores_of(predicted, scores)
        if scores is None and self.inference.score is not None and len(self.classes.names) == 2:
            meaning = meaning_by_name(self.inference.score_path)
            if meaning == "positive" or (meaning is None and (self.inference.score < 0.5).any()):
                raise InputError(
                    f"{self.inference.place} may be the score of one of "
                    f"{listed(self.classes.names)}: say which with {_POSITIVE_OPTION}"
                )
        return Decisions(self.classes.names, truth, predicted, scores, confidence)

    def _binary(self, positive: int) -> Decisions:
        truth, named = (
            self._single_labels(self.truth, self.true, required=True),
            self.inference.named,
        )
        stated = self._single_labels(self.inference, named, required=False) if named else None
        scores, single = self._scores(), self._stated_confidence()
        if scores is None and single is None:
            assert stated is not None
            return Decisions(self.classes.names, truth, stated, positive=positive)

        if scores is not None and len(self.classes.scored) == 2:
            by_threshold = self.settings.threshold is not None
            predicted = _argmax(scores) if stated is None else stated
            if by_threshold:
                predicted = np.where(scores[positive] >= self.threshold, positive, 1 - positive)
            confidence = _scores_of(predicted, scores)
            return Decisions(self.classes.names, truth, predicted, scores, confidence, positive)

        if scores is not None:
            names = self.classes.scored or [self.classes.names[positive]]
            own = self.classes.positions(names)[0]
            score = scores[positive] if own == positive else 1 - scores[own]
        else:
            assert single is not None
            self._require(~np.isnan(single), self.inference, "no score")
            score = (
                single
                if stated is None
                else positive_scores(self.inference, single, stated == positive)
            )
        predicted = np.where(score >= self.threshold, positive, 1 - positive)
        if stated is None or self.settings.threshold is not None:
            self._warn_if_not_probabilities(score)
        elif named and named.scores is not None:
            # A ScoredLabel may name the positive class in every sample, so it decides only ties.
            predicted = np.where(score == self.threshold, stated, predicted)
        else:
            predicted = stated
        both = np.stack([-score, score] if positive else [score, -score])  # 1 - score would round.
        is_probability = (score >= 0) & (score <= 1)
        confidence = np.where(
            is_probability, np.where(predicted == positive, score, 1 - score), np.nan
        )
        return Decisions(self.classes.names, truth, predicted, both, confidence, positive)

    def _multilabel(self) -> Decisions:
        if self.settings.positive_label is not None:
            raise ParameterError(
                "positive_label",
                f"is for a binary task, but {self.truth.place} is multilabel",
                OWNER,
            )
        values, codes = self.true.values, self.true.codes
        in_pairs = len(codes) == 2 * self.count and set(values) == {0, 1}
        if in_pairs and len(set(codes[::2].tolist())) == 2 and (codes[::2] != codes[1::2]).all():
            raise InputError(
                f"{self.truth.place} seems to hold one-hot flags, but it takes classes"
            )
        scores, named = self._scores(), self.inference.named
        if scores is not None and (named is None or self.settings.threshold is not None):
            self._warn_if_not_probabilities(scores)
            predicted = scores >= self.threshold
        elif named is not None:
            predicted = self._to_matrix(self.inference, named, True, False)
        else:
            raise InputError(
                f"{self.inference.place} is one score, but a multilabel task needs one a class"
            )
        return Decisions(
            self.classes.names,
            self._to_matrix(self.truth, self.true, True, False),
            predicted,
            scores,
        )

    def _positive(self) -> int | None:
        """Return the positive class of a binary task, adding the other class if it is absent."""
        classes, inference, given = self.classes, self.inference, self.settings.positive_label
        one_score = inference.score is not None and inference.named is None
        one_column = (
            inference.table is not None and len(inference.table) == 1 and len(classes.names) <= 2
        )
        pair = usual_pair(classes.names)
        if given is not None:
            name = classes.name_of(given)
            if name not in classes.names and name.lower() in ("true", "false"):
                name = name.lower()
        elif pair and (one_score or one_column or len(classes.names) == 2):
            name = pair[1]
        elif one_column:
            name = classes.scored[0]
        elif not one_score:
            return None
        elif len(classes.by_number) == 2 and all(
            isinstance(value, int) for value in self.true.values
        ):
            name = classes.names[1]
        else:
            raise InputError(
                f"{inference.place} is one score, and the classes are {listed(classes.names)}: "
                f"of two classes, say which it is for with {_POSITIVE_OPTION}. "
                "More need a score each"
            )
        names = set(classes.names) | {name}
        if len(names) > 2:
            raise ParameterError(
                "positive_label",
                f"is {name!r}, but a binary task has that class and one other, and the classes "
                f"are {listed(classes.names)}",
                OWNER,
            )
        if len(classes.names) < 2:
            spare = (usual_pair(names) or (f"not {name}", name)) if len(names) == 1 else ()
            classes.names = in_natural_order([*names, *spare])
        return classes.names.index(name)

    def _scores(self) -> FloatGrid | None:
        inference, classes = self.inference, self.classes
        if inference.table is not None:
            positions, shape = classes.positions(classes.scored), (len(classes.names), self.count)
            if np.array_equal(positions, np.arange(shape[0])):
                scores = np.ascontiguousarray(inference.table)
            else:
                scores = np.full(shape, -np.inf)
                scores[positions] = inference.table
            complete = inference.columns is None or (
                self.count > 1 and (inference.table > -np.inf).all()
            )
        elif inference.scored is not None:
            scores = self._to_matrix(inference, inference.scored, inference.scored.scores, -np.inf)
            everywhere = len(inference.scored.codes) == self.count * len(classes.scored)
            complete = everywhere and self.count > 1 and not self.multilabel
        else:
            return None
        if complete and len(classes.scored) > 1 and not classes.is_declared:
            classes.require_scored(self.truth, inference)
        return scores

    def _stated_confidence(self) -> Floats | None:
        named = self.inference.named
        if named is None or named.scores is None:
            return self.inference.score
        confidence = np.full(self.count, np.nan)
        confidence[named.samples] = named.scores
        return confidence

    def _single_labels(self, side: LabelFields, named: LabelList, *, required: bool) -> Ints:
        counts = np.bincount(named.samples, minlength=self.count)
        self._require(counts <= 1, side, "several labels, and the task is not multilabel,")
        self._require((counts == 1) | (not required), side, "no label")
        codes = np.full(self.count, -1)
        codes[named.samples] = self.classes.codes(named)
        return codes

    def _to_matrix(
        self, side: LabelFields, named: LabelList, values: Any, absent: Any
    ) -> NDArray[Any]:
        """Return a (n_classes, n_samples) array that has `values` where a sample has the label."""
        width = len(self.classes.names)
        if width * self.count > MAX_CELLS:
            raise InputError(
                f"{width:,} classes times {self.count:,} samples is more than {MAX_CELLS:,}, "
                "which is the limit: evaluate fewer samples, or give one label a sample"
            )
        codes = self.classes.codes(named)
        cells = np.sort(named.samples * width + codes)
        once = np.ones(self.count, np.bool_)
        once[cells[1:][cells[1:] == cells[:-1]] // max(width, 1)] = False
        self._require(once, side, "one class twice (it takes classes, not a flag for each)")
        table = np.full((width, self.count), absent)
        table[codes, named.samples] = values
        return table

    def _require(self, valid: Bools, side: LabelFields, fault: str) -> None:
        if not valid.all():
            rows = np.flatnonzero(~valid).tolist()
            raise InputError(
                f"{side.place} has {fault} in {counted(len(rows), 'sample')}: "
                f"{listed(self.ids[row] for row in rows)}"
            )

    def _warn_if_not_probabilities(self, scores: NDArray[Any]) -> None:
        if (
            self.settings.threshold is None
            and ((scores > 1) | ((scores < 0) & (scores > -np.inf))).any()
        ):
            self.warnings.append(
                f"{self.inference.place} has scores outside 0 to 1, and the threshold is "
                f"{DEFAULT_THRESHOLD} by default: for logits, set it to 0"
            )

    def _warn_of_unexpected_labels(self) -> None:
        classes, confidence = self.classes, self._stated_confidence()
        if self.count < 2 or not classes.predicted:
            return
        if not classes.is_declared and set(classes.true).isdisjoint(classes.predicted):
            self.warnings.append(
                f"{self.inference.place} has {listed(classes.predicted)}, "
                f"and {self.truth.place} has none of those, but {listed(classes.true)}"
            )
        one_of_two = len(classes.predicted) == 1 and len(classes.names) == 2
        if one_of_two and confidence is not None and (confidence < DEFAULT_THRESHOLD).any():
            self.warnings.append(
                f"every sample is taken as predicted to be {classes.predicted[0]!r}. If the scores "
                f"are to decide, set {_POSITIVE_OPTION} to {classes.predicted[0]!r}"
            )


def _argmax(scores: FloatGrid) -> Ints:
    """Return the first class with the highest score, or -1. NumPy's is slow across rows."""
    best, highest = np.full(scores.shape[1], -1), np.full(scores.shape[1], -np.inf)
    for label, row in enumerate(scores):
        np.putmask(best, row > highest, label)
        np.maximum(highest, row, out=highest)
    return best


def _scores_of(labels: Ints, scores: FloatGrid) -> Floats:
    picked = scores[labels, np.arange(len(labels))] if len(scores) else np.full(len(labels), np.nan)
    return np.where((labels >= 0) & (picked > -np.inf), picked, np.nan)
