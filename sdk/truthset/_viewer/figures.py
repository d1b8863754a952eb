"""Converts plots to Plotly figures, as plain dicts, for notebooks, the viewer and reports."""

from __future__ import annotations

import html
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from truthset_schemas.plot import AxisConfig, BarPlot, ConfusionMatrix, CurvePlot, Histogram, Plot

Figure = dict[str, Any]

_COLOURS = ("#3b7dd8", "#e8833a", "#2ca58d", "#d65780", "#9270d0", "#b89b1e", "#45b1d6", "#8a8f98")
_MAX_CURVES, MAX_CLASSES = 100, 100
_DASHES = ("solid", "dash", "dot", "dashdot")
_MAX_POINTS = 2000
_MAX_VISIBLE_CURVES = 10
_MAX_ANNOTATED_CLASSES = 12
_MAX_TICK_LENGTH = 22


def _escape(text: object) -> str:
    """Escape text so that Plotly does not read it as HTML, LaTeX or a template."""
    escaped = html.escape(str(text), quote=False)
    return escaped.replace("$", "&#36;").replace("%{", "&#37;{")


def make_figure(plot: Plot) -> Figure | None:
    """Return a figure with no title, or None for an unknown kind of plot."""
    if isinstance(plot, CurvePlot):
        return _curves(plot)
    if isinstance(plot, Histogram):
        return _histogram(plot)
    if isinstance(plot, BarPlot):
        return _bars(plot)
    if isinstance(plot, ConfusionMatrix):
        kept = most_confused(plot)
        matrix = np.array(plot.matrix, np.float64)[np.ix_(kept, kept)]
        return heatmap([plot.labels[index] for index in kept], matrix, plot.x_label, plot.y_label)
    return None


def truncation_note(plot: Plot) -> str | None:
    """Describe what the figure leaves out to stay readable, if anything."""
    if isinstance(plot, CurvePlot) and len(plot.curves) > _MAX_CURVES:
        return f"The first {_MAX_CURVES} of {len(plot.curves):,} curves"
    if isinstance(plot, ConfusionMatrix) and len(plot.labels) > MAX_CLASSES:
        return f"The {MAX_CLASSES} most confused of {len(plot.labels):,} classes"
    return None


def most_confused(plot: ConfusionMatrix) -> list[int]:
    """Return the sorted indexes of the classes that are drawn."""
    errors = np.nan_to_num(np.array(plot.matrix, np.float64), posinf=0, neginf=0)
    np.fill_diagonal(errors, 0)
    order = np.argsort(-(errors.sum(axis=0) + errors.sum(axis=1)), kind="stable")
    return sorted(order[:MAX_CLASSES].tolist())


def titled_figure(plot: Plot) -> Figure | None:
    """Return a figure that can stand alone, or None for an unknown kind of plot."""
    figure = make_figure(plot)
    if figure is not None:
        title = " \N{MIDDLE DOT} ".join(filter(None, [plot.title, truncation_note(plot)]))
        figure["layout"] |= {"title": {"text": _escape(title)}, "margin": {"t": 48, "b": 48}}
    return figure


def notebook_bundle(plot: Plot) -> dict[str, Any]:
    """Return a MIME bundle. Plotly's default renderer would add 5 MB of script to each output."""
    figure = titled_figure(plot)
    if figure is None:
        return {}
    import plotly.io

    bundle = {"application/vnd.plotly.v1+json": figure}
    if "plotly_mimetype" not in (plotly.io.renderers.default or ""):  # Such as on Colab.
        import plotly.graph_objects

        bundle |= plotly.graph_objects.Figure(figure)._repr_mimebundle_()
    return bundle | {"text/plain": f"<{type(plot).__name__} {plot.title!r}>"}


def heatmap(labels: Sequence[str], counts: Any, x_label: str, y_label: str) -> Figure:
    """Draw a confusion matrix. Colours are on a log scale, or the diagonal would hide errors."""
    names, is_large = _categories(labels), len(labels) > _MAX_ANNOTATED_CLASSES
    positive = np.where(np.isfinite(counts) & (counts > 0), counts, np.inf)
    shades = np.log1p(np.where(np.isinf(positive), 0, positive) / positive.min(initial=np.inf))
    trace = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": shades.round(2).tolist(),
        "zmin": 0,
        "zmax": float(shades.max(initial=0)) or 1,
        "customdata": _numbers(counts),
        "hovertemplate": "%{y} \N{RIGHTWARDS ARROW} %{x}: %{customdata:,}<extra></extra>",
        "colorscale": [[0, "rgba(59,125,216,0.05)"], [1, "rgba(59,125,216,0.85)"]],
        "showscale": False,
        "xgap": 1,  # With no gaps, Plotly sets a style that a strict policy blocks.
        "ygap": 1,
    }
    if not is_large:
        texts = [[_abbreviate(count) for count in row] for row in counts.tolist()]
        trace |= {"text": texts, "texttemplate": "%{text}"}
    style = {"showgrid": False, "ticks": "", "autotickangles": [0, -45, -90]}
    x_axis, y_axis = (_axis(title) | _category_axis(labels) | style for title in (x_label, y_label))
    return _figure([trace], x_axis, y_axis | {"autorange": "reversed"})


def _curves(plot: CurvePlot) -> Figure:
    is_crowded, traces = len(plot.curves) > _MAX_VISIBLE_CURVES, []
    for number, curve in enumerate(plot.curves[:_MAX_CURVES]):
        kept = np.linspace(0, len(curve.x) - 1, min(len(curve.x), _MAX_POINTS)).round().astype(int)
        extra = curve.extra or {}
        x, y, *more = (
            np.array(values, np.float64)[kept] for values in (curve.x, curve.y, *extra.values())
        )
        lines = (
            f"<br>{_escape(name)}: %{{customdata[{index}]:.4~g}}"
            for index, name in enumerate(extra)
        )
        trace = {
            "type": "scatter",
            "mode": "lines+markers" if len(x) <= 20 else "lines",
            "name": _escape(curve.label or ""),
            "x": _numbers(x),
            "y": _numbers(y),
            "line": {"dash": _DASHES[number % len(_DASHES)], "width": 1.6 if number else 2.6},
            "marker": {"size": 5},
            "visible": "legendonly" if is_crowded and number >= 4 else True,
            "showlegend": curve.label is not None,
            "hovertemplate": "%{x:.4~g}, %{y:.4~g}" + "".join(lines),
        }
        if more:
            trace["customdata"] = list(map(list, zip(*map(_numbers, more), strict=True)))
        traces.append(trace)
    return _figure(traces, _axis(plot.x_label, plot.x_config), _axis(plot.y_label, plot.y_config))


def _histogram(plot: Histogram) -> Figure:
    rows: list[Any] = [row for row in plot.frequency if isinstance(row, list)] or [plot.frequency]
    spans, x_axis = list(pairwise(plot.buckets)), _axis(plot.x_label, plot.x_config)
    names = [f"{low:g} to {high:g}" for low, high in spans]
    geometry: dict[str, Any] = {"x": _categories(names)}
    if all(map(math.isfinite, plot.buckets)):
        geometry = {
            "x": [sum(span) / 2 for span in spans],
            "width": [high - low for low, high in spans],
        }
    else:
        x_axis |= {"type": "category"}
    traces = [
        {
            "type": "bar",
            "name": _escape(label),
            "y": _numbers(series),
            "customdata": names,
            "opacity": 0.6 if len(rows) > 1 else 0.9,
            "hovertemplate": "%{customdata}: %{y:,}",
            **geometry,
        }
        for label, series in zip(plot.labels or [""], rows, strict=False)
    ]
    return _figure(traces, x_axis, _axis(plot.y_label, plot.y_config), barmode="overlay")


def _bars(plot: BarPlot) -> Figure:
    trace = {
        "type": "bar",
        "x": _categories(plot.labels),
        "y": _numbers(plot.values),
        "hovertemplate": "%{x}: %{y:.4~g}<extra></extra>",
    }
    x_axis = _axis(plot.x_label) | _category_axis(plot.labels)
    return _figure([trace], x_axis, _axis(plot.y_label, plot.config))


def _figure(traces: list[Any], x_axis: Figure, y_axis: Figure, **more: Any) -> Figure:
    layout = {"xaxis": x_axis, "yaxis": y_axis, "colorway": list(_COLOURS), **more}
    return {"data": traces, "layout": layout}


def _axis(title: str, config: AxisConfig | None = None) -> Figure:
    scale = config.type if config else "linear"
    return {"title": {"text": _escape(title)}, "type": scale, "automargin": True}


def _category_axis(labels: Sequence[object]) -> Figure:
    """Long labels lose their middle on the axis, and are shown in full on hover."""
    texts = list(map(str, labels))
    if all(len(text) <= _MAX_TICK_LENGTH for text in texts):
        return {"type": "category"}
    step, names, half = 1 + len(texts) // 30, _categories(texts), _MAX_TICK_LENGTH // 2 - 1
    ticks = [
        name if len(text) <= _MAX_TICK_LENGTH else _escape(f"{text[:half]}…{text[-half:]}")
        for name, text in zip(names, texts, strict=True)
    ]
    return {"type": "category", "tickvals": names[::step], "ticktext": ticks[::step]}


def _abbreviate(count: float) -> str:
    if not math.isfinite(count) or not count:
        return ""
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= max(size, 1e4):
            return f"{count / size:.3g}{prefix}"
    return f"{count:.4g}"


def _categories(labels: Iterable[object]) -> list[str]:
    """Plotly merges equal labels, so duplicates get zero-width spaces."""
    seen: Counter[str] = Counter()
    names = []
    for name in map(_escape, labels):
        names.append(name + "\N{ZERO WIDTH SPACE}" * (seen[name] + (not name)))
        seen[name] += 1
    return names


def _numbers(values: Any) -> list[Any]:
    """Round values imperceptibly to keep pages small, and turn non-finite ones into None."""
    numbers = np.array(values, np.float64)
    is_finite = np.isfinite(numbers)
    sizes = np.abs(numbers[is_finite & (numbers != 0)])
    if len(sizes) and sizes.min() >= 1e-3 and sizes.max() <= 1e9 and np.ptp(sizes) > 1e-3:
        numbers = numbers.round(7)
    if not is_finite.all():
        numbers = numbers.astype(object)
        numbers[~is_finite] = None
    result: list[Any] = numbers.tolist()
    return result
