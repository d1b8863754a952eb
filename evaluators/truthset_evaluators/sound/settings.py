"""The sound evaluator's settings."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from truthset_schemas.errors import listed
from truthset_schemas.settings import Setting, one_of

DETECTION, EVENT_CLASSIFICATION, CLIP_CLASSIFICATION, MULTILABEL = TASKS = (
    "sound_event_detection",
    "sound_event_classification",
    "clip_classification",
    "clip_multilabel_classification",
)
FAMILIES = ("segment", "event", "intersection")

NON_NEGATIVE = Setting(float, "a number from 0", ge=0, allow_inf_nan=False, bools=True)
OPTIONAL_NON_NEGATIVE = Setting(
    float | None, "a number from 0, or None", ge=0, allow_inf_nan=False, bools=True
)
POSITIVE = Setting(float, "a number above 0", gt=0, allow_inf_nan=False, bools=True)
FRACTION = Setting(float, "a number from 0 to 1", ge=0, le=1, bools=True)
MATCHING = one_of("optimal", "greedy")
FAMILY_NAMES = Setting(Literal[FAMILIES], f"any of {listed(FAMILIES)}", many=True, strict=None)


@dataclass(frozen=True)
class Settings:
    """The arguments of `SoundEventEvaluator`, after validation."""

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

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Settings:
        """Take each field from the argument of its name. Every number is recorded as a float."""
        given = (arguments[field.name] for field in fields(cls))
        values: list[Any] = [float(value) if type(value) is int else value for value in given]
        return cls(*values)

    def limited_to(self, names: Collection[str]) -> Settings:
        """Skip the families of metrics that include none of these names."""
        used = {"intersection" if name.startswith("psds") else name.split("_")[0] for name in names}
        families = tuple(family for family in self.families if family in used)
        return replace(self, families=families, window=self.window if "window" in used else None)
