"""Plots, as data."""

from truthset_schemas.plot import (
    AxisConfig,
    BarPlot,
    ConfusionMatrix,
    Curve,
    CurvePlot,
    Histogram,
    Plot,
)

__all__ = ["AxisConfig", "BarPlot", "ConfusionMatrix", "Curve", "CurvePlot", "Histogram", "Plot"]
