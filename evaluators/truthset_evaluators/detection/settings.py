"""The options of detection scoring, checked and with their defaults filled in."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from truthset_evaluators.matching.cells import words_for
from truthset_evaluators.matching.functions import as_affinity, pair_score
from truthset_evaluators.matching.poses import checked_sigmas
from truthset_native import Floats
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
    """Thresholds go from the easiest to the hardest, and caps rise. The first range is `all`.

    With a user's own function, `geometry` is `affinity` or `distance`.
    """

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
    def is_custom(self) -> bool:
        """Whether a user's function compares the objects."""
        return self.geometry not in GEOMETRIES

    @property
    def least_similarities(self) -> Floats:
        """The thresholds as the kernels take them, which is rising."""
        thresholds: Floats = np.array(self.thresholds)
        if not self.is_custom:  # As in pycocotools: an overlap of 1 may come out just below.
            return np.minimum(thresholds, 1 - 1e-10)
        return -thresholds if self.geometry == "distance" else thresholds

    @property
    def background(self) -> float:
        """The similarity below which a false positive is near no object. TIDE's is 0.1."""
        least = float(self.least_similarities[0])
        if least < 0 or self.geometry == "distance":
            return 2 * least
        return least / 5 if least > 1 else 0.1

    def as_affinity(self, similarity: Any) -> Any:
        """A similarity as matches report it."""
        return as_affinity(similarity, self.geometry == "distance")

    def score_of(self, affinity: Any) -> Any:
        """The score of a pair that has this affinity."""
        return pair_score(affinity, self.as_affinity(self.least_similarities[0]))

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


def checked_geometry(geometry: Any, affinity: Any, distance: Any, sigmas: Any) -> str:
    """The name of a built-in geometry, or of the argument that has a user's function."""
    if geometry not in GEOMETRIES:
        _refuse("geometry", geometry, f"one of {listed(GEOMETRIES)}")
    functions = {"affinity": affinity, "distance": distance}
    given = [name for name, function in functions.items() if function is not None]
    if not given:
        return str(geometry)
    if not callable(functions[given[0]]):
        _refuse(given[0], functions[given[0]], "a function of a source and a target")
    if others := given[1:] + ["geometry"] * (geometry != "box") + ["sigmas"] * (sigmas is not None):
        raise InputError(f"DetectionEvaluator takes {given[0]} or {others[0]}, but not both")
    return given[0]


def checked_thresholds(thresholds: Any, geometry: str) -> tuple[float, ...]:
    """Sort the thresholds from the easiest to the hardest."""
    low, high, wanted = {
        "affinity": (-math.inf, math.inf, "different finite numbers"),
        "distance": (0, math.inf, "different distances from 0 up, such as [0.5, 1, 2]"),
    }.get(geometry, (0, 1, "different numbers from 0 to 1"))
    values = _numbers(_THRESHOLDS if thresholds is None and geometry != "distance" else thresholds)
    is_within = all(low <= one <= high and math.isfinite(one) for one in values)
    if not values or not is_within or len(set(values)) < len(values):
        _refuse("thresholds", thresholds, wanted)
    return tuple(sorted(values, reverse=geometry == "distance"))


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
        ranges = dict(_AREA_RANGES) if geometry in GEOMETRIES else {}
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


def has_area_ranges(settings: Settings) -> bool:
    """Whether any object could be outside a range."""
    return settings.area_ranges != _ALL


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
