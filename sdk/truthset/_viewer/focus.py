"""Decides which of a run's matches a class, a confusion cell or an error type is about."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.error_analysis import error_analysis_of, explaining
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.selection import Focus
from truthset.analysis._changes import (
    MATCHED,
    MISSED,
    OUTCOMES,
    SPURIOUS,
    WRONG,
    confidence_threshold,
    counted_outcomes,
)
from truthset.analysis._metrics import aggregator_of, has_matches, run_results
from truthset_evaluators.error_analysis import ErrorAnalysis, NotApplicableError
from truthset_evaluators.evaluator import has_status
from truthset_evaluators.match_arrays import MatchArrays, stored_rows, take_or
from truthset_evaluators.measures.definitions import MatchMeasure, Recall
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, TruthsetError, listed
from truthset_schemas.plot import ConfusionMatrix

_MAX_CACHED = 8
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Findings:
    """What is in focus, with a row in each array for each hit or error.

    Attributes
    ----------
    size
        The number of samples in the run.
    outcomes
        As `counted_outcomes` gives them.
    errors
        How wrong each is: 0 or 1, but for pixels one minus the IoU, or the number confused.
    is_weak
        Whether it is below the confidence threshold, and so in no count but an error type's.
    is_picked
        The mask of the run's matches that show them, with the objects that errors point at.
    threshold
        The confidence at which a sample's slider starts.
    """

    size: int
    samples: Ints
    outcomes: Ints
    confidences: Floats
    errors: Floats
    is_weak: Bools
    is_picked: Bools
    threshold: float | None
    unit: str = "errors"

    def totals(self, values: Floats) -> Floats:
        """Add up some values for each sample of the run."""
        return np.bincount(self.samples, values, self.size).astype(np.float64)

    @property
    def all_errors(self) -> Floats:
        return self.totals(self.errors)

    @property
    def confident_errors(self) -> Floats:
        return self.totals(self.errors * ~self.is_weak)

    def counts(self, row: int) -> tuple[dict[str, int], int]:
        """Return the number of each outcome in a sample, and apart from those, of weak errors."""
        own = np.flatnonzero(self.samples == row)
        is_weak = self.is_weak[own]
        counts = np.bincount(self.outcomes[own[~is_weak]], minlength=len(OUTCOMES)).tolist()
        found = {name: count for name, count in zip(OUTCOMES, counts, strict=True) if count}
        return found, int(is_weak.sum())


class RunMatches:
    """The matches of one run. With no focus, all that its metrics count are in question."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._results = evaluation, run_results(evaluation)
        self._threshold = confidence_threshold(evaluation)
        self.find = lru_cache(_MAX_CACHED)(self._find)

    @cached_property
    def is_hidden(self) -> Bools:
        """The mask of the predictions that found nothing and are below the confidence threshold."""
        has_target = has_status(self._results, "matched")
        if "target_index" in self._fields:
            has_target |= self._fields["target_index"].valid()
        return self._are_weak(self._numbers("confidence")) & ~has_target

    def error_types(self, rows: Ints) -> list[str | None]:
        """Return the error type of each of some matches, if the evaluator gives it one."""
        kinds, names = self._error_kinds
        return [names[kind] for kind in kinds[rows].tolist()]

    @cached_property
    def _error_kinds(self) -> tuple[Ints, list[str | None]]:
        kinds, names = np.full(len(self._samples) + 1, -1), list[str | None]()
        with contextlib.suppress(TruthsetError):  # The panel of error types says why.
            errors = error_analysis_of(self._evaluation).errors()
            kinds[stored_rows(errors, self._samples)[0]] = errors.kinds
            names += errors.kind_names
        return kinds, [*names, None]

    def _find(self, focus: Focus | None) -> Findings:
        if focus is not None and focus.error is not None:
            return self._of_error_type(focus.error)
        if not has_matches(self._evaluation):
            return self._findings(_NO_ROWS, _NO_ROWS, np.zeros(0), _NO_ROWS)
        if focus is None:
            return self._of_matches(self._outcomes >= 0)
        if focus.label is not None:
            return self._of_class(focus.label)
        with contextlib.suppress(NotApplicableError, MissingEvaluatorError):
            if not self._plots_its_matches():
                return self._of_cell(focus.true, focus.predicted)
        return self._of_plotted_cell(focus.true, focus.predicted)

    def _plots_its_matches(self) -> bool:
        """Whether the page's matrix is the evaluator's own plot of the pairs that it stored."""
        confusion = type(error_analysis_of(self._evaluation)).confusion
        plots = self._evaluation.plots if confusion is ErrorAnalysis.confusion else ()
        return any(isinstance(plot, ConfusionMatrix) for plot in plots)

    def _of_class(self, label: str) -> Findings:
        mask = _has_label(self._fields["target_label"], label)
        if not self._has_only_recalls():
            mask |= _has_label(self._fields["source_label"], label) & (self._outcomes != MISSED)
        return self._of_matches(mask & (self._outcomes >= 0))

    def _has_only_recalls(self) -> bool:
        aggregator = aggregator_of(self._evaluation)
        kinds = {type(one) for one in aggregator.measures.values() if isinstance(one, MatchMeasure)}
        overrides = run_of(self._evaluation)[0].info.aggregation.overrides
        return kinds == {Recall} and "aggregate_labels" not in overrides

    def _of_error_type(self, name: str) -> Findings:
        with explaining("error_types", self._evaluation) as analysis:
            errors = analysis.errors()
            if name not in analysis.error_types:
                raise InputError(
                    f"there is no error {name!r}: there are {listed(analysis.error_types)}"
                )
        errors = errors.take(errors.has_kind(name))
        rows = stored_rows(errors, self._samples)[0]
        unpaired = (has_status(self._results, end) for end in ("false_positive", "false_negative"))
        outcomes = np.select(
            [take_or(mask, rows, False) for mask in unpaired], [SPURIOUS, MISSED], WRONG
        )
        findings = self._of_pairs(errors, outcomes)
        return replace(findings, is_weak=self._are_weak(errors.confidences) & (outcomes != MISSED))

    def _of_cell(self, true: str | None, predicted: str | None) -> Findings:
        pairs = error_analysis_of(self._evaluation).confusion()
        codes = {name: code for code, name in enumerate(pairs.names)} | {None: -1}
        pairs = pairs.take(
            (pairs.target_labels == codes.get(true, -2))
            & (pairs.source_labels == codes.get(predicted, -2))
        )
        outcome = MISSED if predicted is None else SPURIOUS if true is None else WRONG
        outcomes = np.full(len(pairs), MATCHED if true == predicted else outcome)
        findings = self._of_pairs(pairs, outcomes)
        # The matrix of a user's evaluator may count predictions of every confidence.
        has_weak = self._are_weak(pairs.confidences).any()
        return replace(findings, threshold=None) if has_weak else findings

    def _of_plotted_cell(self, true: str | None, predicted: str | None) -> Findings:
        """Find a cell of a confusion matrix that the evaluator plotted itself."""
        is_true = _has_label(self._fields["target_label"], true) & (self._outcomes >= 0)
        if self._confused_with is None or true == predicted:
            return self._of_matches(is_true & _has_label(self._fields["source_label"], predicted))
        others, offsets = self._confused_with.items()
        fields, owners = others.fields(), arrays.owners_of(offsets)
        if not {"label", "pixels"} <= fields.keys():
            return self._of_matches(np.zeros_like(is_true))
        kept = is_true[owners] & _has_label(fields["label"], predicted)
        findings = self._of_matches(owners[kept])
        pixels = arrays.to_numpy(fields["pixels"].array)[kept].astype(np.float64)
        return replace(findings, outcomes=np.full(len(pixels), WRONG), errors=pixels, unit="pixels")

    def _of_matches(self, which: Bools | Ints) -> Findings:
        rows = np.arange(len(self._samples))[which]
        confidences = self._numbers("confidence")[rows]
        findings = self._findings(self._samples[rows], self._outcomes[rows], confidences, rows)
        if self._confused_with is None:
            return findings
        return replace(findings, errors=1 - np.nan_to_num(self._numbers("affinity")[rows]))

    def _of_pairs(self, pairs: MatchArrays, outcomes: Ints) -> Findings:
        picked = np.concatenate(stored_rows(pairs, self._samples))
        return self._findings(pairs.samples, outcomes, pairs.confidences, picked[picked >= 0])

    def _findings(
        self, samples: Ints, outcomes: Ints, confidences: Floats, picked: Ints
    ) -> Findings:
        errors, is_weak = (outcomes != MATCHED).astype(np.float64), np.zeros(len(samples), np.bool_)
        is_picked = np.zeros(len(self._samples), np.bool_)
        is_picked[picked] = True
        size = len(self._results)
        return Findings(
            size, samples, outcomes, confidences, errors, is_weak, is_picked, self._threshold
        )

    def _are_weak(self, confidences: Floats) -> Bools:
        return confidences < (-np.inf if self._threshold is None else self._threshold)

    def _numbers(self, name: str) -> Floats:
        return arrays.to_numpy(self._fields[name].array, np.nan).astype(np.float64)

    @cached_property
    def _confused_with(self) -> Column | None:
        """A match of all of a class's pixels lists the classes that were predicted there."""
        metrics = self._fields.get("metrics")
        return None if metrics is None else metrics.fields().get("confused_with")

    @property
    def _fields(self) -> dict[str, Column]:
        return self._results.matches.fields()

    @cached_property
    def _samples(self) -> Ints:
        return arrays.owners_of(self._results.match_offsets)

    @cached_property
    def _outcomes(self) -> Ints:
        return counted_outcomes(self._evaluation)


def _has_label(labels: Column, label: str | None) -> Bools:
    return arrays.is_among(labels.array, label)
