"""Downsamples long curves for plotting."""

from __future__ import annotations

import numpy as np

from truthset_native import Floats
from truthset_schemas.plot import Curve

_MAX_POINTS = 200


def thinned_curve(x: Floats, y: Floats, label: str) -> Curve:
    """Return a curve of at most 200 of the points, about evenly spaced along the line."""
    kept = np.arange(len(x))
    if len(x) > _MAX_POINTS:
        along = np.append(0, np.cumsum(np.hypot(np.diff(x), np.diff(y))))
        kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS)))
    return Curve(x[kept].tolist(), y[kept].tolist(), label)
