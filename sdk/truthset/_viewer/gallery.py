"""Which samples to show, in what order, and their scenes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from truthset import analysis
from truthset._results.evaluation import Evaluation, MissingEvaluatorError, run_of
from truthset._viewer.drawing.label_maps import Naming
from truthset._viewer.drawing.scene import Pair, Scene
from truthset._viewer.drawing.staging import THUMBNAIL, Stage
from truthset._viewer.drawing.subjects import subjects_of
from truthset._viewer.media import Roots
from truthset._viewer.numbers import least_confidence
from truthset._viewer.selection import Selection
from truthset.analysis._measuring import rows_of, rules_of, sample_column
from truthset_evaluators.diagnosis import NotApplicableError
from truthset_evaluators.findings import Findings
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, listed
from truthset_schemas.match_columns import matches_from_rows
from truthset_schemas.native import Bools, Floats, Ints


class Gallery:
    """The samples of one run. What does not depend on the filter is worked out once."""

    def __init__(self, evaluation: Evaluation, roots: Roots) -> None:
        self._evaluation, self._roots = evaluation, roots
        self._whole = run_of(evaluation)[0].scored.results
        self._least = least_confidence(evaluation)

    @cached_property
    def orders(self) -> dict[str, str]:
        """The orders that the samples can be put in, each with its description."""
        orders = {"worst": "Worst first", "best": "Best first", "given": "In their own order"}
        for name, column in self._whole.metrics.fields().items():
            if column.layout.kind in ("bool", "int", "float"):
                orders[f"-metrics.{name}"] = f"Highest {name}"
                orders[f"+metrics.{name}"] = f"Lowest {name}"
        return orders

    def rows(self, part: Evaluation, selection: Selection) -> Ints:
        """The rows of a slice that the selection asks for, in its order."""
        rows, order = self._narrowed(part, selection), selection.order or "worst"
        if order not in self.orders:
            raise InputError(f"there is no order {order!r}: there are {listed(self.orders)}")
        if order in ("worst", "best"):
            sign = 1 if order == "worst" else -1
            keys = [sign * key[rows] for key in self._badness]
        elif (
            order != "given" and (column := sample_column(self._evaluation, order[1:])) is not None
        ):
            keys = [column[rows] * (-1 if order[0] == "-" else 1)]
        else:
            return rows
        return rows[np.lexsort(keys)]

    def stage(self, longest: int, link: Callable[[int, int], str] | None) -> Stage:
        """How this run's samples are drawn at one size."""
        ignored = self._evaluation.configuration.get("ignore_value")
        naming = Naming(
            self._whole.batch.label_names or {}, ignored if type(ignored) is int else None
        )
        return Stage(self._roots, naming, self._least, longest, link)

    def scenes(self, rows: Ints, stage: Stage) -> list[Scene]:
        """Some samples, ready to draw."""
        whole, batch = self._whole, self._whole.batch
        matches = whole.match_rows(rows)
        owners = np.repeat(np.arange(len(rows)), np.diff(whole.match_offsets)[rows])
        records = whole.matches.values_at(matches)
        ends = pairwise(np.searchsorted(owners, np.arange(len(rows) + 1)).tolist())
        columns = whole.scores, batch.samples, batch.ground_truths, batch.inferences, whole.metrics
        scenes = []
        for row, (start, stop), score, sample, truth, inference, metrics in zip(
            rows.tolist(), ends, *(column.values_at(rows) for column in columns), strict=True
        ):
            own, sample_id = records[start:stop], batch.sample_ids[row]
            found = zip(
                own,
                matches_from_rows(own, truth, inference),
                self._is_found[matches[start:stop]].tolist(),
                strict=True,
            )
            pairs = [_pair(number, *one) for number, one in enumerate(found)]
            name = _name(sample, sample_id)
            scenes.append(
                Scene(row, sample_id, name, score, sample, truth, inference, metrics or {}, pairs)
            )
            stage.draw(scenes[-1])
        return scenes

    def thumbnails(self, rows: Ints, link: Callable[[int, int], str] | None) -> list[Scene]:
        """Some samples, small."""
        return self.scenes(rows, self.stage(THUMBNAIL, link))

    @cached_property
    def _matches(self) -> Findings:
        return Findings.of(self._whole)

    @cached_property
    def _is_found(self) -> Bools:
        if not self._whole.match_offsets[-1]:
            return np.zeros(0, np.bool_)
        return rules_of(self._evaluation)._is_found(self._whole)

    @cached_property
    def _badness(self) -> list[Floats]:
        """Sort keys, the last deciding: the score, the number of errors, the surest error."""
        count = len(self._whole)
        surest, errors = np.zeros((2, count))
        if self._whole.match_offsets[-1]:
            matches = self._matches
            is_weak = matches.confidences < (-np.inf if self._least is None else self._least)
            is_error = ~self._is_found & ~matches.are("ignored")
            wrong = np.flatnonzero(
                np.where(matches.are("matched"), is_error | is_weak, is_error & ~is_weak)
            )
            errors += np.bincount(matches.samples[wrong], minlength=count)
            np.fmax.at(surest, matches.samples[wrong], matches.confidences[wrong])
        scores = sample_column(self._evaluation, "score")
        return [-surest, -errors, *([] if scores is None else [scores])]

    def _narrowed(self, part: Evaluation, selection: Selection) -> Ints:
        rows = rows_of(part)
        if selection.error is not None:
            types = analysis.error_types(part)
            if selection.error not in types:
                raise InputError(
                    f"there is no error type {selection.error!r}: there are {listed(types)}"
                )
            return rows_of(types[selection.error].samples)
        if selection.true is not None or selection.predicted is not None:
            return np.intersect1d(rows, self._in_cell(part, selection.true, selection.predicted))
        if selection.label is not None and self._whole.match_offsets[-1]:
            matches, code = self._matches, self._code(selection.label)
            is_shown = ~(matches.confidences < (self._least or -np.inf))
            fits = (matches.target_labels == code) | ((matches.source_labels == code) & is_shown)
            return np.intersect1d(rows, matches.samples[fits])
        return rows

    def _in_cell(self, part: Evaluation, true: str | None, predicted: str | None) -> Ints:
        try:
            confusion = analysis.confusion_matrix(part)
        except (NotApplicableError, MissingEvaluatorError):
            pass
        else:
            is_there = (true, predicted) in confusion.cells
            return (
                rows_of(confusion.samples(true, predicted)) if is_there else np.zeros(0, np.int64)
            )
        if not self._whole.match_offsets[-1]:
            return np.zeros(0, np.int64)
        matches = self._matches
        fits = matches.source_labels == self._code(predicted)
        # A match of pixels is one class's, and lists what else they were taken for.
        confusions = self._whole.matches.fields().get("metrics")
        if confusions and (listing := confusions.fields().get("confused_with")):
            items, offsets = listing.items()
            fits = self._matches.scores > 0 if true == predicted else np.zeros(len(fits), np.bool_)
            if labels := items.fields().get("label"):
                fits[arrays.owners_of(offsets)[np.array([one == predicted for one in labels])]] = (
                    True
                )
        fits &= (matches.target_labels == self._code(true)) & ~matches.are("ignored")
        return matches.samples[fits]

    def _code(self, label: str | None) -> int:
        names = self._matches.names
        return -1 if label is None else names.index(label) if label in names else -2


def _pair(number: int, record: Any, match: Any, is_found: bool) -> Pair:
    is_paired = match.source is not None and match.target is not None
    return Pair(
        number,
        "wrong" if match.status == "matched" and not is_found else match.status,
        match.source,
        match.target,
        record.get("source_label"),
        record.get("target_label"),
        record.get("confidence"),
        match.affinity if is_paired else None,
        match.score,
        match.metrics,
    )


def _name(sample: Any, sample_id: str) -> str:
    """What its owner would know it by."""
    locator = next((one.locator for one in subjects_of(sample) if one.locator), None)
    return (locator or "").replace("\\", "/").rpartition("/")[2] or sample_id
