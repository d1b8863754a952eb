"""The registry of drawing functions, for built-in types and users' types alike."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from importlib.metadata import entry_points
from typing import Any, TypeVar

from truthset_schemas.classes import class_name, class_names, find_class, short_name
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import UsageError, shown

DrawingFunction = Callable[[Any], Any]
F = TypeVar("F", bound=DrawingFunction)

ENTRY_POINT_GROUP = "truthset.drawing"

# Keyed by name, because a store gives a stand-in for any class that this process lacks.
_FUNCTIONS: dict[str, list[DrawingFunction]] = defaultdict(list)


def register(cls: type[DataObject] | str) -> Callable[[F], F]:
    """Register a function that tells the viewer and reports how to draw a type.

    The function takes an object, and returns a built-in annotation, an iterable of them, or None
    to draw nothing. These take the object's label, confidence and match. It applies to subclasses
    too. The nearest class wins, and then the function that was registered last.

    Returns a decorator, which leaves the function unchanged. Raises `UsageError` if `cls` is
    neither a data object's class nor a name.

    Parameters
    ----------
    cls
        A subclass of `DataObject`, or its name if the class cannot be imported.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import truthset as ts
    >>> @dataclass(frozen=True)
    ... class Crater(ts.DataObject):
    ...     x: float
    ...     y: float
    ...     radius: float
    >>> @ts.drawing.register(Crater)
    ... def draw_crater(crater):
    ...     x, y, radius = crater.x, crater.y, crater.radius
    ...     return ts.annotation.BoundingBox((x - radius, y - radius), (x + radius, y + radius))
    """
    if isinstance(cls, type) and issubclass(cls, DataObject):
        key = class_name(cls)
    elif isinstance(cls, str) and cls.isidentifier():
        key = cls
    else:
        raise UsageError(
            f"drawing.register cannot take {shown(cls)}: it takes a subclass of DataObject or its "
            'name, as in @register(Circle) or @register("Circle")'
        )

    def decorate(function: F) -> F:
        # A notebook cell that is run again replaces its function.
        others = [old for old in _FUNCTIONS[key] if name_of(old) != name_of(function)]
        _FUNCTIONS[key] = [function, *others]
        _functions_for.cache_clear()
        return function

    return decorate


def drawing_functions(value: object) -> list[DrawingFunction]:
    """Return the functions that apply to an object, in order of precedence."""
    cls: Any = type(value)
    return _functions_for(cls) if isinstance(value, DataObject) else []


def drawn_fields(value: object) -> Collection[str]:
    """Return the fields of the most basic class that an object is drawn as, if there is one."""
    bases = (cls for cls in reversed(type(value).__mro__) if issubclass(cls, DataObject))
    return next((cls.__dataclass_fields__ for cls in bases if _functions_for(cls)), ())


@functools.lru_cache(maxsize=1024)
def _functions_for(cls: type) -> list[DrawingFunction]:
    keys = []
    for name in class_names(cls):
        defined = find_class(DataObject, name)  # A script's class is stored under `__main__`.
        keys += [class_name(defined) if defined else name, short_name(name)]
    return [function for key in dict.fromkeys(keys) for function in _FUNCTIONS.get(key, ())]


@functools.cache
def load_plugins() -> list[str]:
    """Import the modules that installed packages register, and return a message for each error."""
    errors = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            errors.append(
                f"the drawing plugin {entry.value} cannot be imported: "
                f"{type(error).__name__}: {error}"
            )
    return errors


def name_of(function: DrawingFunction) -> str:
    """Return the qualified name of a function, or else of a callable's class."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"
