"""Works through the records of JSON and Parquet files, a bounded chunk at a time on each core."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from truthset._io.files import detect_format
from truthset._io.json.chunks import Buffers, Chunk, ChunkedJson, records_in
from truthset._io.json.kernels import OBJECT
from truthset._io.json.values import Members, Values, read_json
from truthset_native import core_count

R = TypeVar("R")

PARQUET_ROWS = 2**15
_MAX_THREADS = 8  # Between kernels they hold the GIL.


class RecordFile:
    """A file of records, which may be the list under `key` in an object.

    That object's members are read with `in` and `[]`. Those after the list are known only once the
    last chunk has been parsed. `parsed` is the file's contents, if they are in memory already.
    """

    def __init__(self, path: Path, key: str, parsed: Values | None = None) -> None:
        self.path, self._key, self._parsed = path, key, parsed
        self.warnings: list[str] = []
        self.is_whole = False
        self._objects: list[Members] = []

    @property
    def size(self) -> int:
        """The file's bytes, or 0 if it is not on disk."""
        return self.path.stat().st_size if self._parsed is None and self.path.is_file() else 0

    @property
    def is_object(self) -> bool:
        return bool(self._objects)

    def __contains__(self, name: str) -> bool:
        return any(name in members for members in self._objects)

    def __getitem__(self, name: str) -> Values:
        return next((one for one in self._objects[::-1] if name in one), self._objects[0])[name]

    def release(self) -> None:
        """Let go of the object's members."""
        self._objects = []

    def jobs(
        self, work: Callable[[RecordFile, Values], R], spare: list[Buffers]
    ) -> Iterator[Callable[[], R | None]]:
        """Yield a call for each chunk, which parses it and calls `work`."""

        def on_rows(batch: pa.RecordBatch, first: int) -> R:
            from truthset._io.json.from_arrow import rows_of

            return work(self, rows_of(self.path, batch, first))

        def on_text(chunk: Chunk) -> R | None:
            with text.records(chunk) as records:
                return None if records is None else work(self, records)

        is_on_disk, chunk = self._parsed is None and self.path.is_file(), None
        if is_on_disk and detect_format(self.path) == "parquet":
            from truthset._io.tables.arrow import parquet_batches

            first = 0
            for batch in parquet_batches(self.path, PARQUET_ROWS):
                yield partial(on_rows, batch, first)
                first += len(batch)
            return
        text = ChunkedJson(self.path, self._key, spare)
        self._objects, self.warnings = text.objects, text.warnings
        for chunk in text.chunks() if is_on_disk else ():
            yield partial(on_text, chunk)
        if chunk is None:
            yield lambda: work(self, self._all_records(keep=not is_on_disk))

    def _all_records(self, *, keep: bool) -> Values:
        roots = read_json(self.path) if self._parsed is None else self._parsed
        self._parsed = roots if keep else None  # A pipe can be read only once.
        self._objects, self.warnings, self.is_whole = [], roots.tape.warnings, True
        if len(roots) == 1 and roots.kinds[0] == OBJECT:
            self._objects, key = [roots.members()], self._key
            if key in self:
                return replace(self[key].elements()[0], place=lambda row: f"{key}[{row}]")
        return records_in(roots)


def map_records(
    files: Iterable[RecordFile], work: Callable[[RecordFile, Values], R]
) -> Iterator[tuple[RecordFile, R]]:
    """Call `work` on each chunk, in threads, and yield the results in the order of the records.

    A chunk's tape is then reused, so a result must keep nothing of it but `place`.
    """
    threads, spare = min(core_count(), _MAX_THREADS), list[Buffers]()
    pending: deque[tuple[RecordFile, Future[R | None]]] = deque()

    def finish(left: int) -> Iterator[tuple[RecordFile, R]]:
        while len(pending) > left:
            file, future = pending.popleft()
            if (result := future.result()) is not None:
                yield file, result

    with ThreadPoolExecutor(threads) as pool:
        for file in files:
            for job in file.jobs(work, spare):
                pending.append((file, pool.submit(job)))
                yield from finish(threads + 1)  # So that no thread waits for the next read.
        yield from finish(0)
