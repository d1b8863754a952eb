"""Filters and sorts a run's samples."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.formatting import confidence_threshold
from truthset._viewer.selection import Selection
from truthset.analysis._changes import MatchOutcomes, match_outcomes, per_sample_values
from truthset.analysis._directions import direction_of
from truthset.analysis._error_analysis import confusion_matrix, error_types
from truthset.analysis._metrics import (
    has_matches,
    rows_of,
    run_results,
    sample_column,
    sample_metric_names,
)
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.evaluator import has_status
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed

_NO_ROWS = np.zeros(0, np.int64)


class SampleOrder:
    """Orders the samples of one run, caching whatever does not depend on the filter."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._results = evaluation, run_results(evaluation)
        self._has_matches = has_matches(evaluation)
        self._metrics = sample_metric_names(evaluation)

    @cached_property
    def orders(self) -> dict[str, str]:
        """The available sort orders, with their descriptions."""
        orders = {"worst": "Worst first", "best": "Best first", "given": "Original order"}
        for name in self._metrics:
            orders |= {f"highest {name}": f"Highest {name}", f"lowest {name}": f"Lowest {name}"}
        return orders

    @cached_property
    def outcomes(self) -> MatchOutcomes:
        return match_outcomes(self._evaluation)

    @cached_property
    def is_hidden(self) -> Bools:
        """Boolean mask of the unmatched predictions that are below the confidence threshold."""
        has_target = has_status(self._results, "matched")
        if "target_index" in self._fields:
            has_target |= self._fields["target_index"].valid()
        return self._is_below_threshold & ~has_target

    def rows(self, part: Evaluation, selection: Selection) -> Ints:
        """Return a slice's rows, filtered and sorted. Those with no value to sort by come last."""
        rows, order = self._filtered(part, selection), selection.order or "worst"
        if order not in self.orders:
            raise InputError(f"there is no order {order!r}: there are {listed(self.orders)}")
        direction, _, name = order.partition(" ")
        if direction == "given":
            return rows
        keys = [self._column(f"metrics.{name}")] if name else self._quality_keys
        sign = -1 if direction in ("best", "highest") else 1
        return rows[np.lexsort([sign * key[rows] for key in reversed(keys)])]

    @cached_property
    def _quality_keys(self) -> list[Floats]:
        """Sort keys: the score, the number of errors, and the highest confidence of an error.

        With no scores and no matches, the keys are the per-sample metrics, starting with the
        evaluation's score metric.
        """
        scores = self._column("score")
        if not self._has_matches:
            evaluation, keys = self._evaluation, [scores]
            headline = run_of(evaluation)[0].info.score_metric
            names = [*filter(None, [headline]), *(f"metrics.{metric}" for metric in self._metrics)]
            for name in names if np.isnan(scores).all() else ():
                if (values := per_sample_values(evaluation, name)) is not None:
                    is_lower = direction_of(name, None, evaluation).lower_is_better
                    keys.append(-values if is_lower else values)
            return keys
        is_error = self.outcomes.is_wrong
        is_paired, is_below = has_status(self._results, "matched"), self._is_below_threshold
        wrong = np.flatnonzero(np.where(is_paired, is_error | is_below, is_error & ~is_below))
        worst_confidence = np.zeros(len(scores))
        np.fmax.at(worst_confidence, self._samples[wrong], self._confidences[wrong])
        errors = np.bincount(self._samples[wrong], minlength=len(scores)).astype(np.float64)
        return [scores, -errors, -worst_confidence]

    def _filtered(self, part: Evaluation, selection: Selection) -> Ints:
        if selection.error is not None:
            types = error_types(part)
            if selection.error not in types:
                raise InputError(
                    f"there is no error {selection.error!r}: there are {listed(types)}"
                )
            return rows_of(types[selection.error].samples)
        if selection.true is not None or selection.predicted is not None:
            selected = self._in_cell(part, selection.true, selection.predicted)
        elif selection.label is not None and self._has_matches:
            is_predicted, is_true = (
                _has_label(self._fields[name], selection.label)
                for name in ("source_label", "target_label")
            )
            selected = self._samples[(is_predicted & ~self._is_below_threshold) | is_true]
        else:
            return rows_of(part)
        return np.intersect1d(rows_of(part), selected)

    def _in_cell(self, part: Evaluation, true: str | None, predicted: str | None) -> Ints:
        try:
            confusion = confusion_matrix(part)
        except (NotApplicableError, MissingEvaluatorError):
            return self._in_evaluators_cell(true, predicted) if self._has_matches else _NO_ROWS
        cell = true, predicted
        return rows_of(confusion.samples(*cell)) if cell in confusion.cells else _NO_ROWS

    def _in_evaluators_cell(self, true: str | None, predicted: str | None) -> Ints:
        """Return the samples in one cell of a confusion matrix that the evaluator plotted."""
        fields = self._fields
        mask = _has_label(fields["source_label"], predicted)
        metrics = fields["metrics"].fields() if "metrics" in fields else {}
        if "confused_with" in metrics:  # A per-pixel match lists the classes predicted there.
            others, offsets = metrics["confused_with"].items()
            mask &= arrays.to_numpy(fields["affinity"].array) > 0
            if labels := others.fields().get("label"):
                mask[arrays.owners_of(offsets)[_has_label(labels, predicted)]] = True
        mask = (
            mask & _has_label(fields["target_label"], true) & ~has_status(self._results, "ignored")
        )
        return self._samples[mask]

    def _column(self, name: str) -> Floats:
        column = sample_column(self._evaluation, name)
        return np.full(len(self._results), np.nan) if column is None else column

    @property
    def _fields(self) -> dict[str, Column]:
        return self._results.matches.fields()

    @cached_property
    def _samples(self) -> Ints:
        return arrays.owners_of(self._results.match_offsets)

    @cached_property
    def _confidences(self) -> Floats:
        return arrays.to_numpy(self._fields["confidence"].array, np.nan).astype(np.float64)

    @property
    def _is_below_threshold(self) -> Bools:
        threshold = confidence_threshold(self._evaluation)
        return self._confidences < (-np.inf if threshold is None else threshold)


def _has_label(labels: Column, label: str | None) -> Bools:
    return arrays.is_among(labels.array, label)
