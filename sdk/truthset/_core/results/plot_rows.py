"""Converts every kind of plot to one shape, for SQL and the terminal."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.declarations import is_built_in
from truthset_schemas.plot import BarPlot, ConfusionMatrix, CurvePlot, Histogram, Plot


class Series(NamedTuple):
    """A curve, a histogram's edges and counts, the heights of bars, or a row of a matrix."""

    label: str | None
    x: Sequence[float | None]
    y: Sequence[float | None]


class Flat(NamedTuple):
    """A plot's data. `labels` names the bars, or the columns of a matrix."""

    kind: str | None
    labels: Sequence[str]
    series: Sequence[Series]


def flattened(plot: Plot) -> Flat:
    """Return a plot's data in the common shape."""
    if isinstance(plot, CurvePlot):
        return Flat("curve", (), [Series(item.label, item.x, item.y) for item in plot.curves])
    if isinstance(plot, BarPlot):
        return Flat("bar", list(map(str, plot.labels)), [Series(None, (), plot.values)])
    if isinstance(plot, ConfusionMatrix):
        rows = zip(plot.labels, plot.matrix, strict=True)
        return Flat("confusion_matrix", plot.labels, [Series(name, (), row) for name, row in rows])
    if isinstance(plot, Histogram):
        counts: Any = plot.frequency if isinstance(plot.frequency[0], list) else [plot.frequency]
        names: Any = plot.labels or [None]
        named = zip(names, counts, strict=False)
        return Flat("histogram", (), [Series(name, plot.buckets, item) for name, item in named])
    return Flat(None, (), ())


def to_rows(plots: Sequence[Plot]) -> dict[str, Column]:
    """Return the columns of the `plots` view that describe each plot."""
    flats = list(map(flattened, plots))
    series = [item for flat in flats for item in flat.series]
    parts = {
        "label": build.texts([item.label for item in series]),
        "x": _number_lists([item.x for item in series]),
        "y": _number_lists([item.y for item in series]),
    }
    labels = build.texts([label for flat in flats for label in flat.labels])
    return {
        "kind": build.texts([flat.kind for flat in flats]),
        "title": build.texts([plot.title for plot in plots]),
        "x_label": build.texts([getattr(plot, "x_label", None) for plot in plots]),
        "y_label": build.texts([getattr(plot, "y_label", None) for plot in plots]),
        "labels": build.lists(labels, arrays.offsets_of([len(flat.labels) for flat in flats])),
        "series": build.lists(
            build.records(parts, len(series)),
            arrays.offsets_of([len(flat.series) for flat in flats]),
        ),
        "plot": build.texts([_as_built_in(plot).to_json() for plot in plots]),
    }


def _number_lists(lists: Sequence[Sequence[float | None]]) -> Column:
    values = np.array([value for numbers in lists for value in numbers], np.float64)
    return build.lists(build.numbers(values), arrays.offsets_of(list(map(len, lists))))


def _as_built_in(plot: Plot) -> Plot:
    """Convert a user's subclass to its base, so that reading it back needs no user code."""
    base: Any = next(filter(is_built_in, type(plot).__mro__))
    if base is type(plot):
        return plot
    plain: Plot = base(
        **{field.name: getattr(plot, field.name) for field in dataclasses.fields(base)}
    )
    return plain
