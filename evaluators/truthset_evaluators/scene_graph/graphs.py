"""Finds the instances and the relations in the columns of a batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.detection.objects import find_boxes
from truthset_evaluators.detection.ranking import shared_codes
from truthset_evaluators.fields import Items, find_items
from truthset_evaluators.scene_graph.instances import best_matches
from truthset_native import Bools, Floats, Ints, in_threads, split_by_cost
from truthset_schemas.annotation import Mask
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import MaskSet
from truthset_schemas.results import Batch
from truthset_schemas.scene_graph import Relation

_MASKS_PER_JOB = 500


@dataclass(frozen=True)
class Relations:
    """Relations whose subjects and objects index the instances of the whole batch."""

    items: Items
    subjects: Ints
    objects: Ints
    predicates: Ints


@dataclass(frozen=True)
class Graphs:
    """The true and predicted graphs. Unlabelled instances all have the class -1."""

    true_instances: Items
    predicted_instances: Items
    classes: list[str]
    true_classes: Ints
    predicted_classes: Ints
    predicates: list[str]
    has_unconstrained: Bools  # For each image.
    true: Relations
    predicted: Relations
    unconstrained: Relations | None = None

    def match_instances(self, geometry: str | None, threshold: float) -> tuple[Ints, Floats]:
        """The true instance of each predicted one, or -1, and their IoU."""
        predicted, true, size = self.predicted_instances, self.true_instances, len(self.classes) + 1
        keys = (
            predicted.samples * size + self.predicted_classes,
            true.samples * size + self.true_classes,
        )
        if not len(predicted) or not len(true):
            return np.full(len(predicted), -1), np.zeros(len(predicted))
        if geometry is None and None in (predicted.part(Mask), true.part(Mask)):
            geometry = "box"
        if geometry == "box":
            return best_matches(*keys, _boxes(predicted), _boxes(true), threshold)
        masks = _masks(predicted), _masks(true)
        sizes = np.zeros((len(true.sample_ids), 2), np.int64)
        sizes[true.samples] = masks[1].sizes
        for items, actual in ((true, masks[1].sizes), (predicted, masks[0].sizes)):
            expected = sizes[items.samples]
            for row in np.flatnonzero(((actual != expected) & (expected > 0)).any(axis=1))[:1]:
                raise InputError(
                    f"{items.place(row)} has a mask of size {actual[row].tolist()}, but a true "
                    f"mask of that image has {expected[row].tolist()}"
                )

        def match(images: tuple[int, int]) -> tuple[Ints, Floats]:
            rows, columns = (np.arange(*side.offsets[list(images)]) for side in (predicted, true))
            spans = masks[0].spans(rows), masks[1].spans(columns)
            chosen, ious = best_matches(keys[0][rows], keys[1][columns], *spans, threshold)
            return np.append(columns, -1)[chosen], ious

        parts = in_threads(match, split_by_cost(predicted.offsets + true.offsets, _MASKS_PER_JOB))
        chosen, ious = map(np.concatenate, zip(*parts, strict=True))
        return chosen, ious


def _boxes(items: Items) -> Floats:
    boxes = BoxSet(items)
    if not boxes.present.all():
        raise InputError(f"{items.place(int(boxes.present.argmin()))} has no box")
    return boxes.rows(np.arange(len(items)))


def _masks(items: Items) -> MaskSet:
    column = items.part(Mask)
    masks = None if column is None else MaskSet.of(column)
    if masks is None or not masks.sizes.all():
        row = 0 if masks is None else int(masks.sizes[:, 0].argmin())
        raise InputError(f"{items.place(row)} has no mask: give it one, or pass geometry='box'")
    return masks


def _find_relations(batch: Batch, name: str | None, *, is_predicted: bool) -> Items:
    owner = batch.inferences if is_predicted else batch.ground_truths
    default = "triplets" if is_predicted else "relations"
    return find_items(
        owner,
        batch.sample_ids,
        [lambda layout: layout.is_of(Relation)],
        wanted="relations",
        name=name or (default if default in owner.fields() else None),
        option="inference_field" if is_predicted else "ground_truth_field",
        file=None,
    )


def _instance_rows(relations: Items, instances: Items, name: str) -> Ints:
    indexes, counts = relations.numbers(name, 0), np.diff(instances.offsets)[relations.samples]
    if len(wrong := np.flatnonzero((indexes < 0) | (indexes >= counts))):
        raise InputError(
            f"{relations.place(wrong[0])} has the {name} {indexes[wrong[0]]}, but there are "
            f"{counts[wrong[0]]} instances, which count from 0"
        )
    rows: Ints = instances.offsets[relations.samples] + indexes
    return rows


def read_graphs(
    batch: Batch, ground_truth_field: str | None, inference_field: str | None
) -> Graphs:
    """Read a batch. The two names choose the field of relations on each side."""
    true, predicted = (
        find_boxes(side, batch.sample_ids, "instances" if "instances" in side.fields() else None)
        for side in (batch.ground_truths, batch.inferences)
    )
    (true_classes, predicted_classes), classes = shared_codes(true.labels(), predicted.labels())
    for items, codes in ((true, true_classes), (predicted, predicted_classes)):
        if classes and (unlabelled := codes == len(classes)).any():
            raise InputError(f"{items.place(int(unlabelled.argmax()))} has no label, but others do")
        if (items.indexes != arrays.positions_within(items.offsets)).any():
            raise InputError(
                f"{items.owner}.{items.path} cannot hold None, since relations index it"
            )
    if not classes:
        true_classes, predicted_classes = np.full(len(true), -1), np.full(len(predicted), -1)
    sides = [
        _find_relations(batch, ground_truth_field, is_predicted=False),
        _find_relations(batch, inference_field, is_predicted=True),
    ]
    ranking = batch.inferences.fields().get("ng_triplets")
    has_unconstrained = np.zeros(len(batch), np.bool_) if ranking is None else ranking.valid()
    if has_unconstrained.any():
        sides.append(_find_relations(batch, "ng_triplets", is_predicted=True))
    coded = [arrays.codes_of(side.fields["predicate"].array) for side in sides]
    declared = [name for key, name in (batch.label_names or {}).items() if isinstance(key, int)]
    names = list(dict.fromkeys([*declared, *sorted(name for _, used in coded for name in used)]))
    numbers = {name: number for number, name in enumerate(names)}
    owners = true, predicted, predicted
    relations = [
        Relations(
            items,
            _instance_rows(items, instances, "subject"),
            _instance_rows(items, instances, "object"),
            np.array([numbers[name] for name in used], np.int64)[codes],
        )
        for items, instances, (codes, used) in zip(sides, owners, coded, strict=False)
    ]
    return Graphs(
        true,
        predicted,
        classes,
        true_classes,
        predicted_classes,
        names,
        has_unconstrained,
        *relations,
    )
