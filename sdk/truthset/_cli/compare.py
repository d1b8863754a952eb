"""`truthset compare`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.output import (
    bold,
    format_change,
    format_interval,
    print_json,
    print_table,
    rounded,
)
from truthset._cli.stored import open_evaluations, select, suggests_evaluator
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset._tasks.options import SetOption
from truthset_schemas.errors import counted

if TYPE_CHECKING:
    from truthset import Evaluation
    from truthset.analysis import Comparison, Difference

_MAX_LISTED = 5
_VERDICTS = {
    "better": "better than",
    "worse": "worse than",
    "unclear": "not clearly different from",
}


@suggests_evaluator
def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="An id, a prefix of one, or a model's name.")
    ],
    candidate: Annotated[
        str, typer.Argument(metavar="CANDIDATE", help="The evaluation to compare with it.")
    ],
    metric: options.MetricOption = None,
    where: options.WhereOption = None,
    by: options.ByOption = None,
    case: options.CaseOption = None,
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
    """Say whether a model is significantly better than another, and where."""
    before, after = open_evaluations(store, [baseline, candidate], evaluator, settings)
    before, after = select(before, case, where), select(after, case, where)
    comparison = ts.analysis.compare(
        before,
        after,
        metric,
        by=by or (),
        lower_is_better=lower_is_better,
        group_by=group_by,
        draws=draws,
        confidence=confidence,
        seed=seed,
    )
    if as_json:
        method = {"confidence": confidence, "draws": draws, "seed": seed, "group_by": group_by}
        print_json(comparison_json(comparison, before, after) | {"where": where, **method})
        return
    _print_table("class", comparison.labels)
    for field, parts in comparison.slices.items():
        _print_table(field, parts, with_sizes=True)
    _print_changes(comparison)
    print_headline(comparison, before, after, confidence)


def _difference_json(difference: Difference) -> dict[str, Any]:
    fields = dataclasses.fields(ts.analysis.Difference)
    return {field.name: getattr(difference, field.name) for field in fields}


def comparison_json(
    comparison: Comparison, before: Evaluation, after: Evaluation
) -> dict[str, Any]:
    """Return the JSON form of a comparison."""
    return _difference_json(comparison) | {
        "lower_is_better": comparison.lower_is_better,
        "baseline_id": before.id,
        "candidate_id": after.id,
        "baseline_model": before.model,
        "candidate_model": after.model,
        "labels": {
            label: _difference_json(difference) for label, difference in comparison.labels.items()
        },
        "slices": [
            {"field": field, "value": value, **_difference_json(difference)}
            for field, parts in comparison.slices.items()
            for value, difference in parts.items()
        ],
        "fixed": comparison.fixed,
        "broken": comparison.broken,
        "fixed_objects": [item._asdict() for item in comparison.fixed_objects],
        "broken_objects": [item._asdict() for item in comparison.broken_objects],
        "warnings": comparison.warnings,
    }


def _print_table(title: str, parts: Mapping[Any, Difference], *, with_sizes: bool = False) -> None:
    if not parts:
        return
    sizes = ["samples"] * with_sizes
    rows = [
        [
            as_text(value),
            *(str(difference.samples) for _ in sizes),
            *map(rounded, (difference.baseline, difference.candidate)),
            format_change(difference.difference),
            format_interval(difference.interval, signed=True),
            "" if difference.verdict == "unclear" else difference.verdict,
        ]
        for value, difference in parts.items()
    ]
    metric = next(iter(parts.values())).metric
    header = [title, *sizes, f"baseline {metric}", "candidate", "difference", "interval", "verdict"]
    print_table(header, rows, [False, *[True] * (len(header) - 2), False])
    print()


def _print_changes(comparison: Comparison) -> None:
    for verb, ids, objects in (
        ("Fixed", comparison.fixed, comparison.fixed_objects),
        ("Broken", comparison.broken, comparison.broken_objects),
    ):
        line = f"{verb}: {counted(len(ids), 'sample')}"
        line += f" ({_first_few(list(ids[: _MAX_LISTED + 1]))})" if ids else ""
        if comparison.fixed_objects or comparison.broken_objects:
            classes = Counter(
                item.label for item in objects if item.label is not None
            ).most_common()
            named = _first_few([f"{count:,} {label}" for label, count in classes])
            line += f" and {counted(len(objects), 'object')}" + (f" ({named})" if named else "")
        print(printable(line))
    print()


def _first_few(items: list[str]) -> str:
    return ", ".join(items[:_MAX_LISTED] + ["..."] * (len(items) > _MAX_LISTED))


def print_headline(
    comparison: Comparison, before: Evaluation, after: Evaluation, level: float
) -> None:
    """Print the verdict, the two values and the interval of their difference."""
    names = [side.model if before.model != after.model else side.id for side in (after, before)]
    print(bold(printable(f"{names[0]} is {_VERDICTS[comparison.verdict]} {names[1]}")))
    ends = f"{100 * level:.4g}% interval {format_interval(comparison.interval, signed=True)}"
    print(
        printable(
            f"{comparison.metric} {rounded(comparison.candidate)} against "
            f"{rounded(comparison.baseline)} on "
            f"{counted(comparison.samples, 'sample')}: {format_change(comparison.difference)} "
            f"({ends if comparison.interval else 'no interval'}; "
            f"{'lower' if comparison.lower_is_better else 'higher'} is better)"
        )
    )
