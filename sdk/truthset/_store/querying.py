"""SQL over all the evaluations in a store."""

from __future__ import annotations

import glob
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import duckdb

from truthset._sql import views
from truthset._sql.engine import connect, literal, translated_errors
from truthset._store.records import StoredRun
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import TruthsetWarning, listed

Sources = dict[str, list[views.Source]]
_STRING = r"'(?:[^']|'')*'"


def open_views(
    runs: Sequence[StoredRun], chosen: Sequence[StoredRun] = ()
) -> duckdb.DuckDBPyConnection:
    """A database with the views. The chosen runs' fields keep their own types."""
    connection, leading = connect(), _sources(chosen)
    for view, sources in _sources(runs).items():
        views.create(connection, view, sources, leading[view])
    oldest_first = sorted(runs, key=lambda run: run.info.created_at)
    table = views.evaluation_table(
        [(run.info, run.score, run.info.sample_count) for run in oldest_first]
    )
    views.create(connection, "evaluations", [views.registered(connection, "evaluations", table)])
    return connection


def query_store(runs: Sequence[StoredRun], query: str, params: object) -> duckdb.DuckDBPyRelation:
    """Run a query.

    Two workflows may give one field name different types. The name then has the type that it has in
    the evaluations that the query picks, or else in the oldest for which the query runs.
    """
    with translated_errors():
        picked = _picked_by(runs, query, params)
        clashing = _clashes_in(picked or runs, query)
        if not clashing:
            return open_views(runs, picked).sql(query, params=params)
        warnings.warn(
            f"evaluations in this store give {listed(clashing)} different types, so it is NULL in "
            "some of them. Pick some with evaluation_id = '...' or model = '...', or add the type "
            f"to the name, as in {clashing[0]}__varchar",
            TruthsetWarning,
            stacklevel=3,
        )
        leads: dict[tuple[Layout, ...], StoredRun] = {}
        for run in picked or runs:
            leads.setdefault(tuple(_layouts(run)), run)
        failures = []
        for lead in leads.values():
            connection = open_views([lead, *(run for run in runs if run is not lead)])
            try:
                relation = connection.sql(query, params=params)
                if relation is None:  # A statement such as COPY has already run.
                    return relation
                relation.create("_result")  # A clash may show only once rows are read.
                return connection.table("_result")
            except (duckdb.BinderException, duckdb.ConversionException) as error:
                failures.append(error)
        raise failures[0]


def _clashes_in(runs: Sequence[StoredRun], query: str) -> list[str]:
    """The names in the query that have several types among these runs."""
    types = (views.column_types(view, sources) for view, sources in _sources(runs).items())
    names = {name for columns in types for one in columns.values() for name in one.clashes()}
    return sorted(
        name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query.lower())
    )


def _picked_by(runs: Sequence[StoredRun], query: str, params: object) -> list[StoredRun]:
    """The runs that the query plainly limits itself to, as with `model = 'v2'`, or else none."""
    bare = re.sub(_STRING, "''", query).lower()
    if re.search(r"\b(union|except|left|right|full|filter|case|not(?!\s+null))\b", bare):
        return []
    given = params.values() if isinstance(params, Mapping) else params
    parameters = {
        one for one in (given if isinstance(given, Iterable) else ()) if isinstance(one, str)
    }
    for column, fact in (
        ("evaluation_id", "id"),
        ("model", "model"),
        ("tests", "tests"),
        ("task", "task"),
    ):
        comparison = rf"\b{column}\s*(?:=|in\s*\()\s*((?:(?:{_STRING}|\?|\$\w+)[\s,]*)+)"
        values: set[str] = set()
        for found in re.findall(comparison, query, re.IGNORECASE):
            values |= {text[1:-1].replace("''", "'") for text in re.findall(_STRING, found)}
            values |= parameters if re.search(r"[?$]", re.sub(_STRING, "", found)) else set()
        if values and not re.search(r"\bor\b", _outside_brackets(bare, column)):
            return [run for run in runs if getattr(run.info, fact) in values]
    return []


def _outside_brackets(query: str, column: str) -> str:
    """The query without the bracketed parts that do not name the column."""
    innermost = rf"\((?:(?!\b{column}\b)[^()])*\)"
    while re.search(innermost, query):
        query = re.sub(innermost, " ", query)
    return query


def _layouts(run: StoredRun) -> list[Layout]:
    own = [run.entry.layout("samples"), run.entry.layout("matches")]
    return own + [case.layout("samples") for case in run.cases.values()]


def _sources(runs: Sequence[StoredRun]) -> Sources:
    """One source for each group of files that are laid out alike."""
    sources: Sources = {}
    for view in ("metrics", "matches", "plots"):
        groups: dict[Layout, list[Path]] = {}
        for run in (run for run in runs if run.entry.has(view)):
            groups.setdefault(run.entry.layout(view), []).append(run.entry.path(view))
        sources[view] = [views.Source(_scan(paths), layout) for layout, paths in groups.items()]

    joins: dict[tuple[Layout, Layout], tuple[list[Path], list[Path]]] = {}
    for run in runs:
        for case in run.cases.values():
            results, cases = joins.setdefault(
                (run.entry.layout("samples"), case.layout("samples")), ([], [])
            )
            results.append(run.entry.path("samples"))
            cases.append(case.path("samples"))
    sources["samples"] = [
        views.Source(
            f"(SELECT results.*, cases.sample, cases.ground_truth FROM {_scan(results)} AS results "
            f"JOIN {_scan(cases)} AS cases USING (case_id, case_row))",
            Layout("record", own.parts + case.parts, own.names + case.names),
        )
        for (own, case), (results, cases) in joins.items()
    ]
    return sources


def _scan(paths: Iterable[Path]) -> str:
    """DuckDB reads `*`, `?` and `[` in a path as a pattern, and `key=value` as a column."""
    files = ", ".join(literal(glob.escape(str(path))) for path in dict.fromkeys(paths))
    return f"read_parquet([{files}], hive_partitioning = false)"
