"""The Arrow form of matches.

A row refers to its source and target by field name and index in the inference or ground truth.
Only a source or target that is in no field is stored in the row itself.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import attrgetter, countOf
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_native import Bools, Floats, Ints, together
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.declarations import PLAIN, FieldType, field_types
from truthset_schemas.errors import UsageError
from truthset_schemas.field_paths import item_at, locate
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import STATUSES, Match, SampleResult, status_of
from truthset_schemas.match_lists import MatchLists
from truthset_schemas.plain import plain
from truthset_schemas.sample import GroundTruth, Inference
from truthset_schemas.scalars import to_python_scalar, whole_to_int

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
_MATCHED, _FALSE_POSITIVE, _FALSE_NEGATIVE, _IGNORED = map(np.int8, range(len(STATUSES)))
_ARROW_KINDS = {
    pa.bool_(): "bool",
    pa.int32(): "int",
    pa.int64(): "int",
    pa.float64(): "float",
    pa.string(): "str",
    pa.dictionary(pa.int32(), pa.string()): "str",
    pa.binary(): "bytes",
}

Values = Any  # A NumPy array, an Arrow array or a list. See `as_column`.


@dataclass(frozen=True, kw_only=True, eq=False)
class MatchColumns:
    """The matches of a batch as arrays, with a row for each match, ordered by sample.

    Each array may be a NumPy array, an Arrow array or a list, and NaN stands for None. A side is
    present in a row if it has an index or a value there, which determines the row's status.

    Attributes
    ----------
    affinity, score, metrics, ignored
        As in `Match`. Only `affinity` is required.
    source_field, target_field
        The field of the inference, or of the ground truth, that holds the objects. Give one name,
        dotted if the field is nested, or a name for each row.
    source_index, target_index
        The object's position in that field, or -1 if there is none. A field that is not a list has
        only position 0.
    source_value, target_value
        The object itself, in rows where it is in no field.
    source_label, target_label
        The object's class, as text or as an index into `label_names`, where -1 is no class.
    confidence
        The source's score.
    state
        Bytes that the evaluator keeps for `aggregate`, such as the rows of a 2-D array.
    """

    affinity: Values
    score: Values = None
    confidence: Values = None
    ignored: Values = None
    source_field: Values = None
    source_index: Values = None
    source_value: Values = None
    source_label: Values = None
    target_field: Values = None
    target_index: Values = None
    target_value: Values = None
    target_label: Values = None
    label_names: Sequence[str] | None = None
    metrics: Mapping[str, Values] = field(default_factory=dict)
    state: Values = None


def as_column(values: Values) -> Column:
    """Wrap an array without copying it, or convert it if a store has no such type."""
    if isinstance(values, Column):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        kind = _ARROW_KINDS.get(values.type) if isinstance(values, pa.Array) else None
        if kind is None:
            return as_column(values.to_pylist())
        if kind != "float":
            return Column(values, Layout(kind))
        values = arrays.to_numpy(values, np.nan)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        if values.dtype not in (np.bool_, np.int32):
            values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)
        return build.numbers(values)
    return Column.of([plain(value) for value in values])


def float_column(values: Values, count: int) -> Column:
    """Convert numbers to floats. With no values, return `count` nulls."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = values.to_pylist()
    floats: Floats = np.full(count, np.nan) if values is None else np.asarray(values, np.float64)
    return build.numbers(floats)


def check_lengths(owner: str, columns: Mapping[str, Any], count: int, unit: str) -> None:
    """Raise `UsageError` unless every array that is given has `count` rows."""
    for name, values in columns.items():
        if values is not None and not isinstance(values, str) and len(values) != count:
            raise UsageError(
                f"{owner}: {name} must have a row for each {unit}, which is {count:,}, "
                f"but it has {len(values):,}"
            )


def build_match_table(source: MatchColumns | Callable[[], MatchColumns], count: int) -> Column:
    """Convert `count` matches to records with the fields of `FIELDS`."""
    matches = source() if callable(source) else source
    given = {name: getattr(matches, name, None) for name in (*FIELDS, "ignored")}
    check_lengths("MatchColumns", given | {"metrics": None}, count, "match")
    check_lengths("MatchColumns.metrics", matches.metrics, count, "match")
    (sources, has_source), (targets, has_target), numbers = together(
        lambda: _side_columns(matches, "source", count),
        lambda: _side_columns(matches, "target", count),
        lambda: {
            name: float_column(given[name], count) for name in ("confidence", "affinity", "score")
        },
        size=count,
    )
    if not (has_side := has_source | has_target).all():
        raise UsageError(f"MatchColumns: row {has_side.argmin()} has no source and no target")
    if numbers["affinity"].array.null_count:
        raise UsageError("MatchColumns: affinity must be a number in every row, such as 0")
    status = np.where(has_target, np.where(has_source, _MATCHED, _FALSE_NEGATIVE), _FALSE_POSITIVE)
    if matches.ignored is not None:
        status[np.asarray(matches.ignored, np.bool_)] = _IGNORED
    columns = sources | targets | numbers | {"status": build.coded_texts(status, STATUSES)}
    if matches.metrics:
        metrics = {name: as_column(values) for name, values in matches.metrics.items()}
        columns["metrics"] = build.records(metrics, count)
    if matches.state is not None:
        columns["state"] = _state_column(matches.state)
    return build.records({name: columns[name] for name in FIELDS if name in columns}, count)


def _side_columns(matches: MatchColumns, side: str, count: int) -> tuple[dict[str, Column], Bools]:
    """Return the columns of the sources or the targets, and the mask of rows that have one."""
    path, given, values, labels = (
        getattr(matches, f"{side}_{part}") for part in ("field", "index", "value", "label")
    )
    indexes = np.full(count, -1) if given is None else _integers(given)
    present = indexes >= 0
    if path is None and present.any():
        raise UsageError(f"MatchColumns: {side}_index needs {side}_field")
    columns = {"index": build.numbers(indexes, present)}
    if path is None or isinstance(path, str):
        columns["field"] = build.coded_texts(present.view(np.int8) - 1, [path or ""])
    else:
        codes, paths = arrays.codes_of(as_column(path).array)
        columns["field"] = build.coded_texts(np.where(present, codes, -1), paths)
    if labels is None:
        columns["label"] = build.coded_texts(np.full(count, -1), [])
    elif matches.label_names is None:
        columns["label"] = as_column(labels)
        if columns["label"].layout.kind not in ("str", "none"):
            raise UsageError(f"MatchColumns: {side}_label must be text, or come with label_names")
    else:
        codes = _integers(labels)
        if codes.max(initial=-1) >= len(matches.label_names):
            raise UsageError(f"MatchColumns: {side}_label {codes.max()} is beyond label_names")
        columns["label"] = build.coded_texts(codes, matches.label_names)
    if values is not None:
        columns["value"] = as_column(values)
        present = present | columns["value"].valid()
    return {f"{side}_{part}": column for part, column in columns.items()}, present


def _integers(values: Values) -> Ints:
    if isinstance(values, np.ndarray) and values.dtype in (np.int32, np.int64):
        return values
    return arrays.to_numpy(as_column(values).array, -1).astype(np.int64)


def _state_column(state: Values) -> Column:
    if isinstance(state, np.ndarray) and state.ndim == 2:
        data: NDArray[Any] = np.ascontiguousarray(state).reshape(-1).view(np.uint8)
        offsets = np.arange(len(state) + 1) * state.shape[1] * state.itemsize
        state = arrays.bytes_to_arrow(data, offsets, text=False)
    return as_column(state) if isinstance(state, pa.Array) else Column.of(state, FIELDS["state"])


def attribute_of(item: Any, name: str, default: Any = None) -> Any:
    """Return an item's attribute, falling back to that of an annotation that it wraps."""
    value = getattr(item, name, _ABSENT)
    if value is _ABSENT and isinstance(item, DataObject) and not isinstance(item, Extensible):
        for field_name in field_types(type(item)):
            wrapped = getattr(item, field_name, None)
            if isinstance(wrapped, Extensible) and hasattr(wrapped, name):
                return getattr(wrapped, name)
    return default if value is _ABSENT else value


def label_of(item: Any) -> str | None:
    """An item's class as text. A string, an integer or an enum member is its own label.

    A float is a class only if it is whole and labels an object, such as a box. On its own, or as
    the `label` of a ground truth or an inference, it may be a regression target.
    """
    given = attribute_of(item, "label", item)
    label = to_python_scalar(given)
    if given is not item and not isinstance(item, GroundTruth | Inference):
        label = whole_to_int(label)
    if isinstance(label, enum.Enum):
        label = label.value if type(label.value) in (str, int) else label.name
    return str(label) if isinstance(label, str | int) else None


def class_text(value: Any) -> str | None:
    """The text of a value that is known to be a class, of any type. None and NaN are no class."""
    label = to_python_scalar(attribute_of(value, "label", value))
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return None
    return label_of(whole_to_int(label)) or str(label)


def confidence_of(item: Any) -> float | None:
    score = to_python_scalar(attribute_of(item, "score"))
    return float(score) if isinstance(score, float | int) else None


def attributes_of(items: Sequence[Any], name: str, default: Any = None) -> list[Any]:
    """Return the `attribute_of` each item."""
    try:
        return list(map(attrgetter(name), items))
    except AttributeError:
        return [default if item is None else attribute_of(item, name, default) for item in items]


def confidences_of(items: Sequence[Any]) -> list[float | None]:
    """Return the `confidence_of` each item."""
    return _read_each(items, "score", float, confidence_of)


def _read_each(items: Sequence[Any], name: str, cls: type, read: Callable[[Any], Any]) -> list[Any]:
    """Call `read` on only those items whose attribute is not already of this class."""
    values = list(map(getattr, items, repeat(name), repeat(None)))
    if countOf(map(type, values), cls) + countOf(map(type, items), NoneType) == len(items):
        return values
    return [
        value if type(value) is cls or item is None else read(item)
        for item, value in zip(items, values, strict=True)
    ]


def matches_to_column(
    ground_truths: Iterable[Any], inferences: Iterable[Any], results: Sequence[SampleResult]
) -> Column:
    """Convert the `Match` objects of all samples to one column of records."""
    columns: list[list[Any]] = [[] for _ in FIELDS]
    if any(result.matches for result in results):
        for truth, inference, result in zip(ground_truths, inferences, results, strict=True):
            if result.matches:
                for at, values in enumerate(_values(truth, inference, result.matches)):
                    columns[at] += values
    fields = dict(zip(FIELDS, map(_encoded, columns, FIELDS.values()), strict=True))
    return build.records(fields, len(columns[0]))


def _encoded(values: list[Any], declared: FieldType) -> Column:
    """Convert one of `FIELDS`. Its type is known, so no value need be inspected."""
    if declared is _TEXT:
        texts = [text for text in dict.fromkeys(values) if text is not None]
        codes = {None: -1} | {text: code for code, text in enumerate(texts)}
        return build.coded_texts(np.fromiter(map(codes.get, values), np.int32, len(values)), texts)
    if declared is _FLOAT:
        return float_column(values, len(values))
    if declared is _INT:
        indexes = np.nan_to_num(np.array(values, np.float64), nan=-1).astype(np.int64)
        return build.numbers(indexes, indexes >= 0)
    return Column.of(values, declared)


def match_records(truth: Any, inference: Any, matches: Sequence[Match]) -> list[tuple[Any, ...]]:
    """Return one sample's matches as tuples, in the order of `FIELDS`."""
    return list(zip(*_values(truth, inference, matches), strict=True))


def _values(truth: Any, inference: Any, matches: Sequence[Match]) -> list[Sequence[Any]]:
    """Return one sample's values of each of `FIELDS`."""
    lists = MatchLists.of(matches)
    labels = [_read_each(items, "label", str, label_of) for items in (lists.source, lists.target)]
    for row, given in enumerate(lists.labels):
        if given:
            labels[0][row], labels[1][row] = map(class_text, given)
    return [
        *locate(inference, "source", lists.source),
        *locate(truth, "target", lists.target),
        *labels,
        confidences_of(lists.source),
        lists.affinity,
        lists.score,
        list(map(status_of, lists.source, lists.target, lists.ignored)),
        lists.metrics,
        lists.state or [None] * len(matches),
    ]


def matches_from_rows(rows: Iterable[Mapping[str, Any]], truth: Any, inference: Any) -> list[Match]:
    """Rebuild one sample's matches from their records."""
    return [
        Match(
            source := _fetch(inference, row, "source"),
            target := _fetch(truth, row, "target"),
            row["affinity"],
            row.get("score"),
            row.get("metrics", FrozenDict()),
            ignored=row["status"] == "ignored",
            state=row.get("state"),
            labels=_other_labels(row, source, target),
        )
        for row in rows
    ]


def _other_labels(row: Mapping[str, Any], source: Any, target: Any) -> Any:
    """The row's labels, if either replaces the text that its object has as its own."""
    stored = row.get("source_label"), row.get("target_label")
    for item, label in zip((source, target), stored, strict=True):
        if label is not None and label_of(item) not in (None, label):
            return stored
    return None


def _fetch(owner: Any, row: Mapping[str, Any], side: str) -> Any:
    path = row.get(f"{side}_field")
    return row.get(f"{side}_value") if path is None else item_at(owner, path, row[f"{side}_index"])
