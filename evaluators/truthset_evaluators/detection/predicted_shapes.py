"""Puts the shape of a prediction into a true object, whatever the types of the two."""

from __future__ import annotations

from typing import Any

from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.editing import (
    changed,
    created,
    declared_class,
    label_value,
    vars_of,
)
from truthset_schemas.annotation import BoundingBox, Keypoints, Mask
from truthset_schemas.annotation.rotated import ORIENTED_BOX
from truthset_schemas.annotation.shapes import Region
from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError
from truthset_schemas.match_columns import label_of

_NOT_GEOMETRY = frozenset(
    ("label", "score", "crowd", "ignore", "extras", "stated_area", "visibility")
)
_MASK_FORMS = ("counts", "polygons")
# The parts of a boxed object that a geometry does not read. A rotated box may be saved as a mask.
_UNSCORED: dict[str, tuple[type, ...]] = {
    "mask": (Keypoints,),
    "rotated": (Keypoints,),
    "keypoints": (Mask,),
}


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


def moved(target: Any, source: Any, settings: Settings) -> Any:
    """Give a true object the prediction's place. Shapes that were not scored stay."""
    changes, current = {}, vars_of(target)
    unscored = _UNSCORED.get(settings.geometry, (Mask, Keypoints))
    has_box = any(isinstance(item, BoundingBox) for item in (target, *current.values()))
    for name in _scored_fields(target, settings):
        old = current.get(name)
        new = _offered(source, name, type(old))
        if has_box and isinstance(old or new, unscored):
            continue
        if isinstance(old, DataObject) and isinstance(new, DataObject):
            if _shape_fields(type(old)):
                changes[name] = moved(old, new, settings)
        elif name in current and (name == "stated_size" or _is_place(new)):
            changes[name] = new
    if not changes.keys() - {"stated_size"}:
        raise InputError(
            f"a {type(source).__name__} has no shape that fits a {type(target).__name__}: move "
            "it by hand"
        )
    if isinstance(target, Mask) and changes.keys() & _MASK_FORMS:
        changes = dict.fromkeys(_MASK_FORMS) | changes  # Run lengths may replace polygons.
    if isinstance(target, Extensible):
        stale = {"area", *_attached(target)}
        kept = {key: item for key, item in target.extras.items() if key not in stale}
        changes["extras"] = kept | _attached(source)
    return changed(target, **changes)


def _scored_fields(target: Any, settings: Settings) -> list[str]:
    """The fields to move. Where an object wraps the shape that was scored, only that."""
    names = _shape_fields(type(target))
    if settings.has_custom_geometry or isinstance(target, BoundingBox):
        return names
    wrapped = {name: item for name, item in vars_of(target).items() if isinstance(item, Region)}
    if not isinstance(target, Region):
        return list(wrapped) or names
    boxes = [name for name, item in wrapped.items() if isinstance(item, BoundingBox)]
    own = [name for name in names if name not in wrapped]
    return boxes if boxes and settings.geometry == "box" else own


def _attached(item: Any) -> dict[str, Any]:
    """The extras that are part of an object's shape, such as its rotated box."""
    extras = item.extras if isinstance(item, Extensible) else {}
    return {
        key: value
        for key, value in extras.items()
        if isinstance(value, Region) or key == ORIENTED_BOX
    }


def _is_place(value: Any) -> bool:
    return value is not None and not isinstance(value, bool | dict)


def true_object(cls: Any, source: Any, label: str | None) -> Any:
    """Make a true object of the prediction's shape and class."""
    values, fields = {}, field_types(cls)
    for name in _shape_fields(cls):
        part = declared_class(cls, name)
        if (value := _offered(source, name, part)) is None or not _is_place(value):
            continue
        if isinstance(value, DataObject):
            is_part = isinstance(part, type) and issubclass(part, DataObject)
            part = part if is_part else _built_in_shape(type(value))
            value = true_object(part, value, label if "label" in field_types(part) else None)
        values[name] = value
    if label is not None and "label" in fields:
        kind = declared_class(cls, "label")
        is_object = isinstance(kind, type) and issubclass(kind, DataObject)
        values["label"] = created(kind, {"label": label}) if is_object else label_value(kind, label)
    if issubclass(cls, Extensible):
        values["extras"] = _attached(source)
    made = created(cls, values)
    if label is not None and label_of(made) != label:
        if not isinstance(made, Extensible):
            raise InputError(f"a new {cls.__name__} cannot be given the class {label!r}")
        made = changed(made, extras={**made.extras, "label": label})
    return made
