"""Writes a DuckDB file that needs no truthset to read."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from truthset._core.sql.comments import comments
from truthset._core.sql.database import Tasks, define_macros
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.live.views import live_queries
from truthset._core.sql.quoting import quote_text
from truthset._core.sql.schema import COLUMNS
from truthset._core.sql.scope import Scope
from truthset._core.store.folder import CASES, EVALUATIONS, FORMAT_VERSION, NewEntry, publish
from truthset._core.store.querying import Opener, ViewBuilder, clashes_in
from truthset_schemas.columns import build
from truthset_schemas.errors import InputError, StoreError

_OLDEST_READER = "v1.2.0"


def export(root: Path, opener: Opener, path: Path, *, overwrite: bool, live: bool) -> None:
    """Write the views atomically to a DuckDB file: as tables, or if `live` as views."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name the file to write, such as results.duckdb")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: name another file, or overwrite it (--overwrite)")
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=path.absolute().parent) as folder:
            partial = Path(folder) / "partial.duckdb"
            with translated_errors():
                (_link if live else _copy)(root, opener, partial)
            # A log left beside an older file would be replayed into this one.
            path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
            partial.replace(path)
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror or error}") from error


@contextlib.contextmanager
def _writing(
    connection: duckdb.DuckDBPyConnection, path: Path, tasks: Tasks
) -> Iterator[dict[str, str]]:
    """Use a new file as the database. The caller notes each name that it adds as VIEW or TABLE."""
    options = f"STORAGE_VERSION '{_OLDEST_READER}'"
    connection.execute(f"ATTACH {quote_text(str(path))} AS export ({options}); USE export")
    kinds: dict[str, str] = {}
    yield kinds
    define_macros(connection, tasks)
    connection.execute(f"{comments(kinds)}; USE memory; DETACH export")


def _copy(root: Path, opener: Opener, path: Path) -> None:
    builder = ViewBuilder(opener(None), Scope.of_views(COLUMNS), root=root, quiet=True)
    with builder.open() as connection, _writing(connection, path, builder.tasks) as kinds:
        for view, columns in COLUMNS.items():
            kinds[view], query = "TABLE", f"FROM memory.{view}"
            # It needs no copy of its own, unless `samples` has NULL in place of clashing values.
            if view == "_inputs" and not clashes_in({"samples": builder.selected["samples"]}):
                values = (
                    f"to_json({name}) AS {name}" if kind == "JSON" else name
                    for name, kind in columns.items()
                )
                kinds[view], query = "VIEW", f"SELECT {', '.join(values)} FROM main.samples"
            connection.execute(f"CREATE {kinds[view]} {view} AS {query}")


def _link(root: Path, opener: Opener, path: Path) -> None:
    if "\\" in root.as_posix():
        raise InputError(
            f"{root}: DuckDB's file patterns cannot have a backslash, so move the store"
        )
    _add_empty_tables(root)
    runs = opener(None)
    types = ViewBuilder(runs, Scope({}), root=root).types(runs, {})
    with connect() as connection, _writing(connection, path, None) as kinds:
        # A file holds parsed SQL. DuckDB 2 parses `if` as a call, and 1.5 has no such function.
        connection.execute('CREATE MACRO "if"(test, a, b) AS CASE WHEN test THEN a ELSE b END')
        for view, query in live_queries(root, types, FORMAT_VERSION).items():
            kinds[view] = "VIEW"
            connection.execute(f"CREATE VIEW {view} AS {query}")


def _add_empty_tables(root: Path) -> None:
    """Add hidden tables to a store that has none, as DuckDB 1.5 needs a file for each pattern."""
    empty = build.records({"sample_id": build.texts([])}, 0)
    tables = {CASES: ["samples"], EVALUATIONS: ["samples", "matches", "metrics"]}
    entries = [
        NewEntry(root / folder / ".empty", dict, dict.fromkeys(names, empty))
        for folder, names in tables.items()
        if not any((root / folder).glob("*/samples.parquet"))
    ]
    if entries:
        publish(root, entries)
