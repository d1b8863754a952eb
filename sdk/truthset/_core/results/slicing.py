"""Filters and groups samples by SQL expressions."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import duckdb
import numpy as np

from truthset._core.sql import views
from truthset._core.sql.engine import connect, first_line, register, with_session_settings
from truthset._core.sql.projection import presented
from truthset._core.sql.quoting import identifier, quote_name
from truthset._core.sql.wide_integers import marked_layout
from truthset_native import Ints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.parts import pieces
from truthset_schemas.columns.tables import as_table
from truthset_schemas.errors import InputError, listed, memory_errors, shown
from truthset_schemas.frozen import freeze

_RESERVED = ("ground_truth", "inference", "metrics")
_OTHERS = ("sample", "sample_id", "score", "test_cases", "added_metadata")
_ACROSS_ROWS = re.compile(r"\b(over|select|from)\b", re.IGNORECASE)
# A quoted name or a bare one. Text in single quotes matches with both groups empty.
_WORD = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|(\w+)""")


class Slicer:
    """Evaluates expressions on a table of samples, in a database with no file access.

    The table has the columns of the `samples` view, or those of them that a test case has.
    """

    def __init__(self, samples: Column, matches: Callable[[], Column] | None = None) -> None:
        self._count = len(samples)
        self._matches = matches
        row = samples.fields()
        sample = row["sample"].fields()
        metadata = _metadata(row["sample"])
        predicted = _metadata(row["inference"]) if "inference" in row else {}
        added = row["added_metadata"].fields() if "added_metadata" in row else {}
        self._bare_names = list(dict.fromkeys([*sample, *metadata, *predicted, *added]))
        self._sample_fields: list[tuple[tuple[str, ...], Column]] = [
            (("sample", name), column) for name, column in sample.items() if name != "metadata"
        ]
        self._sample_fields += [
            (("sample", "metadata", name), column) for name, column in metadata.items()
        ]
        self._sample_fields += [(("added_metadata", name), item) for name, item in added.items()]
        self._columns: dict[str, Column] = {}
        for source, names in (
            (row, _RESERVED),
            (sample, sample),
            (metadata, metadata),
            (row, _OTHERS),
            (predicted, predicted),
            (added, added),
        ):
            for name in filter(source.__contains__, names):
                self._columns.setdefault(name, source[name])

    def has(self, name: str) -> bool:
        """Whether a bare name is taken."""
        return name.lower() in map(str.lower, self._columns)

    def where(self, predicate: str, rows: Ints | None) -> Ints:
        """Return the rows for which the predicate is true."""
        numbers, (values,), (kind,) = self._evaluate("where", [predicate], rows)
        if kind not in ("BOOLEAN", '"NULL"') and any(value is not None for value in values):
            raise InputError(
                f"where({shown(predicate)}) gives {kind}, not true or false: "
                "write a comparison, such as weather = 'rain'"
            )
        # With `unnest`, a sample can come more than once.
        return np.unique(numbers[np.array([value is True for value in values], np.bool_)])

    def by(self, fields: Sequence[str], rows: Ints | None) -> list[tuple[tuple[Any, ...], Ints]]:
        """Return the rows that have each combination of values, sorted by those values."""
        expressions = [self.expression("by", field, quote_name) for field in fields]
        numbers, columns, _ = self._evaluate("by", expressions, rows)
        groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for number, *values in zip(numbers.tolist(), *columns, strict=True):
            for key in itertools.product(*map(_keys_of, values)):
                groups[key].append(number)
        return [(key, np.unique(groups[key])) for key in sorted(groups, key=_sort_key)]

    def expression(self, method: str, field: str, quote: Callable[[str], str]) -> str:
        """Return the SQL for a field's name or an expression. `quote` writes a name."""
        if not isinstance(field, str):
            return field  # `_evaluate` refuses it.
        # SQL would take a name such as `user` for one of its functions.
        if field.isidentifier() and not self.has(field):
            raise InputError(
                f"{method}({field!r}): {self._unknown_field_message(quote_name(field))}"
            )
        return quote(field) if field in self._columns else field

    def given(self) -> list[tuple[str, Column]]:
        """Return the SQL and the column of each field that does not depend on the model."""
        paths = [
            (path[-1:] if self._columns.get(path[-1]) is column else path, column)
            for path, column in self._sample_fields
        ]
        paths += [((name,), self._columns[name]) for name in ("ground_truth", "test_cases")]
        return [(".".join(map(identifier, path)), column) for path, column in paths if path[-1]]

    def values(self, expressions: Sequence[str], rows: Ints | None) -> list[tuple[list[Any], str]]:
        """Return each expression's value in each row, and its SQL type."""
        numbers, columns, types = self._evaluate("fields", expressions, rows)
        if not np.array_equal(numbers, np.arange(self._count) if rows is None else rows):
            raise InputError(
                f"{listed(expressions)} must give each sample one value, which may be a list"
            )
        return list(zip(columns, types, strict=True))

    @memory_errors("slicing")
    def _evaluate(
        self, method: str, expressions: Sequence[str], rows: Ints | None
    ) -> tuple[Ints, list[list[Any]], list[str]]:
        """Return the row numbers, each expression's values, and the expressions' SQL types."""
        call = f"{method}({', '.join(map(shown, expressions))})"
        if not all(isinstance(sql, str) and sql.strip() for sql in expressions):
            raise InputError(f"{call}: it takes SQL as text, such as \"weather = 'rain'\"")
        text = " ".join(expressions)
        outputs = ", ".join(f"(\n{sql}\n)" for sql in expressions)
        fetched: list[tuple[Any, ...]] = []
        try:
            for sql in expressions:
                duckdb.SQLExpression(sql)  # Refuses anything but a single expression.
            named = self._names_in(text)
            with self._connect(text) as connection:
                for table in self._tables(named, text, rows):
                    source = _source(connection, table, named)
                    relation = connection.sql(f'SELECT "#row", {outputs} FROM {source} ORDER BY 1')
                    fetched += relation.fetchall()
                    types = list(map(str, relation.types[1:]))
        except duckdb.Error as error:
            raise InputError(f"{call}: {self._explain(error)}") from None
        columns = [[row[index] for row in fetched] for index in range(len(expressions) + 1)]
        return np.array(columns[0], np.int64), columns[1:], types

    def _connect(self, text: str) -> duckdb.DuckDBPyConnection:
        """Return a connection for one call. Only the view `matches` needs a database of its own."""
        if not (self._matches and re.search(r"\bmatches\b", text.lower())):
            return with_session_settings(_shared_database(os.getpid()).cursor())
        connection = connect(sealed=True)
        sources = views.registered(connection, "matches", self._matches())
        views.create(connection, "matches", sources)
        return connection

    def _tables(self, named: list[str], text: str, rows: Ints | None) -> Iterable[Column]:
        """Return the rows with the fields that the text may read, in parts if it can."""
        fields = {
            f"c{index}": _used_part(self._columns[name], name, text)
            for index, name in enumerate(named)
        }
        table = build.records(fields | {"row": build.numbers(np.arange(self._count))}, self._count)
        table = table if rows is None else table.take(rows)
        return [table] if _ACROSS_ROWS.search(text) else pieces(table)

    def _names_in(self, text: str) -> list[str]:
        """Return the fields that the text may name. SQL ignores case, so each has one spelling."""
        spellings: dict[str, list[str]] = {}
        for name in self._columns:
            if name and name.lower().replace('"', '""') in text.lower():
                spellings.setdefault(name.lower(), []).append(name)
        words = {word or quoted.replace('""', '"') for quoted, word in _WORD.findall(text)}
        chosen = []
        for folded, names in spellings.items():
            used = {word for word in words if word.lower() == folded}
            if len(names) > 1 and (len(used) > 1 or used.difference(names)):
                raise InputError(
                    f"the samples' fields {listed(names)} differ only in case, which SQL ignores: "
                    "spell one exactly, and use the other in a separate call"
                )
            chosen.append(next((name for name in names if name in used), names[0]))
        return chosen

    def _unknown_field_message(self, name: str) -> str:
        names = ", ".join(self._bare_names[:40]) or "none"
        return (
            f"the samples have no field {name}. They have: {names}. ground_truth.x, inference.x "
            "and metrics.x are also available, and text goes in 'single quotes'"
        )

    def _explain(self, error: duckdb.Error) -> str:
        message = first_line(error)
        unknown = re.search(r'Referenced (?:column|table) ("[^"]*")', message)
        if unknown:
            return self._unknown_field_message(unknown[1])
        if isinstance(error, duckdb.ParserException):
            return f'{message}. A field named as a SQL word, such as group, goes in "double quotes"'
        return message


@functools.cache
def _shared_database(process: int) -> duckdb.DuckDBPyConnection:
    """One for all evaluations, since each database starts threads. A fork needs its own."""
    return connect(sealed=True)


def _source(connection: duckdb.DuckDBPyConnection, table: Column, names: list[str]) -> str:
    """Return a subquery that gives a table's columns these names."""
    register(connection, "_rows", as_table(table))
    columns = [
        f"{presented(key, marked_layout(column))} AS {quote_name(name)}"
        for (key, column), name in zip(table.fields().items(), names, strict=False)
    ]
    columns.append('"row" AS "#row"')
    return f"(SELECT {', '.join(columns)} FROM _rows) AS samples"


def _used_part(column: Column, name: str, text: str) -> Column:
    """Return only some fields of an object, if the text mentions it only as in `inference.x`."""
    if name not in _RESERVED or not (fields := column.fields()):
        return column
    used = re.findall(rf"(?i)\b{name}\b(?:\.(\w+)\b(?!\s*\())?", text)
    is_unambiguous = len(set(map(str.lower, fields))) == len(fields)
    if not (used and is_unambiguous and fields.keys() >= set(used)):
        return column
    return build.records({field: fields[field] for field in used}, len(column))


def _metadata(owner: Column) -> dict[str, Column]:
    """A column for each key of the objects' `metadata`."""
    metadata = owner.fields().get("metadata")
    if metadata is None:
        return {}
    if metadata.layout.kind != "map":
        return metadata.fields()
    dicts = [item or {} for item in metadata]
    keys = dict.fromkeys(key for item in dicts for key in item if isinstance(key, str))
    return {key: Column.of(_KeyLookup(dicts, key)) for key in keys}


class _KeyLookup(Sequence[Any]):
    """One key's value in each dict, looked up lazily because a map may have very many keys."""

    def __init__(self, dicts: list[dict[str, Any]], key: str) -> None:
        self._dicts, self._key = dicts, key

    def __len__(self) -> int:
        return len(self._dicts)

    def __getitem__(self, row: Any) -> Any:
        return self._dicts[row].get(self._key)


def _keys_of(value: Any) -> Sequence[Any]:
    items = value if isinstance(value, list) else [value]
    return [freeze(item) if item == item else None for item in items] or [None]  # NaN is undefined.


def _sort_key(key: tuple[Any, ...]) -> list[tuple[bool, Any]]:
    return [(item is None, repr(item) if isinstance(item, list | dict) else item) for item in key]
