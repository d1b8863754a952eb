"""A model's inferences, saved as they are made so that no work is repeated.

They go to a log, until there are enough for a part of the store. A second log then records their
places in that part, and the first is emptied.
"""

from __future__ import annotations

import contextlib
import secrets
import threading
import time
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.store.claims import claiming
from truthset._core.store.drafts import Draft, drafting
from truthset._core.store.folder import INFERENCES, NewEntry, names_in, publish, upgrade, writing
from truthset._core.store.logs import Log
from truthset._core.store.saved_index import INDEX_LOG, TABLE, Place, SavedIndex, values_at
from truthset._core.store.syncing import make_folder, when_closed
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.identity import canonical, digest

PART_BYTES = 32 * 2**20  # Of Arrow arrays.
_SECONDS_BETWEEN_SAVES = 0.5
_SAVED_PER_UNSAVED = 8  # Bounds the share of a fast model's work that a crash can lose.
_SAVES_PER_PART = 8
_MAX_UNSAVED = 2000  # In case inferences suddenly grow: their size is known only once saved.

# A sample's number, its key, the state of its files, and its inference or the `Place` of that.
_Row = tuple[int, str, str, Any]


class SavedInferences:
    """The saved inferences of one model. Use it as a context manager while adding to it.

    A model with a version keeps them permanently. A model without one keeps them for one set of
    tests, until `discard`. With another `folder`, it saves an evaluator's results instead.

    Attributes
    ----------
    places
        The part and the row of each inference that was added, by number. Complete after `flush`.
    """

    def __init__(
        self,
        root: Path,
        model: str,
        version: str | None,
        *,
        tests: str | None = None,
        workflow: str | None = None,
        variant: str = "",
        folder: str = INFERENCES,
    ) -> None:
        self.root = root
        self.places: dict[int, tuple[str, int]] = {}  # Plain tuples cost the collector nothing.
        self._is_permanent = version is not None
        scope = None if self._is_permanent else tests
        self._identity = {
            "workflow": workflow,
            "model": model,
            "version": version,
            "tests": scope,
            "variant": variant,
        }
        self._folder = root / folder / digest(canonical(self._identity), 32)
        self._unsaved: list[_Row] = []
        self._logged: list[tuple[list[tuple[int, str, str]], Column]] = []  # Not yet in a part.
        self._references: list[Column] = []
        self._saved = self._max_unsaved = self._logged_bytes = 0
        self._logs: dict[str, Log] = {}
        self._saving = threading.Lock()
        self._paused = threading.Event()
        self._timer: threading.Thread | None = None
        self._failure: Exception | None = None
        self._stack = contextlib.ExitStack()

    @cached_property
    def index(self) -> SavedIndex:
        """What earlier runs have saved."""
        return SavedIndex(self.root, self._folder)

    @cached_property
    def draft(self) -> Draft:
        """Writes parts from any process, and keeps them from `gc` while this is open."""
        return self._stack.enter_context(drafting(self.root))

    def find(
        self, keys: Sequence[str], files: Sequence[str], *, stand_ins: bool = False
    ) -> list[Any]:
        """Return the newest inference of each sample, or None. See `SavedIndex.locate`."""
        found = values_at(self.root, self.index.locate(keys, files, stand_ins=stand_ins))
        return [found.get(position) for position in range(len(keys))]

    def reuse(self, keys: Sequence[str], files: Sequence[str]) -> set[int]:
        """Give `places` the samples' earlier inferences, by position, and return the positions."""
        found = self.index.locate(keys, files)
        for position, place in found.items():
            if isinstance(place.source, str):
                self.places[position] = place.source, place.row
        loose = [position for position in found if position not in self.places]
        while loose:  # These are in no part yet.
            count = self._max_unsaved + 1
            some, loose = {position: found[position] for position in loose[:count]}, loose[count:]
            for position, value in values_at(self.root, some).items():
                self.add((keys[position], files[position], value), position)
        return set(found)

    def withdraw(self, keys: Sequence[str]) -> None:
        """Invalidate the samples' saved inferences, so that they never mix with new ones."""
        if len(self.index):
            with self._saving, writing(self.root):
                upgrade(self.root)
                self._refer([(-1, key, "") for key in keys], [(None, -1)] * len(keys))

    def add(self, row: tuple[str, str, Any], number: int = -1) -> None:
        """Save a sample's key, the state of its files, and its inference or the `Place` of that.

        It is saved either at once or within `_SECONDS_BETWEEN_SAVES`.
        """
        self._unsaved.append((number, *row))
        if len(self._unsaved) >= self._max_unsaved or self._failure:
            self._save()
            if self._timer is None:
                self._paused.clear()
                self._timer = threading.Thread(target=self._save_regularly, daemon=True)
                self._timer.start()

    def flush(self) -> None:
        """Put all that was added in parts."""
        self._paused.set()
        if self._timer:
            self._timer.join()
        self._timer = None
        self._save(ends_part=True)
        self._max_unsaved = 0

    def discard(self) -> None:
        """Delete an unversioned model's inferences. Call it once the evaluation is stored."""
        if not self._is_permanent:
            self.flush()
            self._delete_logs(self.index.abandoned_logs)

    def __enter__(self) -> SavedInferences:
        self._stack.enter_context(claiming(self.root, [self._folder]))
        return self

    def __exit__(self, error: object, *details: object) -> None:
        with self._stack:
            self.flush()
            if self._references and self._is_permanent:
                table = concatenate(self._references)
                parts = sorted(set(table.fields()["part"].array.to_pylist()) - {None})
                manifest = self._identity | {"interrupted": error is not None, "parts": parts}
                publish(self.root, [NewEntry(self._path, manifest.copy, {TABLE: table})])
                self._delete_logs([])

    @cached_property
    def _path(self) -> Path:
        """Named by a time after earlier runs', even by a coarse clock or another machine's."""
        times = (name.partition("-")[0] for name in names_in(self._folder))
        latest = max([time.time_ns(), *(int(text) + 1 for text in times if text.isdecimal())])
        return self._folder / f"{latest:020}-{secrets.token_hex(4)}"

    def _log(self, suffix: str) -> Log:
        if suffix not in self._logs:
            make_folder(self._folder)
            self._logs[suffix] = Log(self._path.with_name(self._path.name + suffix))
            self._stack.callback(self._logs[suffix].close)
        return self._logs[suffix]

    def _delete_logs(self, others: Sequence[Path]) -> None:
        logs, self._logs = self._logs.values(), {}
        for log in logs:
            log.close()  # Windows deletes no open file.
        with writing(self.root):
            for path in [*others, *(log.path for log in logs)]:
                when_closed(partial(path.unlink, missing_ok=True))

    def _save(self, *, ends_part: bool = False) -> None:
        with self._saving, writing(self.root):
            if self._failure:
                raise self._failure
            if rows := self._unsaved.copy():
                placed = [row for row in rows if isinstance(row[3], Place)]
                self._refer(placed, [tuple(row[3]) for row in placed])
                size = self._log_values([row for row in rows if not isinstance(row[3], Place)])
                del self._unsaved[: len(rows)]
                self._saved += len(rows)
                fitting = len(rows) * PART_BYTES // (_SAVES_PER_PART * size + 1)
                self._max_unsaved = min(self._saved // _SAVED_PER_UNSAVED, fitting, _MAX_UNSAVED)
            if self._logged and (ends_part or self._logged_bytes >= PART_BYTES):
                self._write_part()

    def _log_values(self, rows: Sequence[_Row]) -> int:
        """Append inferences to the log, and return their size in bytes."""
        if not rows:
            return 0
        values = Column.of([row[3] for row in rows])
        self._log(".log").append(_table(rows, inference=values))
        self._logged.append(([row[:3] for row in rows], Column(values.array, values.layout)))
        self._logged_bytes += (size := int(values.array.nbytes))
        return size

    def _write_part(self) -> None:
        rows = [row for some, _ in self._logged for row in some]
        # In the samples' order, so that equal runs write equal parts however their calls overlap.
        order = np.argsort([number for number, _, _ in rows], kind="stable")
        values = concatenate([column for _, column in self._logged]).take(order)
        part = self.draft.write_inferences(values)
        self._refer([rows[at] for at in order.tolist()], [(part, row) for row in range(len(rows))])
        self._logged, self._logged_bytes = [], 0
        self._log(INDEX_LOG).sync()
        self._log(".log").clear()

    def _refer(self, rows: Sequence[tuple[Any, ...]], places: Sequence[Any]) -> None:
        """Record the part and the row of each sample's inference. No part withdraws it."""
        if rows:
            parts, numbers = ([place[at] for place in places] for at in (0, 1))
            table = _table(rows, part=build.texts(parts), row=build.numbers(np.array(numbers)))
            self._log(INDEX_LOG).append(table)
            self._references.append(table)
            self.places.update(zip((row[0] for row in rows), places, strict=True))
            self.places.pop(-1, None)

    def _save_regularly(self) -> None:
        synced = 0
        try:
            while not self._paused.wait(_SECONDS_BETWEEN_SAVES):
                self._save()
                if synced < self._saved:
                    synced = self._saved
                    with writing(self.root):
                        for log in list(self._logs.values()):
                            log.sync()
        except Exception as error:  # The model's thread raises it.
            self._failure = error


def _table(rows: Sequence[tuple[Any, ...]], **columns: Column) -> Column:
    keys, files = (build.texts([row[at] for row in rows]) for at in (1, 2))
    return build.records({"key": keys, "files": files, **columns}, len(rows))
