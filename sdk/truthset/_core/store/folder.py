"""The store's folder: its format marker, and atomic writes of entries."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truthset._core.store.entry import MANIFEST, Entry, add_manifest, add_table
from truthset._core.store.staging import staging_folder
from truthset._core.store.syncing import make_folder, move_folder, sync_folder, write_synced
from truthset_native import in_threads
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import StoreError

FORMAT_VERSION = 1
MARKER = "truthset-store.json"
CASES, CATALOG, EVALUATIONS = "cases", "catalog", "evaluations"
INFERENCES, RESULTS, STAGING = "inferences", "results", "staging"


def check_format(root: Path) -> None:
    """Raise `StoreError` unless this version can read the store. A missing one counts as empty."""
    try:
        version = json.loads((root / MARKER).read_bytes())["format_version"]
        newer = version > FORMAT_VERSION
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise StoreError(f"{root} is a file, but a store is a folder") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{root / MARKER} cannot be read: {error}") from None
    if newer:
        raise StoreError(
            f"{root} is a store of format {version}, and this truthset reads up to format "
            f"{FORMAT_VERSION}: upgrade truthset"
        )


@dataclass(frozen=True)
class NewEntry:
    """An entry to write, and its destination.

    `manifest` is called once the entries before this one are in place.
    """

    folder: Path
    manifest: Callable[[], Mapping[str, Any]]
    tables: Mapping[str, Column]


def publish(root: Path, entries: list[NewEntry]) -> None:
    """Write entries to a staging folder and sync them, then rename each into place, in order."""
    with _staging(root) as staging:
        folders = [staging / str(number) for number in range(len(entries))]
        tables: dict[tuple[Path, str], Column] = {}
        for entry, folder in zip(entries, folders, strict=True):
            folder.mkdir()
            tables |= {(folder, name): table for name, table in entry.tables.items()}
        largest_first = sorted(tables, key=lambda key: -tables[key].array.nbytes)
        written = dict(in_threads(lambda key: (key, add_table(*key, tables[key])), largest_first))
        for entry, folder in zip(entries, folders, strict=True):
            described = {name: written[folder, name] for name in entry.tables}
            add_manifest(folder, entry.manifest(), described)
            # Another writer may have stored the same content first, or left a damaged copy.
            if not move_folder(folder, entry.folder) and not Entry(entry.folder).is_intact():
                for file in sorted(folder.iterdir(), key=lambda file: file.name == MANIFEST):
                    file.replace(entry.folder / file.name)
                sync_folder(entry.folder)


def publish_if_absent(root: Path, folder: Path, manifest: Mapping[str, Any]) -> bool:
    """Publish an entry with no tables. Return False if another writer has published it first."""
    with _staging(root) as staging:
        (staging / "0").mkdir()
        add_manifest(staging / "0", manifest, {})
        return move_folder(staging / "0", folder)


def remove_entry(root: Path, folder: Path) -> None:
    """Remove an entry atomically, by renaming it before its files are deleted."""
    with _staging(root) as staging, contextlib.suppress(FileNotFoundError):
        folder.rename(staging / "0")
        sync_folder(folder.parent)


def create_folder(root: Path, folder: Path) -> None:
    """Create a folder in the store, and the store itself if it is missing."""
    with _staging(root):
        make_folder(folder)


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
def _staging(root: Path) -> Iterator[Path]:
    with writing(root):
        check_format(root)
        make_folder(root / STAGING)
        with staging_folder(root / STAGING) as staging:
            if not (root / MARKER).exists():
                marker = json.dumps({"format_version": FORMAT_VERSION})
                write_synced(staging / MARKER, marker.encode())
                (staging / MARKER).replace(root / MARKER)
            yield staging
