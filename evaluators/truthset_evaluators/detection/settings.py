"""The options of detection scoring, checked and with their defaults filled in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from truthset_evaluators.matching.cells import words_for
from truthset_evaluators.matching.poses import checked_sigmas
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.frozen import FrozenDict

GEOMETRIES = ("box", "mask", "keypoints")
MOST_AREA_RANGES = 30  # Each is a bit in a match's state.

# These very floats, not their roundings: the ninth threshold is 0.8999999999999999.
_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_ALL = {"all": (0.0, 1e10)}
_AREA_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}


@dataclass(frozen=True)
class Settings:
    """Thresholds and caps rise. The first area range is `all`."""

    geometry: str
    thresholds: tuple[float, ...]
    area_ranges: Mapping[str, tuple[float, float]]
    max_detections: tuple[int, ...]
    sigmas: tuple[float, ...] | Mapping[str, tuple[float, ...]] | None
    confidence_threshold: float
    by_label: bool
    ground_truth_field: str | None
    inference_field: str | None

    @property
    def lanes(self) -> int:
        """How many ways each prediction is judged."""
        return len(self.area_ranges) * len(self.thresholds)

    @property
    def words(self) -> int:
        """How many words hold one bit for each lane."""
        return words_for(self.lanes)


def _refuse(name: str, value: Any, wanted: str) -> NoReturn:
    raise InputError(f"DetectionEvaluator: {name} cannot be {shown(value)}: it takes {wanted}")


def _numbers(value: Any) -> list[float]:
    """One number or a list of them, or nothing if it is neither."""
    try:
        values = np.atleast_1d(np.asarray(value, np.float64))
    except (TypeError, ValueError):
        return []
    return values.tolist() if values.ndim == 1 and not np.isnan(values).any() else []


def checked_geometry(geometry: Any) -> str:
    """Refuse an unknown geometry."""
    if geometry not in GEOMETRIES:
        _refuse("geometry", geometry, f"one of {listed(GEOMETRIES)}")
    return str(geometry)


def checked_thresholds(thresholds: Any) -> tuple[float, ...]:
    """Sort the overlap thresholds."""
    values = _numbers(_THRESHOLDS if thresholds is None else thresholds)
    if not values or not all(0 <= one <= 1 for one in values) or len(set(values)) < len(values):
        _refuse("thresholds", thresholds, "different numbers from 0 to 1")
    return tuple(sorted(values))


def checked_caps(caps: Any, geometry: str) -> tuple[int, ...]:
    """Sort the detection caps."""
    default = [20] if geometry == "keypoints" else [1, 10, 100]
    values = _numbers(default if caps is None else caps)
    if not values or not all(1 <= one < 2**31 and one.is_integer() for one in values):
        _refuse("max_detections", caps, "whole numbers from 1 up")
    return tuple(sorted(set(map(int, values))))


def checked_area_ranges(ranges: Any, geometry: str) -> FrozenDict[str, tuple[float, float]]:
    """Put the range `all` first."""
    if ranges is None:
        ranges = dict(_AREA_RANGES)
        if geometry == "keypoints":
            del ranges["small"]
    if not isinstance(ranges, Mapping) or len(ranges) > MOST_AREA_RANGES:
        _refuse("area_ranges", ranges, f"a dict of up to {MOST_AREA_RANGES} (low, high) by name")
    checked = {}
    for name, ends in {**_ALL, **ranges}.items():
        values = _numbers(ends)
        if len(values) != 2 or values[0] > values[1]:
            _refuse(f"area_ranges[{name!r}]", ends, "(low, high) in square pixels")
        if not isinstance(name, str) or not name[:1].isalpha():  # `map_50` is a threshold's.
            _refuse("an area range's name", name, "text that begins with a letter")
        checked[name] = values[0], values[1]
    return FrozenDict(checked)


def checked_skeletons(
    sigmas: Sequence[float] | Mapping[str, Sequence[float]] | None,
) -> tuple[float, ...] | FrozenDict[str, tuple[float, ...]] | None:
    """Check the sigmas of one skeleton, or of one for each class."""
    if isinstance(sigmas, Mapping):
        owner = "DetectionEvaluator"
        return FrozenDict({str(name): checked_sigmas(owner, one) for name, one in sigmas.items()})
    return None if sigmas is None else checked_sigmas("DetectionEvaluator", sigmas)


def checked_confidence(threshold: Any) -> float:
    """Refuse a confidence threshold that is not a number."""
    values = _numbers(threshold)
    if len(values) != 1 or not math.isfinite(values[0]):
        _refuse("confidence_threshold", threshold, "a finite number")
    return values[0]
