"""What `evaluate` and `show` print."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from truthset._cli.output import as_text, bold, print_json, print_table, rounded
from truthset._text import printable
from truthset_schemas.errors import TruthsetWarning, counted

if TYPE_CHECKING:
    from truthset import Evaluation

_MOST_COLUMNS = 6
_PREFERRED_COLUMNS = ("precision", "recall", "f1")
_SPELLINGS = {"map": "mAP"}


def build_report(whole: Evaluation, where: str | None, by: Sequence[str] | None) -> dict[str, Any]:
    """The numbers of an evaluation, or of one slice of it, and of its slices by some fields."""
    evaluation = whole if where is None else whole.where(where)
    notes = list(whole.warnings)
    if not len(evaluation):
        notes.append(f"no sample satisfies {where}")
        warnings.warn(notes[-1], TruthsetWarning, stacklevel=1)
    return {
        "evaluation_id": evaluation.id,
        "task": evaluation.task,
        "model": evaluation.model,
        "tests": evaluation.tests,
        "where": where,
        "samples": len(evaluation),
        "score": evaluation.score,
        "metrics": evaluation.metrics,
        "labels": evaluation.labels,
        "slices": [
            {"field": field, "value": value, "samples": len(part), "metrics": part.metrics}
            for field in dict.fromkeys(by or ())
            for value, part in evaluation.by(field).items()
        ],
        "warnings": notes,
    }


def print_report(report: Mapping[str, Any], score_metric: str | None, *, as_json: bool) -> None:
    """Print the classes and the slices first, so that the headline is left on the screen."""
    if as_json:
        print_json(report)
        return
    if labels := report["labels"]:
        _print_rows(["class"], [([label], metrics) for label, metrics in labels.items()])
    metrics = [[name, rounded(value)] for name, value in report["metrics"].items()]
    if metrics:
        print_table(["metric", "value"], metrics, [False, True])
        print()
    for field in dict.fromkeys(part["field"] for part in report["slices"]):
        parts = (part for part in report["slices"] if part["field"] == field)
        rows = [([as_text(part["value"]), str(part["samples"])], part["metrics"]) for part in parts]
        _print_rows([field, "samples"], rows)

    name = _SPELLINGS.get(score_metric or "", score_metric or "score")
    scope = counted(report["samples"], "sample") + (
        f" where {report['where']}" if report["where"] else ""
    )
    headline = bold(printable(f"{name} {rounded(report['score'])}"))
    print(
        headline,
        printable(f"for {report['model']} on {report['tests']} ({report['task']}, {scope})"),
    )


def _print_rows(header: list[str], rows: list[tuple[list[str], Mapping[str, Any]]]) -> None:
    """A table with as many of the metrics as fit on a line. `--json` has them all."""
    names = list(dict.fromkeys(name for _, metrics in rows for name in metrics))
    if len(names) > _MOST_COLUMNS:
        preferred = [name for name in _PREFERRED_COLUMNS if name in names]
        others = [name for name in names if name not in preferred]
        names = others[: _MOST_COLUMNS - len(preferred)] + preferred
    cells = [[*start, *(rounded(metrics.get(name)) for name in names)] for start, metrics in rows]
    print_table([*header, *names], cells, [False] + [True] * (len(header) + len(names) - 1))
    print()
