"""Arranges an evaluation's metrics as tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truthset._core.results.aggregator import PartialMetrics
from truthset._core.results.evaluation import Evaluation, run_of

_MAX_HEADLINES = 6
_PREFERRED = ("precision", "recall", "f1")


@dataclass(frozen=True)
class NumberTable:
    """Metric values by row name and metric name."""

    rows: Mapping[str, Mapping[str, Any]]

    @property
    def columns(self) -> list[str]:
        """The metrics that are defined in any row, with the headline ones first."""
        cells = (cell for row in self.rows.values() for cell in row.items())
        defined = {name for name, value in cells if value is not None}
        names = dict.fromkeys(name for row in self.rows.values() for name in row if name in defined)
        return list(dict.fromkeys([*_first_few(list(names)), *names]))


def displayed_metrics(evaluation: Evaluation) -> dict[str, Any]:
    """Return every metric, with the score first."""
    name, metrics = run_of(evaluation)[0].info.score_metric, evaluation.metrics
    if name is not None and name in metrics:
        return {name: metrics[name], **metrics}
    if name is not None and isinstance(metrics, PartialMetrics):
        return {**metrics}
    return {**metrics} if evaluation.score is None else {"score": evaluation.score, **metrics}


def headline_metrics(metrics: Mapping[str, Any]) -> list[str]:
    """Choose the first metric and a few defined ones, with one for each `family/` prefix."""
    numbers = [
        name
        for index, (name, value) in enumerate(metrics.items())
        if isinstance(value, int | float) or (value is None and not index)
    ]
    families = {name.partition("/")[0]: name for name in reversed(numbers)}
    representatives = [name for name in numbers if name in families.values()]
    return _first_few(representatives if len(representatives) >= _MAX_HEADLINES else numbers)


def _first_few(names: list[str]) -> list[str]:
    """Take the first few names, always including precision, recall and F1."""
    preferred = [name for name in names if name in _PREFERRED]
    others = [name for name in names if name not in preferred][: _MAX_HEADLINES - len(preferred)]
    return [name for name in names if name in preferred or name in others]


def confidence_threshold(evaluation: Evaluation) -> float | None:
    """Return the evaluator's confidence threshold, if it has one."""
    threshold = evaluation.configuration.get("confidence_threshold")
    return float(threshold) if isinstance(threshold, int | float) else None


def case_table(evaluation: Evaluation) -> NumberTable:
    """Return a table with a row for each test case of a suite."""
    cases = {name: part for name, part in evaluation.cases.items() if part is not evaluation}
    return NumberTable(
        {name: {"samples": len(case), **displayed_metrics(case)} for name, case in cases.items()}
    )
