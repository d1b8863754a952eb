"""Builds the column of inferences: whole if it is small, and otherwise a part at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from truthset._tasks.detection.coco.repeats import RepeatSearch, without_rows
from truthset._tasks.detection.coco.rows import Gatherer, Part, Rows
from truthset._tasks.detection.coco.shapes import with_rotations
from truthset._tasks.detection.coco.types import CocoInference
from truthset._tasks.detection.reading import Reading
from truthset_native import Ints
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.parts import Deferred, chain

MAX_WHOLE_ROWS = 1_500_000
PART_BYTES = 2**24


def inferences_of(gatherer: Gatherer, count: int, labels: list[str], reading: Reading) -> Column:
    """Return a `CocoInference` for each of `count` samples, and report repeated results."""
    is_whole = gatherer.is_in_memory and gatherer.row_count <= MAX_WHOLE_ROWS
    search, columns = RepeatSearch(gatherer, reading), []
    for part in [gatherer.whole(count)] if is_whole else gatherer.parts(count, PART_BYTES):
        rows, offsets = gatherer.gather(part)
        dropped = search.rows_to_drop(part, rows, offsets)
        reader = _PartReader(gatherer, part, dropped, labels, reading)
        column = reader.column(rows, offsets)
        columns.append(column if is_whole else Deferred(len(column), column.layout, reader))
    search.report()
    return chain(columns)


@dataclass(frozen=True)
class _PartReader:
    gatherer: Gatherer
    part: Part
    dropped: Ints
    labels: list[str]
    reading: Reading

    def column(self, rows: Rows, offsets: Ints) -> Column:
        rows, offsets = without_rows(rows.without(self.reading.unreadable), offsets, self.dropped)
        fields = rows.shape_fields() | {
            "label": build.coded_texts(rows.categories, self.labels),
            "score": build.numbers(rows.values),
        }
        if "area" in rows.optional:
            fields["stated_area"] = rows.optional["area"]
        if extras := with_rotations(rows.extras, rows.optional, self.reading):
            fields["extras"] = build.records(extras, len(rows))
        objects = build.lists(build.objects(ScoredInstance, fields), offsets)
        return build.objects(CocoInference, {"objects": objects})

    def __call__(self, path: tuple[int, ...]) -> pa.Array:
        return _child(self.column(*self.gatherer.gather(self.part)), path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot read the spool, so it is given this part's rows."""
        return partial, (_child, self.column(*self.gatherer.gather(self.part)))


def _child(column: Column, path: tuple[int, ...]) -> pa.Array:
    array = column.array
    for place in path:
        array = array.flatten()[place]
    return array
