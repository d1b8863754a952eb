"""Where an item is in a ground truth or an inference: a path to a field, and an index there.

A path is written as in Python, such as `boxes`, `frames[2].boxes` or `cameras["front"]`.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError
from truthset_schemas.evolution import current_name
from truthset_schemas.extensible import Extensible
from truthset_schemas.plain import plain

Place = tuple[str, int]

_SUBSCRIPT = re.compile(r'\[(-?\d+|"(?:[^"\\]|\\.)*")\]')
_STEP = re.compile(rf"{_SUBSCRIPT.pattern}|([^.\[]+)")


def without_subscripts(path: str) -> str:
    """What the paths into all items of a list or a dict share, such as `frames.boxes`."""
    return _SUBSCRIPT.sub("", path) if "[" in path else path


def with_names(path: str, renamed: dict[str, str]) -> str:
    """The path with some of its fields renamed."""
    return _STEP.sub(lambda step: renamed.get(step[0], step[0]), path)


def fetch(owner: Any, path: str, index: int) -> Any:
    """The item at a place."""
    for subscript, name in _STEP.findall(path):
        if name:
            owner = getattr(owner, current_name(type(owner), name))
        elif isinstance(owner, dict):
            owner = next(item for key, item in owner.items() if _subscript(key) == subscript)
        else:
            owner = owner[int(subscript)]
    return owner[index] if isinstance(owner, list | tuple) else owner


def _subscript(key: Any) -> str:
    value = plain(key)
    return json.dumps(value if isinstance(value, str | int) else str(value), ensure_ascii=False)


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _contents(value: Any, path: str = "") -> Iterator[tuple[Any, Place]]:
    """The fields of an object and of those that it holds directly, and their lists' items."""
    if isinstance(value, list | tuple):
        yield from ((item, (path, index)) for index, item in enumerate(value))
        return
    yield value, (path, 0)
    if isinstance(value, DataObject) and not isinstance(value, Extensible):
        for name in field_types(type(value)):
            yield from _contents(getattr(value, name, None), _joined(path, name))


def _nested_contents(value: Any, path: str = "") -> Iterator[tuple[Any, Place]]:
    """The data objects at any depth, and the items of lists there."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            if isinstance(item, DataObject) or isinstance(value, list):
                yield item, (path, index)
            if isinstance(item, list | dict | DataObject):
                inner = _nested_contents(item, f"{path}[{index}]")
                yield from (one for one in inner if one[0] is not item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _nested_contents(item, f"{path}[{_subscript(key)}]")
    elif isinstance(value, DataObject):
        yield value, (path, 0)
        if not (isinstance(value, Extensible) and is_built_in(type(value))):
            for name in field_types(type(value)):
                yield from _nested_contents(getattr(value, name, None), _joined(path, name))


class Finder:
    """Finds items in their owner: the very object if it is there, or else an equal one."""

    def __init__(self, owner: Any, side: str, items: list[Any]) -> None:
        self._side = side
        contents = list(_contents(owner))
        wanted = {id(item) for item in items if item is not None}
        if not wanted <= {id(item) for item, _ in contents}:
            near = {place for _, place in contents}
            contents += (one for one in _nested_contents(owner) if one[1] not in near)
        fields = {path: without_subscripts(path) for path in {path for _, (path, _) in contents}}
        sizes = Counter(fields[path] for _, (path, _) in contents)
        shares = Counter(fields[path] for item, (path, _) in contents if id(item) in wanted)
        # An item in several fields is of the one that holds most of the others, and least besides.
        ranks = {path: (-shares[field], sizes[field]) for path, field in fields.items()}
        self._fields, self._contents = fields, sorted(contents, key=lambda one: ranks[one[1][0]])
        self._by_identity: dict[int, list[Place]] = {}
        for item, place in self._contents:
            self._by_identity.setdefault(id(item), []).append(place)
        self._by_value: dict[Any, list[Place]] = {}

    def find(self, item: Any) -> tuple[str | None, int | None, Any]:
        """The item's field and index, or else the item itself."""
        if item is None:
            return None, None, None
        places = self._by_identity.get(id(item))
        if places is None:
            try:
                item = plain(item)
            except InputError as error:
                raise InputError(f"Match.{self._side} cannot be stored: {error}") from None
            places = self._equal_to(item)
        if places is None:
            return None, None, item
        # Repeats take successive places, and a crowd region keeps its only one.
        repeats = len(places) > 1 and self._fields[places[1][0]] == self._fields[places[0][0]]
        return (*(places.pop(0) if repeats else places[0]), None)

    def _equal_to(self, item: Any) -> list[Place] | None:
        if not self._by_value:
            for held, place in self._contents:
                self._by_value.setdefault((type(held), held), []).append(place)
        return self._by_value.get((type(item), item))
