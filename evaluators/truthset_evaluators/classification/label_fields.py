"""Finds the labels and the scores among the fields of a ground truth or an inference."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from truthset_evaluators.fields import Items, fields_to_search, flatten, item_layout, title_of
from truthset_native import Bools, FloatGrid, Floats, Ints
from truthset_schemas.annotation import Label
from truthset_schemas.annotation.shapes import Region
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.errors import InputError, UsageError, counted, listed

_USUAL_NAMES = re.compile(
    r"(true_|predicted_|pred_)?(labels?|class(es)?|class_id|category)|prediction|target"
    r"|(class_)?(scores?|probability|probabilities|probs?|logits?)|confidence|similarity|positive_score"
)
_NUMBERS = ("float", "int", "none")
_MIN_SAMPLES_PER_LABEL = 8  # With fewer, confidences may separate the labels by chance.


@dataclass(frozen=True)
class LabelList:
    """The labels of all samples, concatenated. `codes` index `values`.

    `path` and `indexes` locate each label in its object. Labels that are dict keys have no path.
    """

    path: str | None
    is_list: bool
    samples: Ints
    indexes: Ints
    codes: Ints
    values: list[Any]
    scores: Floats | None = None


@dataclass
class LabelFields:
    """The labels and scores of the ground truths or the inferences, in whichever forms they have.

    Attributes
    ----------
    named, scored
        Plain labels, and lists of labels with scores.
    score
        One score for each sample.
    table
        Scores of shape (n_classes, n_samples). The classes are `columns`, or else numbered.
    """

    title: str
    sample_ids: Sequence[str]
    named: LabelList | None = None
    scored: LabelList | None = None
    score: Floats | None = None
    score_path: str = ""
    table: FloatGrid | None = None
    columns: Sequence[str] | None = None
    paths: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        """The names of the fields, for a message."""
        return f"{self.title}.{' and .'.join(self.paths)}"

    def require(self, valid: Bools, fault: str) -> None:
        """Raise `InputError`, naming the samples that are not valid."""
        if not valid.all():
            ids = [self.sample_ids[row] for row in np.flatnonzero(~valid).tolist()]
            raise InputError(
                f"{self.place} has {fault} in {counted(len(ids), 'sample')}: {listed(ids)}"
            )


def read_label_fields(
    owner: Column, sample_ids: Sequence[str], name: str | None, *, predicted: bool
) -> LabelFields:
    """Read the field that holds the labels and, if `predicted`, the one that holds the scores."""
    side = LabelFields(title_of(owner), sample_ids)
    for path, column in _pick(owner, name, predicted).items():
        side.paths.append(path)
        reader = _reader_of(column.layout, predicted)
        assert reader is not None
        reader(side, path, column)
    return side


def _reader_of(
    layout: Layout, predicted: bool
) -> Callable[[LabelFields, str, Column], None] | None:
    item = item_layout(layout)
    if item.kind == "object":
        has_label = item.is_of(Label) or (item.part("label") and not item.is_of(Region))
        return _read_objects if has_label else None
    if item.kind in ("str", "int", "enum") or layout.kind == "bool":
        return _read_labels
    if not predicted:
        return None
    if layout.kind == "float":
        return _read_score
    if item.kind == "float":
        return _read_vectors
    values = {"record": layout.parts, "map": layout.parts[1:]}.get(layout.kind)
    return _read_dicts if values and all(part.kind in _NUMBERS for part in values) else None


def _pick(owner: Column, name: str | None, predicted: bool) -> dict[str, Column]:
    option = "inference_field" if predicted else "ground_truth_field"
    fields = fields_to_search(owner, name, option)
    readers = {path: _reader_of(column.layout, predicted) for path, column in fields.items()}
    usable = [path for path in fields if readers[path] and (name or path != "metadata")]
    usable = [path for path in usable if _has_values(fields[path])] or usable[:1]
    objects = [path for path in usable if readers[path] is _read_objects]
    picked = (
        [path for path in objects if item_layout(fields[path].layout).is_of(Label)]
        or [path for path in usable if _USUAL_NAMES.fullmatch(path)]
        or objects
        or usable
    )
    if not picked:
        wanted = "label or score" if predicted else "label"
        raise UsageError(
            f"{title_of(owner)} has no {wanted} among its fields: {listed(fields, 12) or 'none'}"
        )
    labels = [path for path in picked if readers[path] in (_read_labels, _read_objects)]
    goes_together = len(labels) == 1 and not objects and _USUAL_NAMES.fullmatch(picked[0])
    if len(picked) > (2 if goes_together else 1):
        raise UsageError(
            f"{title_of(owner)} may have its classes in several fields, {listed(picked)}: "
            f"choose one, as in {option}={picked[0]!r}"
        )
    return {path: fields[path] for path in picked}


def _has_values(column: Column) -> bool:
    """A field that is not picked may be large, so read no more of it than this needs."""
    return any(loaded(part).valid().any() for part in parts_of(column))


def _is_list(column: Column) -> bool:
    return column.layout.kind in ("list", "tuple")


def _read_labels(side: LabelFields, path: str, column: Column) -> None:
    items, offsets, indexes = flatten(column)
    if items.layout.kind == "bool":
        codes, values = arrays.to_numpy(items.array).astype(np.int64), [False, True]
    else:
        codes, values = arrays.codes_of(items.array)
    samples = arrays.owners_of(offsets)
    side.named = LabelList(path, _is_list(column), samples, indexes, codes, values)


def _read_objects(side: LabelFields, path: str, column: Column) -> None:
    items = Items(side.title, path, *flatten(column), side.sample_ids, None)
    (codes, values), scores = items.labels(), items.numbers("score", np.nan)
    has_scores = ~np.isnan(scores)
    for lacking, what in ((codes < 0, "label"), (has_scores.any() & ~has_scores, "score")):
        if lacking.any():
            raise InputError(f"{items.place(int(lacking.argmax()))} has no {what}")
    declared = any("score" in record.fields for record in items.column.layout.classes)
    is_scored = has_scores.any() or (declared and not len(items))
    named = LabelList(path, _is_list(column), items.samples, items.indexes, codes, values)
    if is_scored:
        named = replace(named, scores=scores)
    if is_scored and named.is_list:
        side.scored = named
    else:
        side.named = named


def _read_score(side: LabelFields, path: str, column: Column) -> None:
    side.score, side.score_path = arrays.to_numpy(column.array, np.nan), path


def _read_vectors(side: LabelFields, path: str, column: Column) -> None:
    items, offsets = column.items()
    lengths = np.diff(offsets)
    usual = int(np.bincount(lengths).argmax())
    if not usual or (lengths != usual).any():
        odd = np.flatnonzero((lengths != usual) | (lengths == 0)).tolist()
        raise InputError(
            f"{side.title}.{path} needs a score for each class. Most samples have {usual}, "
            f"but not {listed(side.sample_ids[row] for row in odd)}"
        )
    side.table = arrays.to_numpy(items.array, -np.inf).reshape(-1, usual).T


def _read_dicts(side: LabelFields, path: str, column: Column) -> None:
    if column.layout.kind == "record":
        fields = loaded(column).fields()  # One read, and not one for each class.
        side.table = np.empty((len(fields), len(column)))
        for row, scores in zip(side.table, fields.values(), strict=True):
            row[:] = arrays.to_numpy(scores.array, -np.inf)
        side.columns = list(fields)
        return
    offsets = arrays.raw_offsets(column.array)
    entries = column.array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))
    keys, items = entries.flatten()
    values = arrays.to_numpy(items, -np.inf).astype(np.float64, copy=False)
    if columns := _shared_keys(keys, np.diff(offsets)):
        side.table, side.columns = values.reshape(-1, len(columns)).T.copy(), columns
        return
    samples = arrays.owners_of(offsets - offsets[0])
    side.scored = LabelList(None, True, samples, samples, *arrays.codes_of(keys), values)


def _shared_keys(keys: pa.Array, lengths: Ints) -> list[str]:
    """Return the keys if they are text and every dict has the same ones in order, or else []."""
    if keys.type != pa.string() or not len(keys) or (lengths != lengths[0]).any():
        return []
    width = int(lengths[0])
    repeats = keys.slice(width).equals(keys.slice(0, len(keys) - width))
    return list(keys.slice(0, width).to_pylist()) if repeats else []


def meaning_by_name(name: str) -> str | None:
    """Guess from a field's name whether it is a `confidence` or the `positive` class's score."""
    name = name.lower()
    if re.search(r"positive|similarity|logit|^y_(score|prob)", name):
        return "positive"
    return "confidence" if "conf" in name else None


def positive_scores(inference: LabelFields, scores: Floats, says_positive: Bools) -> Floats:
    """Return the positive class's scores, going by the field's type, its name or its values."""
    in_its_label = inference.score is None
    meaning = "confidence" if in_its_label else meaning_by_name(inference.score_path)
    if meaning is None:
        high, low = scores[says_positive], scores[~says_positive]
        splits = high.min(initial=np.inf) > low.max(initial=-np.inf)
        over_half = bool(((scores >= 0.5) & (scores <= 1)).all())
        if splits and (not over_half or min(len(high), len(low)) >= _MIN_SAMPLES_PER_LABEL):
            meaning = "positive"
        elif over_half:
            meaning = "confidence"
        else:
            raise InputError(
                f"{inference.place}: the labels do not follow from a threshold on the score, "
                f"nor is it always from 0.5 to 1. Name it `confidence` if it is the predicted "
                "label's, or `positive_score` if it is the positive class's"
            )
    if meaning == "positive":
        return scores
    if ((scores < 0) | (scores > 1)).any():
        raise InputError(f"{inference.place}: a confidence in one of two classes runs from 0 to 1")
    return np.where(says_positive, scores, 1 - scores)
