"""Geometry defined by a user's affinity or distance function.

A store keeps no code, so each prediction's match keeps its similarity to every nearby object of any
class. That is all that error types and object slices need.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet, Geometry
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import ALL_AREAS, Settings
from truthset_evaluators.evaluator import failure
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.candidates import Candidates
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.functions import PairFunction
from truthset_evaluators.matching.pairs import Pairs
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.results import Batch


class CustomGeometry(Geometry):
    """Looks up precomputed similarities. A pair that is not listed has minus infinity."""

    def __init__(self, objects: Objects, settings: Settings, pairs: Pairs) -> None:
        self.kept_pairs = self._pairs = pairs
        self._offsets = np.searchsorted(pairs.sources, np.arange(len(objects.sources) + 1))
        sides = objects.sources, objects.targets
        self._set_areas(objects, lambda: _areas(objects.sources), lambda: _areas(objects.targets))
        areas = self.source_areas, self.target_areas
        self.has_areas = not any(np.isnan(values).any() for values in areas)
        for items, values in zip(sides, areas, strict=True):
            if settings.area_ranges != ALL_AREAS and np.isnan(values).any():
                raise InputError(
                    f"{items.place(int(np.isnan(values).argmax()))} has no `area` and no box, "
                    f"which area_ranges need"
                )
        self.source_areas, self.target_areas = (
            values.clip(0, 1e10) if self.has_areas else np.zeros(len(values)) for values in areas
        )

    def candidates(self, cells: Cells, sources: Ints, targets: Ints, minimum: float) -> Candidates:
        counts = self._offsets[sources + 1] - self._offsets[sources]
        kept = self._pairs.where(arrays.ranges(self._offsets[sources], counts))
        order = np.argsort(targets)
        columns = order[np.searchsorted(targets[order], kept.targets) % len(targets)]
        pairs = Pairs(np.repeat(np.arange(len(sources)), counts), columns, kept.overlaps)
        is_here = (targets[columns] == kept.targets) & cells.have(pairs.sources, columns)
        pairs = pairs.where(is_here & (pairs.overlaps >= minimum))
        return Candidates.of(pairs, len(sources), len(targets))


def _areas(items: Items) -> Floats:
    boxes = BoxSet(items)
    return np.where(boxes.present, boxes.areas(), items.numbers("area", np.nan))


def measured_pairs(
    batch: Batch, objects: Objects, settings: Settings, function: Callable[..., Any]
) -> Pairs:
    """Call the function on every prediction and true object of each sample."""
    compare = PairFunction(function, settings.geometry == "distance")
    minimum = min(settings.background, settings.min_similarities[0])
    sources, targets = objects.sources, objects.targets
    parts = []
    for sample in np.flatnonzero(np.diff(sources.offsets) * np.diff(targets.offsets)).tolist():
        predicted, true = (
            side.column[side.offsets[sample] : side.offsets[sample + 1]]
            for side in (sources, targets)
        )
        try:
            pairs = _reaching(compare, predicted, true, minimum)
        except Exception as error:
            title = f"DetectionEvaluator's {compare.noun}"
            raise failure(title, batch.sample_ids[sample], batch.samples[sample], error) from error
        positions = pairs.sources + sources.offsets[sample], pairs.targets + targets.offsets[sample]
        parts.append(Pairs(*positions, pairs.overlaps))
    return Pairs.join(parts)


def _reaching(
    compare: PairFunction, sources: list[Any], targets: list[Any], minimum: float
) -> Pairs:
    if minimum > 0 and (pairs := compare.overlapping(sources, targets, minimum)) is not None:
        return pairs
    matrix = compare.similarities(sources, targets, np.ones((len(sources), len(targets)), np.bool_))
    return Pairs.of(matrix, minimum)


def stored_pairs(states: Column, objects: Objects, source_rows: Ints, settings: Settings) -> Pairs:
    """Read the (target index, similarity) pairs at the end of each source's state."""
    data, offsets = arrays.bytes_of(states.array)
    words = np.require(data.view(np.int64), requirements="A")
    starts = offsets[source_rows] // 8 + 1 + 2 * settings.words
    lengths = offsets[source_rows + 1] // 8 - starts
    positions, bits = words[arrays.ranges(starts, lengths)].reshape(-1, 2).T.copy()
    sources = np.repeat(np.arange(len(source_rows)), lengths // 2)
    targets = objects.targets.offsets[objects.sources.samples[sources]] + positions
    return Pairs(sources, targets, bits.view(np.float64))
