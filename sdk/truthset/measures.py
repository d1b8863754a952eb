"""Metrics as data. An evaluator declares them, by name, in its `measures`.

They are stored with the evaluation, so slices, intervals and gates need none of your code.
"""

from truthset_evaluators.measures.definitions import (
    F1,
    AveragePrecision,
    Computed,
    Mean,
    Measure,
    Precision,
    Quantile,
    Ratio,
    Recall,
    Sum,
)

__all__ = [
    "F1",
    "AveragePrecision",
    "Computed",
    "Mean",
    "Measure",
    "Precision",
    "Quantile",
    "Ratio",
    "Recall",
    "Sum",
]
