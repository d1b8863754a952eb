"""Joins existing matches to their objects and shapes, without matching again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.detection.custom import CustomGeometry, stored_pairs
from truthset_evaluators.detection.geometry import Geometry
from truthset_evaluators.detection.matching import always_ignored, geometry_of
from truthset_evaluators.detection.objects import Objects, read_objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.error_analysis import UnsuitableError
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.results import BatchResult


@dataclass(frozen=True)
class StoredObjects:
    """The objects of all samples, and the row of each among the matches."""

    objects: Objects
    geometry: Geometry
    source_rows: Ints
    target_rows: Ints


def load_objects(
    whole: BatchResult, matches: MatchArrays, settings: Settings, inside: Bools | bool
) -> StoredObjects:
    """Read the objects. Labels come from the matches, since a property may have computed them.

    `inside` marks the targets of the object slice that was scored.
    """
    objects = read_objects(whole.batch, replace(settings, by_label=False))
    source_rows = _rows(whole, "source", objects.sources, matches.samples, matches.source_indexes)
    target_rows = _rows(whole, "target", objects.targets, matches.samples, matches.target_indexes)
    objects = replace(
        objects,
        names=list(matches.names),
        source_labels=matches.source_labels[source_rows] % (len(matches.names) + 1),
        target_labels=matches.target_labels[target_rows] % (len(matches.names) + 1),
    )
    geometry: Geometry
    if settings.has_custom_geometry:
        pairs = stored_pairs(whole.matches.fields()["state"], objects, source_rows, settings)
        geometry = CustomGeometry(objects, settings, pairs)
    else:
        geometry = geometry_of(objects, whole.batch.samples, settings)
    (low, high), areas = settings.area_ranges["all"], geometry.target_areas
    counts = ~always_ignored(objects, geometry) & (areas >= low) & (areas <= high) & inside
    if (changed := counts == matches.has_kind("ignored")[target_rows]).any():
        raise UnsuitableError(
            f"{objects.targets.place(int(changed.argmax()))} is not ignored or counted as it was "
            "when it was scored: if its class computes `crowd` or `ignore`, import that class"
        )
    return StoredObjects(objects, geometry, source_rows, target_rows)


def _rows(whole: BatchResult, side: str, items: Items, samples: Ints, indexes: Ints) -> Ints:
    """Return a row of the matches for each object. Only a crowd can be in several rows."""
    _, paths = arrays.codes_of(whole.matches.fields()[f"{side}_field"].array)
    present = np.flatnonzero(indexes >= 0)
    keys, wanted = (
        (items.samples << 32) + items.indexes,
        (samples[present] << 32) + indexes[present],
    )
    rows = np.full(len(items) + 1, -1)
    rows[np.searchsorted(keys, wanted)] = present
    if set(paths) - {items.path} or (rows[:-1] < 0).any():
        raise UnsuitableError(
            f"its matches are not of all the objects in {items.owner}.{items.path}, as "
            "DetectionEvaluator's own are: filter or change objects before they are evaluated"
        )
    return rows[:-1]
