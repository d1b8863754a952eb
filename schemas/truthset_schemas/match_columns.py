"""The Arrow form of matches.

A match does not repeat its source and target. It names the field of the inference or ground truth
that holds each, and the index there. Only one that is in no field is kept in the match's own row.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError
from truthset_schemas.extensible import Extensible
from truthset_schemas.field_types import PLAIN, FieldType
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import Match, SampleResult
from truthset_schemas.plain import plain

_TEXT, _INT, _FLOAT = FieldType("str"), FieldType("int"), FieldType("float")
FIELDS = {
    "source_field": _TEXT,
    "source_index": _INT,
    "source_value": PLAIN,
    "target_field": _TEXT,
    "target_index": _INT,
    "target_value": PLAIN,
    "source_label": _TEXT,
    "target_label": _TEXT,
    "confidence": _FLOAT,
    "affinity": _FLOAT,
    "score": _FLOAT,
    "status": _TEXT,
    "metrics": PLAIN,
    "state": FieldType("bytes"),
}
Place = tuple[str, int]
_ABSENT = object()


def attribute_of(item: Any, name: str, default: Any = None) -> Any:
    """An item's attribute or, if it only wraps an annotation, the annotation's."""
    value = getattr(item, name, _ABSENT)
    if value is _ABSENT and isinstance(item, DataObject) and not isinstance(item, Extensible):
        for field in field_types(type(item)):
            held = getattr(item, field, None)
            if isinstance(held, Extensible) and hasattr(held, name):
                return getattr(held, name)
    return default if value is _ABSENT else value


def label_of(item: Any) -> str | None:
    """An item's class as text. A string, an integer or an enum member is its own label."""
    label = attribute_of(item, "label", item)
    if isinstance(label, enum.Enum):
        label = label.value if type(label.value) in (str, int) else label.name
    return str(label) if isinstance(label, str | int) else None


def confidence_of(item: Any) -> float | None:
    """An item's `score`, if it has one."""
    score = attribute_of(item, "score")
    return float(score) if isinstance(score, float | int) else None


def matches_to_column(
    ground_truths: Iterable[Any], inferences: Iterable[Any], results: Sequence[SampleResult]
) -> Column:
    """Lay the matches of all samples end to end."""
    rows: list[tuple[Any, ...]] = []
    if any(result.matches for result in results):
        for truth, inference, result in zip(ground_truths, inferences, results, strict=True):
            sources = _Finder(inference, "source", [match.source for match in result.matches])
            targets = _Finder(truth, "target", [match.target for match in result.matches])
            rows += [
                (
                    *sources.find(match.source),
                    *targets.find(match.target),
                    label_of(match.source),
                    label_of(match.target),
                    confidence_of(match.source),
                    match.affinity,
                    match.score,
                    match.status,
                    match.metrics,
                    match.state,
                )
                for match in result.matches
            ]
    fields = {
        name: Column.of([row[position] for row in rows], declared)
        for position, (name, declared) in enumerate(FIELDS.items())
    }
    return build.records(fields, len(rows))


def matches_from_rows(rows: Iterable[Mapping[str, Any]], truth: Any, inference: Any) -> list[Match]:
    """Rebuild one sample's matches from their records."""
    return [
        Match(
            _fetch(inference, row, "source"),
            _fetch(truth, row, "target"),
            row["affinity"],
            row.get("score"),
            row.get("metrics", FrozenDict()),
            ignored=row["status"] == "ignored",
            state=row.get("state"),
        )
        for row in rows
    ]


def _fetch(owner: Any, row: Mapping[str, Any], side: str) -> Any:
    path = row.get(f"{side}_field")
    if path is None:
        return row.get(f"{side}_value")
    for name in filter(None, path.split(".")):
        owner = getattr(owner, name)
    return owner[row[f"{side}_index"]] if isinstance(owner, list | tuple) else owner


def _contents(value: Any, path: str = "") -> Iterator[tuple[Any, Place]]:
    """Everything in a ground truth or an inference that a match can name."""
    if isinstance(value, list | tuple):
        yield from ((item, (path, index)) for index, item in enumerate(value))
        return
    yield value, (path, 0)
    if isinstance(value, DataObject) and not isinstance(value, Extensible):
        for name in field_types(type(value)):
            yield from _contents(getattr(value, name, None), f"{path}.{name}" if path else name)


class _Finder:
    """Finds items in their owner: the very object if it is there, or else an equal one."""

    def __init__(self, owner: Any, side: str, items: list[Any]) -> None:
        self._side = side
        contents, wanted = list(_contents(owner)), set(map(id, items))
        sizes = Counter(path for _, (path, _) in contents)
        shares = Counter(path for item, (path, _) in contents if id(item) in wanted)
        # An item in several fields is of the one that holds most of the others, and least besides.
        self._contents = sorted(contents, key=lambda one: (-shares[one[1][0]], sizes[one[1][0]]))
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
        repeats = len(places) > 1 and places[1][0] == places[0][0]
        return (*(places.pop(0) if repeats else places[0]), None)

    def _equal_to(self, item: Any) -> list[Place] | None:
        if not self._by_value:
            for held, place in self._contents:
                self._by_value.setdefault((type(held), held), []).append(place)
        return self._by_value.get((type(item), item))
