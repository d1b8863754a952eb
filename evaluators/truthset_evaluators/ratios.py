"""Ratios of counts. One with nothing to divide by is NaN here, and None to users."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Floats

Counts = NDArray[Any]
Numbers = dict[str, float | None]


def ratio(part: Counts, whole: Counts) -> Floats:
    """Divide, giving NaN where `whole` is 0."""
    result: Floats = part / np.where(whole == 0, np.nan, whole)
    return result


def f1(true_positives: Counts, false_positives: Counts, false_negatives: Counts) -> Floats:
    """The harmonic mean of precision and recall. It is 0 if either is 0 and the other undefined."""
    return ratio(2 * true_positives, 2 * true_positives + false_positives + false_negatives)


def as_numbers(values: NDArray[Any]) -> list[float | None]:
    """An array as Python's numbers, with None for NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def defined_mean(values: Floats) -> float:
    """The mean of the values that are not NaN, or NaN if there are none."""
    defined = values[~np.isnan(values)]
    return math.fsum(defined.tolist()) / len(defined) if len(defined) else math.nan


def share(part: Any, whole: Any) -> float:
    """Divide two numbers, giving NaN if `whole` is 0."""
    return float(part / whole) if whole else math.nan


def by_label(labels: Sequence[str], columns: Mapping[str, NDArray[Any]]) -> dict[str, Numbers]:
    """Turn an array for each metric into the metrics of each label."""
    rows = zip(labels, *map(as_numbers, columns.values()), strict=True)
    return {label: dict(zip(columns, row, strict=True)) for label, *row in rows}


def without_nan(metrics: Mapping[str, float]) -> Numbers:
    """The same metrics, with None for NaN."""
    return {name: None if math.isnan(value) else value for name, value in metrics.items()}
