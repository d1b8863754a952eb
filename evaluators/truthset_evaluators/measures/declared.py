"""Finds the measures that an evaluator declares."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from truthset_evaluators.measures.definitions import KINDS, Computed, Measure
from truthset_schemas.errors import TruthsetError, UsageError, listed, shown
from truthset_schemas.frozen import FrozenDict

Measures = Mapping[str, Measure]


class AggregateMeasures:
    """Decorator for a `measures` method that describes what the class's own `aggregate` returns.

    Unlike a `measures` dict, these declarations may depend on the settings, and are neither stored
    nor computed. A subclass that replaces `aggregate` is therefore free to drop those metrics.
    """

    def __init__(self, make: Callable[[Any], Measures]) -> None:
        self.make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: object, owner: type) -> Measures:
        return FrozenDict() if instance is None else self.make(instance)


def _attributes(owner: object) -> Iterator[Any]:
    """Each `measures` of an object or a class, from its furthest base down to its own."""
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    for holder in (*reversed(classes), owner):
        given = getattr(holder, "__dict__", {}).get("measures")
        if isinstance(given, property | functools.cached_property):
            try:
                given = given.__get__(owner)
            except TruthsetError:
                raise
            except Exception:  # A property with another purpose may fail before the first run.
                continue
        yield given


def declared_measures(owner: object) -> dict[str, Measure]:
    """The measures of an evaluator and of its bases, but for their `AggregateMeasures`.

    An attribute `measures` that holds no measure has some other purpose, and is left alone.
    """
    title = f"{getattr(owner, '__name__', type(owner).__name__)}.measures"
    found: dict[str, Measure] = {}
    for given in _attributes(owner):
        if isinstance(given, Mapping):  # None drops a measure that a base declares.
            dropped = [name for name, one in given.items() if one is None and name in found]
            found = {name: one for name, one in found.items() if name not in dropped}
            given = {name: one for name, one in given.items() if one is not None}
        if _holds_measures(given):
            found |= _checked(title, given)
    return found


def _holds_measures(given: object, depth: int = 2) -> bool:
    if isinstance(given, Mapping | list | tuple | set) and depth:
        items = given.values() if isinstance(given, Mapping) else given
        return any(_holds_measures(one, depth - 1) for one in items)
    return isinstance(given, Measure) or _is_a_kind(given)


def _is_a_kind(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Measure)


def _checked(title: str, given: Any) -> Measures:
    if not isinstance(given, Mapping):
        raise UsageError(f"{title} cannot be {shown(given)}: it takes a dict of measures by name")
    for name, measure in given.items():
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"{title} has the name {shown(name)}: it takes text that is not blank")
        if _is_a_kind(measure):
            raise UsageError(f"{title}[{name!r}] is a class: call it, as in {measure.__name__}()")
        if type(measure) not in KINDS.values():
            raise UsageError(
                f"{title}[{name!r}] cannot be {shown(measure)}: it takes one of "
                f"{listed(KINDS, len(KINDS))} from truthset.measures"
            )
    return given


def aggregate_measures(evaluator: object) -> dict[str, Measure]:
    """The measures that an evaluator's classes declare through `AggregateMeasures`."""
    found = (one for one in _attributes(evaluator) if isinstance(one, AggregateMeasures))
    return {name: measure for one in found for name, measure in one.make(evaluator).items()}


def measure_named(measures: Measures, name: str) -> Measure | None:
    """The measure of that name, or else of the last family that the name is in."""
    if name in measures:
        return measures[name]
    families = (key for key in reversed(list(measures)) if "*" in key)
    families = (key for key in families if isinstance(measures[key], Computed))
    return next((measures[key] for key in families if _pattern(key).fullmatch(name)), None)


@functools.lru_cache(maxsize=1024)
def _pattern(family: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, family.split("*"))), re.DOTALL)
