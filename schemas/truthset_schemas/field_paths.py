"""Locates an item in a ground truth or an inference, as a path to a field and an index in it.

A path is written as in Python, such as `boxes`, `frames[2].boxes` or `cameras["front"]`.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError
from truthset_schemas.evolution import current_name
from truthset_schemas.plain import plain

Location = tuple[str, int]

_SUBSCRIPT = re.compile(r'\[(-?\d+|"(?:[^"\\]|\\.)*")\]')
_STEP = re.compile(rf"{_SUBSCRIPT.pattern}|([^.\[]+)")


def without_subscripts(path: str) -> str:
    """Return the path without its indexes and keys: `frames[2].boxes` gives `frames.boxes`."""
    return _SUBSCRIPT.sub("", path) if "[" in path else path


def rename_fields(path: str, renamed: dict[str, str]) -> str:
    """Return the path with fields renamed by a mapping from old name to new."""
    return _STEP.sub(lambda step: renamed.get(step[0], step[0]), path)


def item_at(owner: Any, path: str, index: int) -> Any:
    """Return the item of `owner` at a path and an index."""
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


def _fields(value: Any, path: str = "") -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the path and the items of the object and its fields, and of nested objects' fields."""
    yield path, value if isinstance(value, list | tuple) else [value]
    if isinstance(value, DataObject) and not isinstance(value, Extensible):
        for name in field_types(type(value)):
            yield from _fields(getattr(value, name, None), _joined(path, name))


def _nested_contents(value: Any, path: str = "") -> Iterator[tuple[Any, Location]]:
    """Yield data objects and list items at any depth, also inside lists and dicts."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            if isinstance(item, DataObject) or isinstance(value, list):
                yield item, (path, index)
            if isinstance(item, list | dict | DataObject):
                inner = _nested_contents(item, f"{path}[{index}]")
                yield from (entry for entry in inner if entry[0] is not item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _nested_contents(item, f"{path}[{_subscript(key)}]")
    elif isinstance(value, DataObject):
        yield value, (path, 0)
        if not (isinstance(value, Extensible) and is_built_in(type(value))):
            for name in field_types(type(value)):
                yield from _nested_contents(getattr(value, name, None), _joined(path, name))


def locate(owner: Any, side: str, items: list[Any]) -> Sequence[Sequence[Any]]:
    """Return the path and the index of each item in its owner, and the items that it lacks.

    Each of the three has a row for every item, which is None where it does not apply.
    """
    ids, nothing = list(map(id, items)), [None] * len(items)
    if not (wanted := set(ids) - {id(None)}):
        return nothing, nothing, nothing
    holders = [field for field in _fields(owner) if not wanted.isdisjoint(map(id, field[1]))]
    if len(holders) == 1:  # Most often one list has each item once, which leaves no choice.
        path, held = holders[0]
        by_id = dict(zip(map(id, held), count()))
        if len(by_id) == len(held) and wanted <= by_id.keys() and id(None) not in by_id:
            paths = [None if item is None else path for item in items]
            return paths, list(map(by_id.get, ids)), nothing
    return list(zip(*map(_ItemLocator(owner, side, items).find, items), strict=True))


class _ItemLocator:
    """Locates items within their owner: by identity if possible, and otherwise by equality."""

    def __init__(self, owner: Any, side: str, items: list[Any]) -> None:
        self._side = side
        contents = [
            (item, (path, index))
            for path, held in _fields(owner)
            for index, item in enumerate(held)
        ]
        wanted = {id(item) for item in items if item is not None}
        if not wanted <= {id(item) for item, _ in contents}:
            shallow = {location for _, location in contents}
            contents += (entry for entry in _nested_contents(owner) if entry[1] not in shallow)
        fields = {path: without_subscripts(path) for path in {path for _, (path, _) in contents}}
        sizes = Counter(fields[path] for _, (path, _) in contents)
        hits = Counter(fields[path] for item, (path, _) in contents if id(item) in wanted)
        # For an item in several fields, prefer the one with most wanted items, then the smallest.
        ranks = {path: (-hits[field], sizes[field]) for path, field in fields.items()}
        self._fields = fields
        self._contents = sorted(contents, key=lambda entry: ranks[entry[1][0]])
        self._by_identity: dict[int, list[Location]] = {}
        for item, location in self._contents:
            self._by_identity.setdefault(id(item), []).append(location)
        self._by_value: dict[Any, list[Location]] = {}

    def find(self, item: Any) -> tuple[str | None, int | None, Any]:
        """Return (path, index, None), or (None, None, item) if the owner does not hold the item."""
        if item is None:
            return None, None, None
        locations = self._by_identity.get(id(item))
        if locations is None:
            try:
                item = plain(item)
            except InputError as error:
                raise InputError(f"Match.{self._side} cannot be stored: {error}") from None
            locations = self._equal_to(item)
        if locations is None:
            return None, None, item
        # Duplicates take successive locations. A crowd region reuses its single one.
        fields = self._fields
        repeats = len(locations) > 1 and fields[locations[1][0]] == fields[locations[0][0]]
        return (*(locations.pop(0) if repeats else locations[0]), None)

    def _equal_to(self, item: Any) -> list[Location] | None:
        if not self._by_value:
            for candidate, location in self._contents:
                self._by_value.setdefault((type(candidate), candidate), []).append(location)
        return self._by_value.get((type(item), item))
