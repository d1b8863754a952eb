"""The options of the classification evaluator, checked."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from truthset_schemas.errors import InputError, checked_count, shown

OWNER = "ClassificationEvaluator"


@dataclass(frozen=True)
class Settings:
    """See `ClassificationEvaluator`."""

    multilabel: bool | None
    positive_label: str | int | None
    threshold: float | None
    top_k: tuple[int, ...] | None
    calibration_bins: int
    false_match_rates: tuple[float, ...]
    ground_truth_field: str | None
    inference_field: str | None


def checked_positive(label: Any) -> str | int | None:
    """A class's name or number. An enum member stands for its value."""
    label = getattr(label, "value", label)
    if isinstance(label, numbers.Integral) and not isinstance(label, bool):
        return int(label)
    if not isinstance(label, str | bool | None):
        raise InputError(f"{OWNER}: positive_label cannot be {shown(label)}: it takes a class")
    return label


def checked_threshold(threshold: object) -> float | None:
    """A finite number."""
    if threshold is None:
        return None
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"{OWNER}: threshold cannot be {shown(threshold)}: it takes a number")
    return float(threshold)


def checked_top_k(top_k: Any) -> tuple[int, ...] | None:
    """One or several counts."""
    if top_k is None:
        return None
    given = top_k if isinstance(top_k, Iterable) else [top_k]
    return tuple(sorted({checked_count(f"{OWNER}: top_k", k) for k in given}))


def checked_rates(rates: Any) -> tuple[float, ...]:
    """Shares from 0 to 1, the highest first."""
    given: list[Any] = list(rates) if isinstance(rates, Iterable) else [rates]
    if not all(isinstance(rate, numbers.Real) and 0 <= float(rate) <= 1 for rate in given):
        raise InputError(
            f"{OWNER}: false_match_rates cannot be {shown(rates)}: it takes numbers from 0 to 1"
        )
    return tuple(sorted(set(map(float, given)), reverse=True))
