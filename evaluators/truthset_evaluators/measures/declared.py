"""How an evaluator declares its measures, and how they are found."""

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
    """Yield each `measures` attribute of an object or a class, from its most basic class down."""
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
    """Return the measures of an evaluator and of its bases, apart from `AggregateMeasures`.

    An attribute `measures` that contains no measure is assumed to have another purpose.
    """
    title = f"{getattr(owner, '__name__', type(owner).__name__)}.measures"
    declared: dict[str, Measure] = {}
    for given in _attributes(owner):
        if isinstance(given, Mapping):  # None drops a measure that a base declares.
            dropped = [name for name, measure in given.items() if measure is None]
            declared = {name: measure for name, measure in declared.items() if name not in dropped}
            given = {name: measure for name, measure in given.items() if measure is not None}
        if _contains_measures(given):
            declared |= _validate(title, given)
    return declared


def _contains_measures(given: object, depth: int = 2) -> bool:
    if isinstance(given, Mapping | list | tuple | set) and depth:
        items = given.values() if isinstance(given, Mapping) else given
        return any(_contains_measures(item, depth - 1) for item in items)
    return isinstance(given, Measure) or _is_measure_class(given)


def _is_measure_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Measure)


def _validate(title: str, given: Any) -> Measures:
    if not isinstance(given, Mapping):
        raise UsageError(f"{title} cannot be {shown(given)}: it takes a dict of measures by name")
    for name, measure in given.items():
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"{title} has the name {shown(name)}: it takes text that is not blank")
        if _is_measure_class(measure):
            raise UsageError(f"{title}[{name!r}] is a class: call it, as in {measure.__name__}()")
        if type(measure) not in KINDS.values():
            raise UsageError(
                f"{title}[{name!r}] cannot be {shown(measure)}: it takes one of "
                f"{listed(KINDS, len(KINDS))} from truthset.measures"
            )
    return given


def aggregate_measures(evaluator: object) -> dict[str, Measure]:
    """Return the measures that an evaluator's classes declare through `AggregateMeasures`."""
    measures: dict[str, Measure] = {}
    for attribute in _attributes(evaluator):
        if isinstance(attribute, AggregateMeasures):
            measures.update(attribute.make(evaluator))
    return measures


def measure_named(measures: Measures, name: str) -> Measure | None:
    """Return the measure of that name, or else the last wildcard measure that matches it."""
    if name in measures:
        return measures[name]
    families = (key for key in reversed(list(measures)) if "*" in key)
    families = (key for key in families if isinstance(measures[key], Computed))
    return next((measures[key] for key in families if _pattern(key).fullmatch(name)), None)


@functools.lru_cache(maxsize=1024)
def _pattern(family: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, family.split("*"))), re.DOTALL)


def higher(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Declare metrics for which higher is better."""
    return dict.fromkeys(names, Computed(lower_is_better=False, per_class=per_class))


def lower(*names: str) -> dict[str, Measure]:
    """Declare metrics for which lower is better."""
    return dict.fromkeys(names, Computed(lower_is_better=True))


def average_precisions(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Declare average precisions, or means of them."""
    measure = Computed(lower_is_better=False, per_class=per_class, is_average_precision=True)
    return dict.fromkeys(names, measure)
