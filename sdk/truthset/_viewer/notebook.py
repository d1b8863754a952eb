"""Displays evaluations and plots in a notebook."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation
from truthset._viewer.formatting import case_table, displayed_metrics
from truthset._viewer.rendering import render
from truthset_evaluators.measures.repeats import without_repeats
from truthset_schemas.plot import Plot


def tables_of(evaluation: Evaluation) -> str:
    """Render the metrics, test cases and classes as unstyled HTML tables."""
    try:
        classes = without_repeats(evaluation.labels, evaluation.measures)
        tables = {"Test cases": case_table(evaluation), "Classes": classes}
        values = {"metrics": displayed_metrics(evaluation), "tables": tables}
    except MissingEvaluatorError as error:
        return render("notebook.html", evaluation=evaluation, error=error)
    return render("notebook.html", evaluation=evaluation, error=None, **values)


def draw(plots: Sequence[Plot]) -> None:
    """Display each plot. Only IPython calls this, so it is installed."""
    display = importlib.import_module("IPython.display").display
    for plot in plots:
        display(plot)
    if not plots:
        display([])
