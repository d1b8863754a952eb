"""Runs SQL on one evaluation or slice, from its columns."""

from __future__ import annotations

import re
from typing import Any

import duckdb
import numpy as np

from truthset._core.results import tables
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.run_data import Summary
from truthset._core.results.view_tables import EvaluationLike, view_table
from truthset._core.sql import views
from truthset._core.sql.database import complete
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.running import guarded, run_query
from truthset._core.sql.schema import DERIVED
from truthset._core.sql.scope import Scope
from truthset_schemas.cases import TestCase, content_of, stamp_of
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.lazy import provided


def query_evaluation(
    evaluation: EvaluationLike, query: str, params: object
) -> duckdb.DuckDBPyRelation:
    """Run a query, building only the views that it names."""
    scope, connection = Scope.of(query, params), connect()
    # A view's rows decide the types of users' fields, which a query may look up.
    needed = {*scope.filters, *(() if scope.is_complete else ("samples", "matches"))}
    rows: dict[str, list[Column]] = {}
    if needed & DERIVED:
        derived = provided("derived_views")()
        derived.add(evaluation, needed & DERIVED)
        derived.warn_if_empty()
        rows = {view: derived.tables[view] for view in needed & DERIVED}
    deferred = None
    for view in needed - DERIVED:
        try:
            rows[view] = _tables(evaluation, view)
        except (MissingEvaluatorError, UserCodeError) as error:
            # The query may mean the column `metrics`, and not the view.
            deferred = error

    with translated_errors():
        for view, parts in rows.items():
            has_inference = scope.names_inference or view != "samples"
            sources = views.registered(connection, view, *parts, has_inference=has_inference)
            views.create(connection, view, sources)
        tasks = {evaluation._run.info.aggregation.base}
        complete(connection, scope, rows, tasks, absent=needed - rows.keys())
        try:
            return guarded(run_query(connection, query, params))
        except duckdb.CatalogException as error:
            if deferred and re.search(r"\bname (metrics|plots)\b", str(error), re.IGNORECASE):
                raise deferred from None
            raise


def _tables(evaluation: EvaluationLike, view: str) -> list[Column]:
    run, rows = evaluation._run, evaluation._rows
    match view:
        case "matches":
            return [tables.match_view_table(run.info, run.scored, rows)]
        case "true_objects" | "predicted_objects" | "_inputs":
            return [view_table(evaluation, "samples")]
        case "test_cases":
            return [tables.version_table([record for record, _ in _cases(evaluation)])]
        case "test_samples":
            return [_case_samples(evaluation, *pair) for pair in _cases(evaluation)]
        case "_runs":
            cases = [
                {"name": case.name, "labels": case.labels and list(case.labels.items())}
                for case in run.scored.cases
            ]
            manifest = {"run": run.info.to_json(), "cases": cases}
            return [tables.manifest_table({run.info.id: manifest})]
        case "_results":
            counts = build.numbers(np.diff(run.scored.results.match_offsets))
            table = tables.result_table(run.info.id, run.scored, match_count=counts)
            return [_numbered(table if rows is None else table.take(rows))]
        case "_matches":
            return [_numbered(view_table(evaluation, "matches"))]
        case "_totals":
            summary = Summary(*(_if_computable(evaluation, name) for name in ("metrics", "labels")))
            return [tables.metric_table(run.info.id, {None: summary})]
    return [view_table(evaluation, view)]


def _numbered(table: Column) -> Column:
    return tables.with_fields(table, position=build.numbers(np.arange(len(table))))


def _if_computable(evaluation: EvaluationLike, name: str) -> dict[str, Any]:
    try:
        return dict(getattr(evaluation, name))
    except (MissingEvaluatorError, UserCodeError):
        return {}


def _cases(evaluation: EvaluationLike) -> list[tuple[dict[str, Any], TestCase[Any, Any]]]:
    """Return each test case, after its record as a store's catalog would have it."""
    run = evaluation._run
    return [
        (
            {"name": case.name, "description": case.description, "size": len(case)}
            | {"version": info.version, "workflow": (stamp := stamp_of(case)) and stamp.workflow},
            case,
        )
        for case, info in zip(run.scored.cases, run.info.cases, strict=True)
        if case.name in evaluation.cases
    ]


def _case_samples(
    evaluation: EvaluationLike, record: dict[str, Any], case: TestCase[Any, Any]
) -> Column:
    content = content_of(case)
    table = tables.with_fields(
        tables.version_table([record]).take(np.zeros(len(case), np.int64)),
        sample_id=build.texts(content.sample_ids),
        sample=content.samples,
        ground_truth=content.ground_truths,
    )
    if evaluation._picked is None:
        return table
    ids = evaluation._run.scored.results.batch.sample_ids
    kept = {ids[row] for row in evaluation._picked.tolist()}
    return table.take(np.flatnonzero([sample_id in kept for sample_id in content.sample_ids]))
