"""Assembles the macro `metrics_by` from its SQL files and those of the installed tasks.

The macro reads only the private views `_runs`, `_results`, `_matches`, `_totals` and `_inputs`.
"""

from __future__ import annotations

import warnings
from collections.abc import Container
from pathlib import Path
from string import Template

import duckdb

from truthset._core.sql.engine import first_line
from truthset._core.sql.quoting import quote_text
from truthset._core.tasks import NO_TASK, Task, built_in_tasks, find_task, installed_tasks
from truthset_schemas.classes import class_name
from truthset_schemas.errors import TruthsetError, TruthsetWarning, UsageError

_NO_ROWS = "SELECT slice_id, NULL AS label, NULL AS name, NULL AS value FROM slices"


def definitions(task_names: Container[str | None] | None = None) -> list[str]:
    """Return the statements that create the macros.

    With `task_names`, which are values of `Aggregation.base`, they cover only those tasks, and are
    quicker to plan. Another package's task that cannot be loaded is left out, with a warning.
    """
    queries, evaluators = [_over_slices("false", _NO_ROWS)], []
    for name in (*(task.name for task in built_in_tasks()), *installed_tasks()):
        try:
            task = find_task(name) if task_names is None or name in task_names else None
            if task and task.metrics_sql:
                evaluators.append(quote_text(class_name(task.evaluator)))
                queries.append(_query_of(task, task.metrics_sql))
        except TruthsetError as error:
            message = f"metrics_by leaves out the task {name!r}, because {error}"
            warnings.warn(message, TruthsetWarning, stacklevel=2)
    measures = (
        _over_slices(
            f"list_contains(measured_over, '{rows}')", _filled(f"measures_over_{rows}.sql")
        )
        for rows in ("samples", "matches")
    )
    body = _filled(
        "metrics_by.sql",
        no_task=quote_text(NO_TASK),
        evaluators=", ".join(evaluators),
        tasks="\nUNION ALL\n".join(queries),
        measures="\nUNION ALL\n".join(measures),
    )
    # A file keeps a macro as a syntax tree, which DuckDB 1.5 cannot always run if 2.0 parsed it.
    # So the body stays text. No part of it can then shadow the caller's table, either.
    return [
        "CREATE MACRO metrics_by(groups) AS TABLE "
        f"WITH _groups AS (FROM query_table(groups)) FROM query({quote_text(body)})"
    ]


def reads_inputs(task_name: str | None) -> bool:
    """Whether a task's query may read the table `inputs`."""
    try:
        task = find_task(task_name) if task_name not in (None, NO_TASK) else None
        return bool(
            task and task.metrics_sql and b"inputs" in task.metrics_sql.read_bytes().lower()
        )
    except (TruthsetError, OSError):
        return False  # `definitions` leaves it out.


def _query_of(task: Task, file: Path) -> str:
    try:
        query = file.read_text("utf-8-sig").strip().removesuffix(";")
        query = _over_slices(f"task = {quote_text(task.name)} AND NOT is_replaced", query)
        duckdb.extract_statements(query)
    except (OSError, ValueError, duckdb.Error) as error:
        raise UsageError(f"{file} must hold one query: {first_line(error)}") from None
    return query


def _over_slices(condition: str, query: str) -> str:
    """Give a query its tables, which hold the slices that meet the condition."""
    return _filled("slice_tables.sql", condition=condition, query=query)


def _filled(file: str, **parts: str) -> str:
    return Template(Path(__file__).with_name(file).read_text("utf-8")).substitute(parts)
