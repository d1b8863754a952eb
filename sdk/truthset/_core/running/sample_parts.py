"""Collects results that come sample by sample, in any order, into the parts of a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthset._core.running.faults import Fault
from truthset._core.running.parts import MatchWriter, Part, join_parts, spans_by_size, to_part
from truthset._core.running.saved_results import Row
from truthset_native import Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.match import SampleResult
from truthset_schemas.match_lists import packed
from truthset_schemas.results import Batch, BatchResult, part_of, rows_of

_Loader = Callable[[Mapping[int, Row]], dict[int, SampleResult]]


class ScoredRow(NamedTuple):
    """A result, and the very objects that its matches refer to."""

    row: Row
    result: SampleResult


def results_of(batch: Batch, scored: Sequence[ScoredRow]) -> BatchResult:
    """Return the results of a batch's rows, with the objects that were scored as its own."""
    truths, inferences = (Column.of([row[side] for row, _ in scored]) for side in (1, 2))
    own = replace(batch, ground_truths=truths, inferences=inferences)
    return BatchResult.of(own, [result for _, result in scored])


class SampleParts:
    """The rows of a batch, known by their `numbers` in the plan, and their outcomes so far.

    With a `writer`, a part's results are written and dropped once all its rows have an outcome.
    Without one, the batch is a single part.
    """

    def __init__(self, batch: Batch, numbers: Ints, writer: MatchWriter | None) -> None:
        self._batch, self._numbers, self._writer = batch, numbers, writer
        self._spans = [(0, len(batch))] if writer is None else spans_by_size(batch.inferences)
        self._left = [stop - start for start, stop in self._spans]
        indexes = np.repeat(np.arange(len(self._spans)), self._left)
        self._pending: dict[int, int] = dict(zip(numbers.tolist(), indexes.tolist(), strict=True))
        self._scored: dict[int, ScoredRow] = {}
        self._failed: set[int] = set()
        self._written: dict[int, Part] = {}
        self._load: _Loader = lambda rows: {}
        self._rows = functools.lru_cache(maxsize=1)(self._read)

    def pending(self) -> list[int]:
        """Return the rows that have no outcome yet."""
        return list(self._pending)

    def row(self, number: int) -> Row:
        """Return the objects of a pending row. Those of the rest of its part are made with them."""
        return self._rows(self._pending[number])[number]

    def reuse(self, find: _Loader, load: _Loader) -> None:
        """Take the results that `find` has. `load` gives them again when a part is complete."""
        self._load = load
        for index in range(len(self._spans)):
            rows = {at: row for at, row in self._rows(index).items() if at in self._pending}
            found = find(rows)
            is_kept = self._writer is None or len(found) == len(rows)
            for number, result in found.items():
                self.add(number, ScoredRow(rows[number], result) if is_kept else None)

    def add(self, number: int, outcome: ScoredRow | Fault | None) -> None:
        """Record a row's outcome. None is a saved result, which is not kept in memory."""
        if isinstance(outcome, Fault):
            self._failed.add(number)
        elif outcome is not None:
            self._scored[number] = ScoredRow(outcome.row, packed(outcome.result))
        index = self._pending.pop(number)
        self._left[index] -= 1
        if self._writer is not None and not self._left[index]:
            self._write(index, self._writer)

    def results(self) -> BatchResult:
        """Return the results of the rows that did not fail."""
        self._rows.cache_clear()
        kept = self._kept(0, len(self._batch))
        batch = rows_of(self._batch, kept) if self._failed else self._batch
        if self._writer is not None:
            return join_parts(batch, [part for _, part in sorted(self._written.items())])
        numbers = self._numbers[kept].tolist()
        return BatchResult.of(batch, [self._scored[number].result for number in numbers])

    def _read(self, index: int) -> dict[int, Row]:
        start, stop = self._spans[index]
        part = self._batch if self._writer is None else part_of(self._batch, start, stop)
        return dict(zip(self._numbers[start:stop].tolist(), part, strict=True))

    def _kept(self, start: int, stop: int) -> Ints:
        return start + np.flatnonzero(~np.isin(self._numbers[start:stop], list(self._failed)))

    def _write(self, index: int, writer: MatchWriter) -> None:
        kept = self._kept(*self._spans[index])
        numbers = self._numbers[kept].tolist()
        if saved := {at: self._rows(index)[at] for at in numbers if at not in self._scored}:
            for number, result in self._load(saved).items():
                self._scored[number] = ScoredRow(saved[number], result)
        if numbers:
            batch = rows_of(self._batch, kept)
            results = results_of(batch, [self._scored.pop(number) for number in numbers])
            self._written[index] = writer(to_part(results), batch.sample_ids)
