"""The true and the predicted objects of a batch, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from truthset_evaluators.detection.ranking import shared_codes
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items, find_items, part_name
from truthset_native import Bools, Floats, Ints
from truthset_schemas.annotation import BoundingBox, Keypoints, Mask, Polygon
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.results import Batch, origins_of

# The annotation classes that each geometry can use, in order of preference.
_SHAPES: dict[str, list[tuple[type, ...]]] = {
    "box": [(BoundingBox,), (BoundingBox, Mask, Polygon)],
    "mask": [(Mask,), (Mask, Polygon), (BoundingBox, Mask, Polygon)],
    "keypoints": [(Keypoints,), (BoundingBox,)],
    "affinity": [(DataObject,)],
    "distance": [(DataObject,)],
}
_PLURALS = {"box": "boxes", "mask": "masks", "keypoints": "keypoints"}


@dataclass(frozen=True)
class Objects:
    """The sources and targets of a batch. Labels index `names`, and `len(names)` is no label."""

    sources: Items
    targets: Items
    names: list[str]
    source_labels: Ints
    target_labels: Ints
    scores: Floats
    crowd: Bools
    warnings: list[str]


def read_objects(batch: Batch, settings: Settings) -> Objects:
    """Find both sides' fields, and check that they can be scored against each other."""
    true_origin, predicted_origin = origins_of(batch)
    for origin in (true_origin, predicted_origin):
        if settings.geometry in origin.unreadable:
            raise InputError(origin.unreadable[settings.geometry])
    find, ids = partial(find_boxes, geometry=settings.geometry), batch.sample_ids
    targets = find(batch.ground_truths, ids, settings.ground_truth_field, file=true_origin.path)
    sources = find(
        batch.inferences, ids, settings.inference_field, predicted=True, file=predicted_origin.path
    )

    scores = sources.numbers("score", np.nan)
    if np.isnan(scores).any():
        raise InputError(
            f"{sources.place(int(np.isnan(scores).argmax()))} has no score to be ranked by: "
            "use a scored annotation, such as ScoredLabeledBoundingBox"
        )
    (predicted, true), names = shared_codes(sources.labels(), targets.labels())
    crowd = targets.numbers("crowd", False)
    objects = Objects(sources, targets, names, predicted, true, scores, crowd, [])
    if settings.by_label:
        _check_labels(objects, batch.labels)
    for name in ("iscrowd", "is_crowd"):
        if targets.attribute(name) is not None and not crowd.any():
            objects.warnings.append(
                f"{targets.owner}.{targets.path} has {name!r}, which is not read: "
                "mark a crowd with crowd=True"
            )
    return objects


def find_boxes(
    owner: Column,
    sample_ids: Sequence[str],
    name: str | None,
    *,
    geometry: str = "box",
    predicted: bool = False,
    file: str | None = None,
) -> Items:
    """Return the objects in the field `name`, or else in the one field that has the geometry."""
    scored_first = (True, False) if predicted else (False,)
    return find_items(
        owner,
        sample_ids,
        [
            partial(_holds, shapes, scored)
            for shapes in _SHAPES[geometry]
            for scored in scored_first
        ],
        wanted=_PLURALS.get(geometry, "objects"),
        name=name,
        option="inference_field" if predicted else "ground_truth_field",
        file=file,
    )


def _holds(shapes: tuple[type, ...], needs_score: bool, layout: Layout) -> bool:
    has_shape = layout.is_of(shapes) or any(part_name(layout, cls) for cls in shapes)
    return has_shape and not (needs_score and layout.part("score") is None)


def _possible_labels(items: Items) -> set[str]:
    fields = items.fields | (items.fields["extras"].fields() if "extras" in items.fields else {})
    names = {name for name, field in fields.items() if field.layout.kind in ("str", "int", "enum")}
    return names - {"counts", "id"}


def _check_labels(objects: Objects, listed_labels: frozenset[str] | None) -> None:
    """Refuse a mix of labelled and unlabelled objects, and warn of unknown predicted classes."""
    names = objects.names
    predicted, true = (
        np.bincount(labels, minlength=len(names) + 1)
        for labels in (objects.source_labels, objects.target_labels)
    )
    if (predicted[-1] or true[-1]) and (predicted[:-1].any() or true[:-1].any()):
        items = objects.sources if predicted[-1] else objects.targets
        labels = objects.source_labels if predicted[-1] else objects.target_labels
        raise InputError(
            f"{items.place(int(labels.argmax()))} has no label, but other objects do: "
            "label them all, or pass by_label=False"
        )
    if (
        predicted[-1]
        and true[-1]
        and (shared := _possible_labels(objects.sources) & _possible_labels(objects.targets))
    ):
        objects.warnings.append(
            f"no object has a `label`, so all are scored as one class. If {min(shared)!r} is the "
            "class, name it `label`, and if not, pass by_label=False"
        )
    unknown = {
        name: int(predicted[code])
        for code, name in enumerate(names)
        if predicted[code] and not true[code] and name not in (listed_labels or ())
    }
    if unknown:
        objects.warnings.append(
            f"the ground truth has no class {listed(unknown)}, the label of "
            f"{counted(sum(unknown.values()), 'prediction')}. These are false positives that "
            "enter no class's average precision"
        )
