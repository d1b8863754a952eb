"""Warns where the choice of rules, or of one implementation of them, changes the numbers."""

from __future__ import annotations

from functools import partial

import numpy as np

from truthset_evaluators.detection.objects import NEGATIVE, Objects, per_sample
from truthset_evaluators.detection.rules import AT_THRESHOLD
from truthset_evaluators.detection.settings import Settings
from truthset_native import Floats, Ints
from truthset_schemas.errors import counted, option
from truthset_schemas.part_warnings import CountedWarning
from truthset_schemas.results import Batch, origins_of


def warn_of_other_rules(batch: Batch, objects: Objects) -> None:
    """Warn if the ground truth is plainly of another benchmark than COCO."""
    choices = origins_of(batch)[0].choices
    formats = {choice.value for choice in choices if choice.subject == "format"}
    if per_sample(batch, objects.targets).attribute(NEGATIVE) is not None:
        sign, names = "lists the classes that each image lacks, as LVIS does", "lvis"
    elif "DOTA" in formats:
        sign, names = "is in DOTA's format", "dota"
    elif "VOC" in formats and objects.ignored.any():
        sign, names = "has difficult objects, as Pascal VOC does", "voc07 or voc12"
    else:
        return
    objects.warnings.append(
        f"the ground truth {sign}, but it was scored by COCO's rules, which give other numbers. "
        f"Say which are meant: {option('rules')} {names}, or coco"
    )


def warn_of_exact_overlaps(
    objects: Objects, settings: Settings, chosen: Ints, overlaps: Floats
) -> None:
    """Warn of pairs that lie exactly at a threshold, if implementations differ on those."""
    if AT_THRESHOLD not in settings.rules.choices or settings.has_custom_geometry:
        return
    disputed = [threshold for threshold in settings.thresholds if 0 < threshold < 1]
    if len(exact := np.flatnonzero((chosen >= 0) & np.isin(overlaps, disputed))):
        overlap = float(overlaps[exact[0]])
        message = partial(_exact_overlaps, objects.sources.place(int(exact[0])), overlap)
        objects.warnings.append(CountedWarning("exact overlaps", len(exact), message))


def _exact_overlaps(first: str, overlap: float, count: int) -> str:
    return (
        f"{counted(count, 'prediction')} met the threshold exactly, first {first}. That is a match "
        "here, but py-faster-rcnn and Detectron2 require more: for their numbers, give "
        f"{option('thresholds')} {overlap + 1e-10:.12g}"
    )
