"""Prints the data of plots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from truthset._cli.output import bold, print_table
from truthset._core.results.plot_rows import flattened
from truthset._io.terminal import printable
from truthset_schemas.plot import Plot

_MAX_POINTS = 11


def print_plot(data: Mapping[str, Any]) -> None:
    """Print a plot's JSON form as a table. A long curve is subsampled."""
    plot: Any = Plot.from_dict(data)
    kind, labels, series = flattened(plot)
    print(bold(printable(plot.title)))
    if kind == "confusion_matrix":
        _print(
            [f"{plot.y_label} \\ {plot.x_label}", *labels],
            ([line.label, *line.y] for line in series),
        )
    elif kind == "bar":
        _print([plot.x_label, plot.y_label], zip(labels, series[0].y, strict=True))
    elif kind == "histogram":
        buckets = (f"{low:g} to {high:g}" for low, high in pairwise(plot.buckets))
        header = [plot.x_label, *(line.label or plot.y_label for line in series)]
        _print(header, zip(buckets, *(line.y for line in series), strict=True))
    elif kind == "curve":
        points = (
            (line.label or "", line.x[index], line.y[index])
            for line in series
            for index in _spaced_indices(len(line.x))
        )
        _print(["curve", plot.x_label, plot.y_label], points)
    print()


def _spaced_indices(count: int) -> list[int]:
    steps = _MAX_POINTS - 1
    return (
        sorted({round(step * (count - 1) / steps) for step in range(_MAX_POINTS)}) if count else []
    )


def _print(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(map(_cell, row)) for row in rows]
    print_table(header, cells, [False] + [True] * (len(header) - 1))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.4g}"
    return "-" if value is None else str(value)
