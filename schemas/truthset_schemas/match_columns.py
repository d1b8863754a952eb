"""The Arrow form of matches.

A match does not repeat its source and target. It names the field of the inference or ground truth
that holds each, and the index there. Only one that is in no field is kept in the match's own row.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.extensible import Extensible
from truthset_schemas.field_types import PLAIN, FieldType
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import Match, SampleResult
from truthset_schemas.places import Finder, fetch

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
            rows += match_records(truth, inference, result.matches)
    fields = {
        name: Column.of([row[position] for row in rows], declared)
        for position, (name, declared) in enumerate(FIELDS.items())
    }
    return build.records(fields, len(rows))


def match_records(truth: Any, inference: Any, matches: Sequence[Match]) -> list[tuple[Any, ...]]:
    """One sample's matches, each as the values of `FIELDS`."""
    if not matches:
        return []
    sources = Finder(inference, "source", [match.source for match in matches])
    targets = Finder(truth, "target", [match.target for match in matches])
    return [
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
        for match in matches
    ]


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
    return row.get(f"{side}_value") if path is None else fetch(owner, path, row[f"{side}_index"])
