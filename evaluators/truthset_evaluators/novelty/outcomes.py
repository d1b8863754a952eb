"""Reduces each sample to the few numbers that the novelty metrics need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.fields import title_of
from truthset_evaluators.novelty.ranking import ScoreRows
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, counted, shown
from truthset_schemas.results import Batch

_NUMERIC = ("bool", "int", "float")


@dataclass(frozen=True)
class Outcomes:
    """Arrays of shape (n_samples,), in stream order. A field that no sample has is None."""

    rounds: Ints | None
    novel: Bools
    labels: Ints | None
    detection: Floats | None
    unknown: Floats | None
    predicted: Ints | None
    confidence: Floats | None
    ranks: Ints | None
    clusters: Ints  # -1 for a sample that was not characterized.

    def take(self, rows: Ints) -> Outcomes:
        """Select rows, which may repeat."""
        kept: list[Any] = [None if array is None else array[rows] for array in vars(self).values()]
        return Outcomes(*kept)


class _Fields:
    """Reads fields by name, so that users' own types work too."""

    def __init__(self, owner: Column, sample_ids: Sequence[str]) -> None:
        self.title, self._ids = title_of(owner), sample_ids
        self._fields = {
            name: field for name, field in owner.fields().items() if field.valid().any()
        }

    def check(self, name: str, is_valid: Bools, expected: str) -> None:
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise InputError(
                f"{self.title}.{name} of sample {self._ids[row]} cannot be "
                f"{shown(self._fields[name][row])}: it takes {expected}"
            )

    def numbers(self, name: str, expected: str, kinds: Sequence[str]) -> NDArray[Any] | None:
        if (column := self._fields.get(name)) is None:
            return None
        self.check(name, np.full(len(column), column.layout.kind in kinds), expected)
        self.check(name, column.valid(), f"{expected}, since other samples have one")
        return arrays.to_numpy(column.array)

    def score_rows(self, name: str) -> tuple[ScoreRows, Bools] | None:
        """The rows that are not empty, and a Boolean mask of the samples that have one."""
        if (column := self._fields.get(name)) is None:
            return None
        layout, expected = column.layout, "a list of finite numbers"
        numeric = layout.kind in ("list", "tuple") and layout.parts[0].kind in (*_NUMERIC, "none")
        self.check(name, np.full(len(column), numeric), expected)
        items, offsets = column.items()
        values = arrays.to_numpy(items.array, np.nan).astype(np.float64, copy=False)
        if not (finite := np.isfinite(values)).all():
            owner = arrays.owners_of(offsets)[finite.argmin()]
            self.check(name, np.arange(len(column)) != owner, expected)
        has_scores = np.diff(offsets) > 0
        rows = ScoreRows(values, np.append(offsets[:-1][has_scores], offsets[-1]))
        return (rows, has_scores) if has_scores.any() else None


def outcomes_of(batch: Batch, unknown_column: int | None) -> Outcomes:
    """Read and validate a batch."""
    samples, truth, inference = (
        _Fields(column, batch.sample_ids)
        for column in (batch.samples, batch.ground_truths, batch.inferences)
    )
    novel = truth.numbers("novel", "True or False", _NUMERIC)
    if novel is None:
        raise UsageError(f"{truth.title} needs a field `novel`, as NoveltyGroundTruth has")
    truth.check("novel", (novel == 0) | (novel == 1), "True or False")
    labels = truth.numbers("label", "a class's number", ["int"])
    detection = inference.numbers("detection", "a probability", _NUMERIC)
    if detection is not None:
        inference.check("detection", (detection >= 0) & (detection <= 1), "a number from 0 to 1")

    clusters = np.full(len(batch), -1)
    if characterized := inference.score_rows("characterization"):
        clusters[characterized[1]] = characterized[0].highest()
    unknown = predicted = confidence = ranks = None
    if classified := inference.score_rows("classification"):
        scores, has_scores = classified
        inference.check("classification", has_scores, "class scores, since other samples have them")
        starts, widths = scores.offsets[:-1], np.diff(scores.offsets)
        columns = unknown_column or truth.numbers("unknown_column", "a whole number", ["int"])
        columns = np.broadcast_to(widths if columns is None else columns, widths.shape)
        if not (is_valid := (columns >= 1) & (columns <= widths)).all():
            row = int(is_valid.argmin())
            raise InputError(
                f"sample {batch.sample_ids[row]} has {counted(int(widths[row]), 'class score')}, "
                f"but the unknown column is {columns[row]}, counted from 1: set unknown_column"
            )
        unknown, predicted = scores.values[starts + columns - 1], scores.highest()
        confidence = scores.values[starts + predicted]
        ranks = None if labels is None else scores.ranks(labels)
    elif detection is None and characterized is None:
        raise UsageError(
            f"{inference.title} has no detection, classification or characterization to score: "
            "it needs one of these fields, as NoveltyInference has"
        )
    return Outcomes(
        samples.numbers("round", "a whole number", ["int"]),
        novel.astype(np.bool_),
        labels,
        None if detection is None else detection.astype(np.float64),
        unknown,
        predicted,
        confidence,
        ranks,
        clusters,
    )
