"""The store's folder: its format marker, and entries that appear whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from truthset._store.parquet import read_table, write_table
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import StoreError
from truthset_schemas.native import in_threads

FORMAT_VERSION = 1
MARKER = "truthset-store.json"
MANIFEST = "manifest.json"
CASES, CATALOG, EVALUATIONS = "cases", "catalog", "evaluations"
INFERENCES, STAGING = "inferences", "staging"


def check_format(root: Path) -> None:
    """Refuse what is not a store that this version can read. An absent one is empty."""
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
class Entry:
    """One thing in a store, such as an evaluation: a manifest, and the tables that it lists."""

    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The manifest, once every table has been found at its recorded size."""
        with self.reading(MANIFEST):
            manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_bytes())
            sizes = {name: table["bytes"] for name, table in manifest["tables"].items()}
        for name, size in sizes.items():
            with self.reading(f"{name}.parquet"):
                if (found := self.path(name).stat().st_size) != size:
                    raise ValueError(f"it has {found:,} bytes, not {size:,}")
        return manifest

    def has(self, table: str) -> bool:
        """Whether the manifest lists a table."""
        return table in self.manifest["tables"]

    def path(self, table: str) -> Path:
        """Where a table is."""
        return self.folder / f"{table}.parquet"

    def layout(self, table: str) -> Layout:
        """The layout of a table's rows."""
        with self.reading(MANIFEST):
            return self._layouts[table]

    @cached_property
    def _layouts(self) -> dict[str, Layout]:
        described = self.manifest["tables"].items()
        return {name: Layout.from_json(table["layout"]) for name, table in described}

    def table(self, name: str) -> Column:
        """Read a table."""
        # A new layout, so that its classes are looked up as they are defined now.
        layout = Layout.from_json(self.layout(name).to_json())
        with self.reading(f"{name}.parquet"), self.path(name).open("rb") as file:
            return read_table(file, layout)

    @contextlib.contextmanager
    def reading(self, file: str) -> Iterator[None]:
        """Name the file in whatever goes wrong."""
        try:
            yield
        except StoreError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise StoreError(f"{self.folder / file} is damaged or missing: {error}") from None

    def is_whole(self) -> bool:
        """Whether it is there, with all its tables."""
        try:
            return bool(self.manifest)
        except StoreError:
            return False


@dataclass(frozen=True)
class NewEntry:
    """What to write, and the folder that it should become.

    `manifest` is called once the entries before this one are in place.
    """

    folder: Path
    manifest: Callable[[], Mapping[str, Any]]
    tables: Mapping[str, Column]


def publish(root: Path, entries: list[NewEntry]) -> None:
    """Write entries aside and sync them, then move each into place, in order, by one rename."""
    with _staging(root) as staging:
        folders = [staging / str(number) for number in range(len(entries))]
        jobs = []
        for entry, folder in zip(entries, folders, strict=True):
            folder.mkdir()
            jobs += [(folder / f"{name}.parquet", table) for name, table in entry.tables.items()]
        in_threads(
            lambda job: _write_synced(*job), sorted(jobs, key=lambda job: -job[1].array.nbytes)
        )
        for entry, folder in zip(entries, folders, strict=True):
            tables = {
                name: {
                    "bytes": Entry(folder).path(name).stat().st_size,
                    "layout": table.layout.to_json(),
                }
                for name, table in entry.tables.items()
            }
            _write_json(folder / MANIFEST, {**entry.manifest(), "tables": tables})
            # Another writer may have stored the same content first, or left a damaged copy.
            if not _move(folder, entry.folder) and not Entry(entry.folder).is_whole():
                for file in sorted(folder.iterdir(), key=lambda file: file.name == MANIFEST):
                    file.replace(entry.folder / file.name)
                _sync_folder(entry.folder)


def claim(root: Path, folder: Path, manifest: Mapping[str, Any]) -> bool:
    """Publish an entry that has no tables, unless another writer has taken its place."""
    with _staging(root) as staging:
        (staging / "0").mkdir()
        _write_json(staging / "0" / MANIFEST, {**manifest, "tables": {}})
        return _move(staging / "0", folder)


def prepare(root: Path, folder: Path) -> None:
    """Make the store if it is absent, and a folder in it."""
    with _staging(root):
        _make_folder(folder)


def names_in(folder: Path) -> list[str]:
    """What a folder of the store holds, less what file managers leave. An absent one is empty."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"{folder} cannot be read: {error.strerror}") from None


@contextlib.contextmanager
def writing(root: Path) -> Iterator[None]:
    """Name the store in whatever goes wrong."""
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"the store {root} cannot be written: {error.strerror or error}"
        ) from error


@contextlib.contextmanager
def _staging(root: Path) -> Iterator[Path]:
    staging = root / STAGING / f"{os.getpid()}-{secrets.token_hex(8)}"
    try:
        with writing(root):
            check_format(root)
            _make_folder(staging.parent)
            staging.mkdir()
            if not (root / MARKER).exists():
                _write_json(staging / MARKER, {"format_version": FORMAT_VERSION})
                (staging / MARKER).replace(root / MARKER)
            yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _move(folder: Path, destination: Path) -> bool:
    """Returns False, having done nothing, if the destination is taken."""
    _sync_folder(folder)
    _make_folder(destination.parent)
    try:
        folder.rename(destination)
        return True
    except OSError:
        if not destination.is_dir():
            raise
        return False
    finally:
        _sync_folder(destination.parent)


def _write_synced(path: Path, table: Column) -> None:
    with path.open("wb") as file:
        write_table(file, table)
        file.flush()
        os.fsync(file.fileno())


def _write_json(path: Path, data: object) -> None:
    with path.open("w", encoding="ascii") as file:
        json.dump(data, file)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(path: Path) -> None:
    with contextlib.suppress(PermissionError):  # Windows cannot open a folder, and has no need to.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
