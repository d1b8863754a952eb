"""SQL over one evaluation or slice, from its tables in memory."""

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
    wanted = {*scope.limits, *(() if scope.is_complete else ("samples", "matches"))}
    found: dict[str, list[Column]] = {}
    if wanted & DERIVED:
        derived = provided("derived_views")()
        derived.add(evaluation, wanted & DERIVED)
        derived.warn_if_empty()
        found = {view: derived.tables[view] for view in wanted & DERIVED}
    missing = None
    for view in wanted - DERIVED:
        try:
            found[view] = [table_of(view)]
        except (MissingEvaluatorError, UserCodeError) as error:
            # The query may mean the column `metrics`, and not the view.
            missing = error

    with translated_errors():
        for view, some in found.items():
            sources = [views.registered(connection, view, *some)] if some else []
            views.create(connection, view, sources)
        for view in () if scope.is_complete else VIEWS.keys() - wanted:
            views.declare(connection, view, {})
        try:
            return connection.sql(query, params=params)
        except duckdb.CatalogException as error:
            if missing and re.search(r"\bname (metrics|plots)\b", str(error), re.IGNORECASE):
                raise missing from None
            raise
