"""`truthset weak-slices`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from truthset._cli import options
from truthset._cli.output import bold, format_interval, print_json, print_table, rounded
from truthset._cli.stored import open_evaluations, select, suggests_evaluator
from truthset._io.terminal import printable
from truthset._tasks.options import SetOption
from truthset_schemas.errors import counted

if TYPE_CHECKING:
    from truthset.analysis import WeakSlice


@suggests_evaluator
def weak_slices(
    reference: options.EvaluationArgument,
    metric: options.MetricOption = None,
    label: options.LabelOption = None,
    where: options.WhereOption = None,
    case: options.CaseOption = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="FIELD", help="Search only this field or expression. Repeatable."
        ),
    ] = None,
    min_samples: Annotated[
        int, typer.Option(metavar="N", help="The minimum size of a slice.")
    ] = 10,
    limit: Annotated[int, typer.Option(metavar="N", help="How many slices to report.")] = 10,
    lower_is_better: options.DirectionOption = None,
    group_by: options.GroupOption = None,
    draws: options.DrawsOption = 1000,
    confidence: options.ConfidenceOption = 0.95,
    seed: options.SeedOption = 0,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Search the samples' fields for where a model is worst."""
    from truthset import analysis
    from truthset._core.sql.quoting import literal
    from truthset.analysis._directions import direction_of
    from truthset.analysis._metrics import as_subset, metric_value, resolve_metric

    (whole,) = open_evaluations(store, [reference], evaluator, settings)
    evaluation = select(whole, case, where)
    slices = analysis.weak_slices(
        evaluation,
        metric,
        label=label,
        fields=fields or None,
        min_samples=min_samples,
        limit=limit,
        lower_is_better=lower_is_better,
        group_by=group_by,
        draws=draws,
        confidence=confidence,
        seed=seed,
    )
    scope = []  # Each slice's SQL must pick the same samples on its own.
    if evaluation.tests != whole.tests:
        scope.append(f"list_contains(test_cases, {literal(case)})")
    if where is not None:
        scope.append(f"({where}\n)" if "--" in where else f"({where})")
    slices = [
        dataclasses.replace(weak, where=" AND ".join([*scope, weak.where])) for weak in slices
    ]
    key = resolve_metric(evaluation, metric, label)
    value = metric_value(as_subset(evaluation), key)
    is_lower, notes = direction_of(key.name, lower_is_better, evaluation)
    if as_json:
        print_json(
            {
                "evaluation_id": evaluation.id,
                "model": evaluation.model,
                "metric": key.name,
                "label": label,
                "lower_is_better": is_lower,
                "samples": len(evaluation),
                "value": value,
                "slices": list(map(dataclasses.asdict, slices)),
                "warnings": notes,
            }
        )
        return
    print_slices(slices, key.name)
    headline = counted(len(slices), "weak slice") if slices else "No slice is weaker than chance"
    if len(evaluation) < 2 * min_samples:
        headline = f"Too few samples to make slices of {min_samples:,}"
    print(
        bold(headline),
        printable(
            f"for {evaluation.model}, whose {key.name} is {rounded(value)} on "
            f"{counted(len(evaluation), 'sample')} ({'lower' if is_lower else 'higher'} is better)"
        ),
    )


def print_slices(slices: Sequence[WeakSlice], metric: str) -> None:
    """Print a table of weak slices, if there are any."""
    rows = [
        [
            str(weak.samples),
            rounded(weak.value),
            format_interval(weak.interval),
            rounded(weak.expected),
        ]
        for weak in slices
    ]
    if rows:
        header = ["samples", metric, "interval", "expected", "where"]
        cells = [[*row, weak.where] for row, weak in zip(rows, slices, strict=True)]
        print_table(header, cells, [True, True, True, True, False])
        if first := next((weak for weak in slices if weak.warning), None):
            print(printable(f"Where {first.where}, {first.warning}. Go by `expected`."))
        print()
