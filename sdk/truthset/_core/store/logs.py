"""An append-only log of tables, so that a crash loses at most the last one.

Each frame is a header, the table's layout as JSON, and the table as Parquet.
"""

from __future__ import annotations

import contextlib
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from truthset._core.store.locks import try_to_lock
from truthset._core.store.syncing import sync
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.tables import as_table, from_table

_HEADER = struct.Struct("<IQI")  # The sizes of the layout and of the table, and their CRC-32.
_OPEN_HERE: set[Path] = set()  # A process does not see its own locks.


class Log:
    """A new log. It is locked while open, and the system unlocks it if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _OPEN_HERE.add(path)
        self._file = path.open("xb")
        try_to_lock(self._file, "write")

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

    def clear(self) -> None:
        """Remove all tables."""
        self._file.seek(0)
        self._file.truncate()

    def sync(self) -> None:
        """Sync the file. Once this returns, its tables survive a power cut."""
        sync(self._file.fileno())

    def close(self) -> None:
        """Close and unlock the log, so that other runs can read it."""
        with contextlib.suppress(OSError):  # A failed write has been reported by `append`.
            self._file.close()
        _OPEN_HERE.discard(self.path)


def read_abandoned(path: Path) -> list[Column] | None:
    """Return a log's tables up to the first incomplete one, or None if it is still open."""
    if path in _OPEN_HERE:
        return None
    try:
        with path.open("rb") as file:
            return None if try_to_lock(file, "read") is False else list(_frames(file.read()))
    except FileNotFoundError:  # Its writer has just finished.
        return None


def _frames(data: bytes) -> Iterator[Column]:
    import pyarrow.parquet

    position = 0
    while position + _HEADER.size < len(data):
        layout_size, table_size, checksum = _HEADER.unpack_from(data, position)
        start = position + _HEADER.size
        position = start + layout_size + table_size
        body = data[start:position]
        if not layout_size or position > len(data) or zlib.crc32(body) != checksum:
            return
        layout = Layout.from_json(json.loads(body[:layout_size]))
        table = pyarrow.parquet.ParquetFile(arrays.arrow_stream(body[layout_size:])).read()
        yield from_table(table, layout)
