"""`truthset weak-slices`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from truthset._cli import analysis_options as asking
from truthset._cli.options import (
    EvaluationArgument,
    EvaluatorOption,
    JsonOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.output import bold, print_json, print_table, rounded
from truthset._io.terminal import printable
from truthset_schemas.errors import counted

if TYPE_CHECKING:
    from truthset.analysis import WeakSlice


@asking.naming_the_option
def weak_slices(
    reference: EvaluationArgument,
    metric: asking.MetricOption = None,
    label: asking.LabelOption = None,
    where: WhereOption = None,
    case: asking.CaseOption = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="FIELD", help="Search only this field or expression. Repeatable."
        ),
    ] = None,
    min_samples: Annotated[int, typer.Option(metavar="N", help="The smallest slice.")] = 10,
    limit: Annotated[int, typer.Option(metavar="N", help="The most slices to report.")] = 10,
    lower_is_better: asking.DirectionOption = None,
    group_by: asking.GroupOption = None,
    draws: asking.DrawsOption = 1000,
    confidence: asking.ConfidenceOption = 0.95,
    seed: asking.SeedOption = 0,
    evaluator: EvaluatorOption = None,
    settings: SetOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search the samples' fields for where a model is worst."""
    from truthset.analysis import _conditions, _directions, _measuring, _weak_slices

    (whole,) = asking.opened(store, [reference], evaluator, settings)
    evaluation = asking.narrowed(whole, case, where)
    found = _weak_slices.weak_slices(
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
        scope.append(f"list_contains(test_cases, {_conditions.as_literal(case)})")
    if where is not None:
        scope.append(f"({where}\n)" if "--" in where else f"({where})")
    found = [dataclasses.replace(one, where=" AND ".join([*scope, one.where])) for one in found]
    wanted = _measuring.resolved(evaluation, metric, label)
    value = _measuring.value_of(_measuring.as_drawn(evaluation), wanted)
    is_lower, assumed = _directions.direction_of(wanted.name, lower_is_better, evaluation)
    if as_json:
        print_json(
            {
                "evaluation_id": evaluation.id,
                "model": evaluation.model,
                "metric": wanted.name,
                "label": label,
                "lower_is_better": is_lower,
                "samples": len(evaluation),
                "value": value,
                "slices": list(map(dataclasses.asdict, found)),
                "warnings": assumed,
            }
        )
        return
    print_slices(found, wanted.name)
    headline = counted(len(found), "weak slice") if found else "No slice is weaker than chance"
    if len(evaluation) < 2 * min_samples:
        headline = f"Too few samples to make slices of {min_samples:,}"
    print(
        bold(headline),
        printable(
            f"for {evaluation.model}, whose {wanted.name} is {rounded(value)} on "
            f"{counted(len(evaluation), 'sample')} ({'lower' if is_lower else 'higher'} is better)"
        ),
    )


def print_slices(found: Sequence[WeakSlice], metric: str) -> None:
    """A table, if there are any."""
    rows = [
        [str(one.samples), rounded(one.value), asking.span(one.interval), rounded(one.expected)]
        for one in found
    ]
    if rows:
        header = ["samples", metric, "interval", "expected", "where"]
        cells = [[*row, one.where] for row, one in zip(rows, found, strict=True)]
        print_table(header, cells, [True, True, True, True, False])
        if first := next((one for one in found if one.warning), None):
            print(printable(f"Where {first.where}, {first.warning}. Go by `expected`."))
        print()
