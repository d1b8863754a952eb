"""The report of an evaluation, as `evaluate`, `run`, `merge` and `show` print it."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from truthset._cli.output import bold, print_headline, print_json, print_table, rounded
from truthset._io.progress import Activity
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset_schemas.errors import TruthsetWarning, counted

if TYPE_CHECKING:
    from truthset import Evaluation, Store

Row = tuple[list[str], Mapping[str, Any]]

_MAX_COLUMNS = 6
_MAX_ROWS, _MAIN_ROWS = 60, 12
_PREFERRED_COLUMNS = ("precision", "recall", "f1")
_DISPLAY_NAMES = {"map": "mAP", "mean_iou": "mIoU"}
_MAX_POINTS = 11


def store_and_print(
    evaluation: Evaluation,
    store: Store | None,
    where: str | None,
    by: Sequence[str] | None,
    plots: bool,
    as_json: bool,
    *,
    is_stored: bool = False,
) -> None:
    """Print a new evaluation. It is stored whole, once `where` and `by` have proved valid."""
    report = build_report(evaluation, where, by, plots=plots)
    if store is not None and not is_stored:
        with Activity("storing"):
            store.add(evaluation)
    print_new(report, evaluation, store, plots=plots, as_json=as_json)


def print_new(
    report: dict[str, Any],
    evaluation: Evaluation,
    store: Store | None,
    *,
    plots: bool,
    as_json: bool,
) -> None:
    """Print the report on a new evaluation, which may have been stored since, and say where."""
    report = report | {"tests_version": evaluation.tests_version}
    print_report(report, evaluation, plots=plots, as_json=as_json)
    if store is not None and not as_json:
        sys.stdout.flush()
        print(printable(f"stored as {evaluation.id} in {store.path}"), file=sys.stderr)


def build_report(
    whole: Evaluation, where: str | None, by: Sequence[str] | None, *, plots: bool = False
) -> dict[str, Any]:
    """Return the metrics of an evaluation, or of its `where` slice, and of its `by` slices.

    A built-in evaluator's plots are made only if they are asked for.
    """
    from truthset._core.results.aggregator import MissingEvaluatorError
    from truthset._core.results.evaluation import run_of
    from truthset._core.results.run_data import HOOKS
    from truthset_evaluators.measures.definitions import to_json
    from truthset_schemas.classes import short_name

    evaluation = whole if where is None else whole.where(where)
    info, aggregator = run_of(whole)[0].info, run_of(whole)[0].aggregator
    notes = list(whole.warnings)
    if where is not None and not len(evaluation):
        notes.append(f"no sample satisfies {where}")
        warnings.warn(notes[-1], TruthsetWarning, stacklevel=1)

    if (where is not None or by) and any(map(aggregator.lacks, HOOKS)):
        if not aggregator.measures:
            aggregator.require("aggregate")
        notes.append(
            f"slices lack what {short_name(info.evaluator)} computes in its own "
            f"{' and '.join(filter(aggregator.lacks, HOOKS))}: to have that, add --evaluator "
            "module:object"
        )
        warnings.warn(notes[-1], TruthsetWarning, stacklevel=1)

    def available(part: Evaluation, name: str, default: Any) -> Any:
        try:
            return getattr(part, name)
        except MissingEvaluatorError:
            return default

    def results_of(part: Evaluation) -> dict[str, Any]:
        figures = available(part, "plots", ()) if plots or info.keeps_plots else ()
        return {
            "samples": len(part),
            "score": available(part, "score", None),
            "metrics": part.metrics,
            "labels": available(part, "labels", {}),
            "plots": [plot.to_dict() for plot in figures],
        }

    return {
        "evaluation_id": evaluation.id,
        "task": evaluation.task,
        "model": evaluation.model,
        "model_version": evaluation.model_version,
        "tests": evaluation.tests,
        "tests_version": evaluation.tests_version,
        "configuration": evaluation.configuration,
        "step": evaluation.step,
        "tags": evaluation.tags,
        "reader_choices": list(map(dataclasses.asdict, whole.reader_choices)),
        "where": where,
        **results_of(evaluation),
        "test_cases": [
            {"name": name, "version": part.tests_version, **results_of(part)}
            for name, part in evaluation.cases.items()
            if part is not evaluation
        ],
        "slices": [
            {"field": field, "value": value, "samples": len(part), "metrics": part.metrics}
            for field in dict.fromkeys(by or ())
            for value, part in evaluation.by(field).items()
        ],
        "measures": {name: to_json(measure) for name, measure in whole.measures.items()},
        "failures": [
            {"sample_id": failure.sample_id, "stage": failure.stage, "error": failure.error}
            for failure in whole.failures
        ],
        "warnings": notes,
    }


def print_report(
    report: Mapping[str, Any], evaluation: Evaluation, *, plots: bool = False, as_json: bool
) -> None:
    """Print the details first, so that the headline is left on the screen."""
    if as_json:
        print_json(report)
        return
    from truthset._core.results.evaluation import run_of
    from truthset_evaluators.measures.repeats import without_repeats

    info, cases = run_of(evaluation)[0].info, report["test_cases"]
    # Only the author of an evaluator knows which of its metrics matter, so all of them are shown.
    in_full = not info.aggregation.is_built_in
    _print_choices(evaluation)
    _print_plots([report, *cases], data=plots)
    classes = without_repeats(report["labels"], evaluation.measures)
    _print_rows(["class"], [([label], row) for label, row in classes.items()], in_full)
    if not report["labels"]:
        rows = [
            ([case["name"], label], row) for case in cases for label, row in case["labels"].items()
        ]
        _print_rows(["test case", "class"], rows, in_full)
    rows = [([case["name"], str(case["samples"])], case["metrics"]) for case in cases]
    _print_rows(["test case", "samples"], rows, in_full)
    _print_metrics(report["metrics"], report["measures"], in_full)
    for field in dict.fromkeys(part["field"] for part in report["slices"]):
        parts = (part for part in report["slices"] if part["field"] == field)
        rows = [([as_text(part["value"]), str(part["samples"])], part["metrics"]) for part in parts]
        _print_rows([field, "samples"], rows, in_full)

    headline = "Results"
    if info.workflow is None:
        name = _DISPLAY_NAMES.get(info.score_metric or "", info.score_metric or "score")
        headline = f"{name} {rounded(report['score'])}"
    elif info.configuration["display_name"] is not None:
        headline = f"Results of {info.configuration['display_name']}"
    scope = counted(report["samples"], "sample")
    if report["where"]:
        scope += f" where {report['where']}"
    if report["failures"]:
        scope += f"; {len(report['failures']):,} more failed"
    subject = f"for {report['model']} on {report['tests']} ({report['task']}, {scope})"
    print_headline(headline, subject)


def _print_choices(evaluation: Evaluation) -> None:
    """Print what the readers assumed, a line for each side. `--json` also has the declared."""
    assumed = [choice for choice in evaluation.reader_choices if choice.assumed]
    for source in dict.fromkeys(choice.source for choice in assumed):
        choices = "; ".join(str(choice) for choice in assumed if choice.source == source)
        verb = "Applied" if source == "rules" else "Read"
        print(printable(f"{verb} the {str(source).replace('_', ' ')} with {choices}"))
    if assumed:
        print()


def _print_plots(parts: Sequence[Mapping[str, Any]], *, data: bool) -> None:
    if data:
        for part in parts:
            for plot in part["plots"]:
                _print_plot(plot, f"{part['name']}: " if "name" in part else "")
    elif titles := dict.fromkeys(plot["title"] for part in parts for plot in part["plots"]):
        print(printable(f"Plots, which --plots prints: {', '.join(titles)}") + "\n")


def _print_metrics(metrics: Mapping[str, Any], measures: Mapping[str, Any], in_full: bool) -> None:
    """Print the metrics. A long list of a built-in evaluator's is cut to the first few."""
    rows = [
        [name, rounded(value), measures.get(name, {}).get("description", "")]
        for name, value in metrics.items()
    ]
    width = 3 if any(row[2] for row in rows) else 2
    shown = rows if in_full or len(rows) <= _MAX_ROWS else rows[:_MAIN_ROWS]
    if shown:
        header, is_numeric = ["metric", "value", "description"], [False, True, False]
        print_table(header[:width], [row[:width] for row in shown], is_numeric[:width])
        if len(shown) < len(rows):
            print(f"and {len(rows) - len(shown):,} more, which --json prints")
        print()


def _print_rows(header: list[str], rows: list[Row], in_full: bool) -> None:
    """Print one table of the main metrics or, with `in_full`, as many tables as all need."""
    names = list(dict.fromkeys(name for _, metrics in rows for name in metrics))
    if len(names) > _MAX_COLUMNS and not in_full:
        preferred = [name for name in _PREFERRED_COLUMNS if name in names]
        others = [name for name in names if name not in preferred]
        chosen = {*others[: _MAX_COLUMNS - len(preferred)], *preferred}
        names = [name for name in names if name in chosen]
    for start in range(0, max(len(names), 1), _MAX_COLUMNS) if rows else ():
        shown = names[start : start + _MAX_COLUMNS]
        cells = [
            [*first, *(rounded(metrics.get(name)) for name in shown)] for first, metrics in rows
        ]
        is_numeric = [name == "samples" for name in header] + [True] * len(shown)
        print_table([*header, *shown], cells, is_numeric)
        print()


def _print_plot(data: Mapping[str, Any], prefix: str) -> None:
    """Print a plot's JSON form as a table. A long curve is subsampled."""
    from truthset._core.results.tables import flattened
    from truthset_schemas.plot import Plot

    plot: Any = Plot.from_dict(data)
    kind, labels, series = flattened(plot)
    print(bold(printable(prefix + plot.title)))
    if kind == "confusion_matrix":
        header = [f"{plot.y_label} \\ {plot.x_label}", *labels]
        _print_points(header, ([line.label, *line.y] for line in series))
    elif kind == "bar":
        _print_points([plot.x_label, plot.y_label], zip(labels, series[0].y, strict=True))
    elif kind == "histogram":
        buckets = (f"{low:g} to {high:g}" for low, high in pairwise(plot.buckets))
        header = [plot.x_label, *(line.label or plot.y_label for line in series)]
        _print_points(header, zip(buckets, *(line.y for line in series), strict=True))
    elif kind == "curve":
        points = (
            (line.label or "", line.x[index], line.y[index])
            for line in series
            for index in _spaced_indices(len(line.x))
        )
        _print_points(["curve", plot.x_label, plot.y_label], points)
    print()


def _spaced_indices(count: int) -> list[int]:
    indices = {round(step * (count - 1) / (_MAX_POINTS - 1)) for step in range(_MAX_POINTS)}
    return sorted(indices) if count else []


def _print_points(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(map(_cell, row)) for row in rows]
    print_table(header, cells, [False] + [True] * (len(header) - 1))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.4g}"
    return "-" if value is None else str(value)
