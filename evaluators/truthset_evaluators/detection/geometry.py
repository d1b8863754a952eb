"""The interface through which matching sees boxes, masks, keypoints or a user's geometry."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints

Measure = Callable[[], NDArray[Any]]


class Pairs(NamedTuple):
    """Some pairs of a source and a target of one sample, sorted by source and then by target."""

    sources: Ints
    targets: Ints
    similarities: Floats


class Geometry(abc.ABC):
    """The shapes of a batch's objects. Their areas assign them to the area ranges."""

    source_areas: Floats
    target_areas: Floats
    unscorable: Bools | None = None  # Targets that have no shape to compare.
    has_areas = True  # If not, the areas are all 0.
    pairs_per_job = 200_000  # Bounds the memory that one call of `overlaps` takes.

    @abc.abstractmethod
    def overlaps(self, cells: Cells, sources: Ints, targets: Ints) -> Floats:
        """Return the cells' concatenated overlap matrices, given the objects that they index."""

    def kept_pairs(self) -> Pairs | None:
        """Return the similarities that matches must store, since they cannot be recomputed."""
        return None

    def comparable_groups(self) -> tuple[Ints, Ints]:
        """Return a group for each source and target. Only shapes in one group can be compared."""
        return np.zeros_like(self.source_areas, int), np.zeros_like(self.target_areas, int)


def stated_areas(objects: Objects, sources: Measure, targets: Measure) -> tuple[Floats, Floats]:
    """Return each side's stated areas, or else measured ones. A prediction's `area` is unused."""
    return (
        _areas(objects.sources, ("stated_area",), sources),
        _areas(objects.targets, ("stated_area", "area"), targets),
    )


def _areas(items: Items, names: tuple[str, ...], measure: Measure) -> Floats:
    stated = [name for name in names if items.attribute(name) is not None]
    if not stated:
        return measure().astype(np.float64, copy=False)
    areas = items.numbers(stated[0], np.nan)
    if np.isnan(areas).any():
        return np.where(np.isnan(areas), _areas(items, tuple(stated[1:]), measure), areas)
    return areas
