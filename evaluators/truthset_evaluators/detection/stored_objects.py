"""Joins existing matches to their objects, for the overlaps and fields that matches lack."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.detection.boxes import BoxSet, Geometry
from truthset_evaluators.detection.custom import CustomGeometry, stored_pairs
from truthset_evaluators.detection.matching import Groups, always_ignored, geometry_of
from truthset_evaluators.detection.objects import Objects, read_objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.error_analysis import ObjectFields, UnsuitableError
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.matching import sparse
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.ratios import ratio
from truthset_native import Bools, Floats, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.extensible import Extensible
from truthset_schemas.results import BatchResult

_CORNERS = ("top_left", "bottom_right")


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


@dataclass(frozen=True)
class Neighbours:
    """Pairs of rows of the matches. Each source's pairs are adjacent, and sorted by target."""

    sources: Ints
    targets: Ints
    overlaps: Floats

    def where(self, mask: Bools) -> Neighbours:
        """Return the pairs where a mask is true."""
        return Neighbours(self.sources[mask], self.targets[mask], self.overlaps[mask])

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        """Return each row's best target and their overlap, or -1 and -1. The first wins a tie."""
        best = sparse.best(self.sources, self.overlaps, count)
        return np.append(self.targets, -1)[best], np.append(self.overlaps, -1.0)[best]


def neighbours_of(stored: StoredObjects, matches: MatchArrays, minimum: float) -> Neighbours:
    """Return the pairs that overlap by `minimum` or more, leaving out ignored targets."""
    objects, geometry = stored.objects, stored.geometry
    sources = np.flatnonzero(matches.has_kind("false_positive")[stored.source_rows])
    targets = np.flatnonzero(~always_ignored(objects, geometry))
    source_kinds, target_kinds = geometry.comparable_groups()
    count = len(objects.sources.sample_ids)
    predicted = Groups.of(source_kinds[sources], objects.sources.samples[sources], count)
    true = Groups.of(target_kinds[targets], objects.targets.samples[targets], count)
    source_groups, target_groups = predicted.shared_with(true)
    source_counts, target_counts = (
        np.diff(predicted.offsets)[source_groups],
        np.diff(true.offsets)[target_groups],
    )

    def measure(bounds: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
        job = slice(*bounds)
        rows = sources[predicted.members(source_groups[job], source_counts[job])]
        columns = targets[true.members(target_groups[job], target_counts[job])]
        cells = Cells.of(source_counts[job], target_counts[job])
        blocks = geometry.overlaps(cells, rows, columns)
        near = np.flatnonzero(blocks >= minimum)
        source_at, target_at = cells.pairs_at(near)
        return (
            stored.source_rows[rows[source_at]],
            stored.target_rows[columns[target_at]],
            blocks[near],
        )

    costs = arrays.offsets_of(source_counts * target_counts)
    parts = in_threads(measure, split_by_cost(costs, geometry.pairs_per_job))
    empty = sources[:0], targets[:0], np.zeros(0)
    return Neighbours(*map(np.concatenate, zip(empty, *parts, strict=True)))


def object_fields(stored: StoredObjects, settings: Settings) -> tuple[ObjectFields, ObjectFields]:
    """Return the fields of the predictions and of the true objects."""
    objects, geometry = stored.objects, stored.geometry

    def side(items: Items, labels: Ints, areas: Floats) -> ObjectFields:
        own = _own_fields(items)
        boxes = BoxSet(items)
        measures = (
            _measures(boxes) if boxes.present.any() or not settings.has_custom_geometry else {}
        )
        measures |= {
            name: build.numbers((areas >= low) & (areas <= high))
            for name, (low, high) in settings.area_ranges.items()
        }
        # A user's own `height` may be in metres. SQL ignores case.
        taken = {name.lower() for name in own}
        measured = {name: column for name, column in measures.items() if name.lower() not in taken}
        if settings.has_custom_geometry:  # Its geometry is in its own fields.
            measured |= {
                name: column for name, column in own.items() if _is_geometry(name, column.layout)
            }
        codes = np.where(labels < len(objects.names), labels, -1)
        measured["label"] = build.coded_texts(codes, objects.names)
        if geometry.has_areas:
            measured["area"] = build.numbers(areas)
        columns = {name: column for name, column in own.items() if name.lower() not in measured}
        return ObjectFields(items.samples, columns | measured, frozenset(measured))

    return (
        side(objects.sources, objects.source_labels, geometry.source_areas),
        side(objects.targets, objects.target_labels, geometry.target_areas),
    )


def _is_geometry(name: str, layout: Layout) -> bool:
    """Whether a field holds coordinates or sizes: floats, at any depth."""
    return name != "score" and (
        layout.kind == "float" or any(_is_geometry("", part) for part in layout.parts)
    )


def _own_fields(items: Items) -> dict[str, Column]:
    """Return an object's fields and extras, a wrapped annotation's, and their dicts' keys."""
    holders = [items.fields]
    if not items.column.layout.is_of(Extensible):
        holders += [
            column.fields() for column in items.fields.values() if column.layout.is_of(Extensible)
        ]
    columns: dict[str, Column] = {}
    for fields in holders:
        columns = _keys_of(fields, "extras") | fields | columns
    columns = _keys_of(columns, "attributes") | _keys_of(columns, "metadata") | columns
    return {name: column for name, column in columns.items() if name not in _CORNERS}


def _keys_of(fields: dict[str, Column], name: str) -> dict[str, Column]:
    return fields[name].fields() if name in fields else {}


def _measures(boxes: BoxSet) -> dict[str, Column]:
    width, height = np.where(boxes.present[:, None], boxes.size, np.nan).T
    return {
        "width": build.numbers(width),
        "height": build.numbers(height),
        "aspect_ratio": build.numbers(ratio(width, height)),
    } | {name: build.pairs(getattr(boxes, name), boxes.present) for name in _CORNERS}
