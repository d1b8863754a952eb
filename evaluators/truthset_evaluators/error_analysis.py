"""The base class through which an evaluator explains a model's errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from truthset_evaluators.match_arrays import MatchArrays, are_within, pair_rows, read_matches
from truthset_evaluators.measures.over_matches import Outcomes
from truthset_evaluators.plots import NO_CLASS
from truthset_evaluators.scored_predictions import (
    Bins,
    ScoredPredictions,
    are_probabilities,
    calibration_counts,
)
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import UsageError, listed
from truthset_schemas.field_paths import without_subscripts
from truthset_schemas.match_columns import as_column
from truthset_schemas.results import BatchResult, Results

ERROR_TYPES = ("class", "location", "both", "duplicate", "background", "missed")
LABEL_ERRORS = ("wrong_class", "missing", "misplaced", "spurious")
# The sample metric with the highest confidence among predictions that are in no match.
HIGHEST_DROPPED = "max_dropped_confidence"
_UNLABELLED = "object"
_SMALLEST_POSITIVE = math.ulp(0)


class NotApplicableError(UsageError):
    """The analysis does not apply to this kind of results."""


class UnsuitableError(NotApplicableError):
    """The analysis applies to this kind of results, but something in these rules it out."""


@dataclass(frozen=True)
class ObjectFields:
    """The predicted or the true objects of all samples, as `where_objects` queries them.

    Attributes
    ----------
    samples
        Each object's position in `Results.whole`.
    columns
        An array for each field, with a row for each object.
    measured
        The fields that mean the same for predicted and true objects, such as `area`.
    """

    samples: Ints
    columns: Mapping[str, Any]
    measured: frozenset[str]

    def __post_init__(self) -> None:
        columns = {name: as_column(values) for name, values in self.columns.items()}
        object.__setattr__(self, "columns", columns)


class ErrorAnalysis:
    """Supplies the data behind the error analysis in `truthset.analysis`, SQL and the viewer.

    This class uses only the matches. An evaluator that knows more returns a subclass from
    `explain_errors`. One is created for each slice, so cache shared work in `results.whole`.

    Attributes
    ----------
    error_types
        The kinds of row that `errors` returns. By default, TIDE's.
    absent_label
        The name of a confusion matrix's row and column for an absent side.
    calibration_bins
        The default number of calibration bins.
    confidence_threshold
        The confidence from which the evaluator's own counts include a prediction.
    has_all_predictions
        True if no prediction is ever left out of the matches, which skips the checks for that.
    """

    error_types: Sequence[str] = ERROR_TYPES
    absent_label = NO_CLASS
    calibration_bins = 10
    confidence_threshold = -math.inf
    has_all_predictions = False

    def __init__(self, results: Results) -> None:
        self.results = results

    @property
    def matches(self) -> MatchArrays:
        """The matches of all samples, including those outside `results`."""
        whole = self.results.whole
        return whole.cached(read_matches, lambda: read_matches(whole))

    def true_positives(self) -> Bools:
        """Return the mask of all samples' matches that are correct pairs."""
        return correct_pairs(self.results.whole)

    def counted_matches(self) -> Bools:
        """Return the mask of all samples' matches that the classes' metrics count."""
        return ~arrays.is_among(self.results.whole.matches.fields()["status"].array, "ignored")

    def match_classes(self) -> tuple[Ints, Ints]:
        """Return the class that each source and target of `matches` counts under.

        A class indexes `matches.names`, and `len(matches.names)` is no class.
        """
        matches = self.matches
        predicted, true = matches.source_labels, matches.target_labels
        # An unlabelled object takes its partner's class, unless the pair scored 0.
        paired = matches.has_kind("matched") & (matches.scores != 0)
        return (
            np.where(paired & (predicted < 0), true, predicted) % (len(matches.names) + 1),
            np.where(paired & (true < 0), predicted, true) % (len(matches.names) + 1),
        )

    def errors(self) -> MatchArrays:
        """Return a row for each error in `results`, with one of `error_types` as its kind."""
        _refuse("error types")

    def gains(self) -> list[tuple[int, float | None]]:
        """Return the count of each of `error_types`, and what a fix would gain, or None."""
        _refuse("error types")

    def label_errors(self) -> MatchArrays:
        """Return the annotations in `results` that may be wrong, in descending order of score.

        Their kinds are `wrong_class`, `missing`, `misplaced` and `spurious`.
        """
        _refuse("label errors", "DetectionEvaluator and ClassificationEvaluator")

    def corrected(self, errors: MatchArrays) -> Any:
        """Return the ground truth of one sample, with these rows of its `label_errors` corrected.

        Raise `InputError` if one cannot be.
        """
        _refuse("corrections of labels", "DetectionEvaluator and ClassificationEvaluator")

    def confusion(self, confidence: float | None = None) -> MatchArrays:
        """Return the pairs that the confusion matrix counts, from a minimum confidence."""
        _check_matches(self)
        matches = self.matches
        kept = matches.has_kind("matched", "false_positive")
        if confidence is not None:
            _check_confidences(self, kept)
            check_predictions_kept(self, confidence)
            kept &= matches.confidences >= confidence
        is_target = matches.has_kind("matched", "false_negative")
        rows = np.flatnonzero(kept | is_target)
        sources, targets = (np.where(side[rows], rows, -1) for side in (kept, is_target))
        pairs = pair_rows(fill_labels(matches), sources, targets, matches.affinities[rows])
        return pairs.within(self.results)

    def scored_predictions(self) -> ScoredPredictions:
        """Return the predictions in `results`. One is incorrect if mislabelled or scored 0."""
        matches, names = self.matches, [*self.matches.names, None]
        is_source, predicted, correct, true = self.results.whole.cached(
            (_prediction_outcomes, type(self).__qualname__), lambda: _prediction_outcomes(self)
        )
        inside = are_within(matches.samples, self.results)
        kept = np.flatnonzero(inside & is_source)
        support = np.bincount(true[inside] + 1, minlength=len(names) + 1)[1:]
        return ScoredPredictions(
            names, predicted[kept], matches.confidences[kept], correct[kept], support
        )

    def calibration(self, bins: int) -> Bins:
        """Return each bin's number of predictions, sum of confidences and number correct."""
        predictions = self.scored_predictions()
        check_predictions_kept(self)
        if not are_probabilities(predictions.confidences):
            low, high = predictions.confidences.min(), predictions.confidences.max()
            raise UnsuitableError(
                f"calibration needs confidences from 0 to 1, and these go from {low:g} to {high:g}"
            )
        return calibration_counts(predictions.confidences, predictions.correct, bins)

    def object_fields(self) -> tuple[ObjectFields, ObjectFields]:
        """Return the predicted and the true objects of all samples, for `where_objects`."""
        _refuse("object slices")

    def restrict(self, sources: Bools, targets: Bools) -> BatchResult:
        """Score all samples again, ignoring the objects of `object_fields` outside these masks."""
        _refuse("object slices")


def correct_pairs(whole: BatchResult) -> Bools:
    """Return the mask of the matches that the measures count as true positives."""
    return whole.cached(correct_pairs, lambda: Outcomes.of(Results(whole)).is_hit)


def check_predictions_kept(analysis: ErrorAnalysis, confidence: float = _SMALLEST_POSITIVE) -> None:
    """Raise `UnsuitableError` if the evaluator dropped predictions at or above this confidence."""
    if analysis.has_all_predictions:
        return
    whole = analysis.results.whole
    highest = whole.cached(_highest_dropped, lambda: _highest_dropped(analysis.matches))
    if HIGHEST_DROPPED in whole.metrics.layout.names:
        stated = arrays.to_numpy(whole.metrics.fields()[HIGHEST_DROPPED].array, np.nan)
        highest = float(np.fmax.reduce(stated, initial=highest))
    if -math.inf < highest >= confidence:
        raise UnsuitableError(
            f"its evaluator set aside predictions with a confidence up to {highest:g}: "
            "evaluate again with a confidence threshold of 0"
        )


def _highest_dropped(matches: MatchArrays) -> float:
    """Return the highest confidence among predictions that seem to be below a threshold."""
    confidences, is_unpaired = matches.confidences, matches.target_labels < 0
    dropped = matches.has_kind("ignored") & is_unpaired & (matches.target_indexes < 0)
    dropped = (dropped | matches.has_kind("false_negative")) & ~np.isnan(confidences)
    highest = confidences[dropped].max(initial=-np.inf)
    is_threshold = (confidences[matches.has_kind("false_positive")] > highest).all()
    return float(highest) if is_threshold else -np.inf


def _prediction_outcomes(analysis: ErrorAnalysis) -> tuple[Bools, Ints, Bools, Ints]:
    """For each match: whether it predicts, which class, whether correctly, and the true class."""
    _check_matches(analysis)
    matches, (predicted, true) = analysis.matches, analysis.match_classes()
    is_source = matches.has_kind("matched", "false_positive")
    _check_confidences(analysis, is_source)
    correct = matches.has_kind("matched") & (predicted == true)
    if (correct & (matches.scores == 0)).any():
        correct &= (matches.scores != 0) | analysis.true_positives()
    is_target = matches.has_kind("matched", "false_negative")
    return is_source, predicted, correct, np.where(is_target, true, -1)


def _check_confidences(analysis: ErrorAnalysis, is_source: Bools) -> None:
    matches = analysis.matches
    if (missing := is_source & np.isnan(matches.confidences)).any():
        sample_id = analysis.results.whole.batch.sample_ids[matches.samples[missing.argmax()]]
        raise NotApplicableError(
            f"a prediction in sample {sample_id} has no confidence: "
            "the source of each match needs a `score`"
        )


def _check_matches(analysis: ErrorAnalysis) -> None:
    """Raise `NotApplicableError` unless there is a match for each prediction of one field."""
    if analysis.has_all_predictions:
        return
    whole = analysis.results.whole
    if not whole.match_offsets[-1]:
        raise NotApplicableError("its evaluator gave no matches")
    codes, paths = arrays.codes_of(whole.matches.fields()["source_field"].array)
    used = np.flatnonzero(np.bincount(codes + 1, minlength=len(paths) + 1)[1:])
    has_sources = analysis.matches.has_kind("matched", "false_positive").any()
    if has_sources and not len(used) and np.isnan(analysis.matches.confidences).all():
        raise NotApplicableError(
            "its matches are not of single predictions: see its `labels` and `plots`"
        )
    if len(kinds := dict.fromkeys(without_subscripts(paths[code]) for code in used)) > 1:
        raise NotApplicableError(
            f"its matches are of several kinds of prediction, {listed(kinds)}"
            ", whose counts do not add up: query the view `matches` by source_field"
        )


def fill_labels(matches: MatchArrays) -> MatchArrays:
    """Give unlabelled objects a placeholder class, to tell them from an absent side."""
    names = list(dict.fromkeys([*matches.names, _UNLABELLED]))

    def fill(labels: Ints, unpaired: str) -> Ints:
        is_unlabelled = (labels < 0) & matches.has_kind("matched", unpaired)
        return np.where(is_unlabelled, names.index(_UNLABELLED), labels)

    sources = fill(matches.source_labels, "false_positive")
    targets = fill(matches.target_labels, "false_negative")
    return replace(matches, names=names, source_labels=sources, target_labels=targets)


def _refuse(what: str, evaluators: str = "DetectionEvaluator") -> NoReturn:
    raise NotApplicableError(f"{what} are only for the results of {evaluators}")
