"""The instances and the relations of a batch, found among the fields of users' types."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from truthset_evaluators.detection.boxes import BoxSet
from truthset_evaluators.detection.objects import find_boxes
from truthset_evaluators.detection.ranking import shared_codes
from truthset_evaluators.fields import Items, find_items
from truthset_evaluators.scene_graph.instances import best_matches, of_boxes, of_masks
from truthset_native import Bools, Floats, Ints, in_threads, split_by_cost
from truthset_schemas.annotation import Mask
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import MaskSet
from truthset_schemas.results import Batch
from truthset_schemas.scene_graph import Relation

_MASKS_AT_ONCE = 500
_UNCONSTRAINED = "ng_triplets"


@dataclass(frozen=True)
class Relations:
    """Relations whose ends are rows of all the batch's instances."""

    items: Items
    subjects: Ints
    objects: Ints
    predicates: Ints


@dataclass(frozen=True)
class Graphs:
    """Both sides of a batch. `is_ranked` tells which images have `unconstrained` triplets."""

    true_instances: Items
    found_instances: Items
    classes: list[str]
    true_classes: Ints
    found_classes: Ints
    predicates: list[str]
    true: Relations
    found: Relations
    unconstrained: Relations | None
    is_ranked: Bools

    def matched(self, geometry: str | None, threshold: float) -> tuple[Ints, Floats]:
        """Each predicted instance's true one, or -1, and their IoU."""
        found, true, size = self.found_instances, self.true_instances, len(self.classes) + 1
        keys = found.samples * size + self.found_classes, true.samples * size + self.true_classes
        if not len(found) or not len(true):
            return np.full(len(found), -1), np.zeros(len(found))
        if geometry == "box" or (geometry is None and None in (found.part(Mask), true.part(Mask))):
            return best_matches(*keys, of_boxes(_boxes(found), _boxes(true)), threshold)
        masks = _masks(found), _masks(true)
        sizes = np.zeros((len(true.sample_ids), 2), np.int64)
        sizes[true.samples] = masks[1].sizes
        for items, own in zip((true, found), masks[::-1], strict=True):
            wanted = sizes[items.samples]
            if len(odd := np.flatnonzero(((own.sizes != wanted) & (wanted > 0)).any(axis=1))):
                raise InputError(
                    f"{items.place(odd[0])} has a mask of size {own.sizes[odd[0]].tolist()}, but a "
                    f"true mask of that image has {wanted[odd[0]].tolist()}"
                )

        def match(images: tuple[int, int]) -> tuple[Ints, Floats]:
            rows, columns = (np.arange(*side.offsets[list(images)]) for side in (found, true))
            overlaps = of_masks(masks[0].spans(rows), masks[1].spans(columns))
            chosen, fits = best_matches(keys[0][rows], keys[1][columns], overlaps, threshold)
            return np.append(columns, -1)[chosen], fits

        parts = in_threads(match, split_by_cost(found.offsets + true.offsets, _MASKS_AT_ONCE))
        return np.concatenate([one for one, _ in parts]), np.concatenate([one for _, one in parts])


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


def _find_relations(
    owner: Column, batch: Batch, name: str | None, option: str, usual: str
) -> Items:
    return find_items(
        owner,
        batch.sample_ids,
        [lambda layout: layout.is_of(Relation)],
        wanted="relations",
        name=name or (usual if usual in owner.fields() else None),
        option=option,
        file=None,
    )


def _ends(relations: Items, instances: Items, name: str) -> Ints:
    places, counts = relations.numbers(name, 0), np.diff(instances.offsets)[relations.samples]
    if len(wrong := np.flatnonzero((places < 0) | (places >= counts))):
        raise InputError(
            f"{relations.place(wrong[0])} has the {name} {places[wrong[0]]}, but there are "
            f"{counts[wrong[0]]} instances, which count from 0"
        )
    rows: Ints = instances.offsets[relations.samples] + places
    return rows


def read_graphs(
    batch: Batch, ground_truth_field: str | None, inference_field: str | None
) -> Graphs:
    """The two fields name each side's relations."""
    true, found = (
        find_boxes(side, batch.sample_ids, "instances" if "instances" in side.fields() else None)
        for side in (batch.ground_truths, batch.inferences)
    )
    (true_classes, found_classes), classes = shared_codes(true.labels(), found.labels())
    unlabelled = [own == len(classes) for own in (true_classes, found_classes)]
    for items, lacking in zip((true, found), unlabelled, strict=True):
        if classes and lacking.any():
            raise InputError(f"{items.place(int(lacking.argmax()))} has no label, but others do")
        if (items.indexes != np.arange(len(items)) - items.offsets[items.samples]).any():
            raise InputError(
                f"{items.owner}.{items.path} cannot hold None, since relations count in it"
            )
    sides = [
        _find_relations(
            batch.ground_truths, batch, ground_truth_field, "ground_truth_field", "relations"
        ),
        _find_relations(batch.inferences, batch, inference_field, "inference_field", "triplets"),
    ]
    ranking = batch.inferences.fields().get(_UNCONSTRAINED)
    is_ranked = np.zeros(len(batch), np.bool_) if ranking is None else ranking.valid()
    if is_ranked.any():
        sides.append(
            _find_relations(batch.inferences, batch, _UNCONSTRAINED, "inference_field", "")
        )
    coded = [arrays.codes_of(one.fields["predicate"].array) for one in sides]
    declared = [name for key, name in (batch.label_names or {}).items() if isinstance(key, int)]
    names = list(dict.fromkeys([*declared, *sorted(name for _, own in coded for name in own)]))
    numbers = {name: number for number, name in enumerate(names)}
    relations = [
        Relations(
            items,
            _ends(items, instances, "subject"),
            _ends(items, instances, "object"),
            np.array([numbers[name] for name in own], np.int64)[codes],
        )
        for items, instances, (codes, own) in zip(sides, (true, found, found), coded, strict=False)
    ]
    unconstrained = relations[2] if len(relations) > 2 else None
    return Graphs(
        true,
        found,
        classes,
        true_classes,
        found_classes,
        names,
        relations[0],
        relations[1],
        unconstrained,
        is_ranked,
    )
