"""Runs SQL on one evaluation or slice, from its tables in memory."""

from __future__ import annotations

import re
from collections.abc import Callable

import duckdb

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.sql import views
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.scope import Scope
from truthset._core.sql.views import DERIVED, VIEWS
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.lazy import provided


def query_evaluation(
    evaluation: object, table_of: Callable[[str], Column], query: str, params: object
) -> duckdb.DuckDBPyRelation:
    """Run a query, building only the views that it names. `table_of` gives a stored view's rows."""
    scope, connection = Scope.of(query, params), connect()
    # A view's rows decide the types of users' fields, which a query may look up.
    needed = {*scope.filters, *(() if scope.is_complete else ("samples", "matches"))}
    tables: dict[str, list[Column]] = {}
    if needed & DERIVED:
        derived = provided("derived_views")()
        derived.add(evaluation, needed & DERIVED)
        derived.warn_if_empty()
        tables = {view: derived.tables[view] for view in needed & DERIVED}
    deferred = None
    for view in needed - DERIVED:
        try:
            tables[view] = [table_of(view)]
        except (MissingEvaluatorError, UserCodeError) as error:
            # The query may mean the column `metrics`, and not the view.
            deferred = error

    with translated_errors():
        for view, parts in tables.items():
            views.create(connection, view, views.registered(connection, view, *parts))
        for view in () if scope.is_complete else VIEWS.keys() - needed:
            views.declare(connection, view, {})
        try:
            return connection.sql(query, params=params)
        except duckdb.CatalogException as error:
            if deferred and re.search(r"\bname (metrics|plots)\b", str(error), re.IGNORECASE):
                raise deferred from None
            raise
