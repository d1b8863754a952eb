"""The store's folder: its format marker, atomic writes of entries, and cleanup after crashes."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from truthset._core.store.entry import MANIFEST, Entry, add_manifest
from truthset._core.store.locks import try_to_lock
from truthset._core.store.syncing import (
    make_folder,
    move_folder,
    sync_folder,
    when_closed,
    write_synced,
)
from truthset._core.store.tables import Table, write_table
from truthset_native import in_threads
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import NotFoundError, StoreError

FORMAT_VERSION = 2
MARKER = "truthset-store.json"
CASES, CATALOG, EVALUATIONS = "cases", "catalog", "evaluations"
INFERENCES, PARTS, RESULTS, STAGING = "inferences", "parts", "results", "staging"
# A live DuckDB file of format 1 checks no version, and would leave out what format 2 adds. It does
# read every manifest as UTF-8, so it fails on this one, with the path in its message.
_NOTICE = Path(EVALUATIONS, ".the-store-has-a-new-format-so-export-the-live-file-again", MANIFEST)

_NAME = re.compile(r"([0-9a-f]{8})-[0-9a-f]{16}")
_SECONDS_UNTIL_ABANDONED = 24 * 3600  # For folders whose lock proves nothing.


def check_format(root: Path) -> int | None:
    """Return a store's format, or None if it is missing. Raise `StoreError` if it is too new."""
    try:
        version: int = json.loads((root / MARKER).read_bytes())["format_version"]
        newer = version > FORMAT_VERSION
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise StoreError(f"{root} is a file, but a store is a folder") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{root / MARKER} cannot be read: {error}") from None
    if newer:
        raise StoreError(
            f"{root} is a store of format {version}, and this truthset reads up to format "
            f"{FORMAT_VERSION}: upgrade truthset"
        )
    return version


def upgrade(root: Path) -> None:
    """Mark a store as of this format. Call it before writing what earlier releases cannot read."""
    if check_format(root) != FORMAT_VERSION:
        with staging_area(root) as staging:
            _mark(root, staging)


def _mark(root: Path, staging: Path) -> None:
    """Write the marker of a new store, or of one that is about to outgrow format 1."""
    if check_format(root) == 1:
        make_folder(root / _NOTICE.parent)
        write_synced(root / _NOTICE, b"\xff")
        sync_folder(root / _NOTICE.parent)
    write_synced(staging / MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())
    when_closed(lambda: (staging / MARKER).replace(root / MARKER))
    sync_folder(root)


def require_store(root: Path) -> None:
    """Raise `NotFoundError` unless something has been stored in the folder."""
    if not (root / MARKER).exists():
        raise NotFoundError(f"there is no store at {root}")


@dataclass(frozen=True)
class NewEntry:
    """An entry to write, and its destination.

    `manifest` is called once the entries before this one are in place. A table is given as its
    rows, or as a file. That is moved if it is in this store's staging, and otherwise copied.
    """

    folder: Path
    manifest: Callable[[], Mapping[str, Any]]
    tables: Mapping[str, Column | Table]


def publish(root: Path, entries: list[NewEntry], *, within: Path | None = None) -> None:
    """Write entries to a staging folder and sync them, then rename each into place, in order.

    With `within`, they are written in that staging folder, which may be another process's.
    """
    area = contextlib.nullcontext(within) if within else staging_area(root)
    with writing(root), area as staging:
        folders = [staging / os.urandom(8).hex() for _ in entries]
        tables: dict[tuple[Path, str], Column | Table] = {}
        for entry, folder in zip(entries, folders, strict=True):
            folder.mkdir()
            tables |= {(folder, name): table for name, table in entry.tables.items()}
        written = dict(in_threads(lambda key: (key, _added(root, *key, tables[key])), tables))
        if any(entry.folder.parent == root / PARTS for entry in entries):
            upgrade(root)
        for entry, folder in zip(entries, folders, strict=True):
            own = {name: written[folder, name] for name in entry.tables}
            add_manifest(folder, entry.manifest(), own)
            make_folder(entry.folder.parent)
            # Another writer may have stored the same content first, or left a damaged copy.
            if not move_folder(folder, entry.folder) and not Entry(entry.folder).is_intact():
                _replace_files(entry.folder, folder)
            for table in own.values():
                table.folder = entry.folder


def _replace_files(damaged: Path, intact: Path) -> None:
    """Mend an entry in place, with its manifest last. It may have had other tables."""
    files = sorted(intact.iterdir(), key=lambda file: file.name == MANIFEST)
    for stale in {*damaged.glob("*.parquet")} - {damaged / file.name for file in files}:
        when_closed(partial(stale.unlink, missing_ok=True))
    for file in files:
        when_closed(partial(file.replace, damaged / file.name))
    sync_folder(damaged)


def is_staged(root: Path, table: Table) -> bool:
    return table.folder.parent == root / STAGING


def _added(root: Path, folder: Path, name: str, table: Column | Table) -> Table:
    if not isinstance(table, Table) or not is_staged(root, table):
        return write_table(folder, name, table)
    when_closed(partial(table.path.rename, folder / f"{name}.parquet"))
    table.folder, table.name = folder, name
    return table


def publish_if_absent(root: Path, folder: Path, manifest: Mapping[str, Any]) -> bool:
    """Publish an entry with no tables. Return False if another writer has published it first."""
    with writing(root), staging_area(root) as staging:
        (staging / "0").mkdir()
        add_manifest(staging / "0", manifest, {})
        if folder.relative_to(root).parts[0] != EVALUATIONS:
            make_folder(folder.parent)
        else:  # Its tags must not bring back the folder of an evaluation that was just deleted.
            folder.parent.mkdir(exist_ok=True)
            sync_folder(folder.parent.parent)
        return move_folder(staging / "0", folder)


def remove_entry(root: Path, folder: Path) -> None:
    """Remove an entry atomically, by renaming it before its files are deleted."""
    with writing(root), staging_area(root) as staging, contextlib.suppress(FileNotFoundError):
        when_closed(lambda: folder.rename(staging / "0"))
        sync_folder(folder.parent)


def evaluation_ids(root: Path) -> list[str]:
    return [name for name in names_in(root / EVALUATIONS) if name.isalnum()]


def numbers_in(folder: Path) -> list[int]:
    """Return the numbers of the records in a folder, lowest first."""
    return sorted(int(name) for name in names_in(folder) if name.isascii() and name.isdigit())


def names_in(folder: Path) -> list[str]:
    """Return the sorted names in a folder, without hidden files. A missing folder is empty."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"{folder} cannot be read: {error.strerror}") from None


@contextlib.contextmanager
def writing(root: Path) -> Iterator[None]:
    """Re-raise an `OSError` as a `StoreError` that names the store."""
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"the store {root} cannot be written: {error.strerror or error}"
        ) from error


@contextlib.contextmanager
def staging_area(root: Path) -> Iterator[Path]:
    """Yield a staging folder in a store, which is created if it is missing."""
    with contextlib.ExitStack() as stack:
        with writing(root):
            check_format(root)
            make_folder(root / STAGING)
            staging = stack.enter_context(staging_folder(root / STAGING))
            if check_format(root) is None:
                _mark(root, staging)
        yield staging


@contextlib.contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder, and remove it afterwards. Dead writers' folders are removed first.

    A writer locks `NAME.lock` before it makes the folder `NAME`, and the system unlocks it if the
    writer dies. On some shared file systems a lock holds on one machine only, so each name also
    identifies its machine.
    """
    while True:
        folder = parent / f"{_machine()}-{os.urandom(8).hex()}"
        with _lock_of(folder).open("xb") as lock:
            # Another writer may have removed it as a leftover before it was locked.
            if try_to_lock(lock, "staging") is False or not _is_same_file(lock, _lock_of(folder)):
                continue
            try:
                folder.mkdir()
                _remove_leftovers(folder)
                yield folder
                return
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                lock.close()  # Windows deletes no open file.
                with contextlib.suppress(OSError):
                    _lock_of(folder).unlink()


def _remove_leftovers(current: Path) -> None:
    for name in {name.removesuffix(".lock") for name in os.listdir(current.parent)} - {
        current.name
    }:
        if named := _NAME.fullmatch(name):
            with contextlib.suppress(OSError):  # Already removed, or owned by another user.
                _remove_if_abandoned(
                    current.parent / name, current, is_local=named[1] == _machine()
                )


def _remove_if_abandoned(folder: Path, current: Path, *, is_local: bool) -> None:
    with _lock_of(folder).open("ab") as lock:
        locked = try_to_lock(lock, "staging")
        age = time.time() - os.fstat(lock.fileno()).st_mtime
        if locked is False or not ((locked and is_local) or age > _SECONDS_UNTIL_ABANDONED):
            return
        # Rename it first, so that a writer that is still alive cannot publish half an entry.
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(current / folder.name))
        try:
            _lock_of(folder).unlink()  # While it is locked, in case its writer has only just begun.
        except PermissionError:  # Windows, where that writer's own handle would keep the file.
            lock.close()
            _lock_of(folder).unlink()


def _is_same_file(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"
