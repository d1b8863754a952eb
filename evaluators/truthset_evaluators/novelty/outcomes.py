"""The few numbers of each sample from which every novelty metric follows."""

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
    """An array for each fact, in the order of the stream. What no sample has is None."""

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
        """The outcomes of some rows, which may repeat."""
        kept: list[Any] = [None if one is None else one[rows] for one in vars(self).values()]
        return Outcomes(*kept)


class _Fields:
    """Reads fields by name, so that a user's own types will do."""

    def __init__(self, owner: Column, sample_ids: Sequence[str]) -> None:
        self.title, self._ids = title_of(owner), sample_ids
        self._fields = {name: one for name, one in owner.fields().items() if one.valid().any()}

    def check(self, name: str, fine: Bools, wanted: str) -> None:
        if not fine.all():
            row = int(fine.argmin())
            raise InputError(
                f"{self.title}.{name} of sample {self._ids[row]} cannot be "
                f"{shown(self._fields[name][row])}: it takes {wanted}"
            )

    def numbers(self, name: str, wanted: str, kinds: Sequence[str]) -> NDArray[Any] | None:
        if (column := self._fields.get(name)) is None:
            return None
        self.check(name, np.full(len(column), column.layout.kind in kinds), wanted)
        self.check(name, column.valid(), f"{wanted}, since other samples have one")
        return arrays.to_numpy(column.array)

    def score_rows(self, name: str) -> tuple[ScoreRows, Bools] | None:
        """The rows that are there, and which samples they belong to."""
        if (column := self._fields.get(name)) is None:
            return None
        layout, wanted = column.layout, "a list of finite numbers"
        numeric = layout.kind in ("list", "tuple") and layout.parts[0].kind in (*_NUMERIC, "none")
        self.check(name, np.full(len(column), numeric), wanted)
        items, offsets = column.items()
        values = arrays.to_numpy(items.array, np.nan).astype(np.float64, copy=False)
        if not (finite := np.isfinite(values)).all():
            owner = arrays.owners_of(offsets)[finite.argmin()]
            self.check(name, np.arange(len(column)) != owner, wanted)
        given = np.diff(offsets) > 0
        rows = ScoreRows(values, np.append(offsets[:-1][given], offsets[-1]))
        return (rows, given) if given.any() else None


def outcomes_of(batch: Batch, unknown_column: int | None) -> Outcomes:
    """Read a batch, and refuse what cannot be scored."""
    samples, truth, answers = (
        _Fields(one, batch.sample_ids)
        for one in (batch.samples, batch.ground_truths, batch.inferences)
    )
    novel = truth.numbers("novel", "True or False", _NUMERIC)
    if novel is None:
        raise UsageError(f"{truth.title} needs a field `novel`, as NoveltyGroundTruth has")
    truth.check("novel", (novel == 0) | (novel == 1), "True or False")
    labels = truth.numbers("label", "a class's number", ["int"])
    detection = answers.numbers("detection", "a probability", _NUMERIC)
    if detection is not None:
        answers.check("detection", (detection >= 0) & (detection <= 1), "a number from 0 to 1")

    clusters = np.full(len(batch), -1)
    if characterized := answers.score_rows("characterization"):
        clusters[characterized[1]] = characterized[0].highest()
    unknown = predicted = confidence = ranks = None
    if classified := answers.score_rows("classification"):
        scores, given = classified
        answers.check("classification", given, "a score a class, since other samples have them")
        starts, widths = scores.offsets[:-1], np.diff(scores.offsets)
        columns = unknown_column or truth.numbers("unknown_column", "a whole number", ["int"])
        columns = np.broadcast_to(widths if columns is None else columns, widths.shape)
        if not (fine := (columns >= 1) & (columns <= widths)).all():
            row = int(fine.argmin())
            raise InputError(
                f"sample {batch.sample_ids[row]} has {counted(int(widths[row]), 'class score')}, "
                f"but the unknown column is {columns[row]}, counted from 1: set unknown_column"
            )
        unknown, predicted = scores.values[starts + columns - 1], scores.highest()
        confidence = scores.values[starts + predicted]
        ranks = None if labels is None else scores.ranks(labels)
    elif detection is None and characterized is None:
        raise UsageError(
            f"{answers.title} has no detection, classification or characterization to score: "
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
