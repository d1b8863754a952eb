"""An entry in a store, such as an evaluation: a manifest and the tables that it lists."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from truthset._core.store.syncing import write_synced
from truthset._core.store.tables import READ_ERRORS, Table, damaged, reading
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.errors import StoreError

MANIFEST = "manifest.json"


class Entry:
    """An entry's folder. Each file is verified before it is used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The manifest. Reading it also checks the size of every table."""
        folder, file = str(self.folder), MANIFEST  # Listing a store does this for each evaluation.
        try:
            with open(os.path.join(folder, file), "rb", buffering=0) as stream:
                content = stream.read().rstrip()
            if content != _with_checksum(content[: -len(_with_checksum(b""))]):
                raise ValueError("its checksum is wrong")
            manifest: dict[str, Any] = json.loads(content)
            del manifest["crc32"]
            for name, table in manifest["tables"].items():
                file = f"{name}.parquet"
                if (size := os.stat(os.path.join(folder, file)).st_size) != table["bytes"]:
                    raise ValueError(f"it has {size:,} bytes, not {table['bytes']:,}")
        except READ_ERRORS as error:
            raise damaged(self.folder / file, error) from None
        return manifest

    @cached_property
    def tables(self) -> dict[str, Table]:
        described = self.manifest["tables"].items()
        return {name: Table(self.folder, name, facts) for name, facts in described}

    @property
    def size(self) -> int:
        """The bytes of its tables."""
        return sum(table.facts["bytes"] for table in self.tables.values())

    def in_memory(self) -> Entry:
        """Return a copy that has the bytes of its tables, and so outlives its folder."""
        copy = Entry(self.folder)
        copy.manifest = self.manifest
        copy.tables = {name: table.in_memory() for name, table in self.tables.items()}
        return copy

    def has(self, table: str) -> bool:
        return table in self.manifest["tables"]

    def file(self, table: str) -> Table:
        """Return a table that the entry must have."""
        if not self.has(table):
            raise damaged(self.folder / MANIFEST, LookupError(f"it lists no table {table!r}"))
        return self.tables[table]

    def path(self, table: str) -> Path:
        """Return a table's path, after verifying its checksum."""
        return self.file(table).verified()

    def table(self, name: str) -> Column:
        """Read a whole table."""
        return loaded(self.file(name).column())

    def reading(self, file: str) -> AbstractContextManager[None]:
        """Re-raise an error as a `StoreError` that names the file."""
        return reading(self.folder, file)

    def is_intact(self) -> bool:
        """Whether the entry exists, and all its tables match their checksums."""
        return self.damage() is None

    def damage(self) -> StoreError | None:
        """Return the error that reading the whole entry would raise, if any."""
        try:
            for table in self.tables.values():
                table.verified()
        except StoreError as error:
            return error
        return None


def add_manifest(folder: Path, fields: Mapping[str, Any], tables: Mapping[str, Table]) -> None:
    text = json.dumps({**fields, "tables": {name: table.facts for name, table in tables.items()}})
    write_synced(folder / MANIFEST, _with_checksum(text.removesuffix("}").encode()))


def _with_checksum(members: bytes) -> bytes:
    """Close a JSON object with a last member that is the checksum of the bytes before it."""
    return b'%b, "crc32": "%08x"}' % (members, zlib.crc32(members))
