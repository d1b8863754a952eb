"""The SQL views and their columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from truthset._core.sql.engine import register
from truthset._core.sql.projection import NULL, SqlType, merged, projected, type_of
from truthset._core.sql.quoting import quote_name, quote_text
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.tables import as_table

_MATCH_COLUMNS: dict[str, str | None] = {
    "evaluation_id": "VARCHAR",
    "sample_id": "VARCHAR",
    "source_index": "BIGINT",
    "target_index": "BIGINT",
    "source_label": "VARCHAR",
    "target_label": "VARCHAR",
    "confidence": "DOUBLE",
    "affinity": "DOUBLE",
}
_CASE_COLUMNS: dict[str, str | None] = {"evaluation_id": "VARCHAR", "test_case": "VARCHAR"}
# Each column's type, or None where users' own fields decide it.
VIEWS: dict[str, dict[str, str | None]] = {
    "evaluations": {
        "evaluation_id": "VARCHAR",
        "model": "VARCHAR",
        "tests": "VARCHAR",
        "task": "VARCHAR",
        "configuration": "JSON",
        "score": "DOUBLE",
        "created_at": "TIMESTAMP",
        "sample_count": "BIGINT",
        "model_version": "VARCHAR",
        "tests_version": "BIGINT",
        "case_versions": 'STRUCT("name" VARCHAR, "version" BIGINT)[]',
        "evaluator_name": "VARCHAR",
        "failed_count": "BIGINT",
    },
    "metrics": {
        **_CASE_COLUMNS,
        "label": "VARCHAR",
        "name": "VARCHAR",
        "value": "DOUBLE",
        "text": "VARCHAR",
    },
    "samples": {
        "evaluation_id": "VARCHAR",
        "sample_id": "VARCHAR",
        "sample": None,
        "ground_truth": None,
        "inference": None,
        "score": "DOUBLE",
        "metrics": None,
        "test_cases": "VARCHAR[]",
    },
    "matches": {
        **_MATCH_COLUMNS,
        "score": "DOUBLE",
        "status": "VARCHAR",
        "metrics": None,
        "source_field": "VARCHAR",
        "target_field": "VARCHAR",
    },
    "plots": {
        **_CASE_COLUMNS,
        "kind": "VARCHAR",
        "title": "VARCHAR",
        "x_label": "VARCHAR",
        "y_label": "VARCHAR",
        "labels": "VARCHAR[]",
        "series": 'STRUCT("label" VARCHAR, x DOUBLE[], y DOUBLE[])[]',
        "plot": "JSON",
    },
    "failures": {
        "evaluation_id": "VARCHAR",
        "sample_id": "VARCHAR",
        "sample": None,
        "test_cases": "VARCHAR[]",
        "stage": "VARCHAR",
        "error": "VARCHAR",
    },
    "errors": {**_MATCH_COLUMNS, "type": "VARCHAR"},
    "error_gains": {**_CASE_COLUMNS, "type": "VARCHAR", "count": "BIGINT", "gain": "DOUBLE"},
    "confusion": {
        **_CASE_COLUMNS,
        "source_label": "VARCHAR",
        "target_label": "VARCHAR",
        "count": "BIGINT",
    },
    "calibration": {
        **_CASE_COLUMNS,
        "low": "DOUBLE",
        "high": "DOUBLE",
        "count": "BIGINT",
        "confidence": "DOUBLE",
        "observed": "DOUBLE",
    },
    "label_errors": {**_MATCH_COLUMNS, "type": "VARCHAR", "score": "DOUBLE", "rank": "BIGINT"},
}
# These are not stored. Their rows are computed when a query names them.
DERIVED = frozenset(("errors", "error_gains", "confusion", "calibration", "label_errors"))
_ABSENT = Layout("none")


@dataclass(frozen=True)
class Source:
    """Rows for a view: SQL that can follow FROM, and the layout of a row."""

    relation: str
    layout: Layout


def registered(connection: duckdb.DuckDBPyConnection, view: str, *tables: Column) -> list[Source]:
    """Register in-memory tables with the same layout, and return the sources for a view."""
    if not tables:
        return []
    register(connection, f"_{view}_table", pa.concat_tables(list(map(as_table, tables))))
    return [Source(f"_{view}_table", tables[0].layout)]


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
        for name, fixed in VIEWS[view].items()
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
    selects = []
    for source in sources or [Source("(SELECT 1 LIMIT 0)", Layout("record"))]:
        columns = []
        for name, fixed in VIEWS[view].items():
            layout = source.layout.part(name) or _ABSENT
            if fixed is None:
                value = projected(quote_name(name), layout, types.get(name, NULL))
            else:
                value = f"CAST({'NULL' if layout == _ABSENT else quote_name(name)} AS {fixed})"
            columns.append(f"{value} AS {quote_name(name)}")
        selects.append(f"SELECT {', '.join(columns)} FROM {source.relation}")
    connection.execute(f"CREATE VIEW {view} AS {_union(selects)}")


def declare(connection: duckdb.DuckDBPyConnection, view: str, types: Mapping[str, SqlType]) -> None:
    """Define a view that can be listed and described, but raises an error if it is read."""
    message = quote_text(f"the view {view} has rows only in a query that spells out its name")
    refusal = Source(f"range(1) WHERE error({message})", Layout("record"))
    create(connection, view, [refusal], types)


def _union(selects: list[str]) -> str:
    """Build a balanced tree of unions, since DuckDB limits the depth of a query."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL ({_union(selects[half:])})"
