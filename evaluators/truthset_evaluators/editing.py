"""Changes the labels in a user's ground truth, which is frozen and of any type."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import Any

from truthset_schemas.data_object import Extensible
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.errors import InputError, listed
from truthset_schemas.evolution import current_name
from truthset_schemas.frozen import freeze
from truthset_schemas.match_columns import label_of


def changed(item: Any, /, **values: Any) -> Any:
    """Return a copy with new values. A stand-in for a class would make its tuples lists."""
    copy = dataclasses.replace(item, **values)
    if "_stands_in_for" in vars(type(item)):
        for name in field_types(type(item)).keys() - field_types(type(item).__bases__[0]):
            object.__setattr__(copy, name, freeze(values.get(name, getattr(item, name))))
    return copy


def edited(owner: Any, path: str, edit: Callable[[list[Any]], None]) -> Any:
    """Return a copy of an object, after `edit` has changed a list of the items at a dotted path.

    A field that holds one item is a list of one, and None in a list is no item.
    """
    first, _, rest = path.partition(".")
    name = current_name(type(owner), first)
    value = getattr(owner, name)
    if rest:
        if value is None:
            raise InputError(f"{type(owner).__name__}.{name} is None")
        return changed(owner, **{name: edited(value, rest, edit)})
    is_list = isinstance(value, list | tuple) or _is_list(field_types(type(owner))[name])
    items = list(value or ()) if is_list else [value] * (value is not None)
    edit(items)
    if not is_list and len(items) > 1:
        raise InputError(f"{type(owner).__name__}.{name} holds only one")
    new = items if is_list else next(iter(items), None)
    return changed(owner, **{name: tuple(items) if type(value) is tuple else new})


def _is_list(declared: FieldType) -> bool:
    members = declared.parts if declared.kind == "union" else (declared,)
    return any(member.kind in ("list", "tuple") for member in members)


def declared_class(owner: type, path: str) -> Any:
    """Return the one class that the field at a dotted path, or its items, must be of, or None."""

    def classes(declared: FieldType) -> list[Any]:
        is_named = declared.kind in ("object", "enum", "str", "int")
        own = {"str": str, "int": int}.get(declared.kind, declared.cls)
        return [own] if is_named else [cls for part in declared.parts for cls in classes(part)]

    for name in path.split("."):
        found = classes(field_types(owner)[current_name(owner, name)])
        if len(found) != 1:
            return None
        owner = found[0]
    return owner


def label_value(kind: Any, name: str, number: Any = None) -> Any:
    """Return a class as a value of the type `kind`: text, a number, a Boolean or an enum member.

    `number` is the class's number, if the test case gives it one.
    """
    if isinstance(kind, type) and issubclass(kind, enum.Enum):
        members = {label_of(member): member for member in kind}
        if (member := members.get(name, members.get(str(number)))) is None:
            raise InputError(f"{kind.__name__} has no member for {name!r}, but {listed(members)}")
        return member
    if kind not in (int, float, bool):
        return name
    text = name if number is None else str(number)
    if not text.removeprefix("-").isdecimal():
        raise InputError(f"the labels are numbers, and the class {name!r} has none")
    return kind(int(text))


def relabelled(item: Any, name: str, number: Any = None) -> Any:
    """Return a label, or an object that has one, with another class in the same form."""
    if not hasattr(item, "__dataclass_fields__"):
        return label_value(type(item), name, number)
    fields = field_types(type(item))
    if "label" in fields:
        return changed(item, label=relabelled(vars_of(item)["label"], name, number))
    if isinstance(item, Extensible) and "label" in item.extras:
        label = relabelled(item.extras["label"], name, number)
        return changed(item, extras={**item.extras, "label": label})
    if not hasattr(item, "label"):
        for key, value in vars_of(item).items():
            if isinstance(value, Extensible) and hasattr(value, "label"):
                return changed(item, **{key: relabelled(value, name, number)})
    raise InputError(f"{type(item).__name__} has no field `label` to change")


def vars_of(item: Any) -> dict[str, Any]:
    """Return the fields that an object's constructor takes."""
    return {
        field.name: getattr(item, field.name) for field in dataclasses.fields(item) if field.init
    }


def created(cls: Any, values: Mapping[str, Any]) -> Any:
    """Return a new object. Raises `InputError` if it needs a field that only a person can give."""
    if "_stands_in_for" in vars(cls):  # It knows neither the fields' types nor their defaults.
        raise InputError(f"a new {cls.__name__} needs that class: import it, and mend in Python")
    needed = [
        field.name
        for field in dataclasses.fields(cls)
        if field.init
        and field.name not in values
        and field.default is field.default_factory is dataclasses.MISSING
    ]
    if needed:
        raise InputError(
            f"a new {cls.__name__} needs {listed(needed)}, which the prediction does not give: "
            "add it by hand, or give that field a default"
        )
    return cls(**values)
