"""Formats numbers and field values for a page, and chooses the metrics that it shows."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from truthset._core.results.aggregator import PartialMetrics
from truthset._core.results.evaluation import Evaluation, run_of
from truthset_schemas.data_object import DataObject, is_omitted
from truthset_schemas.match_columns import confidence_of, label_of

MetricTable = Mapping[str, Mapping[str, Any]]  # By row name, and then by metric name.

_NESTED = DataObject, list, tuple, Mapping
_MAX_ITEMS = 8
_MAX_HEADLINES = 6
_PREFERRED = ("precision", "recall", "f1")


def format_number(value: Any, signed: bool = False) -> str:
    """Format an integer in full, a float to three places, and None or NaN as a dash."""
    if value is None or value != value:
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return format_value(value)
    is_tiny = 0 < abs(value) < 0.001
    spec = "," if isinstance(value, int) else ".2g" if is_tiny else ",.3f"
    return format(value, f"+{spec}" if signed and value else spec)


def format_value(value: Any) -> str:
    """Format a value on one line. Lists are sorted by falling score and truncated."""
    if isinstance(value, enum.Enum):
        return format_value(label_of(value))
    if value is None or isinstance(value, bool):
        return "\N{EN DASH}" if value is None else str(value).lower()
    if isinstance(value, float):
        # Six digits, or as many as three decimal places take, so that amounts keep their cents.
        return (
            f"{value:.3f}".rstrip("0").rstrip(".") if 1e3 <= abs(value) < 1e15 else f"{value:.6g}"
        )
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    if isinstance(value, list | tuple):
        items = by_confidence(value)
        rest = [f"and {len(items) - _MAX_ITEMS:,} more"] if len(items) > _MAX_ITEMS else []
        return ", ".join([*map(format_value, items[:_MAX_ITEMS]), *rest]) or "none"
    if isinstance(value, DataObject) and (label := label_of(value)) is not None:
        score = confidence_of(value)
        return label if score is None else f"{label} {score:.3g}"
    if isinstance(value, DataObject | Mapping):
        fields = (f"{name}: {format_value(item)}" for name, item in visible_fields(value))
        return f"({', '.join(fields)})"
    return str(value)


def by_confidence(items: Sequence[Any]) -> Sequence[Any]:
    """Return a list in order of falling score, if its items have one."""
    return items if is_flat(items) else sorted(items, key=lambda item: -(confidence_of(item) or 0))


def is_nested(value: Any) -> bool:
    """Whether a value holds other values."""
    return isinstance(value, _NESTED)


def is_bare(value: Any) -> bool:
    """Whether a value is a data object that declares no fields, as a `GroundTruth()` is."""
    return isinstance(value, DataObject) and not dataclasses.fields(value)


def is_flat(items: Sequence[Any]) -> bool:
    """Whether no item holds other values. It is quick even for a million numbers."""
    return not any(issubclass(cls, _NESTED) for cls in set(map(type, items)))


def nested_values(value: Any) -> list[tuple[str, Any]]:
    """Return the fields and items that hold other values. An item's name is empty."""
    if isinstance(value, list | tuple):
        return [] if is_flat(value) else [("", item) for item in value if is_nested(item)]
    return [(name, item) for name, item in visible_fields(value) if is_nested(item)]


def visible_fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the entries of a dict, or the fields that a data object's `repr` shows."""
    if isinstance(value, Mapping):
        yield from ((str(name), item) for name, item in value.items())
    elif isinstance(value, DataObject):
        for field in dataclasses.fields(value):
            if field.repr and not is_omitted(field, item := getattr(value, field.name, None)):
                yield field.name, item


def flatten_fields(value: Any) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and a line of text for each nested field that has a value."""

    def has_fields(item: Any) -> bool:
        return isinstance(item, Mapping) or (
            isinstance(item, DataObject) and label_of(item) is None
        )

    return ((name, format_value(item)) for name, item in leaf_fields(value, has_fields))


def leaf_fields(
    value: Any, has_fields: Callable[[Any], bool], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the nested fields that have a value, descending into those that `has_fields`."""
    for name, item in visible_fields(value):
        if has_fields(item):
            yield from leaf_fields(item, has_fields, inner_prefix(prefix, name))
        elif item is not None and item != []:
            yield prefix + name, item


def inner_prefix(prefix: str, name: str) -> str:
    """Return what the names of a field's own fields begin with. Metadata goes without saying."""
    return prefix if name == "metadata" else f"{prefix}{name}."


def columns_of(table: MetricTable) -> list[str]:
    """Return the metrics that are defined in any row, with the headline ones first."""
    defined = {name for row in table.values() for name, value in row.items() if value is not None}
    names = dict.fromkeys(name for row in table.values() for name in row if name in defined)
    return list(dict.fromkeys([*_first_few(list(names)), *names]))


def displayed_metrics(evaluation: Evaluation) -> dict[str, Any]:
    """Return every metric, with the score first."""
    name, metrics = run_of(evaluation)[0].info.score_metric, evaluation.metrics
    if name is not None and name in metrics:
        return {name: metrics[name], **metrics}
    if name is not None and isinstance(metrics, PartialMetrics):
        return {**metrics}
    return {**metrics} if evaluation.score is None else {"score": evaluation.score, **metrics}


def headline_metrics(metrics: Mapping[str, Any]) -> list[str]:
    """Choose the first metric and a few defined ones, with one for each `family/` prefix."""
    numbers = [
        name
        for index, (name, value) in enumerate(metrics.items())
        if isinstance(value, int | float) or (value is None and not index)
    ]
    families = {name.partition("/")[0]: name for name in reversed(numbers)}
    representatives = [name for name in numbers if name in families.values()]
    return _first_few(representatives if len(representatives) >= _MAX_HEADLINES else numbers)


def _first_few(names: list[str]) -> list[str]:
    """Take the first few names, always including precision, recall and F1."""
    preferred = [name for name in names if name in _PREFERRED]
    others = [name for name in names if name not in preferred][: _MAX_HEADLINES - len(preferred)]
    return [name for name in names if name in preferred or name in others]


def case_table(evaluation: Evaluation) -> MetricTable:
    """Return a table with a row for each test case of a suite."""
    cases = {name: part for name, part in evaluation.cases.items() if part is not evaluation}
    return {name: {"samples": len(case), **displayed_metrics(case)} for name, case in cases.items()}
