"""Checks whether the cap on predictions has cost any match."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from truthset_evaluators.detection.geometry import Geometry
from truthset_evaluators.detection.groups import Groups, compare_groups
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.matching.candidates import Candidates
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import counted, listed, option
from truthset_schemas.part_warnings import CountedWarning


def warn_of_cap(
    objects: Objects,
    geometry: Geometry,
    settings: Settings,
    groups: tuple[Groups, Groups],
    ranks: Ints,
    ranges: Ints,
) -> None:
    """Match the groups that exceed the cap without it, and warn if it cut any true positive.

    `ranges` has a bit for each area range in which a target counts.
    """
    (predicted, true), thresholds = groups, settings.min_similarities
    cap, is_scored = settings.caps[-1], ~objects.sources.numbers("ignore", False)
    sizes, cut = (
        np.diff(arrays.offsets_of(flags[predicted.order])[predicted.offsets])
        for flags in (is_scored, is_scored & (ranks >= cap))
    )

    def cut_hits(candidates: Candidates, rows: Ints, columns: Ints) -> Ints:
        outcome = settings.rules.match(
            candidates, thresholds, 1, ranges[columns], objects.crowd[columns]
        )
        hits: Ints = rows[outcome.hits.any(axis=1) & (ranks[rows] >= cap)]
        return hits

    parts = compare_groups(geometry, predicted, sizes * (cut > 0), true, thresholds[0], cut_hits)
    if len(lost := np.concatenate([ranks[:0], *parts])):
        samples = np.unique(objects.sources.samples[lost]).tolist()
        ids = [objects.sources.sample_ids[sample] for sample in samples]
        total = _Cut(len(lost), ids, int(ranks[lost].max()))
        objects.warnings.append(CountedWarning("cap", total, partial(_message, settings)))


@dataclass(frozen=True)
class _Cut:
    """The predictions that a cap cut, and that would have found an object."""

    count: int
    sample_ids: list[str]
    last_rank: int

    def __add__(self, other: _Cut) -> _Cut:
        last_rank = max(self.last_rank, other.last_rank)
        return _Cut(self.count + other.count, self.sample_ids + other.sample_ids, last_rank)


def _message(settings: Settings, cut: _Cut) -> str:
    scope = "image" if settings.rules.caps_images else "image and class"
    return (
        f"the cap of {counted(settings.caps[-1], 'prediction')} for each {scope} cut "
        f"{cut.count:,} that would have found an object, in sample {listed(cut.sample_ids, 3)}. To "
        f"count them, raise the largest of {option('max_detections')} to {cut.last_rank + 1}"
    )
