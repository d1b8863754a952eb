"""The plots that several tasks share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from truthset_native import Floats, Ints
from truthset_schemas.plot import ConfusionMatrix, Curve, Plot

_MAX_CLASSES = 1000
_MAX_POINTS = 200
NO_CLASS = "(none)"


def confusion_plot(
    classes: Sequence[str], truth: Ints, predicted: Ints, weights: Ints | None = None
) -> list[Plot]:
    """Return the matrix of the classes that occur, or [] if they are too few or too many.

    A prediction of -1 is no class.
    """
    names = [*classes, NO_CLASS]
    used, codes = np.unique(np.concatenate([truth, predicted]) % len(names), return_inverse=True)
    size = len(used)
    if not 2 <= size <= _MAX_CLASSES:
        return []
    cells = np.bincount(codes[: len(truth)] * size + codes[len(truth) :], weights, size * size)
    labels = [names[code] for code in used.tolist()]
    matrix: Any = cells.reshape(size, size).tolist()
    return [ConfusionMatrix("Confusion matrix", labels, matrix)]


def thinned_curve(x: Floats, y: Floats, label: str) -> Curve:
    """Return a curve of at most 200 of the points, about evenly spaced along the line."""
    kept = np.arange(len(x))
    if len(x) > _MAX_POINTS:
        along = np.append(0, np.cumsum(np.hypot(np.diff(x), np.diff(y))))
        kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS)))
    return Curve(x[kept].tolist(), y[kept].tolist(), label)
