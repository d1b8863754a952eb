"""The settings of `DetectionEvaluator`: their validation and their defaults."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset_evaluators.detection.rules import COCO, RULES, Rules
from truthset_evaluators.matching.candidates import words_for
from truthset_evaluators.matching.functions import as_affinity, pair_score
from truthset_evaluators.matching.poses import SIGMAS
from truthset_native import Bools, Floats
from truthset_schemas.errors import InputError, ParameterError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.settings import Setting, one_of

OWNER = "DetectionEvaluator"
GEOMETRIES = ("box", "mask", "keypoints", "rotated", "3d")
MAX_AREA_RANGES = 30  # Each is a bit in a match's state, as is each frequency.
NO_CAP = 2**32  # Above any rank.

# The same floats as pycocotools', unrounded: the ninth threshold is 0.8999999999999999.
_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
ALL_AREAS = {"all": (0.0, 1e10)}
_AREA_RANGES = {"small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, 1e10)}


@dataclass(frozen=True)
class Settings:
    """Thresholds go from the easiest to the hardest, and caps ascend. The first range is `all`.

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
    rules: Rules = COCO
    merge_classes: Mapping[str, tuple[str, ...]] | None = None
    min_area: float | None = None

    @property
    def caps(self) -> tuple[int, ...]:
        """The caps on predictions. Without any, there is one that is never reached."""
        return self.max_detections or (NO_CAP,)

    @property
    def has_custom_geometry(self) -> bool:
        """Whether a user's function compares the objects."""
        return self.geometry not in GEOMETRIES

    @property
    def min_similarities(self) -> Floats:
        """The thresholds as ascending, inclusive minimum similarities. A distance is negated."""
        thresholds: Floats = np.array(self.thresholds)
        if not self.has_custom_geometry:  # As in pycocotools: an overlap of 1 may fall just short.
            thresholds = np.minimum(thresholds, 1 - 1e-10)
        elif self.geometry == "distance":
            thresholds = -thresholds
        return thresholds if self.rules.is_inclusive else np.nextafter(thresholds, np.inf)

    @property
    def background(self) -> float:
        """The similarity below which a false positive is near no object. TIDE's is 0.1."""
        minimum = float(self.min_similarities[0])
        if minimum < 0 or self.geometry == "distance":
            return 2 * minimum
        return minimum / 5 if minimum > 1 else 0.1

    def as_affinity(self, similarity: Any) -> Any:
        """Convert a similarity to the affinity that matches report."""
        return as_affinity(similarity, self.geometry == "distance")

    def score_of(self, affinity: Any) -> Any:
        """Return the score of a pair that has this affinity."""
        return pair_score(affinity, self.as_affinity(self.min_similarities[0]))

    @property
    def lanes(self) -> int:
        """The number of lanes. A lane is one combination of an area range and a threshold."""
        return len(self.area_ranges) * len(self.thresholds)

    @property
    def words(self) -> int:
        """The number of integers needed to hold one bit for each lane."""
        return words_for(self.lanes)

    def in_area_ranges(self, areas: Floats) -> list[Bools]:
        """Return a mask of the areas for each range."""
        ranges, floor = self.area_ranges.values(), self.min_area or -np.inf
        return [(areas >= max(low, floor)) & (areas <= high) for low, high in ranges]


def _distinct(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError
    return values


def _whole_numbers(values: tuple[float, ...]) -> tuple[int, ...]:
    if not values or not all(value.is_integer() for value in values):
        raise ValueError
    return tuple(sorted(set(map(int, values))))


def _single(values: tuple[float, ...]) -> float:
    (value,) = values
    return value


def _interval(ends: tuple[float, ...]) -> tuple[float, float]:
    low, high = ends
    if not low <= high:
        raise ValueError
    return low, high


def _numbers(takes: str, then: Callable[[Any], Any], **constraints: Any) -> Setting:
    """One number or several. Text such as "inf" is accepted, since a store records it so."""
    return Setting(float, takes, many=True, keys=False, then=then, strict=False, **constraints)


MAX_DETECTIONS = _numbers("whole numbers from 1 up", _whole_numbers, ge=1, lt=2**31)
CONFIDENCE = _numbers("a finite number", _single, allow_inf_nan=False)
MIN_AREA = Setting(float | None, "square pixels, from 0 up", ge=0, allow_inf_nan=False)
_AREA_RANGE = _numbers("(low, high) in square pixels", _interval)
_OVERLAPS = _numbers("different numbers from 0 to 1", _distinct, ge=0, le=1)
_CUSTOM_THRESHOLDS = {
    "affinity": _numbers("different finite numbers", _distinct, allow_inf_nan=False),
    "distance": _numbers(
        "different distances from 0 up, such as [0.5, 1, 2]", _distinct, ge=0, allow_inf_nan=False
    ),
}


class _Unstated(str):
    """A default that can be told from the same text, given as an argument."""


BOX_BY_DEFAULT: Any = _Unstated("box")


def resolve_rules(name: Any, by_label: bool) -> Rules:
    """Return the rules of that name, or COCO's."""
    if name not in (None, *RULES):  # Valid names skip the import of pydantic.
        one_of(*RULES).validate("rules", name, OWNER)
    rules = RULES[name or COCO.name]
    if rules.is_federated and not by_label:
        problem = f"cannot be False: under {rules.title}'s rules, what counts depends on the class"
        raise ParameterError("by_label", problem, OWNER)
    return rules


def resolve_geometry(geometry: Any, affinity: Any, distance: Any, sigmas: Any, rules: Rules) -> str:
    """Return the name of a built-in geometry, or of the argument that holds a user's function."""
    if geometry not in GEOMETRIES:  # Valid names skip the import of pydantic.
        one_of(*GEOMETRIES).validate("geometry", geometry, OWNER)
    functions = {"affinity": affinity, "distance": distance}
    given = [name for name, function in functions.items() if function is not None]
    if not given:
        return rules.geometry if isinstance(geometry, _Unstated) else str(geometry)
    if not callable(function := functions[given[0]]):
        problem = f"cannot be {shown(function)}: it takes a function of a source and a target"
        raise ParameterError(given[0], problem, OWNER)
    if others := given[1:] + ["geometry"] * (geometry != "box") + ["sigmas"] * (sigmas is not None):
        raise InputError(f"{OWNER} takes {given[0]} or {others[0]}, but not both")
    return given[0]


def resolve_thresholds(thresholds: Any, geometry: str, rules: Rules = COCO) -> tuple[float, ...]:
    """Return the thresholds, or their default, sorted from the easiest to the hardest."""
    if thresholds is None and geometry != "distance":
        return rules.thresholds or ((0.25, 0.5, 0.7) if geometry == "3d" else _THRESHOLDS)
    values = _CUSTOM_THRESHOLDS.get(geometry, _OVERLAPS).validate("thresholds", thresholds, OWNER)
    return tuple(sorted(values, reverse=geometry == "distance"))


def resolve_caps(caps: Any, geometry: str, rules: Rules) -> tuple[int, ...]:
    """Return the caps on predictions, which are already validated, or their default."""
    if caps is None and rules.max_detections is not None:
        return rules.max_detections
    return tuple(caps or ([20] if geometry == "keypoints" else [1, 10, 100]))


def resolve_area_ranges(
    ranges: Any, geometry: str, rules: Rules = COCO
) -> FrozenDict[str, tuple[float, float]]:
    """Return the area ranges, or their default, with the range `all` first."""
    if ranges is None and not rules.has_area_ranges:
        return FrozenDict(ALL_AREAS)
    if ranges is None:
        ranges = dict(_AREA_RANGES) if geometry in GEOMETRIES and geometry != "3d" else {}
        if geometry == "keypoints":
            del ranges["small"]
        return FrozenDict(ALL_AREAS | ranges)
    most = MAX_AREA_RANGES - len(rules.frequencies)
    if not isinstance(ranges, Mapping) or len(ranges) > most:
        takes = f"a dict of up to {most} (low, high) by name"
        raise ParameterError("area_ranges", f"cannot be {shown(ranges)}: it takes {takes}", OWNER)
    resolved = dict(ALL_AREAS)
    for name, ends in ranges.items():
        try:
            resolved[name] = _AREA_RANGE.validate(name, ends)
        except ParameterError as error:
            raise ParameterError("area_ranges", f"{name!r} {error.problem}", OWNER) from None
        if not isinstance(name, str) or not name[:1].isalpha():  # `map_50` is a threshold's.
            problem = f"cannot have the name {shown(name)}: it takes text that begins with a letter"
            raise ParameterError("area_ranges", problem, OWNER)
        if name in rules.frequencies:
            problem = f"cannot have the name {name!r}: map_{name} is for the {name} classes"
            raise ParameterError("area_ranges", problem, OWNER)
    return FrozenDict(resolved)


def resolve_sigmas(sigmas: Any) -> tuple[float, ...] | FrozenDict[str, tuple[float, ...]] | None:
    """Return the sigmas of one skeleton, or of a skeleton for each class."""
    validate = functools.partial(SIGMAS.validate, "sigmas", owner=OWNER)
    if isinstance(sigmas, Mapping):
        return FrozenDict({str(name): validate(values) for name, values in sigmas.items()})
    return None if sigmas is None else validate(sigmas)


def resolve_merges(merges: Any, rules: Rules) -> Mapping[str, tuple[str, ...]] | None:
    """Return the classes to score as one, by their new name."""
    if merges is None:
        return None
    if rules.is_federated:
        problem = f"cannot be used under {rules.title}'s rules, which check each class separately"
        raise ParameterError("merge_classes", problem, OWNER)
    from truthset_evaluators import merged_classes

    return merged_classes.resolve_merges(merges, OWNER)
