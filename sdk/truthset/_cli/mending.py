"""`truthset rescore`, `truthset save-case` and `truthset mend`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.loading import EvaluationLoader, existing_store, select, stored_tests
from truthset._cli.metadata import MetadataJoin, MetadataOnOption, MetadataOption
from truthset._cli.output import print_json
from truthset._cli.report import store_and_print
from truthset._io.terminal import printable
from truthset._tasks.options import (
    MergeClassesOption,
    MinAreaOption,
    SetOption,
    parse_merges,
    parse_settings,
)
from truthset_schemas.errors import InputError, counted


def rescore(
    reference: options.EvaluationArgument,
    on: options.OnOption = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Score against the labels in these files.")
    ] = None,
    read: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="An argument of the reader of --truth. Repeatable."
        ),
    ] = None,
    trust_ids: options.TrustIdsOption = False,
    evaluator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A task, or module:object. By default, the same as before."
        ),
    ] = None,
    settings: SetOption = None,
    merge_classes: MergeClassesOption = None,
    min_area: MinAreaOption = None,
    step: options.StepOption = None,
    tags: options.TagOption = None,
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    plots: options.PlotsOption = False,
    store: options.StoreOption = None,
    no_store: options.NoStoreOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Score an evaluation's inferences again, on other labels or with other settings."""
    from truthset._cli import rescoring
    from truthset._core.results.evaluation import run_of

    if on is not None and truth is not None:
        raise InputError("--on and --truth both name the labels: give one")
    if read and truth is None:
        raise InputError("--read gives arguments to the reader of --truth, which is missing")
    opened, join = existing_store(store), MetadataJoin(metadata, metadata_on)
    old = EvaluationLoader(store, None, None, tests, task, None, None)(reference)
    info = run_of(old)[0].info
    flags = {"merge_classes": parse_merges(merge_classes), "min_area": min_area}
    changes = parse_settings(settings) | {k: v for k, v in flags.items() if v is not None}
    with contextlib.redirect_stdout(sys.stderr):  # Keeps users' prints out of the report.
        scorer = rescoring.evaluator_for(old, evaluator, changes)
        if truth is not None:
            labels: Any = rescoring.read_truth(scorer, truth, parse_settings(read))
        elif on is not None:
            labels = stored_tests(opened, on, "suite" if info.is_suite else "case")
        else:
            labels = rescoring.own_tests(opened, old)
        key = info.name
        given: dict[str, Any] = {"step": step, "tags": options.parse_tags(tags)}
        result: Any = ts.evaluate(
            old, labels, scorer if key is None else {key: scorer}, trust_ids=trust_ids, **given
        )
    new = join(result if key is None else result[key])
    rescoring.report_changes(old, new)
    store_and_print(new, None if no_store else opened, where, by, plots, as_json)


def save_case(
    reference: options.EvaluationArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new test case's name.")],
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only the samples for which this is true.")
    ] = None,
    failures: Annotated[
        bool,
        typer.Option("--failures", help="Only those with a false positive, a miss or an error."),
    ] = False,
    description: Annotated[str, typer.Option(metavar="TEXT", help="What the case is for.")] = "",
    case: options.CaseOption = None,
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Save a slice of an evaluation, or its failures, as a test case."""
    load = EvaluationLoader(store, None, None, tests, task, metadata, metadata_on)
    part = select(load(reference), case, where)
    subset = part.to_case(name, failures=failures, description=description)
    saved = existing_store(store).save(subset)
    _print_saved(saved, {"samples": len(saved)}, counted(len(saved), "sample"), as_json)


def mend(
    reference: options.EvaluationArgument,
    errors: Annotated[
        Path,
        typer.Argument(metavar="ROWS", help="A table of chosen rows of the view label_errors."),
    ],
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Correct the chosen label errors, and save the next version of the test case."""
    from truthset._core.results.evaluation import run_of
    from truthset.analysis import apply_label_errors

    opened = existing_store(store)
    evaluation = EvaluationLoader(store, evaluator, settings, tests, task, None, None)(reference)
    info = run_of(evaluation)[0].info
    read: Any = opened.test_suite if info.is_suite else opened.test_case
    latest = read(info.tests, workflow=info.workflow)
    saved = opened.save(apply_label_errors(evaluation, errors, to=latest))
    changes = latest.diff(saved).values() if info.is_suite else [latest.diff(saved)]
    count = len({sample for change in changes for sample, *_ in change.relabelled})
    _print_saved(saved, {"relabelled": count}, f"{counted(count, 'sample')} relabelled", as_json)


def _print_saved(saved: Any, facts: dict[str, int], text: str, as_json: bool) -> None:
    if as_json:
        print_json({"name": saved.name, "version": saved.version, **facts})
    else:
        print(printable(f"saved {saved.name}, version {saved.version}: {text}"))
