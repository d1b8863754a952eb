"""A batch of samples, and what an evaluator found in it, as columns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar, overload

import numpy as np

from truthset_native import Ints
from truthset_schemas.cases import Provenance, TestCase, content_of, label_names
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import shown
from truthset_schemas.field_types import FieldType
from truthset_schemas.frozen import FrozenList
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.match_columns import matches_from_rows, matches_to_column

T = TypeVar("T")
_SAMPLES_AT_ONCE = 256


@dataclass(frozen=True)
class Batch:
    """The samples to score. Iterating gives `(sample, ground_truth, inference)`.

    Attributes
    ----------
    samples, ground_truths, inferences
        Sequences of objects. The `array` of each is the same values as an Arrow struct array.
    labels
        The classes that the test cases are labelled for, if they all say.
    label_names
        The same classes by number, if the test cases also agree on the numbers.
    """

    sample_ids: Sequence[str]
    samples: Column
    ground_truths: Column
    inferences: Column
    labels: frozenset[str] | None = None
    label_names: Mapping[int | str, str] | None = None
    _origins: tuple[Provenance, Provenance] = field(
        default=(Provenance(), Provenance()), repr=False
    )

    def __len__(self) -> int:
        return len(self.sample_ids)

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        return zip(self.samples, self.ground_truths, self.inferences, strict=True)


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    """A run of a batch's samples."""
    return rows_of(batch, np.arange(start, stop))


def rows_of(batch: Batch, rows: Ints) -> Batch:
    """Some of a batch's samples."""
    return replace(
        batch,
        sample_ids=[batch.sample_ids[row] for row in rows.tolist()],
        samples=batch.samples.take(rows),
        ground_truths=batch.ground_truths.take(rows),
        inferences=batch.inferences.take(rows),
    )


def batch_of(
    cases: Sequence[TestCase[Any, Any]],
    sample_ids: Sequence[str],
    columns: tuple[Column, Column, Column],
    predicted: Provenance | None = None,
) -> Batch:
    """A batch of samples, ground truths and inferences, with what their cases say of them."""
    declared = [case.labels for case in cases if case.labels is not None]
    labels = frozenset(label for names in declared for label in names.values())
    origin = Provenance.of_all([content_of(case).provenance for case in cases])
    return Batch(
        sample_ids,
        *columns,
        labels if len(declared) == len(cases) else None,
        label_names(cases),
        (origin, predicted or Provenance()),
    )


def batch_of_one(sample: Any, ground_truth: Any, inference: Any) -> Batch:
    """A batch for an evaluator that is given one sample, and works on columns."""
    return Batch(
        [shown(sample)], Column.of([sample]), Column.of([ground_truth]), Column.of([inference])
    )


def origins_of(batch: Batch) -> tuple[Provenance, Provenance]:
    """What readers said of the ground truths, and of the inferences."""
    return batch._origins


class _Lazy(Sequence[T]):
    """A sequence whose items are made when asked for, a few at a time."""

    def _make(self, positions: Ints) -> list[T]:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return self._make(np.arange(*index.indices(len(self))))
        return self._make(np.array([range(len(self))[index]]))[0]

    def __iter__(self) -> Iterator[T]:
        for start in range(0, len(self), _SAMPLES_AT_ONCE):
            yield from self[start : start + _SAMPLES_AT_ONCE]


class BatchResult(_Lazy[SampleResult]):
    """One `SampleResult` for each sample of a batch.

    Sample `i` has the rows of `matches` from `match_offsets[i]` up to `match_offsets[i + 1]`.
    """

    def __init__(
        self,
        batch: Batch,
        scores: Column,
        metrics: Column,
        match_offsets: Ints,
        matches: Column | Callable[[], Column],
        warnings: Sequence[str] = (),
    ) -> None:
        self.batch = batch
        self.scores = scores
        self.metrics = metrics
        self.match_offsets = match_offsets
        self.warnings = warnings
        self._matches = matches
        self._results: Sequence[SampleResult] | None = None
        self.memo: dict[Hashable, Any] = {}  # For work that every slice can share.

    @classmethod
    def of(cls, batch: Batch, results: Sequence[SampleResult]) -> BatchResult:
        """Hold results that were made as objects."""
        held = cls(
            batch,
            Column.of([result.score for result in results], FieldType("float", cls=float)),
            Column.of([result.metrics for result in results]),
            arrays.offsets_of([len(result.matches) for result in results]),
            functools.partial(matches_to_column, batch.ground_truths, batch.inferences, results),
        )
        held._results = results
        return held

    @functools.cached_property
    def matches(self) -> Column:
        """A record for each match, with the fields of `match_columns.FIELDS`."""
        return self._matches() if callable(self._matches) else self._matches

    def match_rows(self, rows: Ints) -> Ints:
        """The positions in `matches` of the matches of some samples."""
        starts = self.match_offsets[rows]
        return arrays.ranges(starts, self.match_offsets[rows + 1] - starts)

    def __len__(self) -> int:
        return len(self.batch)

    def _make(self, positions: Ints) -> list[SampleResult]:
        return [SampleResult(one.matches, one.score, one.metrics) for one in self.at(positions)]

    def at(self, rows: Ints) -> list[SampleEvaluation]:
        """Everything about some samples, as objects."""
        batch = self.batch
        ground_truths, inferences = (
            batch.ground_truths.values_at(rows),
            batch.inferences.values_at(rows),
        )
        if self._results is not None:
            matches = [self._results[row].matches for row in rows.tolist()]
        else:
            records = self.matches.values_at(self.match_rows(rows))
            ends = arrays.offsets_of(self.match_offsets[rows + 1] - self.match_offsets[rows])
            grouped = (records[start:stop] for start, stop in pairwise(ends.tolist()))
            matches = list(
                map(FrozenList, map(matches_from_rows, grouped, ground_truths, inferences))
            )
        return list(
            map(
                SampleEvaluation,
                batch.samples.values_at(rows),
                ground_truths,
                inferences,
                matches,
                self.scores.values_at(rows),
                self.metrics.values_at(rows),
                [batch.sample_ids[row] for row in rows.tolist()],
            )
        )


class Results(_Lazy[SampleEvaluation]):
    """Some rows of a `BatchResult`, in their order there. This is what `aggregate` is given.

    In a bootstrap draw, a row can come several times in a row.
    """

    def __init__(self, whole: BatchResult, rows: Ints | None = None) -> None:
        self.whole = whole
        self.is_whole = rows is None
        self.rows = np.arange(len(whole)) if rows is None else rows
        self.memo: dict[Hashable, Any] = {}  # For work that an evaluator's hooks can share.

    @classmethod
    def of(cls, results: Sequence[SampleEvaluation]) -> Results:
        """Give any sequence of results its columns, such as one that a user has filtered."""
        if isinstance(results, Results):
            return results
        results = list(results)
        batch = Batch(
            [one.sample_id for one in results],
            Column.of([one.sample for one in results]),
            Column.of([one.ground_truth for one in results]),
            Column.of([one.inference for one in results]),
        )
        scored = [SampleResult(one.matches, one.score, one.metrics) for one in results]
        return cls(BatchResult.of(batch, scored))

    @property
    def has_repeats(self) -> bool:
        """Whether any row comes more than once."""
        return bool((self.rows[1:] == self.rows[:-1]).any())

    def __len__(self) -> int:
        return len(self.rows)

    def _make(self, positions: Ints) -> list[SampleEvaluation]:
        return self.whole.at(self.rows[positions])
