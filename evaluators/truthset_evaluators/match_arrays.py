"""Matches, errors and likely label errors, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.match import STATUSES
from truthset_schemas.results import BatchResult, Results


@dataclass(frozen=True)
class MatchArrays:
    """Pairs of a prediction and a true object, with a row in each array for each pair.

    An absent index or label is -1, and an absent number is NaN. Derive one from
    `ErrorAnalysis.matches` with `take` and `dataclasses.replace`.

    Attributes
    ----------
    names
        The classes, which `source_labels` and `target_labels` index.
    kind_names
        The categories of row, which `kinds` indexes. For matches, these are the statuses.
    samples
        Each row's position in `Results.whole`.
    source_indexes, target_indexes
        The objects' positions in their fields.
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
    # The stored match that each row comes from, and that of its target if `pair_rows` made it.
    _rows: Ints | None = field(default=None, kw_only=True, repr=False, compare=False)
    _target_rows: Ints | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self._rows is not None and len(self._rows) != len(self):  # All arrays were replaced.
            vars(self).update(_rows=None, _target_rows=None)

    def __len__(self) -> int:
        return len(self.samples)

    def has_kind(self, *kinds: str) -> Bools:
        """Return the mask of the rows that are of one of these kinds."""
        mask: Bools = np.array([name in kinds for name in self.kind_names], np.bool_)[self.kinds]
        return mask

    def take(self, rows: Ints | Bools) -> MatchArrays:
        """Return the rows at these positions, or those where a mask is true."""
        taken: dict[str, Any] = {
            name: values[rows]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        return replace(self, **taken)

    def within(self, results: Results) -> MatchArrays:
        """Return the rows whose samples are among the results, in the same order."""
        if results.is_whole:
            return self
        return self.take(np.flatnonzero(are_within(self.samples, results)))


def read_matches(whole: BatchResult, names: Sequence[str] = ()) -> MatchArrays:
    """Return the matches of all samples, with the classes as in `names` or in natural order."""
    fields = whole.matches.fields()
    predicted = arrays.codes_of(fields["source_label"].array)
    true = arrays.codes_of(fields["target_label"].array)
    names = names or in_natural_order([*predicted[1], *true[1]])

    def numbers(name: str, absent: Any) -> NDArray[Any]:
        return arrays.to_numpy(fields[name].array, absent).astype(type(absent), copy=False)

    return MatchArrays(
        names,
        STATUSES,
        arrays.owners_of(whole.match_offsets),
        numbers("source_index", -1),
        numbers("target_index", -1),
        _recode(*predicted, names),
        _recode(*true, names),
        numbers("confidence", np.nan),
        numbers("affinity", np.nan),
        _recode(*arrays.codes_of(fields["status"].array), STATUSES),
        numbers("score", np.nan),
        _rows=np.arange(len(whole.matches), dtype=np.int32),
    )


def take_or(values: NDArray[Any], rows: Ints, absent: float = -1) -> NDArray[Any]:
    """Return the values at some rows, with `absent` for the row -1."""
    return np.append(values, absent)[rows]


def pair_rows(
    matches: MatchArrays, sources: Ints, targets: Ints, affinities: Floats
) -> MatchArrays:
    """Pair the source of each row in `sources` with the target of the row in `targets`.

    A row of -1 leaves that side absent.
    """

    def side(values: NDArray[Any], rows: Ints, absent: float = -1) -> NDArray[Any]:
        return np.where(rows >= 0, values[rows], absent)

    return replace(
        matches.take(np.where(sources >= 0, sources, targets)),
        source_indexes=side(matches.source_indexes, sources),
        target_indexes=side(matches.target_indexes, targets),
        source_labels=side(matches.source_labels, sources),
        target_labels=side(matches.target_labels, targets),
        confidences=side(matches.confidences, sources, np.nan),
        affinities=np.where((sources >= 0) & (targets >= 0), affinities, np.nan),
        _target_rows=None if matches._rows is None else side(matches._rows, targets),
    )


def stored_rows(matches: MatchArrays, samples: Ints) -> tuple[Ints, Ints]:
    """Return the stored match that each row comes from, and that of its target, or -1.

    `samples` has the sample of each stored match. Rows that were built from scratch have none.
    """
    rows, targets = matches._rows, matches._target_rows
    is_stored = rows is not None and (rows < len(samples)).all()
    if rows is None or not (is_stored and np.array_equal(samples[rows], matches.samples)):
        rows = targets = np.full(len(matches), -1)
    return rows, rows if targets is None else targets


def sort_by_score(matches: MatchArrays) -> MatchArrays:
    """Return the rows that have a positive score, from the highest score down."""
    kept = np.flatnonzero(matches.scores > 0)
    return matches.take(kept[np.argsort(-matches.scores[kept], kind="stable")])


def are_within(samples: Ints, results: Results) -> Bools:
    """Return the mask of the samples that are among the results."""
    inside = np.zeros(len(results.whole), np.bool_)
    inside[results.rows] = True
    return inside[samples]


def _recode(codes: Ints, old_names: Sequence[str], new_names: Sequence[str]) -> Ints:
    """Convert indexes into `old_names` to indexes into `new_names`. -1 stays -1."""
    positions = {name: position for position, name in enumerate(new_names)}
    recoded: Ints = np.array([*map(positions.__getitem__, old_names), -1], np.int64)[codes]
    return recoded
