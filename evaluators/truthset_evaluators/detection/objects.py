"""The true and the predicted objects of a batch, as arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from truthset_evaluators.detection.label_counts import LabelCounts, check_labels
from truthset_evaluators.detection.ranking import shared_codes
from truthset_evaluators.detection.rules import Rules
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items, NoSuchFieldError, find_items, part_name
from truthset_evaluators.merged_classes import merged_codes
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
from truthset_schemas.errors import InputError, UsageError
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

    Attributes
    ----------
    crowd, ignored
        Masks of the targets, as the rules understand their marks.
    true_classes
        The classes that have targets, here or in another part of the batch.
    all_sources
        The whole batch's sources, in parts. None in a part, where checks of the whole are skipped.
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
    true_classes: frozenset[str]
    all_sources: Iterable[Items] | None


def read_objects(batch: Batch, settings: Settings) -> Objects:
    """Find both sides' fields, and check that they can be scored against each other."""
    targets = find_side(batch, settings, predicted=False)
    return objects_of(batch, find_side(batch, settings, predicted=True), targets, settings)


def find_side(batch: Batch, settings: Settings, *, predicted: bool) -> Items:
    """Return the predicted or the true objects."""
    origin = origins_of(batch)[predicted]
    part = "rotated box" if settings.geometry == "rotated" else settings.geometry
    if problem := origin.unreadable.get(part):
        raise InputError(problem)
    return find_boxes(
        batch.inferences if predicted else batch.ground_truths,
        batch.sample_ids,
        settings.inference_field if predicted else settings.ground_truth_field,
        geometry=settings.geometry,
        predicted=predicted,
        file=origin.path,
    )


def scores_of(sources: Items, settings: Settings) -> Floats:
    """Return the predictions' scores, which all must have."""
    scores = sources.numbers("score", np.nan)
    if np.isnan(scores).any():
        shape = {"rotated": RotatedBox, "3d": BoundingBox3D}.get(settings.geometry, BoundingBox)
        raise InputError(
            f"{sources.place(int(np.isnan(scores).argmax()))} has no score to be ranked by: "
            f"use a scored annotation, such as ScoredLabeled{shape.__name__}"
        )
    return scores


def objects_of(
    batch: Batch,
    sources: Items,
    targets: Items,
    settings: Settings,
    all_predicted: LabelCounts | None = None,
) -> Objects:
    """Read what matching needs of both sides. `all_predicted` counts the sources left out."""
    scores, rules = scores_of(sources, settings), settings.rules
    sides = sources.labels(), targets.labels()
    all_predicted = all_predicted or LabelCounts().add(sources, *sides[0])
    all_true = LabelCounts().add(targets, *sides[1])
    (predicted, true), names = shared_codes(*sides, also=all_predicted.counts)
    if merges := settings.merge_classes:
        (predicted, true), names = merged_codes(merges, names, predicted, true)
    crowd = targets.numbers("crowd", False)
    objects = Objects(
        sources,
        targets,
        names,
        predicted,
        true,
        scores,
        crowd=crowd & (rules.crowds == "region"),
        ignored=_marked(targets, rules) | (crowd & (rules.crowds != "ordinary")),
        warnings=check_labels(all_predicted, all_true, batch.labels, settings),
        true_classes=frozenset(all_true.merged(settings)),
        all_sources=(sources,),
    )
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
