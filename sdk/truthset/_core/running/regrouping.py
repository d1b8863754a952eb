"""Sorts stored inferences on disk, so that scoring them in another order reads each one once."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from truthset._core.running.parts import spans_by_size
from truthset._core.store.drafts import Draft
from truthset._core.store.folder import writing
from truthset._core.store.parts import StoredInferences, read_part
from truthset_native import Ints
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import common_layout, concatenate, conformed
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain

_MAX_READS = 4  # Of each part, on average, before sorting costs less.

_Piece = tuple[Path, int, Ints]  # A file, a record batch in it, and the rows that this holds.


def in_scoring_order(draft: Draft, inferences: StoredInferences) -> Column:
    """Return the same values. If their rows are scattered, they are a copy in the draft."""
    part_ids, numbers = inferences.used()
    spans = spans_by_size(inferences)
    reads = sum(len(np.unique(numbers[start:stop])) for start, stop in spans)
    if reads <= _MAX_READS * len(part_ids):
        return inferences
    parts = [read_part(draft.root, part_id) for part_id in part_ids]
    layout, pieces = common_layout(parts), [list[_Piece]() for _ in spans]
    for number, part in enumerate(parts):
        column, path = conformed(part, layout), draft.folder / f"{number}.arrow"
        rows, schema = np.flatnonzero(numbers == number), pa.schema({"": column.array.type})
        by_span = np.split(rows, np.searchsorted(rows, [start for start, _ in spans[1:]]))
        with (
            writing(draft.root),
            pa.OSFile(os.fsencode(path), "w") as file,
            pa.ipc.new_file(file, schema) as batches,
        ):
            for index, own in enumerate(by_span):
                batches.write(pa.record_batch([column.take(inferences.rows[own]).array], schema))
                pieces[index] += [(path, index, own)] * bool(len(own))
    return chain(
        [
            Deferred(stop - start, layout, functools.partial(_read, own, layout))
            for (start, stop), own in zip(spans, pieces, strict=True)
        ]
    )


def _read(pieces: Sequence[_Piece], layout: Layout, children: Sequence[int]) -> pa.Array:
    columns = []
    for path, index, _ in pieces:
        with pa.OSFile(os.fsencode(path)) as file:
            columns.append(Column(pa.ipc.open_file(file).get_batch(index)[0], layout))
    order = np.argsort(np.concatenate([rows for _, _, rows in pieces]))
    array = concatenate(columns).take(order).array
    for place in children:
        array = array.flatten()[place]
    return array
