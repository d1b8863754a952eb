"""Error analysis for classification."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truthset_evaluators.classification.corrections import corrected
from truthset_evaluators.classification.decisions import Decisions, Settings, decisions_of
from truthset_evaluators.classification.summary import Summary, batch_result
from truthset_evaluators.error_analysis import (
    LABEL_ERRORS,
    ErrorAnalysis,
    NotApplicableError,
    UnsuitableError,
)
from truthset_evaluators.match_arrays import MatchArrays, read_matches, sort_by_score
from truthset_evaluators.scored_predictions import Bins, ScoredPredictions, are_probabilities
from truthset_native import Floats
from truthset_schemas.results import Results


class ClassificationErrorAnalysis(ErrorAnalysis):
    """A threshold applies to each class's score if multilabel, and to the positive's if binary.

    Otherwise it applies to the predicted class's score, below which no class is predicted.
    """

    has_all_predictions = True

    def __init__(self, results: Results, settings: Settings) -> None:
        super().__init__(results)
        self._settings, self.calibration_bins = settings, settings.calibration_bins

    @property
    def confidence_threshold(self) -> float:  # type: ignore[override]
        is_multiclass = not self._all.is_multilabel and self._all.positive is None
        return -np.inf if is_multiclass else self._settings.cutoff

    @property
    def matches(self) -> MatchArrays:
        whole = self.results.whole
        return whole.cached(
            (self._settings, "matches"),
            lambda: read_matches(batch_result(whole.batch, self._all), self._all.classes),
        )

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        if self._all.is_multilabel:
            raise NotApplicableError(
                "a confusion matrix needs one class a sample, and this task is multilabel: "
                "`labels` has each class's counts"
            )
        matches = self.matches.within(self.results)
        if confidence is None:
            return matches
        decisions = self._scored_decisions(self.results)
        scores, positive = decisions.scores, decisions.positive
        if scores is None or positive is None:
            predicted = np.where(matches.confidences >= confidence, matches.source_labels, -1)
        else:
            predicted = np.where(scores[positive] >= confidence, positive, 1 - positive)
        return replace(matches, source_labels=predicted)

    def label_errors(self) -> MatchArrays:
        key = self._settings, "label errors"
        return self.results.whole.cached(key, self._all_label_errors).within(self.results)

    def corrected(self, errors: MatchArrays) -> Any:
        return corrected(self.results.whole.batch, self._all, self._settings, errors)

    def scored_predictions(self) -> ScoredPredictions:
        decisions = self._scored_decisions(self.results)
        scores, names, positive = decisions.scores, decisions.classes, decisions.positive
        if scores is not None and (decisions.is_multilabel or positive is not None):
            classes = range(len(names)) if positive is None else [positive]
            truth = np.array([decisions.is_true(label) for label in classes], np.bool_)
            values = scores if positive is None else scores[[positive]]
            truth, given = truth.reshape(values.shape), values > -np.inf
            kept = [names[label] for label in classes]
            return ScoredPredictions(
                kept, np.nonzero(given)[0], values[given], truth[given], truth.sum(axis=1)
            )
        named = decisions.predicted >= 0
        assert decisions.confidence is not None
        if (unscored := named & np.isnan(decisions.confidence)).any():
            sample_id = self.results.whole.batch.sample_ids[self.results.rows[unscored.argmax()]]
            raise UnsuitableError(f"the class predicted for sample {sample_id} has no score")
        labels, support = decisions.predicted[named], np.bincount(decisions.truth, None, len(names))
        correct = labels == decisions.truth[named]
        return ScoredPredictions(names, labels, decisions.confidence[named], correct, support)

    def calibration(self, bins: int) -> Bins:
        settings = replace(self._settings, calibration_bins=bins)
        counts = Summary(self._scored_decisions(self.results), settings).calibration
        if counts is None:
            raise UnsuitableError("calibration needs scores from 0 to 1, and not logits")
        return counts

    @cached_property
    def _all(self) -> Decisions:
        return decisions_of(Results(self.results.whole), self._settings)

    def _scored_decisions(self, results: Results) -> Decisions:
        decisions = decisions_of(results, self._settings)
        if decisions.scores is None and decisions.confidence is None:
            raise NotApplicableError("its predictions have no scores")
        return decisions

    def _all_label_errors(self) -> MatchArrays:
        """Score each error by how much the model prefers its own answer to the annotation."""
        decisions, matches = self._scored_decisions(Results(self.results.whole)), self.matches
        errors = matches.take(np.flatnonzero(matches.source_labels != matches.target_labels))
        predicted, true, scores = errors.source_labels, errors.target_labels, decisions.scores
        kinds = np.full(len(errors), LABEL_ERRORS.index("wrong_class"))
        if scores is None:
            margins = errors.confidences
        elif decisions.is_multilabel:
            values = _as_probabilities(scores[np.maximum(predicted, true), errors.samples], scores)
            margins = np.where(true < 0, values, 1 - values)
            kinds = np.where(true < 0, *map(LABEL_ERRORS.index, ("missing", "spurious")))
        elif decisions.positive is not None:
            values = _positive_probabilities(scores, decisions.positive)[errors.samples]
            margins = np.where(predicted == decisions.positive, 2 * values - 1, 1 - 2 * values)
        else:
            values, columns = scores[:, errors.samples], np.arange(len(errors))
            if not are_probabilities(scores):
                values = np.exp(values - values.max(axis=0, initial=-np.finfo(float).max))
                values /= values.sum(axis=0).clip(1)
            margins = values[predicted, columns].clip(0) - values[true, columns].clip(0)
            margins *= predicted >= 0
        return sort_by_score(replace(errors, kind_names=LABEL_ERRORS, kinds=kinds, scores=margins))


def _as_probabilities(selected: Floats, scores: Floats) -> Floats:
    """Return `selected` as probabilities. They are logits unless all `scores` are from 0 to 1."""
    return selected.clip(0, 1) if are_probabilities(scores) else (1 + np.tanh(selected / 2)) / 2


def _positive_probabilities(scores: Floats, positive: int) -> Floats:
    values, other = scores[positive], scores[1 - positive]
    is_one_score = np.array_equal(other, -values)  # As `Decider` lays it out.
    if is_one_score or are_probabilities(scores):
        return _as_probabilities(values, values)
    with np.errstate(invalid="ignore"):  # A sample may have neither score.
        return _as_probabilities(values - other, scores)
