"""`truthset compare`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from truthset._cli import analysis_options as asking
from truthset._cli.options import (
    ByOption,
    EvaluatorOption,
    JsonOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.output import as_text, bold, print_json, print_table, rounded
from truthset._io.terminal import printable
from truthset_schemas.errors import counted

if TYPE_CHECKING:
    from truthset import Evaluation
    from truthset.analysis._comparing import Comparison, Difference

_MOST_NAMED = 5
_VERDICTS = {
    "better": "better than",
    "worse": "worse than",
    "unclear": "not clearly different from",
}


@asking.naming_the_option
def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="An id, the start of one, or a model.")
    ],
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="Likewise.")],
    metric: asking.MetricOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    case: asking.CaseOption = None,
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
    """Say whether a model is really better than another, and where."""
    from truthset.analysis import _comparing

    before, after = asking.opened(store, [baseline, candidate], evaluator, settings)
    before, after = (asking.narrowed(one, case, where) for one in (before, after))
    found = _comparing.compare(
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
        print_json(comparison_json(found, before, after) | {"where": where, **method})
        return
    _print_table("class", found.labels)
    for field, parts in found.slices.items():
        _print_table(field, parts, with_sizes=True)
    _print_changes(found)
    print_headline(found, before, after, confidence)


def _numbers(one: Difference) -> dict[str, Any]:
    from truthset.analysis._comparing import Difference

    return {field.name: getattr(one, field.name) for field in dataclasses.fields(Difference)}


def comparison_json(found: Comparison, before: Evaluation, after: Evaluation) -> dict[str, Any]:
    """What `--json` prints of a comparison."""
    return _numbers(found) | {
        "lower_is_better": found.lower_is_better,
        "baseline_id": before.id,
        "candidate_id": after.id,
        "baseline_model": before.model,
        "candidate_model": after.model,
        "labels": {label: _numbers(one) for label, one in found.labels.items()},
        "slices": [
            {"field": field, "value": value, **_numbers(one)}
            for field, parts in found.slices.items()
            for value, one in parts.items()
        ],
        "fixed": found.fixed,
        "broken": found.broken,
        "fixed_objects": [one._asdict() for one in found.fixed_objects],
        "broken_objects": [one._asdict() for one in found.broken_objects],
        "warnings": found.warnings,
    }


def _print_table(title: str, parts: Mapping[Any, Difference], *, with_sizes: bool = False) -> None:
    if not parts:
        return
    sizes = ["samples"] * with_sizes
    rows = [
        [
            as_text(value),
            *(str(one.samples) for _ in sizes),
            *map(rounded, (one.baseline, one.candidate)),
            asking.signed(one.difference),
            asking.span(one.interval, of_change=True),
            "" if one.verdict == "unclear" else one.verdict,
        ]
        for value, one in parts.items()
    ]
    metric = next(iter(parts.values())).metric
    header = [title, *sizes, f"baseline {metric}", "candidate", "difference", "interval", "verdict"]
    print_table(header, rows, [False, *[True] * (len(header) - 2), False])
    print()


def _print_changes(found: Comparison) -> None:
    for verb, ids, objects in (
        ("Fixed", found.fixed, found.fixed_objects),
        ("Broken", found.broken, found.broken_objects),
    ):
        line = f"{verb}: {counted(len(ids), 'sample')}"
        line += f" ({_first_few(list(ids[: _MOST_NAMED + 1]))})" if ids else ""
        if found.fixed_objects or found.broken_objects:
            classes = Counter(one.label for one in objects if one.label is not None).most_common()
            named = _first_few([f"{count:,} {label}" for label, count in classes])
            line += f" and {counted(len(objects), 'object')}" + (f" ({named})" if named else "")
        print(printable(line))
    print()


def _first_few(items: list[str]) -> str:
    return ", ".join(items[:_MOST_NAMED] + ["..."] * (len(items) > _MOST_NAMED))


def print_headline(found: Comparison, before: Evaluation, after: Evaluation, level: float) -> None:
    """The verdict, and the numbers behind it."""
    names = [one.model if before.model != after.model else one.id for one in (after, before)]
    print(bold(printable(f"{names[0]} is {_VERDICTS[found.verdict]} {names[1]}")))
    ends = f"{100 * level:.4g}% interval {asking.span(found.interval, of_change=True)}"
    print(
        printable(
            f"{found.metric} {rounded(found.candidate)} against {rounded(found.baseline)} on "
            f"{counted(found.samples, 'sample')}: {asking.signed(found.difference)} "
            f"({ends if found.interval else 'no interval'}; "
            f"{'lower' if found.lower_is_better else 'higher'} is better)"
        )
    )
