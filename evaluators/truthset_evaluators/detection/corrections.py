"""Corrects a sample's true objects from the predictions that disagree with them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.predicted_shapes import moved, true_object
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.editing import (
    changed,
    declared_class,
    edited,
    relabelled,
    vars_of,
)
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.pairs import overlapping
from truthset_native import Floats, Ints
from truthset_schemas.data_object import Extensible
from truthset_schemas.errors import InputError, listed
from truthset_schemas.match_columns import label_of
from truthset_schemas.results import Batch

_FREQUENCY = "frequency"


def corrected(batch: Batch, objects: Objects, settings: Settings, errors: MatchArrays) -> Any:
    """Return the ground truth of the sample that has these label errors, without them."""
    sample, sources = int(errors.samples[0]), objects.sources
    truth, path = batch.ground_truths[sample], objects.targets.path
    start, stop = sources.offsets[sample : sample + 2]
    rows = start + np.searchsorted(sources.indexes[start:stop], errors.source_indexes)
    _refuse_repeats(objects, settings, rows[errors.has_kind("missing")])

    def edit(items: list[Any]) -> None:
        removed = []
        for kind, row, index in zip(errors.kinds, rows, errors.target_indexes, strict=True):
            if errors.kind_names[kind] == "spurious":
                removed.append(index)
                continue
            source = sources.column[int(row)]
            if errors.kind_names[kind] == "misplaced":
                items[index] = moved(items[index], source, settings)
                continue
            name = _class_of(source, batch)
            if errors.kind_names[kind] == "missing":
                added = true_object(_true_class(objects.targets, truth), source, name)
                items.append(_with_frequency(added, objects))
            else:
                items[index] = _with_frequency(relabelled(items[index], name or ""), objects)
        for index in sorted(removed, reverse=True):
            del items[index]

    return edited(truth, path, edit)


def _class_of(source: Any, batch: Batch) -> str | None:
    """The prediction's own class, before any merging."""
    name = label_of(source)
    if name is not None and batch.labels is not None and name not in batch.labels:
        raise InputError(f"{name!r} is not among the classes, {listed(sorted(batch.labels), 10)}")
    return name


def _refuse_repeats(objects: Objects, settings: Settings, rows: Any) -> None:
    """Two predictions of one unlabelled object would both be added."""
    if len(rows) < 2:
        return
    sources = objects.sources
    boxes = BoxSet(dataclasses.replace(sources, column=sources.column.take(rows), indexes=rows))
    limit = 0.5 if settings.has_custom_geometry else settings.min_similarities[0]
    extents, no_crowds = boxes.rows(np.arange(len(rows))), np.zeros(len(rows), np.bool_)
    labels = objects.source_labels[rows] * settings.by_label

    def measure(first: Ints, second: Ints) -> Floats:
        overlaps = Cells.listed(first, second).box_overlaps(extents, extents, no_crowds)
        return np.where((first < second) & (labels[first] == labels[second]), overlaps, 0)

    repeats = overlapping(extents, extents, measure, limit)
    if len(repeats.sources):
        first, second = sources.indexes[rows[[repeats.sources[0], repeats.targets[0]]]].tolist()
        raise InputError(
            f"the predictions {first} and {second} overlap, so one object would be added twice: "
            "keep one"
        )


def _true_class(targets: Items, truth: Any) -> Any:
    """The class of the other true objects or, if they have several or none, the declared one."""
    records = targets.column.layout.classes
    declared = declared_class(type(truth), targets.path)
    if len(records) == 1 and (declared is None or issubclass(records[0].object_class, declared)):
        return records[0].object_class
    if declared is None:
        raise InputError(f"{targets.owner}.{targets.path} takes several types: add it by hand")
    return declared


def _with_frequency(item: Any, objects: Objects) -> Any:
    """LVIS's objects each state how frequent their class is."""
    frequencies = objects.targets.attribute(_FREQUENCY)
    if frequencies is None or not isinstance(item, Extensible) or _FREQUENCY in vars_of(item):
        return item
    (codes, names), label = objects.targets.labels(), label_of(item)
    peers = np.flatnonzero(codes == names.index(label)) if label in names else codes[:0]
    extras = {key: value for key, value in item.extras.items() if key != _FREQUENCY}
    if len(peers) and (frequency := frequencies[int(peers[0])]) is not None:
        extras[_FREQUENCY] = frequency
    return changed(item, extras=extras)
