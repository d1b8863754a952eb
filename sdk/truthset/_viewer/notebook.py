"""An evaluation in a notebook."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.numbers import case_table, class_table, metrics_of
from truthset._viewer.rendering import render
from truthset_schemas.plot import Plot

_MOST_CLASSES = 100


def tables_of(evaluation: Evaluation) -> str:
    """Its metrics, test cases and classes, as plain tables that the notebook styles."""
    try:
        tables = {"Test cases": case_table(evaluation), "Classes": class_table(evaluation)}
        found = {"metrics": metrics_of(evaluation), "tables": tables}
    except MissingEvaluatorError as error:
        return render("notebook.html", evaluation=evaluation, error=error)
    return render("notebook.html", evaluation=evaluation, error=None, most=_MOST_CLASSES, **found)


def draw(plots: Sequence[Plot]) -> None:
    """Show each plot. Only IPython calls this, so it is installed."""
    display = importlib.import_module("IPython.display").display
    for plot in plots:
        display(plot)
    if not plots:
        display([])
