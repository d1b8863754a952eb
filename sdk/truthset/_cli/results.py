"""The commands that read a store."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import truthset as ts
from truthset._cli.options import (
    ByOption,
    EvaluationArgument,
    EvaluatorOption,
    JsonOption,
    PlotsOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.output import as_text, print_json, print_table, rounded
from truthset._cli.plugins import named_evaluator
from truthset._cli.report import build_report, print_report
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset_schemas.errors import InputError, listed

if TYPE_CHECKING:
    from truthset import Store

T = TypeVar("T")
_HOW_TO_FILL = "Run `truthset demo` or `truthset evaluate`, or name another with --store"


def existing_store(path: Path | None) -> Store:
    """The store, which must be there."""
    store = ts.Store(path)
    if not store.path.is_dir():
        raise InputError(f"there is no store at {store.path}. {_HOW_TO_FILL}")
    return store


def _interruptibly(description: str, work: Callable[[], T]) -> T:
    """DuckDB does not always stop at Ctrl-C, so it works on a thread that is left behind."""
    try:
        with Activity(description):
            return ThreadPoolExecutor(1).submit(work).result()
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)


def list_evaluations(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the stored evaluations, oldest first."""
    opened = ts.Store(store)
    rows: list[dict[str, Any]] = [
        {
            "evaluation_id": one.id,
            "created_at": one.created_at,
            "model": one.model,
            "tests": one.tests,
            "task": one.task,
            "configuration": one.configuration.get("display_name") or one._run.info.name,
            "samples": len(one),
            "score": one.score,
            "failed": one._run.info.failed,
        }
        for one in opened.evaluations()
    ]
    if as_json:
        print_json(rows)
    elif rows:
        configured = any(row["configuration"] for row in rows)
        has_failures = any(row["failed"] for row in rows)
        for row in rows:
            if not has_failures:
                del row["failed"]
            row["configuration"] = row["configuration"] or ""
            if not configured:
                del row["configuration"]
            row.update(
                created_at=f"{row['created_at']:%Y-%m-%d %H:%M} UTC", score=rounded(row["score"])
            )
        cells = [list(map(str, row.values())) for row in rows]
        print_table(
            list(rows[0]), cells, [name in ("samples", "score", "failed") for name in rows[0]]
        )
    else:
        print(printable(f"The store {opened.path} is empty. {_HOW_TO_FILL}."), file=sys.stderr)


def show(
    reference: EvaluationArgument,
    where: WhereOption = None,
    by: ByOption = None,
    case: Annotated[
        str | None, typer.Option(metavar="NAME", help="Report one case of a suite.")
    ] = None,
    plots: PlotsOption = False,
    evaluator: EvaluatorOption = None,
    settings: SetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a stored evaluation's numbers, whole or in slices."""
    given = named_evaluator(evaluator, settings)
    evaluation = existing_store(store).evaluation(reference, evaluator=given)
    if case is not None:
        if case not in evaluation.cases:
            raise InputError(
                f"{evaluation.tests!r} has no test case {case!r}, but "
                f"{listed(evaluation.cases, 12)}"
            )
        evaluation = evaluation.cases[case]
    report = _interruptibly("slicing", lambda: build_report(evaluation, where, by, plots=plots))
    for warning in evaluation.warnings:
        warnings.warn(warning, ts.TruthsetWarning, stacklevel=1)
    print_report(report, evaluation, plots=plots, as_json=as_json)
    if (
        reference == evaluation.model
        and evaluation.configuration.get("display_name")
        and not as_json
    ):
        sys.stdout.flush()
        print("Each configuration has its own evaluation: see `truthset list`.", file=sys.stderr)


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="DuckDB SQL, or - to read it from stdin.")
    ],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Query views such as metrics, samples, matches and errors."""
    from truthset._core.sql.engine import translated_errors

    query = sys.stdin.read() if query == "-" else query
    if not query.strip():
        raise InputError('the query is empty: try "SELECT * FROM evaluations"')
    opened = existing_store(store)

    def fetch() -> tuple[list[str], list[tuple[Any, ...]]]:
        with translated_errors():
            relation = opened.sql(query)
            # A statement such as COPY has no result.
            return ([], []) if relation is None else (relation.columns, relation.fetchall())

    names, rows = _interruptibly("querying", fetch)
    if as_json:
        keys: list[str] = []
        for name in names:
            spellings = (f"{name}_{number}" for number in range(1, len(names) + 1))
            spare = (one for one in spellings if one not in names and one not in keys)
            keys.append(next(spare) if name in keys else name)
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    elif names == ["explain_key", "explain_value"]:
        print("\n".join(printable(line) for _, plan in rows for line in plan.splitlines()))
    elif names:
        numeric = [
            any(type(row[at]) in (int, float, Decimal) for row in rows) for at in range(len(names))
        ]
        print_table(names, [list(map(as_text, row)) for row in rows], numeric)


def delete(
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="EVALUATION...", help="Ids, the starts of some, or models for their latest."
        ),
    ],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove evaluations for good. Their test cases stay."""
    deleted = existing_store(store).delete(*references)
    if as_json:
        print_json({"deleted": deleted})
    else:
        print("\n".join(f"deleted {one}" for one in deleted))


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE.duckdb", help="The file to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the views to a file that plain DuckDB opens."""
    with Activity(f"writing {file}"):
        existing_store(store).export(file, overwrite=overwrite)
    if as_json:
        print_json({"path": str(file)})
    else:
        print(printable(f"wrote {file}"))
