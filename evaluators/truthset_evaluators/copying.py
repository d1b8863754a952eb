"""Copies an evaluator, so that what it caches on itself is not shared."""

import copy
from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T")


def with_own_containers(evaluator: T) -> T:
    """Copy an object and its lists, dicts and sets. Anything else, such as a model, is shared."""
    clone = copy.copy(evaluator)
    vars(clone).update(_copy_containers(vars(evaluator)))
    return clone


def _copy_containers(value: Any) -> Any:
    if not isinstance(value, dict | list | set) or isinstance(value, Hashable):
        return value
    clone = copy.copy(value)
    if isinstance(clone, dict | list):
        for key in list(clone) if isinstance(clone, dict) else range(len(clone)):
            clone[key] = _copy_containers(clone[key])
    return clone
