"""The settings of `ClassificationEvaluator`, and the values that they accept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from truthset_schemas.settings import Setting

OWNER = "ClassificationEvaluator"
_CLASS_NUMBER = Setting(int, "a class")
THRESHOLD = Setting(float, "a number", bools=True, allow_inf_nan=False)
TOP_K = Setting(int, "a whole number from 1 up", many=True, ge=1)
RATES = Setting(float, "numbers from 0 to 1", many=True, bools=True, ge=0, le=1)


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


def resolve_label(label: Any) -> str | int | None:
    """Return a class's name or number. An enum member stands for its value."""
    label = getattr(label, "value", label)
    if not isinstance(label, str | bool | None):
        return int(_CLASS_NUMBER.validate("positive_label", label, OWNER))
    return label
