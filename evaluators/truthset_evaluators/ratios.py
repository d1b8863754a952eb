"""Ratios of counts. One with nothing to divide by is NaN here, and None to users."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_schemas.native import Floats

Counts = NDArray[Any]


def ratio(part: Counts, whole: Counts) -> Floats:
    """Divide, giving NaN where `whole` is 0."""
    result: Floats = part / np.where(whole == 0, np.nan, whole)
    return result


def f1(true_positives: Counts, false_positives: Counts, false_negatives: Counts) -> Floats:
    """The harmonic mean of precision and recall. It is 0 if either is 0 and the other undefined."""
    return ratio(2 * true_positives, 2 * true_positives + false_positives + false_negatives)
