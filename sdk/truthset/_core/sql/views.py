"""Defines the SQL views, over tables in memory or in files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
from truthset_schemas.columns.tables import as_table

_ABSENT = Layout("none")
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


def registered(connection: duckdb.DuckDBPyConnection, view: str, *tables: Column) -> list[Source]:
    """Register in-memory tables, and return the sources for a view."""
    groups: dict[Layout, list[pa.Table]] = {}
    for table in tables:
        groups.setdefault(marked_layout(table), []).append(as_table(table))
    sources = [Source(f"_table_{view}_{number}", layout) for number, layout in enumerate(groups)]
    for source in sources:
        register(connection, source.relation, pa.concat_tables(groups[source.layout]))
    return sources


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
