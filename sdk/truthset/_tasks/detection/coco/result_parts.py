"""Builds the column of inferences: whole if it is small, and otherwise a part at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from truthset._tasks.detection.coco.repeats import RepeatSearch
from truthset._tasks.detection.coco.rows import Gatherer, Part, Rows
from truthset._tasks.detection.coco.shapes import with_rotations
from truthset._tasks.detection.coco.types import CocoInference
from truthset._tasks.detection.reading import Reading
from truthset_native import Ints
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain


def inferences_of(gatherer: Gatherer, count: int, labels: list[str], reading: Reading) -> Column:
    """Return a `CocoInference` for each of `count` samples, and report repeated results."""
    search, columns = RepeatSearch(gatherer, reading), []
    for part in gatherer.parts(count):
        rows = gatherer.gather(part)
        reader = _PartReader(gatherer, part, search.rows_to_drop(part, rows), labels, reading)
        column = reader.column(rows)
        columns.append(
            column if gatherer.is_small else Deferred(len(column), column.layout, reader)
        )
    search.report()
    return chain(columns)


@dataclass(frozen=True)
class _PartReader:
    gatherer: Gatherer
    part: Part
    dropped: Ints
    labels: list[str]
    reading: Reading

    def column(self, rows: Rows) -> Column:
        rows = rows.without_columns(self.reading.unreadable).without_rows(self.dropped)
        fields = rows.shape_fields() | {
            "label": build.coded_texts(rows.categories, self.labels),
            "score": build.numbers(rows.values),
        }
        if "area" in rows.optional:
            fields["stated_area"] = rows.optional["area"]
        if extras := with_rotations(rows.extras, rows.optional, self.reading):
            fields["extras"] = build.records(extras, len(rows))
        objects = build.lists(
            build.objects(ScoredInstance, fields), rows.offsets(self.part.samples)
        )
        return build.objects(CocoInference, {"objects": objects})

    def __call__(self, path: tuple[int, ...]) -> pa.Array:
        return _child(self.column(self.gatherer.gather(self.part)), path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot read the spool, so it is given this part's rows."""
        return partial, (_child, self.column(self.gatherer.gather(self.part)))


def _child(column: Column, path: tuple[int, ...]) -> pa.Array:
    array = column.array
    for place in path:
        array = array.flatten()[place]
    return array
