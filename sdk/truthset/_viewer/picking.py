"""Which samples a gallery shows, and in what order."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from truthset import analysis
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.numbers import least_confidence
from truthset._viewer.selection import Selection
from truthset.analysis._changes import own_values
from truthset.analysis._directions import direction_of
from truthset.analysis._measuring import rows_of, rules_of, sample_column, whole_of
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.evaluator import has_status
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed

_NONE = np.zeros(0, np.int64)


class Picker:
    """The samples of one run. What does not depend on the filter is worked out once."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._whole = evaluation, whole_of(evaluation)
        self._has_matches = bool(self._whole.match_offsets[-1])
        self._metrics = [
            name
            for name, column in self._whole.metrics.fields().items()
            if column.layout.kind in ("bool", "int", "float")
        ]

    @cached_property
    def orders(self) -> dict[str, str]:
        """The orders that the samples can be put in, each with its description."""
        orders = {"worst": "Worst first", "best": "Best first", "given": "In their own order"}
        for name in self._metrics:
            orders |= {f"highest {name}": f"Highest {name}", f"lowest {name}": f"Lowest {name}"}
        return orders

    @cached_property
    def is_found(self) -> Bools:
        """Which matches are paired under the right label."""
        if not self._has_matches:
            return np.zeros(0, np.bool_)
        return rules_of(self._evaluation)._is_found(self._whole)

    @cached_property
    def is_hidden(self) -> Bools:
        """Which matches are a prediction alone, below the evaluator's least confidence."""
        has_target = has_status(self._whole, "matched")
        if "target_index" in self._fields:
            has_target |= self._fields["target_index"].valid()
        return self._is_weak & ~has_target

    def rows(self, part: Evaluation, selection: Selection) -> Ints:
        """The rows of a slice that the selection asks for. Those with no value come last."""
        rows, order = self._narrowed(part, selection), selection.order or "worst"
        if order not in self.orders:
            raise InputError(f"there is no order {order!r}: there are {listed(self.orders)}")
        way, _, name = order.partition(" ")
        if way == "given":
            return rows
        keys = [self._column(f"metrics.{name}")] if name else self._goodness
        sign = -1 if way in ("best", "highest") else 1
        return rows[np.lexsort([sign * key[rows] for key in reversed(keys)])]

    @cached_property
    def _goodness(self) -> list[Floats]:
        """Keys to sort by: the score, the number of errors, and how sure the surest error is.

        With no scores and no matches, the samples' own values of the metrics decide: first the
        evaluation's score, and then the rest in order.
        """
        scores = self._column("score")
        if not self._has_matches:
            evaluation, keys = self._evaluation, [scores]
            headline = run_of(evaluation)[0].info.score_metric
            names = [*filter(None, [headline]), *(f"metrics.{one}" for one in self._metrics)]
            for name in names if np.isnan(scores).all() else ():
                if (values := own_values(evaluation, name)) is not None:
                    is_lower = direction_of(name, None, evaluation).lower_is_better
                    keys.append(-values if is_lower else values)
            return keys
        is_error = ~self.is_found & ~has_status(self._whole, "ignored")
        is_paired, is_weak = has_status(self._whole, "matched"), self._is_weak
        wrong = np.flatnonzero(np.where(is_paired, is_error | is_weak, is_error & ~is_weak))
        surest = np.zeros(len(scores))
        np.fmax.at(surest, self._samples[wrong], self._confidences[wrong])
        errors = np.bincount(self._samples[wrong], minlength=len(scores)).astype(np.float64)
        return [scores, -errors, -surest]

    def _narrowed(self, part: Evaluation, selection: Selection) -> Ints:
        if selection.error is not None:
            types = analysis.error_types(part)
            if selection.error not in types:
                raise InputError(
                    f"there is no error {selection.error!r}: there are {listed(types)}"
                )
            return rows_of(types[selection.error].samples)
        if selection.true is not None or selection.predicted is not None:
            wanted = self._in_cell(part, selection.true, selection.predicted)
        elif selection.label is not None and self._has_matches:
            is_said = _is(self._fields["source_label"], selection.label) & ~self._is_weak
            wanted = self._samples[is_said | _is(self._fields["target_label"], selection.label)]
        else:
            return rows_of(part)
        return np.intersect1d(rows_of(part), wanted)

    def _in_cell(self, part: Evaluation, true: str | None, said: str | None) -> Ints:
        try:
            confusion = analysis.confusion_matrix(part)
        except (NotApplicableError, MissingEvaluatorError):
            return self._samples[self._taken_for(true, said)] if self._has_matches else _NONE
        return rows_of(confusion.samples(true, said)) if (true, said) in confusion.cells else _NONE

    def _taken_for(self, true: str | None, said: str | None) -> Bools:
        """The matches behind a cell of a matrix that the evaluator drew itself."""
        fields = self._fields
        fits = _is(fields["source_label"], said)
        metrics = fields["metrics"].fields() if "metrics" in fields else {}
        if "confused_with" in metrics:  # A match of pixels lists what they were taken for.
            others, offsets = metrics["confused_with"].items()
            fits &= arrays.to_numpy(fields["affinity"].array) > 0
            if labels := others.fields().get("label"):
                fits[arrays.owners_of(offsets)[_is(labels, said)]] = True
        return fits & _is(fields["target_label"], true) & ~has_status(self._whole, "ignored")

    def _column(self, name: str) -> Floats:
        column = sample_column(self._evaluation, name)
        return np.full(len(self._whole), np.nan) if column is None else column

    @property
    def _fields(self) -> dict[str, Column]:
        return self._whole.matches.fields()

    @cached_property
    def _samples(self) -> Ints:
        return arrays.owners_of(self._whole.match_offsets)

    @cached_property
    def _confidences(self) -> Floats:
        return arrays.to_numpy(self._fields["confidence"].array, np.nan).astype(np.float64)

    @property
    def _is_weak(self) -> Bools:
        least = least_confidence(self._evaluation)
        return self._confidences < (-np.inf if least is None else least)


def _is(labels: Column, wanted: str | None) -> Bools:
    return arrays.is_among(labels.array, wanted)
