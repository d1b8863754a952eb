"""Reads the tables whose cells have types, JSON and Parquet, from one file or from shards."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truthset._io.files import detect_format
from truthset._io.joining import concatenate_by_name
from truthset._io.shards import Shards
from truthset._io.tables.arrow import read_parquet
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import listed


def read_typed(path: Path) -> tuple[dict[str, Column], list[str], dict[str, str]]:
    """Return a file's columns, any warnings, and the reason for each column that is left out."""
    if detect_format(path) == "parquet":
        columns, unread = read_parquet(path)
        return columns, [], unread
    from truthset._io.json.inference import remaining_fields
    from truthset._io.json.kernels import ARRAY
    from truthset._io.json.values import read_json

    values = read_json(path)
    if len(values) == 1 and values.kinds[0] == ARRAY:
        values = values.elements()[0]
    members = values.records("an object with a key for each column")
    return remaining_fields(members), list(values.tape.warnings), {}


@dataclass(frozen=True)
class Stacked:
    """The rows of some shards, end to end. `offsets` has each file's first row."""

    columns: dict[str, Column]
    warnings: list[str]
    unread: dict[str, str]
    files: list[Path]
    offsets: Ints

    def origin(self, row: int) -> tuple[Path, int]:
        """A row's shard, and its row there."""
        shard = int(np.searchsorted(self.offsets, row, side="right")) - 1
        return self.files[shard], int(row - self.offsets[shard])


def stack_shards(shards: Shards) -> Stacked:
    """Read each shard, and join their columns by name."""
    tables: dict[Path, tuple[dict[str, Column], int]] = {}
    warnings, unread = list(shards.warnings), dict[str, str]()
    for file in shards.files:
        own, notes, left_out = read_typed(file)
        warnings, unread = warnings + notes, unread | left_out
        if rows := len(next(iter(own.values()), ())):
            tables[file] = own, rows
    shards.refuse_copies(tables)
    columns = concatenate_by_name(list(tables.values()))
    if lacking := [file for file, (own, _) in tables.items() if len(own) < len(columns)]:
        names = listed(name for name in columns if name not in tables[lacking[0]][0])
        warnings.append(
            f"{lacking[0]}: it has no column {names}, which other shards have, so those cells "
            "count as empty"
        )
    offsets = arrays.offsets_of([rows for _, rows in tables.values()])
    return Stacked(columns, warnings, unread, list(tables), offsets)
