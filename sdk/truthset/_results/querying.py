"""SQL over one evaluation or slice, from its tables in memory."""

from __future__ import annotations

import re

import duckdb

from truthset._results import tables
from truthset._results.evaluation import Evaluation, MissingEvaluatorError, run_of
from truthset._sql import views
from truthset._sql.engine import connect, translated_errors
from truthset_schemas.errors import UserCodeError


def query_evaluation(evaluation: Evaluation, query: str, params: object) -> duckdb.DuckDBPyRelation:
    """Run a query on the views."""
    run, rows = run_of(evaluation)
    samples = tables.sample_table(run)
    sources = {"samples": samples if rows is None else samples.take(rows)}
    sources["matches"] = tables.match_table(run, rows)
    score, missing = None, None
    try:
        sources["metrics"] = tables.metric_table(evaluation)
        score = evaluation.score
        if isinstance(query, str) and "plots" in query.lower():  # They take a while to make.
            sources["plots"] = tables.plot_table(evaluation)
    except (MissingEvaluatorError, UserCodeError) as error:  # The other views need neither.
        missing = error
    sources["evaluations"] = views.evaluation_table([(run.info, score, len(evaluation))])

    connection = connect()
    with translated_errors():
        for view, table in sources.items():
            views.create(connection, view, [views.registered(connection, view, table)])
        try:
            return connection.sql(query, params=params)
        except duckdb.CatalogException as error:
            if missing and re.search(r"\bname (metrics|plots)\b", str(error), re.IGNORECASE):
                raise missing from None
            raise
