"""The sound evaluator's settings, and their checks."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from truthset_schemas.errors import InputError, listed, shown

OWNER = "SoundEventEvaluator"
DETECTION, EVENT_CLASSIFICATION, CLIP_CLASSIFICATION, MULTILABEL = TASKS = (
    "sound_event_detection",
    "sound_event_classification",
    "clip_classification",
    "clip_multilabel_classification",
)
FAMILIES = ("segment", "event", "intersection")


@dataclass(frozen=True)
class Settings:
    """The arguments of `SoundEventEvaluator`, checked."""

    task: str
    time_buffer: float
    freq_buffer: float
    affinity_threshold: float
    matching: str
    confidence_threshold: float
    families: tuple[str, ...]
    segment_length: float
    collar: float
    offset_share: float | None
    dtc: float
    gtc: float
    cttc: float
    alpha_ct: float
    alpha_st: float
    max_efpr: float
    window: float | None
    window_hop: float | None
    ground_truth_field: str | None
    inference_field: str | None


def checked_number(
    owner: str, name: str, value: Any, *, most: float = math.inf, positive: bool = False
) -> float:
    """Return a finite number from 0, or from above it, up to `most`."""
    is_number = isinstance(value, numbers.Real) and math.isfinite(value)
    if not is_number or not 0 <= value <= most or (positive and not value):
        wanted = ("above 0" if positive else "from 0") + f" up to {most:g}" * (most < math.inf)
        raise InputError(f"{owner}: {name} cannot be {shown(value)}: it takes a number {wanted}")
    return float(value)


def checked_choice(owner: str, name: str, value: Any, choices: Sequence[str]) -> str:
    """Return one of some words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{owner}: {name} cannot be {shown(value)}: it takes {listed(choices)}")
    return value


def checked_families(given: Any) -> tuple[str, ...]:
    """Return some of `FAMILIES`, in their order."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    chosen = {checked_choice(OWNER, "families", one, FAMILIES) for one in several}
    return tuple(one for one in FAMILIES if one in chosen)
