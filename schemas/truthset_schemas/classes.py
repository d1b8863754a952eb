"""Finds classes by name among those already defined. Nothing is ever imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from truthset_schemas.declarations import is_built_in
from truthset_schemas.field_types import Structured


def class_name(cls: type) -> str:
    """The name under which a class is written. Built-in names survive moves between modules."""
    if stood_for := vars(cls).get("_stands_in_for"):
        return str(stood_for)
    if not is_built_in(cls):
        return f"{cls.__module__}:{cls.__qualname__}"
    return f"truthset:{getattr(cls, '_namespace', '')}{cls.__qualname__}"


def class_names(cls: type) -> list[str]:
    """Return the stored names of a data object's class and of its bases, nearest first."""
    bases = [class_name(base) for base in cls.__mro__[1:] if Structured in base.__mro__[1:]]
    return [class_name(cls), *vars(cls).get("_stored_bases", bases)]


def short_name(name: str) -> str:
    """A written name without its module or its enclosing scopes."""
    return name.replace(":", ".").rpartition(".")[2]


def family(root: type) -> list[Any]:
    """A class and all its subclasses, the later defined last among siblings."""
    found = [root]
    for cls in found:
        found += type.__subclasses__(cls)
    return [cls for cls in dict.fromkeys(found) if "_stands_in_for" not in vars(cls)]


def find_class(root: type, name: str, fits: Callable[[Any], bool] = lambda cls: True) -> Any:
    """The subclass of `root` with this name, or None.

    A script's classes are in `__main__` for itself and in a named module for its importers, so a
    user's class of the same name in another module will do, if it is the only one.
    """
    module, _, qualified = name.partition(":")
    namesakes = [
        cls for cls in family(root) if class_name(cls).partition(":")[2] == qualified and fits(cls)
    ]
    exact = [cls for cls in namesakes if class_name(cls) == name]
    if exact:
        return exact[-1]
    moved = [cls for cls in namesakes if not is_built_in(cls)]
    return moved[0] if len(moved) == 1 and module != "truthset" else None
