"""Names classes for storage, and finds them by name among those defined, without importing any."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from truthset_schemas.declarations import Structured, is_built_in


def class_name(cls: type) -> str:
    """Return a class's stored name. A built-in's has no module, so that the class can move."""
    if original := vars(cls).get("_stands_in_for"):
        return str(original)
    if not is_built_in(cls):
        return f"{cls.__module__}:{cls.__qualname__}"
    return f"truthset:{getattr(cls, '_namespace', '')}{cls.__qualname__}"


def class_names(cls: type) -> list[str]:
    """Return the stored names of a data object's class and of its bases, nearest first."""
    bases = [class_name(base) for base in cls.__mro__[1:] if Structured in base.__mro__[1:]]
    return [class_name(cls), *vars(cls).get("_stored_bases", bases)]


def short_name(name: str) -> str:
    """Return a stored name without its module and enclosing scopes."""
    return name.replace(":", ".").rpartition(".")[2]


def class_tree(root: type) -> list[Any]:
    """Return a class and all its subclasses, siblings in order of definition. Skips stand-ins."""
    tree = [root]
    for cls in tree:
        tree += type.__subclasses__(cls)
    return [cls for cls in dict.fromkeys(tree) if "_stands_in_for" not in vars(cls)]


def find_class(root: type, name: str, fits: Callable[[Any], bool] = lambda cls: True) -> Any:
    """Return the subclass of `root` that has this stored name and satisfies `fits`, or None.

    A script's classes are in `__main__` when it runs, and in a named module when it is imported.
    So a user's class of the same name in another module also matches, if there is only one.
    """
    module, _, qualified = name.partition(":")
    candidates = [
        cls
        for cls in class_tree(root)
        if class_name(cls).partition(":")[2] == qualified and fits(cls)
    ]
    exact = [cls for cls in candidates if class_name(cls) == name]
    if exact:
        return exact[-1]
    moved = [cls for cls in candidates if not is_built_in(cls)]
    return moved[0] if len(moved) == 1 and module != "truthset" else None
