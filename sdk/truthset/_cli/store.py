"""The commands that read or change a store."""

from __future__ import annotations

import dataclasses
import os
import signal
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.loading import (
    EMPTY_STORE_ADVICE,
    evaluation_loader,
    existing_store,
    optional_evaluator,
    select,
)
from truthset._cli.options import JsonOption, StoreOption
from truthset._cli.output import print_json, print_table, rounded
from truthset._cli.report import build_report, print_report, store_and_print
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset._tasks.options import SetOption
from truthset_schemas.errors import InputError, NotFoundError

T = TypeVar("T")
_KINDS = ("added", "removed", "relabelled", "changed")
_MAX_ROWS_PER_KIND = 10


def _interruptibly(description: str, work: Callable[[], T]) -> T:
    """Run `work` on a thread and exit at Ctrl-C, which DuckDB does not always obey."""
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
        empty = [name for name in ("configuration", "failed") if not any(row[name] for row in rows)]
        header = [name for name in rows[0] if name not in empty]
        for row in rows:
            row["created_at"] = f"{row['created_at']:%Y-%m-%d %H:%M} UTC"
            row["configuration"], row["score"] = row["configuration"] or "", rounded(row["score"])
        cells = [[str(row[name]) for name in header] for row in rows]
        print_table(header, cells, [name in ("samples", "score", "failed") for name in header])
    else:
        message = f"The store {opened.path} is empty. {EMPTY_STORE_ADVICE}."
        print(printable(message), file=sys.stderr)


def show(
    reference: options.EvaluationArgument,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    case: options.CaseOption = None,
    plots: options.PlotsOption = False,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a stored evaluation's metrics, whole or in slices."""
    evaluation = select(evaluation_loader(store, evaluator, settings)(reference), case, None)
    report = _interruptibly("slicing", lambda: build_report(evaluation, where, by, plots=plots))
    for warning in evaluation.warnings:
        warnings.warn(warning, ts.TruthsetWarning, stacklevel=1)
    print_report(report, evaluation, plots=plots, as_json=as_json)
    has_configuration = evaluation.configuration.get("display_name")
    if reference == evaluation.model and has_configuration and not as_json:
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
    store: StoreOption = None,
    as_json: JsonOption = False,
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


def versions(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A test case or a suite.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the versions of the stored test cases and suites."""
    opened = existing_store(store)
    rows = list(map(dataclasses.asdict, opened.versions(name)))
    if name is not None and not rows:
        raise NotFoundError(f"the store {opened.path} has no test case or suite {name!r}")
    if as_json:
        print_json(rows)
        return
    header = ["kind", "name", "version", "size", "workflow", "description"]
    cells = [["" if row[key] is None else str(row[key]) for key in header] for row in rows]
    print_table(header, cells, [key in ("version", "size") for key in header])


def diff(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A test case or a suite.")],
    old: Annotated[int, typer.Argument(metavar="OLD", help="A version.")],
    new: Annotated[
        int | None, typer.Argument(metavar="[NEW]", help="By default, the latest.")
    ] = None,
    suite: Annotated[
        bool, typer.Option("--suite", help="Use the suite, if a test case has the same name.")
    ] = False,
    workflow: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workflow, if several use the name.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print what a later version added, removed or relabelled."""
    opened = existing_store(store)
    suite = suite or {version.kind for version in opened.versions(name)} == {"suite"}
    read: Any = opened.test_suite if suite else opened.test_case
    before, after = (read(name, version, workflow=workflow) for version in (old, new))
    by_case = before.diff(after) if suite else {name: before.diff(after)}
    by_kind = {
        kind: [
            {"test_case": case, **_entry(kind, change)}
            for case, changes in by_case.items()
            for change in getattr(changes, kind)
        ]
        for kind in _KINDS
    }
    if as_json:
        print_json({"name": name, "old": before.version, "new": after.version, **by_kind})
        return
    rows = [
        [kind, change["test_case"], as_text(change["sample"])]
        for kind in _KINDS
        for change in by_kind[kind][:_MAX_ROWS_PER_KIND]
    ]
    if rows:
        print_table(["change", "test case", "sample"], rows, [False] * 3)
        print("" if len(rows) == sum(map(len, by_kind.values())) else "--json has them all.\n")
    counts = ", ".join(f"{len(by_kind[kind]):,} {kind}" for kind in _KINDS)
    print(printable(f"{name}, version {before.version} to {after.version}: {counts}"))


def _entry(kind: str, objects: tuple[Any, ...]) -> dict[str, Any]:
    names = {
        "relabelled": ("sample", "old_ground_truth", "ground_truth"),
        "changed": ("old_sample", "sample"),
    }.get(kind, ("sample", "ground_truth"))
    return {name: value.to_dict() for name, value in zip(names, objects, strict=True)}


def merge(
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="EVALUATION...", help="Each shard's id, or a model's name for its latest."
        ),
    ],
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="DIR", help="A store that has shards, if not --store. Repeatable."
        ),
    ] = None,
    tests: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The stored test case or suite that the shards make up."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            callback=options.not_blank,
            help="The joined test case's name.",
        ),
    ] = None,
    interleaved: Annotated[
        bool, typer.Option("--interleaved", help="Take a sample from each shard in turn.")
    ] = False,
    drop_repeats: Annotated[
        bool, typer.Option("--drop-repeats", help="Count a sample that several shards hold once.")
    ] = False,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    plots: options.PlotsOption = False,
    store: StoreOption = None,
    no_store: options.NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Join evaluations of disjoint shards, with exact metrics."""
    stores = list(map(existing_store, sources)) if sources else [existing_store(store)]
    destination = ts.Store(store)
    given = optional_evaluator(evaluator, settings)
    with Activity("merging"):
        merged = ts.merge(
            [shard for reference in references for shard in _find_shards(stores, reference)],
            tests=None if tests is None else _stored_tests([destination, *stores], tests),
            name=name,
            interleaved=interleaved,
            drop_repeats=drop_repeats,
            evaluator=given,
        )
    store_and_print(merged, None if no_store else destination, where, by, plots, as_json)


def _find_shards(stores: list[ts.Store], reference: str) -> list[ts.Evaluation]:
    """Look a reference up in each store. Copies of one evaluation count once."""
    shards, errors = dict[str, ts.Evaluation](), []
    for store in stores:
        try:
            shard = store.evaluation(reference)
            shards.setdefault(shard.id, shard)
        except NotFoundError as error:
            errors.append(error)
    # An id is in one store, but a model's name that one lacks means that a shard is missing.
    if not shards or (errors and any(shard.model == reference for shard in shards.values())):
        raise errors[0]
    return list(shards.values())


def _stored_tests(stores: list[ts.Store], name: str) -> Any:
    store = next((store for store in stores if store.versions(name)), stores[0])
    is_suite = any(version.kind == "suite" for version in store.versions(name))
    return store.test_suite(name) if is_suite else store.test_case(name)
