"""Fills a user's own types from the built-in ones that MAITE's data is read into."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from truthset.maite._labels import Names
from truthset_schemas.annotation import BoundingBox, Label
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import UsageError, listed, shown
from truthset_schemas.extensible import Extensible
from truthset_schemas.field_types import FieldType
from truthset_schemas.json_form import required_keys


def require_subclass(option: str, given: Any, base: type) -> None:
    """Refuse a type that is not of the right kind."""
    if given is not None and not (isinstance(given, type) and issubclass(given, base)):
        raise UsageError(
            f"{option} cannot be {shown(given)}: it takes a subclass of {base.__name__}"
        )


def as_sample(cls: Any, datum: Any) -> Any:
    """A sample whose fields are the datum's keys. Other keys go to any `metadata` field."""
    given = {**datum.metadata, "id": datum.id, "locator": datum.locator}
    declared = field_types(cls)
    rest = {key: value for key, value in datum.metadata.items() if key not in declared}
    return cls(
        **{name: value for name, value in (given | {"metadata": rest}).items() if name in declared}
    )


def as_type(cls: Any, value: Any, names: Names, metadata: Mapping[str, Any]) -> Any:
    """A ground truth or an inference. Fields other than the target come from `metadata`."""
    declared = field_types(cls)
    fillers = {name: _filler(kind, value) for name, kind in declared.items()}
    fitting = [name for name, filler in fillers.items() if filler and name not in metadata]
    annotated = [name for name in fitting if _item_class(declared[name])]
    chosen = annotated or [name for name in fitting if name in required_keys(cls)] or fitting
    if len(chosen) != 1:
        what = "boxes" if hasattr(value, "objects") else "classes"
        raise UsageError(
            f"{cls.__name__} needs one field that can hold {what}, but has "
            f"{listed(chosen) or 'none'}"
        )
    filler = fillers[chosen[0]]
    others = {name: metadata[name] for name in declared if name in metadata}
    return cls(**{**others, chosen[0]: filler(names)})


def _without_none(kind: FieldType) -> FieldType:
    return next((member for member in kind.members if member.kind != "none"), kind)


def _item_class(kind: FieldType) -> Any:
    kind = _without_none(kind)
    item = _without_none(kind.parts[0]) if kind.kind in ("list", "tuple") else kind
    return item.cls if item.kind == "object" and issubclass(item.cls, Extensible) else None


def _filler(kind: FieldType, value: Any) -> Any:
    """A function that gives what a field of this type should hold, or None if it cannot hold it."""
    kind, cls = _without_none(kind), _item_class(kind)
    is_list = kind.kind in ("list", "tuple")
    item = _without_none(kind.parts[0]) if is_list else kind
    if hasattr(value, "objects"):
        if not (is_list and cls and issubclass(cls, BoundingBox)):
            return None
        return lambda names: [_box(cls, box) for box in value.objects]
    scores = getattr(value, "scores", None)
    if scores is not None:
        if is_list and item.kind == "float":
            return lambda names: _vector(value.scores, names)
        scores = {label: score for label, score in scores.items() if score > float("-inf")}
        if kind.kind == "dict":
            return lambda names: scores
        labels = list(scores) if is_list and cls else [max(scores, key=scores.__getitem__)]
    else:
        labels = [value.label] if value.labels is None else value.labels
    if not (item.kind in ("str", "int", "enum", "literal") or (cls and issubclass(cls, Label))):
        return None

    def fill(names: Names) -> Any:
        held = [_label(item, label, scores, names) for label in labels]
        return held if is_list or len(held) != 1 else held[0]

    return fill


def _vector(scores: Mapping[str, float], names: Names) -> list[float]:
    """Scores in the order of the class numbers, as nothing else says which class one is for."""
    if not scores.keys() <= set(names.values()):
        return list(scores.values())
    return [scores.get(names[number], float("-inf")) for number in sorted(names)]


def _box(cls: Any, box: Any) -> Any:
    fields = {name: getattr(box, name) for name in field_types(cls) if hasattr(box, name)}
    return cls(**fields)


def _label(kind: FieldType, label: str, scores: Any, names: Names) -> Any:
    if kind.kind == "object":
        is_scored = "score" in field_types(kind.cls)
        return kind.cls(
            label=label, **({"score": scores[label] if scores else 1.0} if is_scored else {})
        )
    if kind.kind == "int":
        return next((number for number, name in names.items() if name == label), label)
    return label
