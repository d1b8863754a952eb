"""An evaluation's numbers, as the rows of tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truthset._core.results.aggregator import PartialMetrics
from truthset._core.results.evaluation import Evaluation, run_of

_MOST_HEADLINES = 6
_PREFERRED = ("precision", "recall", "f1")


@dataclass(frozen=True)
class NumberTable:
    """Numbers by row and by name."""

    rows: Mapping[str, Mapping[str, Any]]

    @property
    def columns(self) -> list[str]:
        """The names that are defined in any row. The most telling come first."""
        cells = (cell for row in self.rows.values() for cell in row.items())
        defined = {name for name, value in cells if value is not None}
        names = dict.fromkeys(name for row in self.rows.values() for name in row if name in defined)
        return list(dict.fromkeys([*leading(list(names)), *names]))


def metrics_of(evaluation: Evaluation) -> dict[str, Any]:
    """Every metric, with the score first."""
    name, metrics = run_of(evaluation)[0].info.score_metric, evaluation.metrics
    if name is not None and name in metrics:
        return {name: metrics[name], **metrics}
    if name is not None and isinstance(metrics, PartialMetrics):
        return {**metrics}
    return {**metrics} if evaluation.score is None else {"score": evaluation.score, **metrics}


def headlines(metrics: Mapping[str, Any]) -> list[str]:
    """The first metric, and a few that are defined. Of `family/name`s, one stands for the rest."""
    numbers = [
        name
        for at, (name, value) in enumerate(metrics.items())
        if isinstance(value, int | float) or (value is None and not at)
    ]
    families = {name.partition("/")[0]: name for name in reversed(numbers)}
    firsts = [name for name in numbers if name in families.values()]
    return leading(firsts if len(firsts) >= _MOST_HEADLINES else numbers)


def leading(names: list[str]) -> list[str]:
    """The first few, with room kept for precision, recall and F1."""
    preferred = [name for name in names if name in _PREFERRED]
    others = [name for name in names if name not in preferred][: _MOST_HEADLINES - len(preferred)]
    return [name for name in names if name in preferred or name in others]


def least_confidence(evaluation: Evaluation) -> float | None:
    """The confidence from which the evaluator's counts keep a prediction, if it has one."""
    least = evaluation.configuration.get("confidence_threshold")
    return float(least) if isinstance(least, int | float) else None


def class_table(evaluation: Evaluation) -> NumberTable:
    """A row for each class."""
    return NumberTable(evaluation.labels)


def case_table(evaluation: Evaluation) -> NumberTable:
    """A row for each test case of a suite."""
    cases = {name: part for name, part in evaluation.cases.items() if part is not evaluation}
    return NumberTable(
        {name: {"samples": len(one), **metrics_of(one)} for name, one in cases.items()}
    )
