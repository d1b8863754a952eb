"""Defines the SQL views, over tables in memory or in files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from truthset._core.sql import objects
from truthset._core.sql.engine import register
from truthset._core.sql.outcomes import INPUTS, LABEL_CONFIDENCE, OUTCOMES
from truthset._core.sql.projection import NULL, SqlType, merged, presented, projected, type_of
from truthset._core.sql.quoting import quote_name, quote_text
from truthset._core.sql.schema import COLUMNS
from truthset._core.sql.wide_integers import marked_layout
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy, Records
from truthset_schemas.columns.parts import pieces
from truthset_schemas.columns.tables import as_table

_ABSENT = Layout("none")
# Stands for the column in a query whose syntax says that it is not read.
UNREAD = "error('this query reads `inference` without naming it: add the name anywhere in it')"
# Orders the rows of a table in a store, whose files are `NAME`, `NAME-1`, `NAME-2` and so on.
POSITION = (
    "(coalesce(TRY_CAST(split_part(parse_filename(filename, true), '-', 2) AS BIGINT), 0) << 32)"
    " + file_row_number"
)


@dataclass(frozen=True)
class Source:
    """Rows for a view: SQL that can follow FROM, and the layout of a row.

    `computed` has the SQL of columns that the rows themselves lack.
    """

    relation: str
    layout: Layout
    computed: Mapping[str, str] = field(default_factory=dict)


_EMPTY = Source("(SELECT 1 LIMIT 0)", Layout("record"))


def registered(
    connection: duckdb.DuckDBPyConnection, view: str, *tables: Column, has_inference: bool = True
) -> list[Source]:
    """Register tables that are in no file of their own, and return the sources for a view.

    Of a table that is not in memory, only the fields that the view has are read. Unless it
    `has_inference`, the query must not read that column.
    """
    groups: dict[Layout, list[Column]] = {}
    names = {*stored_columns(view), *objects.SIDES.get(view, ())}
    names -= set() if has_inference else {"inference"}
    for table in tables:
        if isinstance(table, Lazy):
            fields = {name: field for name, field in table.fields().items() if name in names}
            table = Records(fields, len(table))
        groups.setdefault(marked_layout(table), []).append(table)
    sources = []
    for number, (layout, group) in enumerate(groups.items()):
        computed = {} if layout.part("inference") else {"inference": UNREAD}
        sources.append(Source(f"_table_{view}_{number}", layout, computed))
        register(connection, sources[-1].relation, _Pieces(group))
    return sources


class _Pieces:
    """Tables of one layout, as an Arrow stream that has only a piece of them in memory at once."""

    def __init__(self, tables: Sequence[Column]) -> None:
        self._tables = tables
        self._first = as_table(next(pieces(tables[0])))

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        stream = self._first
        if len(self._first) < sum(map(len, self._tables)):
            stream = pa.RecordBatchReader.from_batches(self._first.schema, self._batches())
        return stream.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        schema = self._first.schema
        for piece in (as_table(piece) for table in self._tables for piece in pieces(table)):
            yield from (piece if piece.schema == schema else piece.cast(schema)).to_batches()


def column_types(
    view: str, layouts: Sequence[Layout], chosen: Sequence[Layout] = ()
) -> dict[str, SqlType]:
    """Return the types of the columns that hold users' fields, given the layouts of the rows.

    Fields of the `chosen` layouts keep their types. In other conflicts, the earlier layout wins.
    """

    def types_in(group: Sequence[Layout], column: str) -> list[SqlType]:
        return [type_of(layout.part(column) or _ABSENT) for layout in group]

    return {
        name: merged([merged(types_in(chosen, name)).fixed(), *types_in(layouts, name)])
        for name, fixed in COLUMNS[view].items()
        if fixed is None
    }


def create(
    connection: duckdb.DuckDBPyConnection,
    view: str,
    sources: Sequence[Source],
    types: Mapping[str, SqlType] | None = None,
) -> None:
    """Define a view as the union of the sources. By default, they determine its types."""
    if types is None:
        types = column_types(view, [source.layout for source in sources])
    if view in objects.SIDES:
        found = (
            part for one in sources for part in objects.found_in(view, one.relation, one.layout)
        )
        parts = [f"FROM {part}" for part in found]
        query = (
            select_objects(view, f"({_union(parts)})") if parts else _from_source(view, _EMPTY, {})
        )
    else:
        query = _union([_from_source(view, source, types) for source in sources or [_EMPTY]])
        query = select_matches(f"({query})") if view == "matches" else query
    connection.execute(f"CREATE VIEW {view} AS {query}")


def declare(connection: duckdb.DuckDBPyConnection, view: str, types: Mapping[str, SqlType]) -> None:
    """Define a view that can be listed and described, but raises an error if it is read."""
    message = quote_text(f"the view {view} has rows only in a query that spells out its name")
    refusal = Source(f"range(1) WHERE error({message})", Layout("record"))
    query = _from_source(view, refusal, types, COLUMNS[view])
    connection.execute(f"CREATE VIEW {view} AS {query}")


def select_matches(relation: str) -> str:
    """Return the query of `matches`, given rows with the columns of `stored_columns`."""
    return select({name: OUTCOMES.get(name, name) for name in COLUMNS["matches"]}, relation)


def select_objects(view: str, found: str) -> str:
    """Return the query of a view of objects, given the rows that `objects.measured` takes."""
    return select({name: name for name in COLUMNS[view]}, objects.measured(view, found))


def stored_columns(view: str) -> dict[str, str | None]:
    """Return the columns that a view reads from its sources."""
    if view != "matches":
        return COLUMNS[view]
    stored = {name: kind for name, kind in COLUMNS[view].items() if name not in OUTCOMES}
    return stored | INPUTS


def _from_source(
    view: str,
    source: Source,
    types: Mapping[str, SqlType],
    columns: Mapping[str, str | None] | None = None,
) -> str:
    values = {}
    for name, fixed in (columns or stored_columns(view)).items():
        layout, column = source.layout.part(name) or _ABSENT, quote_name(name)
        if name in source.computed:
            values[name] = f"CAST({source.computed[name]} AS {fixed or types.get(name, NULL)})"
        elif name == LABEL_CONFIDENCE:
            layout = (source.layout.part("metrics") or _ABSENT).part(name) or _ABSENT
            values[name] = f"metrics.{name}" if layout.kind == "float" else "NULL::DOUBLE"
        elif fixed is None:
            values[name] = projected(column, layout, types.get(name, NULL))
        elif layout == _ABSENT:
            values[name] = f"CAST(NULL AS {fixed})"
        elif fixed == "JSON" and layout.kind != "str":
            values[name] = f"to_json({presented(column, layout)})"
        else:  # Text for a nested type is JSON.
            is_json = layout.kind == "str" and "(" in fixed
            values[name] = f"CAST({column}{'::JSON' if is_json else ''} AS {fixed})"
    return select(values, source.relation)


def select(values: Mapping[str, str], relation: str) -> str:
    """Return a query, given the SQL of each column by its name."""
    columns = ", ".join(f"{value} AS {quote_name(name)}" for name, value in values.items())
    return f"SELECT {columns} FROM {relation}"


def _union(selects: list[str]) -> str:
    """Build a balanced tree of unions, since DuckDB limits the depth of a query."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL ({_union(selects[half:])})"
