"""The plots of a page: the evaluator's own, and those that explain its errors."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from truthset import analysis
from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.error_analysis import error_analysis_of
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.figures import (
    MOST_CLASSES,
    Figure,
    figure_of,
    heatmap,
    most_confused,
    omission_in,
)
from truthset._viewer.numbers import least_confidence
from truthset_evaluators.confusion import NO_CLASS
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_schemas.plot import ConfusionMatrix, CurvePlot, Plot

Cell = tuple[str | None, str | None]
_MOST_CONFUSIONS = 8


@dataclass(frozen=True)
class Chart:
    """A figure, with the titles of any others that it stands for.

    A confusion matrix also has its `classes`, in which None is called `nothing`, and its largest
    `confusions`.
    """

    title: str
    figure: Figure
    note: str | None = None
    variants: Sequence[str] = ()
    classes: Sequence[str | None] = ()
    nothing: str = NO_CLASS
    confusions: Mapping[Cell, float] = field(default_factory=dict)


def charts_of(evaluation: Evaluation, chosen: str | None = None) -> list[Chart]:
    """Of a built-in evaluator's plots that differ only in a number, the first or the chosen one."""
    own, run = list(evaluation.plots), run_of(evaluation)[0]
    if not own and run.info.workflow is not None:  # A workflow plots each case, and not the suite.
        cases = [(name, one) for name, one in evaluation.cases.items() if one is not evaluation]
        own = [
            replace(plot, title=f"{name}: {plot.title}")
            for name, one in cases
            for plot in one.plots
        ]
    families: dict[object, list[Plot]] = {}
    for number, plot in enumerate(own):
        key = number if run.info.keeps_plots else re.sub(r"[\d.]+", "", plot.title)
        families.setdefault(key, []).append(plot)
    charts = []
    for family in families.values():
        plot = next((one for one in family if one.title == chosen), family[0])
        if chart := _chart(plot):
            charts.append(replace(chart, variants=[one.title for one in family]))
    rest = [chart for chart in charts if chart.title != "Calibration"]
    if len(evaluation) and (len(rest) == len(charts) or not run.info.keeps_plots):
        # A built-in evaluator's own has neither the diagonal nor the error.
        charts = rest + found if (found := list(_calibration(evaluation))) else charts
    if len(evaluation) and not any(chart.classes for chart in charts):
        charts += _confusion(evaluation)
    return sorted(charts, key=lambda chart: bool(chart.classes))


def charts_over(evaluation: Evaluation, name: str, value: float) -> list[Chart]:
    """The curves that run along one field of the samples, with a line at one value of it."""
    charts = []
    for plot in evaluation.plots:
        if isinstance(plot, CurvePlot) and plot.x_label.lower() == name and (chart := _chart(plot)):
            line = {"type": "line", "x0": value, "x1": value, "y0": 0, "y1": 1, "yref": "paper"}
            chart.figure["layout"]["shapes"] = [line | {"line": {"color": "#8a8f98", "width": 2}}]
            charts.append(replace(chart, note=f"The upright line is this sample's {name}"))
    return charts


def _chart(plot: Plot) -> Chart | None:
    if (figure := figure_of(plot)) is None:
        return None
    chart = Chart(plot.title, figure, omission_in(plot))
    if not isinstance(plot, ConfusionMatrix):
        return chart
    classes = [None if label == NO_CLASS else label for label in plot.labels]
    counts = np.nan_to_num(np.array(plot.matrix, np.float64), posinf=0, neginf=0)
    cells = {(classes[a], classes[b]): float(counts[a, b]) for a, b in np.argwhere(counts).tolist()}
    return replace(
        chart, classes=[classes[at] for at in most_confused(plot)], confusions=_largest(cells)
    )


def _calibration(evaluation: Evaluation) -> Iterator[Chart]:
    with contextlib.suppress(NotApplicableError, MissingEvaluatorError):
        found = analysis.calibration(evaluation)
        if found.error is not None and (chart := _chart(found.plot)):
            yield replace(chart, note=f"Expected calibration error {found.error:.3f}")


def _confusion(evaluation: Evaluation) -> Iterator[Chart]:
    """Made from its cells, since a thousand classes would make a million."""
    with contextlib.suppress(NotApplicableError, MissingEvaluatorError):
        found, diagnosis = analysis.confusion_matrix(evaluation), error_analysis_of(evaluation)
        errors = dict.fromkeys(found.labels, 0)
        for (true, said), count in found.cells.items():
            errors[true] += count * (true != said)
            errors[said] += count * (true != said)
        kept = set(sorted(errors, key=lambda label: -errors[label])[:MOST_CLASSES])
        places = {label: at for at, label in enumerate(one for one in errors if one in kept)}
        matrix = np.zeros((len(places), len(places)))
        for (true, said), count in found.cells.items():
            if true in places and said in places:
                matrix[places[true], places[said]] = count
        least = least_confidence(evaluation)
        notes = [] if least is None else [f"From confidence {least:g}"]
        if len(kept) < len(errors):
            notes.append(f"The {len(kept)} most confused of {len(errors):,} classes")
        if places:
            names = [diagnosis.nothing if label is None else label for label in places]
            yield Chart(
                "Confusion matrix",
                heatmap(names, matrix, "Predicted", "Actual"),
                ". ".join(notes),
                classes=list(places),
                nothing=diagnosis.nothing,
                confusions=_largest(found.cells),
            )


def _largest(cells: Mapping[Cell, float]) -> dict[Cell, float]:
    wrong = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cells[cell])
    counts = {cell: cells[cell] for cell in wrong[:_MOST_CONFUSIONS]}
    return {cell: int(count) if count == int(count) else count for cell, count in counts.items()}
