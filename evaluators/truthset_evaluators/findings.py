"""Predictions with the truths that they concern, as arrays: matches, or what is said of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.match import STATUSES
from truthset_schemas.results import BatchResult, Results


@dataclass(frozen=True)
class Findings:
    """A row for each. An absent index or label is -1, and an absent number NaN.

    Labels index `names`, and `kinds` index `kind_names`. The kind of a match is its status.
    """

    names: Sequence[str]
    kind_names: Sequence[str]
    samples: Ints
    source_indexes: Ints
    target_indexes: Ints
    source_labels: Ints
    target_labels: Ints
    confidences: Floats
    affinities: Floats
    kinds: Ints
    scores: Floats

    @classmethod
    def of(cls, whole: BatchResult) -> Findings:
        """The matches of all samples."""
        fields = whole.matches.fields()
        found, true = (
            arrays.codes_of(fields[f"{side}_label"].array) for side in ("source", "target")
        )
        names = in_natural_order([*found[1], *true[1]])

        def numbers(name: str, absent: Any) -> NDArray[Any]:
            return arrays.to_numpy(fields[name].array, absent).astype(type(absent), copy=False)

        return cls(
            names,
            STATUSES,
            arrays.owners_of(whole.match_offsets),
            numbers("source_index", -1),
            numbers("target_index", -1),
            _recoded(*found, names),
            _recoded(*true, names),
            numbers("confidence", np.nan),
            numbers("affinity", np.nan),
            _recoded(*arrays.codes_of(fields["status"].array), STATUSES),
            numbers("score", np.nan),
        )

    def __len__(self) -> int:
        return len(self.samples)

    def are(self, *kinds: str) -> Bools:
        """Which rows are of one of these kinds."""
        flags: Bools = np.array([name in kinds for name in self.kind_names], np.bool_)[self.kinds]
        return flags

    def take(self, rows: Ints) -> Findings:
        """Some of the rows."""
        taken: dict[str, Any] = {
            name: one[rows] for name, one in vars(self).items() if isinstance(one, np.ndarray)
        }
        return replace(self, **taken)

    def within(self, results: Results) -> Findings:
        """The rows of some samples, in the same order."""
        if results.is_whole:
            return self
        return self.take(np.flatnonzero(are_within(self.samples, results)))

    def pairing(self, sources: Ints, targets: Ints, affinities: Floats) -> Findings:
        """New rows, from the source of one row here and the target of another. -1 is none."""

        def side(values: NDArray[Any], rows: Ints, absent: float = -1) -> NDArray[Any]:
            return np.where(rows >= 0, values[rows], absent)

        return replace(
            self.take(np.where(sources >= 0, sources, targets)),
            source_indexes=side(self.source_indexes, sources),
            target_indexes=side(self.target_indexes, targets),
            source_labels=side(self.source_labels, sources),
            target_labels=side(self.target_labels, targets),
            confidences=side(self.confidences, sources, np.nan),
            affinities=np.where((sources >= 0) & (targets >= 0), affinities, np.nan),
        )

    def ranked(self, kind_names: Sequence[str], kinds: Ints, scores: Floats) -> Findings:
        """The rows that have a score above 0, under new kinds, from the highest score down."""
        kept = np.flatnonzero(scores > 0)
        named = replace(self, kind_names=kind_names, kinds=kinds, scores=scores)
        return named.take(kept[np.argsort(-scores[kept], kind="stable")])


def are_within(samples: Ints, results: Results) -> Bools:
    """Which of these samples are among the results."""
    inside = np.zeros(len(results.whole), np.bool_)
    inside[results.rows] = True
    return inside[samples]


def _recoded(codes: Ints, own: Sequence[str], names: Sequence[str]) -> Ints:
    numbers = {name: number for number, name in enumerate(names)}
    recoded: Ints = np.array([*map(numbers.__getitem__, own), -1], np.int64)[codes]
    return recoded
