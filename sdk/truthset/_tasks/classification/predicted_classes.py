"""Names the classes of predicted labels and scores, and checks them against the true classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.tables.table import Table, as_label
from truthset._tasks.classification.labels import Labels, unlabelled_advice
from truthset._tasks.classification.naming import Naming, class_aliases
from truthset._tasks.classification.notes import Notes, TruthSource
from truthset_evaluators.class_names import fitting_readings, in_natural_order, is_number
from truthset_evaluators.classification.classes import usual_pair
from truthset_evaluators.classification.digit_names import name_digit_labels
from truthset_evaluators.classification.label_fields import read_label_fields
from truthset_evaluators.merged_classes import Merges, merged_with
from truthset_native import Floats
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, option
from truthset_schemas.frozen import FrozenDict

Fields = dict[str, Column]


class PredictedClasses:
    """Makes the fields of inferences. `ids` are those of the file's rows, for messages."""

    def __init__(
        self, notes: Notes, case: TestCase[Any, Any], predictions_are: str | None, merges: Merges
    ) -> None:
        self.notes, self.path, self.case, self.ids = notes, notes.path, case, case.sample_ids
        self.numbers, self.source = case.labels, TruthSource.of(case)
        self.naming = Naming(
            self.numbers or {}, notes, "predictions_are", predictions_are, self.source.labels_are
        )
        answers = read_label_fields(content_of(case).ground_truths, self.ids, None, predicted=False)
        name_digit_labels([answers], self.numbers or {})
        named = answers.named or answers.scored
        assert named is not None
        offsets = arrays.offsets_of(np.bincount(named.samples, minlength=len(case)))
        declared = dict.fromkeys((self.numbers or {}).values())
        true = Labels.of(named.codes, named.values, offsets if named.is_list else None)
        self.true = true.renamed(class_aliases(declared, self.numbers))
        self.known = declared or dict.fromkeys(in_natural_order(self.true.names))
        self.is_binary = not named.is_list and len(self.known) <= 2
        self.merges = merges
        self.allowed = self.known | dict.fromkeys(merged_with(merges, self.known))

    def of_labels(self, labels: Labels, scored: Sequence[str] = ()) -> Fields:
        """Read labels. `scored` are the classes that the file has scores for."""
        known = self.allowed | dict.fromkeys([*scored, *(usual_pair(self.known) or ())])
        if not self.numbers:  # A model may still answer with a class whose samples are left out.
            known |= dict.fromkeys(sorted(self.source.ignored_labels - {""}))
        labels = self._named(labels, self.naming, known, "labels")
        problem = f"which is not among the classes, {listed(known, 10)}"
        if not self.numbers:
            problem = (
                f"but {self.case.name!r} has only {listed(known, 10)}. If it is a class, or a "
                "class's number, give all the classes in order (--classes). If it is several, the "
                "task is multilabel (--multilabel)"
            )
        labels.require(known, self.ids, str(self.path), problem)
        if self.naming.reading == "numbers" and self.naming.declared is None:
            self._warn_if_shifted(labels)
        return labels.fields()

    def _warn_if_shifted(self, labels: Labels) -> None:
        """Numbers that count from 1 pass for ones from 0, if the last class is never predicted."""
        if labels.offsets is not None or self.true.offsets is not None:
            return
        places = {name: place for place, name in enumerate(self.known)}
        true, predicted = (
            np.array([places.get(name, -2) for name in side.names])[side.codes]
            for side in (self.true, labels)
        )
        right, shifted = (np.count_nonzero(predicted - true == step) for step in (0, 1))
        if predicted.min() > 0 and shifted > max(2, 2 * int(right), len(true) / 2):
            self.notes.warn(
                f"its class numbers look off by one: {shifted:,} of {len(true):,} name the class "
                f"after the true one. If they count from 1, number the {option('classes')} so, as "
                f"in 1={next(iter(self.known))}. If not, set {option('predictions_are')} to numbers"
            )

    def _named(self, labels: Labels, naming: Naming, known: dict[str, None], what: str) -> Labels:
        named = labels.named(naming, known, what)
        if naming.reading == "numbers" or labels.are_classes:
            self._warn_of_order()
        return named

    def _warn_of_order(self) -> None:
        if self.source.is_sorted_as_text:
            self.notes.warn(
                "the class folders were numbered in the order of their names as text, "
                f"{listed(self.known)}, as torchvision numbers them. Give the model's own order "
                f"with {option('classes')}"
            )

    def of_nested(self, table: Table, name: str) -> Fields:
        """Read a column that has a list or a dict of scores in each row."""
        column = table[name]
        if column.layout.kind == "record":
            parts = Table(self.path, column.fields(), [])
            if not all(part.layout.kind in ("float", "int") for part in parts.values()):
                raise InputError(
                    f"{self.path}: the column {name!r} should have a number for each class"
                )
            scores = {key: arrays.to_numpy(part.array, np.nan) for key, part in parts.items()}
            return self.by_name(scores)
        if column.layout.kind == "map":
            return {"scores": column}
        items, offsets = column.items()
        if {"label", "score"} == items.fields().keys():  # The output of Hugging Face pipelines.
            rows = [
                {str(as_label(item.get("label"))): item.get("score") for item in row or ()}
                for row in column
            ]
            column = Column.of(list(map(FrozenDict, rows)))
            return self.of_nested(Table(self.path, {name: column}, []), name)
        lengths, is_numeric = np.diff(offsets), items.layout.kind in ("float", "int")
        width = max(int(np.bincount(lengths).argmax()), 1)
        table.check((lengths == width) & is_numeric, name, f"{width} numbers")
        return self.by_position(arrays.to_numpy(items.array, np.nan).reshape(-1, width))

    def by_position(self, scores: NDArray[Any]) -> Fields:
        """Read scores in the order of the class numbers, or one score for the positive class."""
        if (rows := np.flatnonzero(np.isnan(scores).any(axis=1))).size:
            raise InputError(
                f"{self.path}: a score is NaN in {counted(len(rows), 'sample')}: "
                f"{listed(self.ids[row] for row in rows.tolist())}"
            )
        width, names = scores.shape[1], list((self.numbers or {}).values())
        columns = np.ascontiguousarray(scores.T, np.float64)
        if width == 1 and not self.is_binary:
            raise InputError(
                f"{self.path}: it has one score per sample, but the classes are "
                f"{listed(self.known)}: give a score for each, or the predicted label"
                + unlabelled_advice(self.known)
            )
        if width == 1:
            return {"score": build.numbers(columns[0])}
        if names and len(names) != width:
            raise InputError(
                f"{self.path}: it has {width} scores per sample, but there are {len(names)} "
                f"classes: {listed(names, 10)}"
            )
        if not names and width == 2 and (pair := usual_pair(self.known)):
            names = list(pair)
        if not names and not all(map(is_number, self.known)):
            raise InputError(
                f"{self.path}: its {width} scores per sample have no names, and the true classes "
                f"are {listed(self.known)}: give the classes in the order of the scores (--classes)"
            )
        names = names or list(map(str, range(width)))
        self.notes.chose("order of scores", listed(names), None if self.numbers else "--classes")
        return self.by_name(dict(zip(names, columns, strict=True)), are_classes=bool(self.numbers))

    def by_name(self, scores: dict[str, Floats], *, are_classes: bool = False) -> Fields:
        """Read scores under the classes' names or, unless they `are_classes`, their numbers."""
        naming = replace(self.naming)
        if naming.declared not in fitting_readings(scores, naming.numbers):
            naming.declared = None  # It may describe only the column of labels.
        classes = Labels(np.arange(len(scores)), list(scores), are_classes=are_classes)
        names = self._named(classes, naming, self.known, "scores' keys").names
        if len(names) < len(scores):
            raise InputError(f"{self.path}: some of {listed(scores, 10)} name the same class")
        if self.numbers and (unknown := [name for name in names if name not in self.allowed]):
            raise InputError(
                f"{self.path}: it has scores for {listed(unknown)}, which is not among the "
                f"classes, {listed(self.known, 10)}"
            )
        complete = not any(np.isnan(values).any() for values in scores.values())
        if complete and not (self.is_binary and len(names) == 1 and names[0] in self.known):
            advice = unlabelled_advice(self.known.keys() - names)
            if not (advice or self.numbers) and all(map(is_number, names)):
                advice = ". If those are positions, name the classes in order (--classes)"
            problem = f"but {self.path} has scores only for {listed(names, 10)}{advice}"
            source = content_of(self.case).provenance.path or self.case.name
            scored = {*names, *merged_with(self.merges, names)}
            self.true.require(scored, self.case.sample_ids, source, problem)
        columns = {
            name: build.numbers(values.astype(np.float64, copy=False))
            for name, values in zip(names, scores.values(), strict=True)
        }
        return {"scores": build.records(columns, len(self.ids))}
