"""Finds the predicted labels and scores in an array or a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.files import StrPath, as_path, detect_format
from truthset._io.shards import name_of
from truthset._io.subsets import reads_for_subsets
from truthset._io.tables.literals import printed_list
from truthset._io.tables.table import Table, as_label, read_table
from truthset._tasks.classification.labels import labels_in_array, labels_in_table
from truthset._tasks.classification.naming import class_aliases
from truthset._tasks.classification.notes import Notes
from truthset._tasks.classification.pairing import join_by_id, join_in_order
from truthset._tasks.classification.predicted_classes import Fields, PredictedClasses
from truthset._tasks.classification.score_columns import score_columns
from truthset._tasks.classification.separators import Splitter, as_separator
from truthset._tasks.classification.truth import LABEL_NAMES, read_rows, warn_of_rivals
from truthset._tasks.classification.types import ClassificationInference
from truthset_evaluators.classification.label_fields import meaning_by_name
from truthset_evaluators.merged_classes import resolve_merges
from truthset_native import Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, listed, memory_errors
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content

_PREDICTED_NAMES = (
    "prediction",
    "predictions",
    "predicted",
    "predicted_label",
    "predicted_labels",
    "predicted_class",
    "predicted_classes",
    "pred",
    "preds",
    "pred_class",
    "y_hat",
    "yhat",
    "pred_label",
    "y_pred",
)
_SCORE_NAMES = (
    "scores",
    "probabilities",
    "probs",
    "logits",
    "score",
    "probability",
    "prob",
    "proba",
    "confidence",
    "y_score",
    "y_prob",
    "similarity",
    "logit",
)
_NESTED = ("list", "tuple", "record", "map")
_SCORE_FIELDS = {"positive": "positive_score", "confidence": "confidence", None: "score"}


@memory_errors("reading files")
@reads_for_subsets
def read_classification_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    score_column: str | None = None,
    label_separator: str | None = None,
    predictions_are: str | None = None,
    merge_classes: Mapping[str, Sequence[str]] | None = None,
) -> Predictions[ClassificationInference]:
    """Read labels or scores from a `.npy` array in the case's order, or from a table by id.

    The table may be a folder or a glob of JSON, JSON Lines or Parquet shards.

    Returns `Predictions` with an inference for each sample of `case`. `name` is the file's by
    default. Raises `InputError` if the rows or the classes do not match the case's, or the columns
    are ambiguous. The file may also cover the samples that `ignore_label` left out of `case`.

    Parameters
    ----------
    id_column, label_column, score_column
        Needed only if a table does not use the usual names, such as `id`, `prediction`, and `score`
        or `prob_cat`. A `*` in `score_column` stands for each class.
    label_separator
        What separates the labels in a cell. By default, the one that `case` was read with.
    predictions_are
        `names` or `numbers`. Needed only if classes are named by digits, and labels fit both.
    merge_classes
        The evaluator's. Needed only if the model's classes are coarser or finer than the case's.
    """
    file = as_path(path)
    notes, separator = Notes(file), as_separator(label_separator)
    merges = resolve_merges(merge_classes or {}, "read_classification_predictions")
    classes = PredictedClasses(notes, case, predictions_are, merges or {})
    if detect_format(file) == "npy":
        fields = _from_array(join_in_order(read_rows(file), case, notes), classes)
        inferences = build.objects(ClassificationInference, fields)
    else:
        table = read_table(file, content_of(case).provenance.path)
        key = table.id_column(id_column, "--id-column")
        notes.chose("id column", repr(key), "--id-column", id_column)
        table, classes.ids, rows = join_by_id(table, key, case, notes)
        fields = _TableReader(table, key, rows, classes, separator).read(label_column, score_column)
        inferences = build.objects(ClassificationInference, fields).take(rows)
        notes.add_table(table)
    content = PredictionContent(inferences, case.sample_ids, notes.provenance())
    return predictions_from_content(name_of(file) if name is None else name, content)


def _from_array(array: NDArray[Any], classes: PredictedClasses) -> Fields:
    path, notes = classes.path, classes.notes
    if array.ndim == 1 and (array.dtype.kind != "f" or (array == np.floor(array)).all()):
        notes.chose("values", "labels")
        return classes.of_labels(labels_in_array(path, array))
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: its values are {array.dtype}, but scores are numbers")
    notes.chose("values", "scores")
    return classes.by_position(array.reshape(len(array), -1))


class _TableReader:
    """Chooses the columns of labels and scores. `rows` has the row of each sample."""

    def __init__(
        self, table: Table, key: str, rows: Ints, classes: PredictedClasses, separator: str | None
    ) -> None:
        self.table, self.key, self.rows, self.classes = table, key, rows, classes
        multilabel = classes.true.offsets is not None
        separator = separator or classes.source.label_separator
        self.splitter = Splitter(classes.notes, multilabel, separator, classes.allowed, True)

    def read(self, label_column: str | None, score_column: str | None) -> Fields:
        table, key, classes, notes = self.table, self.key, self.classes, self.classes.notes
        pattern = score_column if score_column and "*" in score_column else None
        single = None if pattern else table.find(score_column, _SCORE_NAMES)
        label = table.find(label_column, _PREDICTED_NAMES)
        if label and not label_column and not single and _holds_scores(self._parsed(label)):
            single, label = label, None
        free = [name for name in table if name not in (key, label, single)]
        columns = {}
        if pattern or not score_column:
            columns = score_columns(table, free, classes.allowed, classes.numbers, pattern)
        scored = list(columns.values())
        fields: Fields = {}
        if columns:
            fields = classes.by_name({text: table.numbers(name) for text, name in columns.items()})
        elif single and (nested := self._parsed(single)).layout.kind in _NESTED:
            source = table if nested is table[single] else Table(table.path, {single: nested}, [])
            fields, scored = classes.of_nested(source, single), [single]

        if not label and not fields:
            label = self._generic_label_column(single, score_column)
        if single and not fields:
            scores, field = table.numbers(single), _SCORE_FIELDS[meaning_by_name(single)]
            scored = [single]
            fields = (
                {field: build.numbers(scores)} if label else classes.by_position(scores[:, None])
            )
        if label:
            notes.chose("label column", repr(label), "--prediction-column", label_column)
            if not label_column:
                warn_of_rivals(table, label, _PREDICTED_NAMES, notes, "--prediction-column")
            labels = labels_in_table(table, label, classes.numbers, self.splitter)
            names = fields["scores"].layout.names if "scores" in fields else ()
            fields |= classes.of_labels(labels, names)
        if not fields:
            raise InputError(
                f"{table.path}: none of its columns, {listed(table, 12)}, is known as a label or a "
                f"score of the classes {listed(classes.known)}: call them 'prediction', 'score' or "
                f"'prob_{next(iter(classes.known), 'cat')}' and so on, or name the label or score "
                "column (--prediction-column, --score-column)"
            )
        if scored:
            subject = "score column" + "s" * (len(scored) > 1)
            notes.chose(subject, listed(scored), "--score-column", score_column)
        used = {key, label, *scored}
        if others := [name for name in table if name not in used]:
            notes.chose("metadata", listed(others), "--score-column", score_column)
        return fields | {"metadata": table.others(used)}

    def _parsed(self, name: str) -> Column:
        """A column, as lists if every cell is a printed tuple or tensor."""
        column = self.table[name]
        if column.layout.kind != "str" or not printed_list(column[0] or ""):
            return column
        lists = [printed_list(cell or "") for cell in column]
        return column if None in lists else Column.of(lists)

    def _generic_label_column(self, score: str | None, score_given: str | None) -> str | None:
        """Find a column with a generic name such as `label`, unless it copies the ground truth."""
        table, classes = self.table, self.classes
        name = table.find(None, LABEL_NAMES)
        if name is None or not self._copies_truth(name):
            return name
        if score and classes.is_binary and meaning_by_name(score) != "confidence":
            values = table.numbers(score)
            if score_given or meaning_by_name(score) or ((values < 0.5) | (values > 1)).any():
                return None
            alternative: str | None = score
        else:
            metadata = content_of(classes.case).samples.fields().get("metadata")
            taken = {self.key, name, score, *(metadata.fields() if metadata else ())}
            free = (column for column in table if column not in taken)
            alternative = next(filter(self._may_be_predictions, free), None)
        if alternative is not None:
            raise InputError(
                f"{table.path}: the column {name!r} equals the truth in every row, so predictions "
                f"may be in {alternative!r}. Name the column of predicted labels "
                "(--prediction-column) or of scores (--score-column)"
            )
        return name

    def _copies_truth(self, name: str) -> bool:
        classes, unheard = self.classes, Notes(self.classes.path)  # The column may not be used.
        splitter = replace(self.splitter, notes=unheard)
        labels = labels_in_table(self.table, name, classes.numbers, splitter)
        labels = labels.named(replace(classes.naming, notes=unheard), classes.known)
        return bool(labels.as_column().values_at(self.rows) == classes.true.as_column()[:])

    def _may_be_predictions(self, name: str) -> bool:
        column, classes = self.table[name], self.classes
        if column.layout.kind not in ("str", "int", "bool"):
            return classes.is_binary and column.layout.kind == "float"
        aliases = class_aliases(classes.known, classes.numbers)
        return all(as_label(value) in aliases for value in set(column[:]) - {None})


def _holds_scores(column: Column) -> bool:
    """Whether a column that is called a prediction has scores, and not labels."""
    items = column.items()[0] if column.layout.kind == "list" else column
    if items.layout.kind != "float":
        return items.layout.kind in ("record", "map")
    values = arrays.to_numpy(items.array)
    return bool((values != np.floor(values)).any())
