"""Splits a batch among workers, and joins their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.columns.layout import Layout
from truthset_schemas.match_columns import FIELDS
from truthset_schemas.results import Batch, BatchResult

_PARTS_PER_WORKER = 16
_MAX_PART_SIZE = 2000

Span = tuple[int, int]
Scorer = Callable[[Batch], BatchResult]


class Part(NamedTuple):
    """The results of some samples. Each column is an Arrow array with the JSON of its layout.

    It refers to no user class, so it can always be pickled.
    """

    columns: list[tuple[Any, dict[str, Any]]]
    match_counts: Ints
    warnings: Sequence[str]


def spans_for(count: int, workers: int) -> list[Span]:
    """Split rows into `(start, stop)` spans, short enough to balance the workers' load."""
    size = min(-(-count // (workers * _PARTS_PER_WORKER)), _MAX_PART_SIZE)
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def to_part(results: BatchResult) -> Part:
    """Return results as a `Part`, without their batch."""
    fields = results.matches.fields()
    absent = build.nulls(len(results.matches))
    columns = [results.scores, results.metrics, *(fields.get(name, absent) for name in FIELDS)]
    arrow = [(column.array, column.layout.to_json()) for column in columns]
    return Part(arrow, np.diff(results.match_offsets), results.warnings)


def join_parts(batch: Batch, parts: Sequence[Part], rows: Ints | None = None) -> BatchResult:
    """Concatenate parts, and optionally take some `rows`, to make the results of a batch."""
    scores, metrics, *fields = (
        concatenate([Column(array, Layout.from_json(layout)) for array, layout in pieces])
        for pieces in zip(*(part.columns for part in parts), strict=True)
    )
    counts = np.concatenate([part.match_counts for part in parts])
    offsets = arrays.offsets_of(counts)
    matches = build.records(dict(zip(FIELDS, fields, strict=True)), int(offsets[-1]))
    if rows is not None:
        scores, metrics = scores.take(rows), metrics.take(rows)
        matches = matches.take(arrays.ranges(offsets[rows], counts[rows]))
        offsets = arrays.offsets_of(counts[rows])
    notes = [note for part in parts for note in part.warnings]
    return BatchResult(batch, scores, metrics, offsets, matches, notes)
