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
from truthset._cli import options
from truthset._cli.output import print_json, print_table, rounded
from truthset._cli.report import build_report, print_report
from truthset._cli.stored import EMPTY_STORE_ADVICE, existing_store, open_evaluations, select
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset._tasks.options import SetOption
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    pass

T = TypeVar("T")


def _interruptibly(description: str, work: Callable[[], T]) -> T:
    """Run `work` on a thread and exit at Ctrl-C, which DuckDB does not always obey."""
    try:
        with Activity(description):
            return ThreadPoolExecutor(1).submit(work).result()
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)


def list_evaluations(
    store: options.StoreOption = None, as_json: options.JsonOption = False
) -> None:
    """List the stored evaluations, oldest first."""
    opened = ts.Store(store)
    rows: list[dict[str, Any]] = [
        {
            "evaluation_id": evaluation.id,
            "created_at": evaluation.created_at,
            "model": evaluation.model,
            "tests": evaluation.tests,
            "task": evaluation.task,
            "configuration": evaluation.configuration.get("display_name")
            or evaluation._run.info.name,
            "samples": len(evaluation),
            "score": evaluation.score,
            "failed": evaluation._run.info.failed,
        }
        for evaluation in opened.evaluations()
    ]
    if as_json:
        print_json(rows)
    elif rows:
        header = [
            name
            for name in rows[0]
            if name not in ("configuration", "failed") or any(row[name] for row in rows)
        ]
        for row in rows:
            row["created_at"] = f"{row['created_at']:%Y-%m-%d %H:%M} UTC"
            row["configuration"], row["score"] = row["configuration"] or "", rounded(row["score"])
        cells = [[str(row[name]) for name in header] for row in rows]
        print_table(header, cells, [name in ("samples", "score", "failed") for name in header])
    else:
        print(
            printable(f"The store {opened.path} is empty. {EMPTY_STORE_ADVICE}."), file=sys.stderr
        )


def show(
    reference: options.EvaluationArgument,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    case: options.CaseOption = None,
    plots: options.PlotsOption = False,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print a stored evaluation's metrics, whole or in slices."""
    (whole,) = open_evaluations(store, [reference], evaluator, settings)
    evaluation = select(whole, case, None)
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
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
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
            candidates = (f"{name}_{number}" for number in range(1, len(names) + 1))
            unused = (key for key in candidates if key not in names and key not in keys)
            keys.append(next(unused) if name in keys else name)
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    elif names == ["explain_key", "explain_value"]:
        print("\n".join(printable(line) for _, plan in rows for line in plan.splitlines()))
    elif names:
        numeric = [
            any(type(row[column]) in (int, float, Decimal) for row in rows)
            for column in range(len(names))
        ]
        print_table(names, [list(map(as_text, row)) for row in rows], numeric)


def delete(
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="EVALUATION...", help="Ids, prefixes of ids, or models' names for their latest."
        ),
    ],
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Delete evaluations permanently. Their test cases stay."""
    deleted = existing_store(store).delete(*references)
    if as_json:
        print_json({"deleted": deleted})
    else:
        print("\n".join(f"deleted {evaluation_id}" for evaluation_id in deleted))


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE.duckdb", help="The file to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write the views to a file that plain DuckDB opens."""
    with Activity(f"writing {file}"):
        existing_store(store).export(file, overwrite=overwrite)
    if as_json:
        print_json({"path": str(file)})
    else:
        print(printable(f"wrote {file}"))
