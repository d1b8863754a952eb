"""Opens DuckDB connections, and translates DuckDB's errors."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import Any

import duckdb

from truthset_schemas.errors import InputError

_STORED_FILE = re.compile(
    r'(?<=")[^"]*[/\\](?:evaluations|cases|parts)[/\\]\w+[/\\][\w-]+\.parquet(?=")'
)


def connect(*, sealed: bool = False) -> duckdb.DuckDBPyConnection:
    """Return an empty in-memory database that downloads nothing. `sealed` blocks file access."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False}
    connection = with_session_settings(duckdb.connect(config=config))
    connection.execute("SET python_enable_replacements = false")
    if sealed:
        connection.execute("SET enable_external_access = false")
    return connection


def with_session_settings(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Apply the settings that a cursor does not inherit from its connection."""
    return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


class _Stream:
    """Wraps a pyarrow table, since DuckDB would import pandas to scan one directly."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)


def register(connection: duckdb.DuckDBPyConnection, name: str, table: Any) -> None:
    """Make an Arrow table readable by name."""
    connection.register(name, _Stream(table))


def first_line(error: Exception) -> str:
    """Return DuckDB's message without the copy of the query that it appends."""
    return " ".join(str(error).split("\nLINE ")[0].split())


def _explained(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.OutOfMemoryException):  # The rest is advice on DuckDB's settings.
        return f"{str(error).splitlines()[0]}. Select fewer evaluations, rows or columns"
    message = first_line(error)
    stored = _STORED_FILE.search(message) if isinstance(error, duckdb.IOException) else None
    if stored and not os.path.exists(stored[0]):
        return f"{stored[0]} was deleted before the rows were fetched: run the query again"
    return message


@functools.cache
def _with_input_error(cls: type) -> type[InputError]:
    # The class has no importable name, so it pickles as its first base.
    return type(
        cls.__name__, (InputError, cls), {"__reduce__": lambda self: (InputError, self.args)}
    )


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    """Re-raise a DuckDB error as one that is both its original class and an `InputError`."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # How DuckDB reports Ctrl-C.
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        if isinstance(error, InputError):
            raise
        cls: type = type(error)
        raise _with_input_error(cls)(_explained(error)) from None
