"""The true and the predicted classes of each sample, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.classification.classes import Classes, usual_pair
from truthset_evaluators.classification.label_fields import (
    LabelList,
    meaning_by_name,
    positive_scores,
    read_label_fields,
)
from truthset_evaluators.classification.merging import merge_classes
from truthset_evaluators.merged_classes import Merges
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.errors import InputError, ParameterError, listed, option
from truthset_schemas.results import Batch, Results

_DEFAULT_THRESHOLD = 0.5
_POSITIVE_OPTION = option("positive_label")
OWNER = "ClassificationEvaluator"


@dataclass(frozen=True)
class Settings:
    """See `ClassificationEvaluator`."""

    multilabel: bool | None
    positive_label: str | int | None
    threshold: float | None
    top_k: tuple[int, ...] | None
    calibration_bins: int
    false_match_rates: tuple[float, ...]
    ground_truth_field: str | None
    inference_field: str | None
    merge_classes: Merges | None = None

    @property
    def cutoff(self) -> float:
        """The threshold, or else its default."""
        return _DEFAULT_THRESHOLD if self.threshold is None else self.threshold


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

    def is_correct(self) -> Bools:
        """Return the mask of the samples whose predicted classes are exactly the true ones."""
        same: Bools = self.truth == self.predicted
        return np.asarray(same.all(axis=0)) if self.is_multilabel else same

    def take(self, rows: Ints) -> Decisions:
        """Return the decisions for some of the samples."""
        taken: dict[str, Any] = {
            name: values.take(rows, axis=-1)
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        return replace(self, **taken)


def decisions_of(results: Results, settings: Settings) -> Decisions:
    """Return the decisions for a subset. They are made once, for all samples."""
    whole = results.whole
    decisions = whole.cached(settings, lambda: Decider(whole.batch, settings).decisions())
    return decisions if results.is_whole else decisions.take(results.rows)


class Decider:
    """Reads the labels and scores, validates them, and applies the threshold or the argmax."""

    def __init__(self, batch: Batch, settings: Settings) -> None:
        ids, self.settings, self.count = batch.sample_ids, settings, len(batch)
        self.truth = read_label_fields(
            batch.ground_truths, ids, settings.ground_truth_field, predicted=False
        )
        self.inference = read_label_fields(
            batch.inferences, ids, settings.inference_field, predicted=True
        )
        if self.truth.scored:  # Scores in the ground truth are not used.
            self.truth.named, self.truth.scored = self.truth.scored, None
        assert self.truth.named is not None
        self._true_values = self.truth.named.values  # `Classes` may replace them with names.
        self.classes = Classes(batch, self.truth, self.inference, settings.merge_classes)
        is_list = self.truth.named.is_list
        self.multilabel = is_list if settings.multilabel is None else settings.multilabel
        if merges := settings.merge_classes:
            merge_classes(merges, self.classes, self.truth, self.inference, self.multilabel)
        self.true: LabelList = self.truth.named
        self.threshold = settings.cutoff
        self.warnings = self.classes.warnings

    def decisions(self) -> Decisions:
        """Return the decisions for the whole batch."""
        if self.multilabel:
            decisions = self._multilabel()
        elif (positive := self._positive()) is not None:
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
        truth, scores = self.classes.single_labels(self.truth, required=True), self._scores()
        if self.inference.named:
            predicted = self.classes.single_labels(self.inference, required=False)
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
        truth, named = self.classes.single_labels(self.truth, required=True), self.inference.named
        stated = self.classes.single_labels(self.inference, required=False) if named else None
        scores, single = self._scores(), self._stated_confidence()
        if scores is None and single is None:
            assert stated is not None
            return Decisions(self.classes.names, truth, stated, positive=positive)

        if scores is not None and len(self.classes.scored) == 2:
            predicted = _argmax(scores) if stated is None else stated
            if self.settings.threshold is not None:
                predicted = np.where(scores[positive] >= self.threshold, positive, 1 - positive)
            confidence = _scores_of(predicted, scores)
            return Decisions(self.classes.names, truth, predicted, scores, confidence, positive)

        if scores is not None:
            names = self.classes.scored or [self.classes.names[positive]]
            scored = self.classes.positions(names)[0]
            score = scores[positive] if scored == positive else 1 - scores[scored]
        else:
            assert single is not None
            self.inference.require(~np.isnan(single), "no score")
            score = single
            if stated is not None:
                score = positive_scores(self.inference, single, stated == positive)
        predicted = np.where(score >= self.threshold, positive, 1 - positive)
        if stated is None or self.settings.threshold is not None:
            self._warn_if_not_probabilities(score)
        elif named and named.scores is not None:
            # A ScoredLabel may name the positive class in every sample, so it decides only ties.
            predicted = np.where(score == self.threshold, stated, predicted)
        else:
            predicted = stated
        both = np.stack([-score, score] if positive else [score, -score])  # 1 - score would round.
        confidence = np.where(predicted == positive, score, 1 - score)
        confidence = np.where((score >= 0) & (score <= 1), confidence, np.nan)
        return Decisions(self.classes.names, truth, predicted, both, confidence, positive)

    def _multilabel(self) -> Decisions:
        if self.settings.positive_label is not None:
            problem = f"is for a binary task, but {self.truth.place} is multilabel"
            raise ParameterError("positive_label", problem, OWNER)
        values, codes = self._true_values, self.true.codes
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
            predicted = self.classes.matrix(self.inference, named, True, False)
        else:
            raise InputError(
                f"{self.inference.place} is one score, but a multilabel task needs one a class"
            )
        truth = self.classes.matrix(self.truth, self.true, True, False)
        return Decisions(self.classes.names, truth, predicted, scores)

    def _positive(self) -> int | None:
        """Return the positive class of a binary task, adding the other class if it is absent."""
        classes, inference, given = self.classes, self.inference, self.settings.positive_label
        one_score = inference.score is not None and inference.named is None
        table, pair = inference.table, usual_pair(classes.names)
        one_column = table is not None and len(table) == 1 and len(classes.names) <= 2
        is_numbered = all(isinstance(value, int) for value in self._true_values)
        if given is not None:
            # An integer is a class's number if the same integer in the ground truth is.
            same = dict(zip(self._true_values, self.true.values, strict=True))
            name = classes.name_of(same.get(given, given))
            if name not in classes.names and name.lower() in ("true", "false"):
                name = name.lower()
        elif pair and (one_score or one_column or len(classes.names) == 2):
            name = pair[1]
        elif one_column:
            name = classes.scored[0]
        elif not one_score:
            return None
        elif len(classes.by_number) == 2 and len(classes.names) > 1 and is_numbered:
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
            scores = self.classes.matrix(
                inference, inference.scored, inference.scored.scores, -np.inf
            )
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

    def _warn_if_not_probabilities(self, scores: NDArray[Any]) -> None:
        if self.settings.threshold is not None:
            return
        if ((scores > 1) | ((scores < 0) & (scores > -np.inf))).any():
            self.warnings.append(
                f"{self.inference.place} has scores outside 0 to 1, and the threshold is "
                f"{_DEFAULT_THRESHOLD} by default: for logits, set it to 0"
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
        if one_of_two and confidence is not None and (confidence < _DEFAULT_THRESHOLD).any():
            self.warnings.append(
                f"every sample is taken as predicted to be {classes.predicted[0]!r}. If the scores "
                f"are to decide, pass positive_label={classes.predicted[0]!r} (--positive-label)"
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
