"""Reads a folder of saved inferences, which says where the newest one of each sample is.

Its tables have the columns `key` and `files`, and then `part` and `row`, or else the `inference`
itself: those of a log's last rows, and of format 1, do.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from truthset._core.store.entry import Entry
from truthset._core.store.folder import names_in
from truthset._core.store.logs import read_abandoned
from truthset._core.store.parts import part_entry, read_part
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import StoreError, TruthsetWarning

TABLE = "inferences"
INDEX_LOG = "-parts.log"  # It sorts before its run's other log, whose rows are newer.


class Place(NamedTuple):
    """A row of one of the store's parts, given by its id, or of a column."""

    source: str | Column
    row: int


class SavedIndex:
    """What a folder held when it was read. It reads a part only to verify it."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self.abandoned_logs: list[Path] = []
        self._newest: dict[str, tuple[str, Place | None]] = {}
        self._usable: dict[tuple[str | Column, bool], bool] = {}
        for name in names_in(folder):
            try:
                for table in self._tables(folder / name):
                    self._newest.update(_rows(table))
            except StoreError as error:
                self._warn("saved up to then", error)
                self._newest.clear()  # The damaged table may have replaced any of them.

    def __len__(self) -> int:
        return len(self._newest)

    def locate(
        self, keys: Sequence[str], files: Sequence[str], *, stand_ins: bool = False
    ) -> dict[int, Place]:
        """Return where the samples' inferences are, by position. Those with none are left out.

        An inference is not reused if the state of the sample's `files` has changed. Nor is it if
        its classes have changed, unless `stand_ins` for those classes are acceptable.
        """
        places = {}
        for position, key in enumerate(keys if self._newest else ()):
            state, place = self._newest.get(key, ("", None))
            if (
                place
                and self._is_usable(place.source, stand_ins)
                and files[position] in (state, "")
            ):
                places[position] = place
        return places

    def _tables(self, path: Path) -> list[Column]:
        if path.suffix != ".log":
            return [Entry(path).table(TABLE)] if path.is_dir() else []
        with Entry(self._folder).reading(path.name):
            tables = read_abandoned(path)
        self.abandoned_logs += [path] * (tables is not None)
        return tables or []

    def _is_usable(self, source: str | Column, stand_ins: bool) -> bool:
        if (source, stand_ins) not in self._usable:
            damage = part_entry(self._root, source).damage() if isinstance(source, str) else None
            if damage:
                self._warn("saved in one part", damage)
            self._usable[source, stand_ins] = not damage and (
                stand_ins or _column(self._root, source).layout.is_defined()
            )
        return self._usable[source, stand_ins]

    def _warn(self, which: str, error: StoreError) -> None:
        message = f"{self._folder.parent.name} {which} are not reused, because {error}"
        warnings.warn(message, TruthsetWarning, stacklevel=2)


def _rows(table: Column) -> Iterator[tuple[str, tuple[str, Place | None]]]:
    """Yield each key with the state of its files, and its place. None withdraws an earlier one."""
    fields = table.fields()
    keys, states = (fields[name].array.to_pylist() for name in ("key", "files"))
    if "part" in fields:
        sources, rows = (fields[name].array.to_pylist() for name in ("part", "row"))
    else:
        values = fields["inference"]
        sources, rows = [values if held else None for held in values.valid()], range(len(keys))
    for key, state, source, row in zip(keys, states, sources, rows, strict=True):
        yield key, (state, None if source is None else Place(source, row))


def _column(root: Path, source: str | Column) -> Column:
    return read_part(root, source) if isinstance(source, str) else source


def values_at(root: Path, places: dict[int, Place]) -> dict[int, Any]:
    """Return the value at each place, under the same number. Each part is read once."""
    rows: dict[str | Column, dict[int, int]] = defaultdict(dict)
    for number, (source, row) in places.items():
        rows[source][number] = row
    values: dict[int, Any] = {}
    for source, wanted in rows.items():
        found = _column(root, source).values_at(np.array(list(wanted.values())))
        values.update(zip(wanted, found, strict=True))
    return values


def parts_logged(root: Path, folder: Path) -> list[Entry]:
    """Return the parts that unfinished runs refer to. A run that is under way claims its own."""
    part_ids: set[str] = set()
    for name in names_in(folder):
        if name.endswith(INDEX_LOG):
            with Entry(folder).reading(name):
                for table in read_abandoned(folder / name) or ():
                    part_ids.update(filter(None, table.fields()["part"].array.to_pylist()))
    return [part_entry(root, part_id) for part_id in part_ids]
