"""Joins existing matches to their objects, for the overlaps and fields that matches lack."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.detection.custom import CustomGeometry, stored_pairs
from truthset_evaluators.detection.geometry import BoxSet, Geometry
from truthset_evaluators.detection.matching import always_ignored, geometry_of
from truthset_evaluators.detection.objects import Objects, read_objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.error_analysis import ObjectFields, UnsuitableError
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.ratios import ratio
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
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
    in_range = settings.in_area_ranges(geometry.target_areas)[0]
    counts = ~always_ignored(objects, geometry) & in_range & inside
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
    keys = (items.samples << 32) + items.indexes
    rows = np.full(len(items) + 1, -1)
    rows[np.searchsorted(keys, (samples[present] << 32) + indexes[present])] = present
    if set(paths) - {items.path} or (rows[:-1] < 0).any():
        raise UnsuitableError(
            f"its matches are not of all the objects in {items.owner}.{items.path}, as "
            "DetectionEvaluator's own are: filter or change objects before they are evaluated"
        )
    return rows[:-1]


def object_fields(stored: StoredObjects, settings: Settings) -> tuple[ObjectFields, ObjectFields]:
    """Return the fields of the predictions and of the true objects."""
    objects, geometry = stored.objects, stored.geometry

    def side(items: Items, labels: Ints, areas: Floats, *, predicted: bool) -> ObjectFields:
        stated, boxes = _stated_fields(items), BoxSet(items)
        sizes = geometry.measures(predicted=predicted)
        measures = {name: build.numbers(values) for name, values in sizes.items()}
        if not sizes and (boxes.present.any() or not settings.has_custom_geometry):
            measures = _box_fields(boxes)
        masks = map(build.numbers, settings.in_area_ranges(areas))
        measures.update(zip(settings.area_ranges, masks, strict=True))
        # A user's own `height` may be in metres. SQL ignores case.
        taken = {name.lower() for name in stated}
        measured = {name: column for name, column in measures.items() if name.lower() not in taken}
        if settings.has_custom_geometry:  # Its geometry is in its own fields.
            measured |= {
                name: stated[name] for name in stated if _is_geometry(name, stated[name].layout)
            }
        codes = np.where(labels < len(objects.names), labels, -1)
        measured["label"] = build.coded_texts(codes, objects.names)
        if geometry.has_areas:
            measured["area"] = build.numbers(areas)
        columns = {name: column for name, column in stated.items() if name.lower() not in measured}
        return ObjectFields(items.samples, columns | measured, frozenset(measured))

    return (
        side(objects.sources, objects.source_labels, geometry.source_areas, predicted=True),
        side(objects.targets, objects.target_labels, geometry.target_areas, predicted=False),
    )


def _is_geometry(name: str, layout: Layout) -> bool:
    """Whether a field holds coordinates or sizes: floats, at any depth."""
    return name != "score" and (
        layout.kind == "float" or any(_is_geometry("", part) for part in layout.parts)
    )


def _stated_fields(items: Items) -> dict[str, Column]:
    """Return an object's fields and extras, a wrapped annotation's, and their dicts' keys."""
    columns: dict[str, Column] = {}
    for fields in (items.fields, *(annotation.fields() for annotation in items.wrapped())):
        columns = _keys_of(fields, "extras") | fields | columns
    columns = _keys_of(columns, "attributes") | _keys_of(columns, "metadata") | columns
    return {name: column for name, column in columns.items() if name not in _CORNERS}


def _keys_of(fields: dict[str, Column], name: str) -> dict[str, Column]:
    return fields[name].fields() if name in fields else {}


def _box_fields(boxes: BoxSet) -> dict[str, Column]:
    width, height = np.where(boxes.present[:, None], boxes.size, np.nan).T
    return {
        "width": build.numbers(width),
        "height": build.numbers(height),
        "aspect_ratio": build.numbers(ratio(width, height)),
    } | {name: build.pairs(getattr(boxes, name), boxes.present) for name in _CORNERS}
