"""The fields that `where_objects` can filter objects by."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.boxes import BoxSet
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.detection.stored_matches import StoredObjects
from truthset_evaluators.error_analysis import ObjectFields
from truthset_evaluators.fields import Items
from truthset_evaluators.ratios import ratio
from truthset_native import Floats, Ints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.extensible import Extensible

_CORNERS = ("top_left", "bottom_right")


def of(stored: StoredObjects, settings: Settings) -> tuple[ObjectFields, ObjectFields]:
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
