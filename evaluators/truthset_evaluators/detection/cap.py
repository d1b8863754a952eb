"""Checks whether the cap on predictions has cost any match."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.geometry import Geometry
from truthset_evaluators.detection.groups import Groups, compare_groups
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.matching.cells import Cells
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import counted, listed, option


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
    predicted, true = groups
    cap, is_scored = settings.caps[-1], ~objects.sources.numbers("ignore", False)
    sizes, cut = (
        np.diff(arrays.offsets_of(flags[predicted.order])[predicted.offsets])
        for flags in (is_scored, is_scored & (ranks >= cap))
    )

    def cut_hits(cells: Cells, rows: Ints, columns: Ints, overlaps: Floats) -> Ints:
        outcome = settings.rules.match(
            cells, overlaps, settings.min_similarities, 1, ranges[columns], objects.crowd[columns]
        )
        hits: Ints = rows[outcome.hits.any(axis=1) & (ranks[rows] >= cap)]
        return hits

    parts = compare_groups(geometry, predicted, sizes * (cut > 0), true, cut_hits)
    if len(lost := np.concatenate([ranks[:0], *parts])):
        samples = np.unique(objects.sources.samples[lost]).tolist()
        scope = "image" if settings.rules.caps_images else "image and class"
        objects.warnings.append(
            f"the cap of {counted(cap, 'prediction')} for each {scope} cut "
            f"{len(lost):,} that would have found an object, in sample "
            f"{listed((objects.sources.sample_ids[sample] for sample in samples), 3)}. To count "
            f"them, raise the largest of {option('max_detections')} to {ranks[lost].max() + 1}"
        )
