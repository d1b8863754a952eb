"""The true and the predicted objects of a batch, as arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from truthset_evaluators.detection.ranking import shared_codes
from truthset_evaluators.detection.rules import Rules
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items, NoSuchFieldError, find_items, part_name
from truthset_native import Bools, Floats, Ints
from truthset_schemas.annotation import (
    BoundingBox,
    BoundingBox3D,
    Keypoints,
    Mask,
    Polygon,
    RotatedBox,
)
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError, UsageError, counted, listed
from truthset_schemas.results import Batch, origins_of

# The annotation classes that each geometry can use, in order of preference.
_SHAPES: dict[str, list[tuple[type, ...]]] = {
    "box": [(BoundingBox,), (BoundingBox, Mask, Polygon)],
    "mask": [(Mask,), (Mask, Polygon), (BoundingBox, Mask, Polygon)],
    "keypoints": [(Keypoints,), (BoundingBox,)],
    "rotated": [(RotatedBox,), (Polygon,), (BoundingBox, Mask, Polygon)],
    "3d": [(BoundingBox3D,), (BoundingBox,)],
    "affinity": [(DataObject,)],
    "distance": [(DataObject,)],
}
_PLURALS = {
    "box": "boxes",
    "mask": "masks",
    "keypoints": "keypoints",
    "rotated": "rotated boxes",
    "3d": "3D boxes",
}
_FLAGS = {"": False, "0": False, "false": False, "1": True, "true": True}
# The fields of a ground truth that list the classes it lacks, and those it labels only partly.
NEGATIVE, NOT_EXHAUSTIVE = "negative_labels", "not_exhaustive_labels"


@dataclass(frozen=True)
class Objects:
    """The sources and targets of a batch. Labels index `names`, and `len(names)` is no label.

    `crowd` and `ignored` are masks of the targets, as the rules understand their marks.
    """

    sources: Items
    targets: Items
    names: list[str]
    source_labels: Ints
    target_labels: Ints
    scores: Floats
    crowd: Bools
    ignored: Bools
    warnings: list[str]


def read_objects(batch: Batch, settings: Settings) -> Objects:
    """Find both sides' fields, and check that they can be scored against each other."""
    true_origin, predicted_origin = origins_of(batch)
    part = "rotated box" if settings.geometry == "rotated" else settings.geometry
    for origin in (true_origin, predicted_origin):
        if problem := origin.unreadable.get(part):
            raise InputError(problem)
    find, ids = partial(find_boxes, geometry=settings.geometry), batch.sample_ids
    targets = find(batch.ground_truths, ids, settings.ground_truth_field, file=true_origin.path)
    sources = find(
        batch.inferences, ids, settings.inference_field, predicted=True, file=predicted_origin.path
    )

    scores = sources.numbers("score", np.nan)
    if np.isnan(scores).any():
        shape = {"rotated": RotatedBox, "3d": BoundingBox3D}.get(settings.geometry, BoundingBox)
        raise InputError(
            f"{sources.place(int(np.isnan(scores).argmax()))} has no score to be ranked by: "
            f"use a scored annotation, such as ScoredLabeled{shape.__name__}"
        )
    (predicted, true), names = shared_codes(sources.labels(), targets.labels())
    crowd = targets.numbers("crowd", False)
    declared, warnings = batch.labels, []
    if merges := settings.merge_classes:
        from truthset_evaluators.merged_classes import merged_codes, unknown_members

        warnings = unknown_members(merges, {*names, *(declared or ())})
        (predicted, true), names = merged_codes(merges, names, predicted, true)
        declared = declared and declared.union(merges)
    rules = settings.rules
    regions = crowd & (rules.crowds == "region")
    ignored = _marked(targets, rules) | (crowd & (rules.crowds != "ordinary"))
    objects = Objects(sources, targets, names, predicted, true, scores, regions, ignored, warnings)
    if settings.by_label:
        _check_labels(objects, declared, rules)
    if rules.crowds != "region" and crowd.any():
        objects.warnings.append(
            f"{rules.title} has no crowds, so each is scored as an {rules.crowds} object: "
            f"{crowd.sum():,} in all, first {targets.place(int(crowd.argmax()))}"
        )
    for name in ("iscrowd", "is_crowd"):
        if targets.attribute(name) is not None and not crowd.any():
            objects.warnings.append(
                f"{targets.owner}.{targets.path} has {name!r}, which is not read: "
                "mark a crowd with crowd=True"
            )
    return objects


def _marked(targets: Items, rules: Rules) -> Bools:
    """Return the mask of the targets that are marked to be ignored."""
    marked: Bools = targets.numbers("ignore", False)
    holders = [targets]
    for name in ("extras", "attributes") if rules.ignored_marks else ():
        # A COCO file's `ignore` is an extra, and CVAT writes `difficult` among the `attributes`.
        if (column := targets.attribute(name)) is not None and column.layout.kind == "record":
            holders.append(replace(targets, column=column))
    for holder, name in product(holders, rules.ignored_marks):
        column = holder.attribute(name)
        if column is not None and column.layout.kind == "str":
            codes, texts = arrays.codes_of(column.array)
            if (flags := [_FLAGS.get(text.lower()) for text in texts]).count(None) == 0:
                marked = marked | np.array([*flags, False])[codes]
                continue
        marked = marked | holder.numbers(name, False)
    return marked


def per_sample(batch: Batch, targets: Items) -> Items:
    """Return the ground truths themselves, as items with attributes."""
    offsets, indexes = np.arange(len(batch) + 1), np.zeros(len(batch), np.int64)
    return replace(targets, column=batch.ground_truths, offsets=offsets, indexes=indexes)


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
    find = partial(
        find_items,
        owner,
        sample_ids,
        wanted=_PLURALS.get(geometry, "objects"),
        name=name,
        option="inference_field" if predicted else "ground_truth_field",
        file=file,
    )
    kinds = _SHAPES[geometry]
    try:
        return find(
            [partial(_holds, shapes, scored) for shapes in kinds for scored in scored_first]
        )
    except NoSuchFieldError:
        # A `list[DataObject]` that is empty in every sample does not show what it is for.
        with contextlib.suppress(UsageError):
            items = find([partial(_holds, (DataObject,), False)])
            classes = tuple(record.object_class for record in items.column.layout.classes)
            if not len(items) and issubclass(kinds[0][0], classes):
                return items
        raise


def _holds(shapes: tuple[type, ...], needs_score: bool, layout: Layout) -> bool:
    has_shape = layout.is_of(shapes) or any(part_name(layout, cls) for cls in shapes)
    return has_shape and not (needs_score and layout.part("score") is None)


def _possible_labels(items: Items) -> set[str]:
    fields = items.fields | (items.fields["extras"].fields() if "extras" in items.fields else {})
    names = {name for name, field in fields.items() if field.layout.kind in ("str", "int", "enum")}
    return names - {"counts", "id"}


def _check_labels(objects: Objects, listed_labels: frozenset[str] | None, rules: Rules) -> None:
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
        kind = "predictions" if rules.is_federated else "false positives"
        objects.warnings.append(
            f"the ground truth has no class {listed(unknown)}, the label of "
            f"{counted(sum(unknown.values()), 'prediction')}. These are {kind} that "
            "enter no class's average precision"
        )
