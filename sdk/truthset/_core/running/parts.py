"""Splits a batch into parts, to save memory or for workers, and joins their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truthset._core.store.drafts import Draft, StoredMatches
from truthset._core.store.inferences import PART_BYTES
from truthset._core.store.parts import StoredInferences, part_entry, places_of, stored_inferences
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.columns.lazy import Lazy, loaded
from truthset_schemas.columns.parts import chain, parts_of
from truthset_schemas.match_columns import FIELDS
from truthset_schemas.part_warnings import joined_warnings
from truthset_schemas.results import Batch, BatchResult

_PARTS_IN_MEMORY = 4  # A run that has no more is scored whole, and outlives its store.
_PARTS_PER_WORKER = 16
_MAX_WORKER_ROWS = 2000
_ROWS_TO_MEASURE = 64

Span = tuple[int, int]
Scorer = Callable[[Batch], BatchResult]


class Part(NamedTuple):
    """The results of some samples, without the samples."""

    scores: Column
    metrics: Column
    matches: Column
    match_counts: Ints
    warnings: Sequence[str]


class MatchWriter(NamedTuple):
    """Writes the matches of an evaluation that is not yet published, from any process."""

    draft: Draft
    evaluation_id: str

    def __call__(self, part: Part, sample_ids: Sequence[str]) -> Part:
        """Return the part with its matches in the store, and no longer in memory."""
        if not len(part.matches) or isinstance(part.matches, StoredMatches):
            return part
        stored = self.draft.write_matches(
            self.evaluation_id, sample_ids, part.match_counts, part.matches
        )
        return part._replace(matches=stored)


def row_bytes(inferences: Column) -> Floats:
    """Estimate the size of each inference in Arrow, without reading or encoding them all."""
    if isinstance(inferences, StoredInferences):
        return inferences.row_bytes()
    sizes = [np.zeros(0)]
    for part in filter(len, parts_of(inferences)):
        if isinstance(part, Lazy):  # Whoever made it has bounded it.
            size = PART_BYTES / len(part)
        else:
            rows = np.arange(0, len(part), -(-len(part) // _ROWS_TO_MEASURE))
            measured = part if part.is_encoded else part.take(rows)
            size = measured.array.nbytes / len(measured)
        sizes.append(np.full(len(part), size))
    return np.concatenate(sizes)


def is_large(inferences: Column) -> bool:
    """Whether a run with a store keeps these inferences, and their matches, out of memory."""
    return bool(row_bytes(inferences).sum() > _PARTS_IN_MEMORY * PART_BYTES)


def spans_by_size(inferences: Column) -> list[Span]:
    """Split rows into `(start, stop)` spans of about `PART_BYTES`."""
    return _spans(row_bytes(inferences) / PART_BYTES)


def spans_for_workers(inferences: Column, workers: int) -> list[Span]:
    """Split rows into spans that are short enough to balance the workers' load, and to read."""
    count = len(inferences)
    shares = np.full(count, 1 / min(-(-count // (workers * _PARTS_PER_WORKER)), _MAX_WORKER_ROWS))
    if isinstance(inferences, Lazy):
        shares = np.maximum(shares, row_bytes(inferences) / PART_BYTES)
    return _spans(shares)


def _spans(shares: Floats) -> list[Span]:
    """Return runs of rows whose shares add up to about 1."""
    numbers = np.floor(np.cumsum(shares) - shares / 2)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    return list(pairwise([*starts.tolist(), len(shares)]))


def written(draft: Draft, inferences: Column) -> StoredInferences:
    """Return the inferences as parts of the store. Those that it lacks are written one by one."""
    if isinstance(inferences, StoredInferences) and inferences.root == draft.root:
        draft.claim(inferences.used()[0])
        return inferences
    pieces = (inferences.take(np.arange(*span)) for span in spans_by_size(inferences))
    parts = [(draft.write_inferences(piece), len(piece)) for piece in pieces]
    return stored_inferences(draft.root, *places_of(parts))


def in_memory(inferences: Column) -> Column:
    """Return a small run's inferences in memory. Any that are stored still say where."""
    if not isinstance(inferences, StoredInferences) or inferences.held is not None:
        return inferences
    places = inferences.part_ids, inferences.numbers, inferences.rows
    return StoredInferences(inferences.root, *places, loaded(inferences))


def part_folders(inferences: Column) -> set[Path]:
    """Return the folders of the parts that hold any of these inferences."""
    if not isinstance(inferences, StoredInferences):
        return set()
    return {part_entry(inferences.root, part_id).folder for part_id in inferences.used()[0]}


def to_part(results: BatchResult) -> Part:
    """Return results as a `Part`, whose columns are arrays and no longer objects."""
    scores, metrics = (Column(one.array, one.layout) for one in (results.scores, results.metrics))
    return Part(scores, metrics, results.matches, np.diff(results.match_offsets), results.warnings)


def join_parts(batch: Batch, parts: Sequence[Part], rows: Ints | None = None) -> BatchResult:
    """Concatenate parts, and optionally take some `rows`, to make the results of a batch."""
    scores = concatenate([part.scores for part in parts])
    metrics = concatenate([part.metrics for part in parts])
    counts = np.concatenate([part.match_counts for part in parts])
    offsets, matches = arrays.offsets_of(counts), _joined_matches([part.matches for part in parts])
    if rows is not None:
        scores, metrics = scores.take(rows), metrics.take(rows)
        matches = matches.take(arrays.ranges(offsets[rows], counts[rows]))
        offsets = arrays.offsets_of(counts[rows])
    notes = joined_warnings(note for part in parts for note in part.warnings)
    return BatchResult(batch, scores, metrics, offsets, matches, notes)


def _joined_matches(pieces: Sequence[Column]) -> Column:
    if any(isinstance(piece, StoredMatches) for piece in pieces):
        return chain(pieces)
    tables = [(piece.fields(), build.nulls(len(piece))) for piece in pieces]
    fields = {
        name: concatenate([table.get(name, absent) for table, absent in tables], declared)
        for name, declared in FIELDS.items()
        if any(name in table for table, _ in tables)
    }
    return build.records(fields, sum(map(len, pieces)))
