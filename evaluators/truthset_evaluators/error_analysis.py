"""What can be said of a model's errors, beyond the metrics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, TypeVar

import numpy as np

from truthset_evaluators.confusion import NO_CLASS
from truthset_evaluators.findings import Findings, are_within
from truthset_evaluators.scored_predictions import (
    Bins,
    ScoredPredictions,
    are_probabilities,
    binned,
)
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UsageError, listed
from truthset_schemas.places import without_subscripts
from truthset_schemas.results import BatchResult, Results

T = TypeVar("T")

ERROR_TYPES = ("class", "location", "both", "duplicate", "background", "missed")
LABEL_ERRORS = ("wrong_class", "missing", "misplaced", "spurious")
_UNLABELLED = "object"
_LEAST_POSITIVE = math.ulp(0)


class NotApplicableError(UsageError):
    """Results of this kind have no such thing."""


class UnsuitableError(NotApplicableError):
    """Results of this kind have such a thing, but something in these rules it out."""


@dataclass(frozen=True)
class ObjectFields:
    """One side's objects: the sample of each, and a column for each field.

    The fields that are named in `measured` mean the same on both sides.
    """

    samples: Ints
    columns: dict[str, Column]
    measured: frozenset[str]


class ErrorAnalysis:
    """Explains some results. This one knows only their matches, and a task may know more.

    Attributes
    ----------
    nothing
        What a confusion matrix calls the absent side.
    bins
        The usual number of calibration bins.
    threshold
        The confidence from which the evaluator's own counts keep a prediction, if that is known.
    """

    nothing = NO_CLASS
    bins = 10
    threshold = -math.inf

    def __init__(self, results: Results) -> None:
        self.results = results

    def errors(self) -> Findings:
        """Each error, with one of `ERROR_TYPES` as its kind."""
        _refuse("error types")

    def gains(self) -> list[tuple[int, float | None]]:
        """For each of `ERROR_TYPES`, its count and the average precision that a fix would gain."""
        _refuse("error types")

    def confusion(self, confidence: float | None = None) -> Findings:
        """What the cells of the confusion matrix count. A label of -1 is the absent side."""
        self._check_matches()
        matches = self.matches
        kept = matches.are("matched", "false_positive")
        if confidence is not None:
            self._check_confidences(kept)
            self.check_above(confidence)
            kept &= matches.confidences >= confidence
        is_target = matches.are("matched", "false_negative")
        rows = np.flatnonzero(kept | is_target)
        sources, targets = (np.where(side[rows], rows, -1) for side in (kept, is_target))
        found = all_labelled(matches).pairing(sources, targets, matches.affinities[rows])
        return found.within(self.results)

    def label_errors(self) -> Findings:
        """Annotations that may be wrong, the likeliest first, with kinds from `LABEL_ERRORS`."""
        _refuse("label errors", "DetectionEvaluator and ClassificationEvaluator")

    def object_fields(self) -> tuple[ObjectFields, ObjectFields]:
        """The predicted objects of all samples, and the true ones."""
        _refuse("object slices")

    def restricted(self, sources: Bools, targets: Bools) -> BatchResult:
        """All samples scored again, with the objects of `object_fields` outside these ignored."""
        _refuse("object slices")

    def claims(self) -> ScoredPredictions:
        """The predictions that count. A pair of different classes is wrong on both sides."""
        samples, claims, is_source, target_labels = self._once("claims", self._all_claims)
        rows = are_within(samples, self.results)
        kept = np.flatnonzero(rows & is_source)
        support = np.bincount(target_labels[rows] + 1, minlength=len(claims.names) + 1)[1:]
        return replace(
            claims,
            labels=claims.labels[kept],
            confidences=claims.confidences[kept],
            right=claims.right[kept],
            support=support,
        )

    def check_above(self, confidence: float = _LEAST_POSITIVE) -> None:
        """Refuse unless `claims` has every prediction from this confidence up."""
        if -math.inf < (floor := self._once("floor", self._floor)) >= confidence:
            raise UnsuitableError(
                f"its evaluator set aside predictions with a confidence up to {floor:g}: "
                "evaluate again with a confidence threshold of 0"
            )

    def calibration(self, bins: int) -> Bins:
        """How often the predictions of each range of confidence are right."""
        claims = self.claims()
        self.check_above()
        if not are_probabilities(claims.confidences):
            low, high = claims.confidences.min(), claims.confidences.max()
            raise UnsuitableError(
                f"calibration needs confidences from 0 to 1, and these go from {low:g} to {high:g}"
            )
        return binned(claims.confidences, claims.right, bins)

    @property
    def matches(self) -> Findings:
        """The matches of all samples, whichever are among the results."""
        return self._once("matches", lambda: Findings.of(self.results.whole))

    def classes_of_matches(self) -> tuple[Ints, Ints]:
        """The class of each side of each match, where `len(names)` is no class."""
        matches = self.matches
        found, true = matches.source_labels, matches.target_labels
        # An item with no label goes with any, unless the evaluator gave the pair nothing.
        paired = matches.are("matched") & (matches.scores != 0)
        return (
            np.where(paired & (found < 0), true, found) % (len(matches.names) + 1),
            np.where(paired & (true < 0), found, true) % (len(matches.names) + 1),
        )

    def _floor(self) -> float:
        """The highest confidence among predictions that seem to have been dropped for it."""
        matches = self.matches
        confidences, is_alone = matches.confidences, matches.target_labels < 0
        dropped = matches.are("ignored") & is_alone & (matches.target_indexes < 0)
        dropped = (dropped | matches.are("false_negative")) & ~np.isnan(confidences)
        highest = confidences[dropped].max(initial=-np.inf)
        is_outranked = (confidences[matches.are("false_positive")] > highest).all()
        return float(highest) if is_outranked else -np.inf

    def _all_claims(self) -> tuple[Ints, ScoredPredictions, Bools, Ints]:
        self._check_matches()
        matches, (found, true) = self.matches, self.classes_of_matches()
        is_source = matches.are("matched", "false_positive")
        self._check_confidences(is_source)
        right = matches.are("matched") & (found == true)
        names = [*matches.names, None]
        claims = ScoredPredictions(names, found, matches.confidences, right, found[:0])
        is_target = matches.are("matched", "false_negative")
        return matches.samples, claims, is_source, np.where(is_target, true, -1)

    def _check_confidences(self, is_source: Bools) -> None:
        if (unsure := is_source & np.isnan(self.matches.confidences)).any():
            sample_id = self.results.whole.batch.sample_ids[self.matches.samples[unsure.argmax()]]
            raise NotApplicableError(
                f"a prediction in sample {sample_id} has no confidence: "
                "the source of each match needs a `score`"
            )

    def _check_matches(self) -> None:
        whole = self.results.whole
        if not whole.match_offsets[-1]:
            raise NotApplicableError("its evaluator gave no matches")
        codes, paths = arrays.codes_of(whole.matches.fields()["source_field"].array)
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(paths) + 1)[1:])
        has_sources = self.matches.are("matched", "false_positive").any()
        if has_sources and not len(used) and np.isnan(self.matches.confidences).all():
            raise NotApplicableError(
                "its matches are not of single predictions: see its `labels` and `plots`"
            )
        if len(kinds := dict.fromkeys(without_subscripts(paths[n]) for n in used)) > 1:
            raise NotApplicableError(
                f"its matches are of several kinds of prediction, {listed(kinds)}"
                ", whose counts do not add up: query the view `matches` by source_field"
            )

    def _once(self, name: str, make: Callable[[], T]) -> T:
        """Work on all samples, which every slice shares."""
        memo, key = self.results.whole.memo, f"{type(self).__name__}.{name}"
        if key not in memo:
            memo[key] = make()
        made: T = memo[key]
        return made


def all_labelled(matches: Findings) -> Findings:
    """Give a label to the objects that have none, to tell them from the absent side."""
    names = list(dict.fromkeys([*matches.names, _UNLABELLED]))
    sources, targets = (
        np.where((labels < 0) & matches.are("matched", alone), names.index(_UNLABELLED), labels)
        for labels, alone in (
            (matches.source_labels, "false_positive"),
            (matches.target_labels, "false_negative"),
        )
    )
    return replace(matches, names=names, source_labels=sources, target_labels=targets)


def _refuse(what: str, evaluators: str = "DetectionEvaluator") -> NoReturn:
    raise NotApplicableError(f"{what} are only for the results of {evaluators}")
