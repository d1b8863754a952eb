"""The list of classes that the ground truth and the model must share, and labels coded by it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import (
    in_natural_order,
    unlabelled_marks,
)
from truthset_evaluators.classification.digit_names import as_text, name_digit_labels
from truthset_evaluators.classification.label_fields import LabelFields, LabelList
from truthset_evaluators.merged_classes import Merges, merged_with
from truthset_native import Ints
from truthset_schemas.errors import InputError, counted, listed, option
from truthset_schemas.results import Batch

MAX_CELLS = 2**29  # Classes times samples, at 8 bytes a score.
# The usual names of a negative class and a positive one.
_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"))


def usual_pair(names: Iterable[str]) -> tuple[str, str] | None:
    """Return (negative, positive) if the names belong to a well-known pair, such as no and yes."""
    spellings = {name.lower(): name for name in names}
    for negative, positive in _PAIRS:
        if spellings and spellings.keys() <= {negative, positive}:
            return spellings.get(negative, negative), spellings.get(positive, positive)
    return None


class Classes:
    """The classes in order: the test case's, or else all that occur."""

    def __init__(
        self, batch: Batch, truth: LabelFields, inference: LabelFields, merges: Merges | None
    ) -> None:
        assert truth.named is not None
        self.by_number: Mapping[Any, str] = batch.label_names or {}
        if not self.by_number and any(value is True for value in truth.named.values):
            self.by_number = {0: "false", 1: "true"}
        self._aliases = {str(number): name for number, name in self.by_number.items()}
        self._aliases |= {name: name for name in self.by_number.values()}
        self.is_declared = bool(self.by_number or batch.labels)
        self.warnings = name_digit_labels([truth, inference], self.by_number)

        self.true = self._occurring(truth.named)
        self.predicted = self._occurring(inference.named)
        self.scored = self._scored(inference)
        if self.is_declared:
            numbered = list(dict.fromkeys(self.by_number.values()))
            self.names = numbered or in_natural_order(batch.labels or ())
            declared = f"the test case's labels, {listed(self.names, 10)}"
            self._require(truth, self.true, self.names, declared)
            if set(self.true) <= set(self.scored):  # A model may know more classes.
                self.names = list(dict.fromkeys([*self.names, *self.scored]))
            # It may also be coarser or finer than the labels, where classes are to be merged.
            allowed = [*self.names, *merged_with(merges or {}, self.names)]
            self._require(inference, [*self.predicted, *self.scored], allowed, declared)
        else:
            self.names = in_natural_order([*self.true, *self.predicted, *self.scored])
            self._check_spelling(truth, inference)
            self._warn_of_unlabelled(truth)

    def name_of(self, value: Any) -> str:
        """Return the class that a name, a number or a boolean stands for."""
        text = as_text(value)
        return self._aliases.get(text, text)

    def rename(self, renamed: Mapping[str, str]) -> None:
        """Give some classes new names, which several may share."""
        self.names, self.true, self.predicted, self.scored = (
            list(dict.fromkeys(renamed.get(name, name) for name in names))
            for names in (self.names, self.true, self.predicted, self.scored)
        )
        aliases = {alias: renamed.get(name, name) for alias, name in self._aliases.items()}
        self._aliases = aliases | {name: name for name in self.names}

    def codes(self, named: LabelList) -> Ints:
        """Return each label's position in `names`."""
        return self.positions(map(self.name_of, named.values))[named.codes]

    def positions(self, names: Iterable[str]) -> Ints:
        """Return each class's position in `names`, or -1."""
        known = {name: position for position, name in enumerate(self.names)}
        return np.array([known.get(name, -1) for name in names], np.int64)

    def single_labels(self, side: LabelFields, *, required: bool) -> Ints:
        """Return the class that each sample names, or -1."""
        named, count = side.named, len(side.sample_ids)
        assert named is not None
        sizes = np.bincount(named.samples, minlength=count)
        side.require(sizes <= 1, "several labels, and the task is not multilabel,")
        side.require((sizes == 1) | (not required), "no label")
        codes = np.full(count, -1)
        codes[named.samples] = self.codes(named)
        return codes

    def matrix(self, side: LabelFields, named: LabelList, values: Any, absent: Any) -> NDArray[Any]:
        """Return a (n_classes, n_samples) array that has `values` where a sample has the label."""
        width, count = len(self.names), len(side.sample_ids)
        if width * count > MAX_CELLS:
            raise InputError(
                f"{width:,} classes times {count:,} samples is more than {MAX_CELLS:,}, "
                "which is the limit: evaluate fewer samples, or give one label a sample"
            )
        codes = self.codes(named)
        cells = np.sort(named.samples * width + codes)
        once = np.ones(count, np.bool_)
        once[cells[1:][cells[1:] == cells[:-1]] // max(width, 1)] = False
        padding = f", and lists that are padded need {option('ignore_label')}"
        advice = padding if unlabelled_marks(self.names) else ""
        side.require(once, f"one class twice (it takes classes, not a flag for each{advice})")
        table = np.full((width, count), absent)
        table[codes, named.samples] = values
        return table

    def require_scored(self, truth: LabelFields, inference: LabelFields) -> None:
        """Raise `InputError` if the model scores a fixed set of classes that lacks a true class."""
        source = f"the classes of {inference.place}, {listed(self.scored, 10)}"
        self._require(truth, self.true, self.scored, source)

    def _occurring(self, named: LabelList | None) -> list[str]:
        used = np.flatnonzero(np.bincount(named.codes)) if named else ()
        return [self.name_of(named.values[code]) for code in used if named]

    def _scored(self, inference: LabelFields) -> list[str]:
        if inference.table is None:
            return self._occurring(inference.scored)
        if inference.columns is not None:
            return list(map(self.name_of, inference.columns))
        width = len(inference.table)
        if not self.by_number:
            return list(map(str, range(width)))
        if width != len(self.by_number):
            raise InputError(
                f"{inference.place} has {counted(width, 'score')} a sample, but the test case has "
                f"{counted(len(self.by_number), 'label')}: {listed(self.by_number.values(), 10)}"
            )
        numbers: list[Any] = list(self.by_number)
        if all(type(number) is int for number in numbers):
            numbers.sort()
        return [self.by_number[number] for number in numbers]

    def _require(
        self, side: LabelFields, names: Sequence[str], known: Sequence[str], source: str
    ) -> None:
        allowed = set(known)
        if unknown := [name for name in dict.fromkeys(names) if name not in allowed]:
            raise InputError(
                f"{side.place} has {listed(unknown)}{self._where(side, unknown)}, "
                f"which is not among {source}"
            )

    def _where(self, side: LabelFields, names: Sequence[str]) -> str:
        named = side.named or side.scored
        if named is None:
            return ""
        codes = [code for code, value in enumerate(named.values) if self.name_of(value) in names]
        rows = np.unique(named.samples[np.isin(named.codes, codes)]).tolist()
        return f" (in the samples {listed(side.sample_ids[row] for row in rows)})" if rows else ""

    def _warn_of_unlabelled(self, truth: LabelFields) -> None:
        marks = [name for name in unlabelled_marks(self.names) if name in self.true]
        is_scale = self.names == ["-1", "0", "1"] and "-1" in (*self.predicted, *self.scored)
        if marks and not is_scale and len(truth.sample_ids) > 1:
            self.warnings.append(
                f"{truth.place} has the negative label {listed(marks)}{self._where(truth, marks)}, "
                "which counts as a class. If it means unlabelled, leave those samples out, as the "
                f"readers' {option('ignore_label')} does. If not, name the classes (--classes)"
            )

    def _check_spelling(self, truth: LabelFields, inference: LabelFields) -> None:
        true = {name.strip().casefold(): name for name in self.true}
        predicted = {*self.predicted, *self.scored}
        for name in sorted(predicted.difference(self.true)):
            variant = true.get(name.strip().casefold())
            if variant is not None and variant not in predicted:
                raise InputError(
                    f"{inference.place} has {name!r}{self._where(inference, [name])} "
                    f"where {truth.place} has {variant!r}: spell them alike, or give the test "
                    "case both as labels"
                )
