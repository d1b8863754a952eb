"""A model's inferences, saved as they are made so that no work is repeated.

They go to an append-only log of tables, so a crash loses at most the last one. Each frame is a
header, the table's layout as JSON, and the table as Parquet.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import secrets
import struct
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from truthset._core.store.entry import Entry, read_table
from truthset._core.store.folder import (
    INFERENCES,
    NewEntry,
    create_folder,
    names_in,
    publish,
    writing,
)
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.tables import as_table
from truthset_schemas.errors import StoreError, TruthsetWarning
from truthset_schemas.identity import canonical, digest

_SECONDS_BETWEEN_SAVES = 0.5
_SAVED_PER_UNSAVED = 8  # Bounds the share of a fast model's work that a crash can lose.

# A sample's key, the state of its files, and its inference. None withdraws earlier inferences.
Row = tuple[str, str, Any]

_HEADER = struct.Struct("<IQI")  # The sizes of the layout and of the table, and their CRC-32.
_OPEN_HERE: set[Path] = set()  # A process does not see its own locks.


class SavedInferences:
    """The saved inferences of one model. Use it as a context manager while adding to it.

    A model with a version keeps them permanently. A model without one keeps them for one set of
    tests, until `discard`. With another `folder`, it saves an evaluator's results instead.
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
        self._root = root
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
        self._abandoned_logs: list[Path] = []
        self._rows: list[Row] = []
        self._withdrawn = self._saved = self._next_save_at = 0
        self._log: _Log | None = None
        self._saving = threading.Lock()
        self._paused = threading.Event()
        self._timer: threading.Thread | None = None
        self._failure: Exception | None = None

    def find(
        self, keys: Sequence[str], files: Sequence[str], *, stand_ins: bool = False
    ) -> list[Any]:
        """Return the newest inference of each sample, or None.

        An inference is not reused if the state of the sample's `files` has changed. Nor is it if
        its classes have changed, unless `stand_ins` for those classes are acceptable.
        """
        tables = self._tables()
        positions = {key: position for position, key in enumerate(keys)} if tables else {}
        inferences: list[Any] = [None] * len(keys)
        for table in reversed(tables):
            fields = table.fields()
            rows = {key: row for row, key in enumerate(fields["key"].array.to_pylist())}
            wanted = {positions.pop(key): row for key, row in rows.items() if key in positions}
            if not (stand_ins or table.layout.is_defined()):
                continue
            saved_files = fields["files"].array.to_pylist()
            wanted = {
                position: row
                for position, row in wanted.items()
                if files[position] in (saved_files[row], "")
            }
            values = fields["inference"].values_at(np.array(list(wanted.values()), np.int64))
            for position, inference in zip(wanted, values, strict=True):
                inferences[position] = inference
        return inferences

    def withdraw(self, keys: Sequence[str]) -> None:
        """Invalidate the samples' saved inferences, so that they never mix with new ones."""
        if self._tables():
            self._rows += [(key, "", None) for key in keys]
            self._withdrawn = len(self._rows)
            self._save()

    def add(self, row: Row) -> None:
        """Save an inference, either at once or within `_SECONDS_BETWEEN_SAVES`."""
        self._rows.append(row)
        if len(self._rows) >= self._next_save_at or self._failure:
            self._save()
            if self._timer is None:
                self._paused.clear()
                self._timer = threading.Thread(target=self._save_regularly, daemon=True)
                self._timer.start()

    def flush(self) -> None:
        self._paused.set()
        if self._timer:
            self._timer.join()
        self._timer, self._next_save_at = None, 0
        self._save()

    def discard(self) -> None:
        """Delete an unversioned model's inferences. Call it once the evaluation is stored."""
        if not self._is_permanent:
            with writing(self._root):
                for path in [*self._abandoned_logs, *([self._log.path] if self._log else [])]:
                    path.unlink(missing_ok=True)

    def __enter__(self) -> SavedInferences:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.flush()
            if self._log and self._is_permanent:
                tables = {"inferences": _table(self._rows)}
                entry = NewEntry(self._log.path.with_suffix(""), self._identity.copy, tables)
                publish(self._root, [entry])
                with writing(self._root):
                    self._log.path.unlink()
        finally:
            if self._log:
                self._log.close()

    def _tables(self) -> list[Column]:
        """Return the tables, oldest first, less those that a damaged later one may replace."""
        tables: list[Column] = []
        for name in names_in(self._folder):
            path = self._folder / name
            try:
                if path.suffix == ".log":
                    with Entry(self._folder).reading(name):
                        logged = _read_abandoned(path)
                    self._abandoned_logs += [path] * bool(logged)
                    tables += logged
                elif path.is_dir():
                    tables.append(Entry(path).table("inferences"))
            except StoreError as error:
                message = (
                    f"{self._folder.parent.name} saved up to then are not reused, because {error}"
                )
                warnings.warn(message, TruthsetWarning, stacklevel=2)
                tables.clear()
        return tables

    def _save(self) -> None:
        with self._saving, writing(self._root):
            if self._failure:
                raise self._failure
            count = len(self._rows)
            if count == self._saved:
                return
            if self._log is None:
                create_folder(self._root, self._folder)
                self._log = _Log(self._folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.log")
            self._log.append(_table(self._rows[self._saved : count]))
            self._saved = count
            self._next_save_at = count + (count - self._withdrawn) // _SAVED_PER_UNSAVED

    def _save_regularly(self) -> None:
        synced = 0
        try:
            while not self._paused.wait(_SECONDS_BETWEEN_SAVES):
                self._save()
                if self._log and synced < self._saved:
                    synced = self._saved
                    with writing(self._root):
                        self._log.sync()
        except Exception as error:  # The model's thread raises it.
            self._failure = error


def _table(rows: Sequence[Row]) -> Column:
    keys, files, inferences = zip(*rows, strict=True)
    fields = {
        "key": build.texts(keys),
        "files": build.texts(files),
        "inference": Column.of(inferences),
    }
    return build.records(fields, len(rows))


class _Log:
    """A new log. It is locked while open, and the system unlocks it if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _OPEN_HERE.add(path)
        self._file = path.open("xb")
        _lock(self._file, exclusive=True)

    def append(self, table: Column) -> None:
        """Append a table. Once this returns, it survives a crash of the process."""
        import pyarrow.parquet

        layout, stream = json.dumps(table.layout.to_json()).encode(), pa.BufferOutputStream()
        # The model waits for this, and the log is short-lived, so it is not compressed.
        pyarrow.parquet.write_table(
            as_table(table),
            stream,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
        )
        data = stream.getvalue()
        checksum = zlib.crc32(data, zlib.crc32(layout))
        self._file.writelines([_HEADER.pack(len(layout), len(data), checksum), layout, data])
        self._file.flush()

    def sync(self) -> None:
        """Sync the file. Once this returns, its tables survive a power cut."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close and unlock the log, so that other runs can read it."""
        with contextlib.suppress(OSError):  # A failed write has been reported by `append`.
            self._file.close()
        _OPEN_HERE.discard(self.path)


def _read_abandoned(path: Path) -> list[Column]:
    """Return a log's tables up to the first incomplete one, or none if it is still open."""
    if path in _OPEN_HERE:
        return []
    try:
        with path.open("rb") as file:
            return list(_frames(file.read())) if _lock(file, exclusive=False) else []
    except FileNotFoundError:  # Its writer has just finished.
        return []


def _frames(data: bytes) -> Iterator[Column]:
    position = 0
    while position + _HEADER.size < len(data):
        layout_size, table_size, checksum = _HEADER.unpack_from(data, position)
        start = position + _HEADER.size
        position = start + layout_size + table_size
        body = data[start:position]
        if not layout_size or position > len(data) or zlib.crc32(body) != checksum:
            return
        layout = Layout.from_json(json.loads(body[:layout_size]))
        yield read_table(arrays.arrow_stream(body[layout_size:]), layout)


def _lock(file: BinaryIO, *, exclusive: bool) -> bool:
    """Return False if a live process has locked the file. Without lock support, return True."""
    if sys.platform == "win32":
        return True
    import fcntl

    # Unlike `flock`, this lock is not inherited by children that outlive a killed process.
    try:
        fcntl.lockf(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True
