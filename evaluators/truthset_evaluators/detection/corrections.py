"""Corrects a sample's true objects from the predictions that disagree with them."""

from __future__ import annotations

import dataclasses
from itertools import combinations
from typing import Any

import numpy as np

from truthset_evaluators.detection.geometry import BoxSet
from truthset_evaluators.detection.objects import Objects
from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.editing import (
    created,
    declared_class,
    edited,
    label_value,
    relabelled,
    vars_of,
)
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_schemas.annotation import BoundingBox, Keypoints, Mask
from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError, listed
from truthset_schemas.match_columns import label_of
from truthset_schemas.results import Batch

_NOT_GEOMETRY = frozenset(
    ("label", "score", "crowd", "ignore", "extras", "stated_area", "visibility")
)
_OPTIONAL_SHAPES = {"mask": Mask, "keypoints": Keypoints}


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
                items[index] = _moved(items[index], source, settings)
                continue
            name = _class_of(source, batch)
            if errors.kind_names[kind] == "missing":
                items.append(_new(_true_class(objects.targets, truth), source, name))
            else:
                items[index] = relabelled(items[index], name or "")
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
    areas, labels = boxes.areas(), objects.source_labels[rows]
    for a, b in combinations(np.flatnonzero(boxes.present).tolist(), 2):
        sides = boxes.bottom_right[[a, b]].min(axis=0) - boxes.top_left[[a, b]].max(axis=0)
        shared = sides.clip(0).prod()
        is_alike = labels[a] == labels[b] or not settings.by_label
        if is_alike and shared > 0 and shared >= limit * (areas[a] + areas[b] - shared):
            first, second = sources.indexes[rows[[a, b]]].tolist()
            raise InputError(
                f"the predictions {first} and {second} overlap, so one object would be added "
                "twice: keep one"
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


def _shape_fields(cls: Any) -> list[str]:
    """The fields that say where an object is: a built-in shape's, or else floats and shapes."""
    base = next((base for base in cls.__mro__ if is_built_in(base)), DataObject)
    names = [name for name in field_types(base) if name not in _NOT_GEOMETRY]

    def is_shape(declared: Any) -> bool:
        return declared.kind in ("float", "object", "plain") or any(map(is_shape, declared.parts))

    own = field_types(cls).items()
    return names or [name for name, kind in own if name not in _NOT_GEOMETRY and is_shape(kind)]


def _offered(source: Any, name: str, cls: Any) -> Any:
    """The prediction's value for a field, which either side may keep in a wrapped annotation."""
    fields = vars_of(source)
    wrapped = [value for value in fields.values() if isinstance(value, Extensible)]
    if name in fields:
        return fields[name]
    if isinstance(cls, type) and issubclass(cls, Extensible):
        shape = _built_in_shape(cls)
        return next((item for item in (source, *wrapped) if isinstance(item, shape)), None)
    return next((vars_of(item)[name] for item in wrapped if name in vars_of(item)), None)


def _built_in_shape(cls: type) -> type:
    """The most general built-in class that has all of a class's geometry, such as `BoundingBox`."""
    bases = [base for base in cls.__mro__ if issubclass(base, Extensible) and is_built_in(base)]
    return next((base for base in reversed(bases) if _shape_fields(base)), cls)


def _moved(target: Any, source: Any, settings: Settings) -> Any:
    """Give a true object the prediction's place. A mask or a pose that was not scored stays."""
    changes, current = {}, vars_of(target)
    unscored = [cls for name, cls in _OPTIONAL_SHAPES.items() if name != settings.geometry]
    has_box = any(isinstance(item, BoundingBox) for item in (target, *current.values()))
    for name in _shape_fields(type(target)):
        old = current.get(name)
        new = _offered(source, name, type(old))
        if has_box and isinstance(old or new, tuple(unscored)):
            continue
        if isinstance(old, DataObject) and isinstance(new, DataObject):
            if _shape_fields(type(old)):
                changes[name] = _moved(old, new, settings)
        elif name in current and (name == "stated_size" or _is_place(new)):
            changes[name] = new
    if not changes.keys() - {"stated_size"}:
        raise InputError(
            f"a {type(source).__name__} has no shape that fits a {type(target).__name__}: move "
            "it by hand"
        )
    if isinstance(target, Extensible) and "area" in target.extras:
        changes["extras"] = {key: item for key, item in target.extras.items() if key != "area"}
    return dataclasses.replace(target, **changes)


def _is_place(value: Any) -> bool:
    return value is not None and not isinstance(value, bool | dict)


def _new(cls: Any, source: Any, label: str | None) -> Any:
    """Make a true object of the prediction's shape and class."""
    values, fields = {}, field_types(cls)
    for name in _shape_fields(cls):
        part = declared_class(cls, name)
        if (value := _offered(source, name, part)) is None or not _is_place(value):
            continue
        if isinstance(value, DataObject):
            is_part = isinstance(part, type) and issubclass(part, DataObject)
            part = part if is_part else _built_in_shape(type(value))
            value = _new(part, value, label if "label" in field_types(part) else None)
        values[name] = value
    if label is not None and "label" in fields:
        kind = declared_class(cls, "label")
        is_object = isinstance(kind, type) and issubclass(kind, DataObject)
        values["label"] = created(kind, {"label": label}) if is_object else label_value(kind, label)
    made = created(cls, values)
    if label is not None and label_of(made) != label:
        if not isinstance(made, Extensible):
            raise InputError(f"a new {cls.__name__} cannot be given the class {label!r}")
        made = dataclasses.replace(made, extras={"label": label})
    return made
