"""Reads a batch whose predictions are too many to hold, to settle what its parts share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.detection.label_counts import LabelCounts
from truthset_evaluators.detection.objects import Objects, find_side, objects_of, scores_of
from truthset_evaluators.detection.poses import stated_sigmas
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.errors import UsageError
from truthset_schemas.results import Batch, batch_parts


@dataclass(frozen=True)
class Shared:
    """What every part is scored with: settings that leave no choice, and facts of the whole."""

    settings: Settings
    true_classes: frozenset[str]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Predictions:
    """A batch's predictions. Each iteration reads them again, a part at a time."""

    batch: Batch
    settings: Settings

    def __iter__(self) -> Iterator[Items]:
        return (find_side(part, self.settings, predicted=True) for part in batch_parts(self.batch))


def read_outline(batch: Batch, settings: Settings) -> tuple[Objects, Settings] | None:
    """Return the objects without the predictions, and the settings with their choices made.

    Scoring those objects gives the errors and the warnings that depend on all samples. Returns
    None if the parts do not agree on the field that holds the predictions.
    """
    targets, labels = find_side(batch, settings, predicted=False), LabelCounts()
    paths, parts = set(), _Predictions(batch, settings)
    try:
        for sources in parts:
            scores_of(sources, settings)
            labels.add(sources, *sources.labels())
            paths.add(sources.path)
    except UsageError:
        if len({part.layout for part in parts_of(batch.inferences)}) == 1:
            raise
        return None  # A part without predictions may not show which field is for them.
    if len(paths) != 1:
        return None

    no_rows = np.zeros(0, np.int64)
    none = replace(
        sources,
        column=sources.column.take(no_rows),
        offsets=np.zeros_like(targets.offsets),
        indexes=no_rows,
        sample_ids=batch.sample_ids,
    )
    objects = replace(objects_of(batch, none, targets, settings, labels), all_sources=parts)
    if settings.geometry == "keypoints":
        settings = replace(settings, sigmas=settings.sigmas or stated_sigmas(targets))
    return objects, replace(settings, ground_truth_field=targets.path, inference_field=none.path)
