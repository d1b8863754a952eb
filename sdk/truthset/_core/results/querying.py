"""SQL over one evaluation or slice, from its tables in memory."""

from __future__ import annotations

import re
from collections.abc import Callable

import duckdb

from truthset._core.results import tables
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql import views
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.scope import Scope
from truthset._core.sql.views import DERIVED, VIEWS
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.lazy import provided

_NO_SUMMARY = MissingEvaluatorError, UserCodeError


def query_evaluation(evaluation: Evaluation, query: str, params: object) -> duckdb.DuckDBPyRelation:
    """Run a query on the views. Only those that it names are worked out."""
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
            found[view] = [_TABLES[view](evaluation)]
        except _NO_SUMMARY as error:  # `metrics` may have been a column's name, and not a view's.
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


def _evaluation_table(evaluation: Evaluation) -> Column:
    try:
        score = evaluation.score
    except _NO_SUMMARY:
        score = None
    return views.evaluation_table([(run_of(evaluation)[0].info, score, len(evaluation))])


def _sample_table(evaluation: Evaluation) -> Column:
    run, rows = run_of(evaluation)
    samples = tables.sample_table(run)
    return samples if rows is None else samples.take(rows)


_TABLES: dict[str, Callable[[Evaluation], Column]] = {
    "evaluations": _evaluation_table,
    "metrics": tables.metric_table,
    "samples": _sample_table,
    "matches": lambda evaluation: tables.match_table(*run_of(evaluation)),
    "plots": tables.plot_table,
    "failures": tables.failure_table,
}
