"""Collects a page's plots: the evaluator's own, calibration and the confusion matrix."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.error_analysis import error_analysis_of
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.figures import (
    MAX_CLASSES,
    Figure,
    heatmap,
    make_figure,
    most_confused,
    truncation_note,
)
from truthset.analysis._changes import confidence_threshold
from truthset.analysis._error_analysis import calibration, confusion_matrix
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.plots import NO_CLASS
from truthset_schemas.plot import ConfusionMatrix, CurvePlot, Plot

Cell = tuple[str | None, str | None]
_MAX_CONFUSIONS = 8


@dataclass(frozen=True)
class Chart:
    """A figure, with the titles of the `variants` that can be shown in its place.

    A confusion matrix also has its `classes`, in which None is shown as `none_label`, and its
    largest `confusions`.
    """

    title: str
    figure: Figure
    note: str | None = None
    variants: Sequence[str] = ()
    classes: Sequence[str | None] = ()
    none_label: str = NO_CLASS
    confusions: Mapping[Cell, float] = field(default_factory=dict)


def make_charts(evaluation: Evaluation, chosen: str | None = None) -> list[Chart]:
    """Return the charts. Computed plots whose titles differ only in a number are variants."""
    plots, run = list(evaluation.plots), run_of(evaluation)[0]
    if not plots and run.info.workflow is not None:  # A workflow plots only its cases.
        cases = [(name, case) for name, case in evaluation.cases.items() if case is not evaluation]
        plots = [
            replace(plot, title=f"{name}: {plot.title}")
            for name, case in cases
            for plot in case.plots
        ]
    families: dict[object, list[Plot]] = {}
    for number, plot in enumerate(plots):
        key = number if run.info.keeps_plots else re.sub(r"[\d.]+", "", plot.title)
        families.setdefault(key, []).append(plot)
    charts = []
    for family in families.values():
        plot = next((variant for variant in family if variant.title == chosen), family[0])
        if chart := _chart(plot):
            charts.append(replace(chart, variants=[variant.title for variant in family]))
    others = [chart for chart in charts if chart.title != "Calibration"]
    # This plot adds the diagonal and the calibration error, but must not replace a stored one.
    can_add = len(evaluation) and (len(others) == len(charts) or not run.info.keeps_plots)
    if can_add and (calibrated := list(_calibration(evaluation))):
        charts = others + calibrated
    if len(evaluation) and not any(chart.classes for chart in charts):
        charts += _confusion(evaluation)
    return sorted(charts, key=lambda chart: bool(chart.classes))


def charts_along(evaluation: Evaluation, name: str, value: float) -> list[Chart]:
    """Return the curves whose x axis is the field `name`, with a vertical line at `value`."""
    charts = []
    for plot in evaluation.plots:
        if isinstance(plot, CurvePlot) and plot.x_label.lower() == name and (chart := _chart(plot)):
            line = {"type": "line", "x0": value, "x1": value, "y0": 0, "y1": 1, "yref": "paper"}
            chart.figure["layout"]["shapes"] = [line | {"line": {"color": "#8a8f98", "width": 2}}]
            charts.append(replace(chart, note=f"The vertical line is this sample's {name}"))
    return charts


def _chart(plot: Plot) -> Chart | None:
    if (figure := make_figure(plot)) is None:
        return None
    chart = Chart(plot.title, figure, truncation_note(plot))
    if not isinstance(plot, ConfusionMatrix):
        return chart
    classes = [None if label == NO_CLASS else label for label in plot.labels]
    counts = np.nan_to_num(np.array(plot.matrix, np.float64), posinf=0, neginf=0)
    cells = {(classes[a], classes[b]): float(counts[a, b]) for a, b in np.argwhere(counts).tolist()}
    drawn = [classes[index] for index in most_confused(plot)]
    return replace(chart, classes=drawn, confusions=_top_confusions(cells))


def _calibration(evaluation: Evaluation) -> Iterator[Chart]:
    with contextlib.suppress(NotApplicableError, MissingEvaluatorError):
        result = calibration(evaluation)
        if result.error is not None and (chart := _chart(result.plot)):
            yield replace(chart, note=f"Expected calibration error {result.error:.3f}")


def _confusion(evaluation: Evaluation) -> Iterator[Chart]:
    """Built from the non-zero cells, because a thousand classes would make a million."""
    with contextlib.suppress(NotApplicableError, MissingEvaluatorError):
        result, error_analysis = confusion_matrix(evaluation), error_analysis_of(evaluation)
        errors = dict.fromkeys(result.labels, 0)
        for (true, predicted), count in result.cells.items():
            errors[true] += count * (true != predicted)
            errors[predicted] += count * (true != predicted)
        kept = set(sorted(errors, key=lambda label: -errors[label])[:MAX_CLASSES])
        indexes = {label: index for index, label in enumerate(filter(kept.__contains__, errors))}
        matrix = np.zeros((len(indexes), len(indexes)))
        for (true, predicted), count in result.cells.items():
            if true in indexes and predicted in indexes:
                matrix[indexes[true], indexes[predicted]] = count
        threshold = confidence_threshold(evaluation)
        is_cut = threshold == error_analysis.confidence_threshold  # By default, a matrix has all.
        notes = [f"From confidence {threshold:g}"] if is_cut else []
        if len(kept) < len(errors):
            notes.append(f"The {len(kept)} most confused of {len(errors):,} classes")
        if indexes:
            names = [error_analysis.absent_label if label is None else label for label in indexes]
            yield Chart(
                "Confusion matrix",
                heatmap(names, matrix, "Predicted", "Actual"),
                ". ".join(notes),
                classes=list(indexes),
                none_label=error_analysis.absent_label,
                confusions=_top_confusions(result.cells),
            )


def _top_confusions(cells: Mapping[Cell, float]) -> dict[Cell, float]:
    wrong = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cells[cell])
    counts = {cell: cells[cell] for cell in wrong[:_MAX_CONFUSIONS]}
    return {cell: int(count) if count == int(count) else count for cell, count in counts.items()}
