"""`truthset compare` and `truthset weak-slices`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli import options
from truthset._cli.loading import EvaluationLoader, select, suggesting_evaluator
from truthset._cli.metadata import MetadataOnOption, MetadataOption
from truthset._cli.output import bold, print_headline, print_json, print_table, rounded
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset._tasks.options import SetOption
from truthset_schemas.errors import counted

if TYPE_CHECKING:
    from truthset import Evaluation
    from truthset.analysis import Comparison, Difference, WeakSlice

_MAX_LISTED = 5
_VERDICTS = {
    "better": "better than",
    "worse": "worse than",
    "unclear": "not clearly different from",
}


@suggesting_evaluator()
def compare(
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="An id, a prefix of one, or model[@version].")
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
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Say whether a model is significantly better than another, and where."""
    from truthset.analysis._changes import first_shared
    from truthset.analysis._metrics import has_matches
    from truthset.analysis._sample_values import SampleMetric, stand_ins

    load = EvaluationLoader(store, evaluator, settings, tests, task, metadata, metadata_on)
    before, after = (select(load(name), case, where) for name in (baseline, candidate))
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
    compared = SampleMetric(comparison.metric, comparison.lower_is_better)
    stand_in = first_shared(stand_ins(after, compared), before, after)
    advice = [stand_in.advice] if stand_in and stand_in.advice else []
    if as_json:
        method = {"confidence": confidence, "draws": draws, "seed": seed, "group_by": group_by}
        warnings = [*load.warnings, *comparison.warnings, *advice]
        more = {"where": where, **method, "warnings": warnings}
        print_json(comparison_json(comparison, before, after) | more)
        return
    _print_table("class", comparison.labels)
    for field, parts in comparison.slices.items():
        _print_table(field, parts, with_sizes=True)
    for text in advice:
        print(printable(text))
    if stand_in or has_matches(before) or has_matches(after):
        _print_changes(comparison)
    else:
        print("The samples have no score, so none is listed as fixed or broken.\n")
    print_verdict(comparison, before, after, confidence)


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
            _format_change(difference.difference),
            _format_interval(difference.interval, signed=True),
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
            classes = Counter(item.label for item in objects if item.label is not None)
            named = _first_few([f"{count:,} {label}" for label, count in classes.most_common()])
            line += f" and {counted(len(objects), 'object')}" + (f" ({named})" if named else "")
        print(printable(line))
    print()


def _first_few(items: list[str]) -> str:
    return ", ".join(items[:_MAX_LISTED] + ["..."] * (len(items) > _MAX_LISTED))


def print_verdict(
    comparison: Comparison, before: Evaluation, after: Evaluation, level: float
) -> None:
    """Print the verdict, the two values and the interval of their difference."""
    from truthset._core.store.references import versioned_name

    sides = after._run.info, before._run.info
    choices = [s.model for s in sides], list(map(versioned_name, sides)), [s.id for s in sides]
    names = next((names for names in choices if names[0] != names[1]), choices[-1])
    print(bold(printable(f"{names[0]} is {_VERDICTS[comparison.verdict]} {names[1]}")))
    ends = f"{100 * level:.4g}% interval {_format_interval(comparison.interval, signed=True)}"
    details = (
        f"{comparison.metric} {rounded(comparison.candidate)} against "
        f"{rounded(comparison.baseline)} on {counted(comparison.samples, 'sample')}: "
        f"{_format_change(comparison.difference)} ({ends if comparison.interval else 'no interval'}"
        f"; {'lower' if comparison.lower_is_better else 'higher'} is better)"
    )
    print(printable(details))


@suggesting_evaluator()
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
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    metadata: MetadataOption = None,
    metadata_on: MetadataOnOption = None,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Search the samples' fields for where a model is worst."""
    from truthset._core.sql.quoting import literal
    from truthset.analysis._directions import direction_of
    from truthset.analysis._metrics import as_subset, metric_value, resolve_metric

    load = EvaluationLoader(store, evaluator, settings, tests, task, metadata, metadata_on)
    whole = load(reference)
    evaluation = select(whole, case, where)
    slices = ts.analysis.weak_slices(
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
                "warnings": [*load.warnings, *notes],
            }
        )
        return
    print_slices(slices, key.name)
    headline = counted(len(slices), "weak slice") if slices else "No slice is weaker than chance"
    if len(evaluation) < 2 * min_samples:
        headline = f"Too few samples to make slices of {min_samples:,}"
    print_headline(
        headline,
        f"for {evaluation.model}, whose {key.name} is {rounded(value)} on "
        f"{counted(len(evaluation), 'sample')} ({'lower' if is_lower else 'higher'} is better)",
    )


def print_slices(slices: Sequence[WeakSlice], metric: str) -> None:
    """Print a table of weak slices, if there are any."""
    rows = []
    for weak in slices:
        values = rounded(weak.value), _format_interval(weak.interval), rounded(weak.expected)
        rows.append([str(weak.samples), *values, weak.where])
    if rows:
        header = ["samples", metric, "interval", "expected", "where"]
        print_table(header, rows, [True, True, True, True, False])
        if first := next((weak for weak in slices if weak.warning), None):
            print(printable(f"Where {first.where}, {first.warning}. Go by `expected`."))
        print()


def _format_change(value: float | None) -> str:
    return rounded(value) if value is None or value < 0 else f"+{rounded(value)}"


def _format_interval(ends: tuple[float, float] | None, *, signed: bool = False) -> str:
    return "-" if ends is None else " to ".join(map(_format_change if signed else rounded, ends))
