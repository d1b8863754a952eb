"""Lists the fields of samples, and the conditions on them from which weak slices are built."""

from __future__ import annotations

import datetime
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.projection import type_of
from truthset._core.sql.quoting import identifier, literal
from truthset_native import Bools, Bytes, Floats
from truthset_schemas.annotation import LabelMap, Mask
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError

_NUMBERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_TIMES = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
_LABELS = ("VARCHAR", "BOOLEAN")
_MAX_VALUES = 1000
_CUTS, _FINE_CUTS = 20, 200
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Field:
    """A SQL expression, with its value for each sample.

    `kind` is `label`, `number`, `time` or `list`. A field that `summarizes_objects` describes a
    list of true objects, such as its length.
    """

    sql: str
    kind: str
    values: list[Any]
    summarizes_objects: bool


def slice_fields(evaluation: Evaluation, chosen: Iterable[str] | None) -> Iterator[Field]:
    """Yield the chosen names and expressions, or else all sample and ground-truth fields."""
    run, rows = run_of(evaluation)
    if chosen is None:
        groups = [
            list(_expressions(sql, column.layout))
            for sql, column in run.slicer.given()
            if sql != "id"
        ]
    else:
        groups = [[(run.slicer.expression("fields", name, identifier), False)] for name in chosen]
    for group in filter(None, groups):
        columns = run.slicer.values([sql for sql, _ in group], rows)
        for (sql, summarizes_objects), (values, sql_type) in zip(group, columns, strict=True):
            is_name = chosen is None or re.fullmatch(r'[\w.]+(\([^()]*\))?|"[^"]*"', sql)
            if kind := _kind_of(sql_type):
                yield Field(sql if is_name else f"({sql})", kind, values, summarizes_objects)
            elif chosen is not None and any(value is not None for value in values):
                raise InputError(
                    f"the field {sql} is a {sql_type}, and slices are made of text, numbers, times "
                    "and lists of these: name a part of it"
                )


def _kind_of(sql_type: str) -> str | None:
    if sql_type.endswith("[]"):
        return "list" if _kind_of(sql_type[:-2]) not in (None, "list") else None
    if _NUMBERS.fullmatch(sql_type):
        return "number"
    return "time" if sql_type in _TIMES else "label" if sql_type in _LABELS else None


def _leaves(sql: str, layout: Layout) -> Iterator[tuple[str, Layout]]:
    """Yield the non-struct fields within a value, except ids and masks."""
    if type_of(layout).name != "STRUCT":
        yield sql, layout
    elif not layout.is_of((Mask, LabelMap)):
        for name, part in zip(layout.column_names, layout.parts, strict=True):
            if name not in ("id", "image_id"):
                yield from _leaves(f"{sql}.{identifier(name)}", part)


def _expressions(sql: str, layout: Layout) -> Iterator[tuple[str, bool]]:
    for path, part in _leaves(sql, layout):
        sql_type = type_of(part)
        if sql_type.name != "LIST":
            if sql_type.name not in ("MAP", "NULL", "BLOB"):
                yield path, False
        elif sql_type.parts[0].name in (*_LABELS, "BIGINT"):
            yield path, False
            yield f"len({path})", False
        elif sql_type.parts[0].name == "STRUCT":
            yield f"len({path})", True
            yield from ((summary, True) for summary in _object_summaries(path, part.parts[0]))


def _object_summaries(items: str, layout: Layout) -> Iterator[str]:
    """Yield SQL for the labels in a list of objects, and for the mean of each numeric field."""
    for path, part in _leaves("one", layout):
        sql_type, comprehension = type_of(part), f"[{path} FOR one IN {items}]"
        if sql_type.name in _LABELS:
            yield comprehension
        elif sql_type.name in ("BIGINT", "DOUBLE"):
            yield f"list_avg({comprehension})"
        elif sql_type.name == "LIST" and sql_type.parts[0].name in _LABELS:
            yield f"flatten({comprehension})"
        elif sql_type.name == "LIST" and sql_type.parts[0].name == "STRUCT":
            yield from _object_summaries(f"flatten({comprehension})", part.parts[0])


@dataclass(frozen=True, eq=False)
class Condition:
    """A SQL condition, with the samples that meet it as packed `bits`.

    `form` is `value`, `side` for a one-sided range, or `band` for a two-sided one. A range includes
    the lower of its `bounds` only. Frequent values and coarse ranges have a low `rank`, and are
    paired first.
    """

    field: Field
    sql: str
    bits: Bytes
    form: str
    rank: int = 0
    axis: Axis | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @property
    def mask(self) -> Bools:
        """Boolean mask of the samples that meet it."""
        return np.unpackbits(self.bits, count=len(self.field.values)).view(np.bool_)

    def adjoins(self, other: Condition) -> bool:
        """Return whether they are the same, or are ranges of one field with no gap between them."""
        if self.axis is None or self.axis is not other.axis:
            return self is other
        return self.bounds[0] <= other.bounds[1] and other.bounds[0] <= self.bounds[1]


def candidate_conditions(field: Field, min_samples: int) -> list[Condition]:
    """Return the distinct conditions with at least `min_samples` samples inside and outside."""
    candidates = _value_conditions(field, min_samples)
    if field.kind in ("number", "time"):
        candidates = itertools.chain(candidates, Axis(field).ranges())
    distinct: dict[bytes, Condition] = {}
    for condition in candidates:
        if min_samples <= np.count_nonzero(condition.mask) <= len(field.values) - min_samples:
            distinct.setdefault(condition.bits.tobytes(), condition)
    return list(distinct.values())


def _value_conditions(field: Field, min_samples: int) -> Iterator[Condition]:
    rows_by_value = defaultdict(list)
    for row, cell in enumerate(field.values):
        for value in set(cell or ()) - {None} if field.kind == "list" else [cell]:
            rows_by_value[value].append(row)
    common = [
        value
        for value, rows in rows_by_value.items()
        if len(rows) >= min_samples and value == value
    ]
    common.sort(key=lambda value: (-len(rows_by_value[value]), str(value)))
    for rank, value in enumerate(common[:_MAX_VALUES]):
        mask = np.zeros(len(field.values), np.bool_)
        mask[rows_by_value[value]] = True
        sql = equality_sql(field.sql, value, field.kind == "list")
        yield Condition(field, sql, np.packbits(mask), "value", rank)


def equality_sql(field: str, value: object, is_list: bool = False) -> str:
    """Return the SQL condition that a field has a value or, if it is a list, contains it."""
    if value is not None:
        text = literal(value)
        return f"list_contains({field}, {text})" if is_list else f"{field} = {text}"
    if is_list:
        return f"(coalesce(len({field}), 0) = 0 OR list_count({field}) < len({field}))"
    return f"{field} IS NULL"


class Axis:
    """A numeric or temporal field as floats, with round cut points near its quantiles."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._numbers: Floats = np.array(list(map(_as_number, field.values)), np.float64)
        self._sorted = np.sort(self._numbers[np.isfinite(self._numbers)])
        self._example = next((value for value in field.values if value is not None), None)

    def ranges(self) -> Iterator[Condition]:
        """Yield both sides of each cut, and then the range between any two cuts."""
        cuts = self._cuts(_CUTS)
        for index, cut in enumerate(cuts, start=1):
            rank = 4 * (index % 4 > 0) + 4 * (index % 2)
            yield self.between(-math.inf, cut, rank)
            yield self.between(cut, math.inf, rank)
        yield from itertools.starmap(self.between, itertools.combinations(cuts, 2))

    def between(self, low: float, high: float, rank: int = 0) -> Condition:
        """Return the condition `low <= value < high`. An infinite bound is left out."""
        mask = (self._numbers >= low) & ((self._numbers < high) | (high == math.inf))
        comparisons = [
            f"{self._field.sql} {sign} {self._cut_sql(end)}"
            for sign, end in ((">=", low), ("<", high))
            if math.isfinite(end)
        ]
        form = "band" if len(comparisons) == 2 else "side"
        sql = " AND ".join(comparisons)
        return Condition(self._field, sql, np.packbits(mask), form, rank, self, (low, high))

    def near(self, cut: float) -> list[float]:
        """Return the finer cuts on either side of a cut."""
        index, reach = int(np.searchsorted(self._fine_cuts, cut)), _FINE_CUTS // _CUTS
        return self._fine_cuts[max(index - reach, 0) : index + reach + 1]

    @cached_property
    def _fine_cuts(self) -> list[float]:
        return self._cuts(_FINE_CUTS)

    def _cuts(self, count: int) -> list[float]:
        """Return the roundest number in each of about `count` quantile bins."""
        edges = np.unique(self._sorted)
        if len(edges) > count:
            quantiles = np.append(np.linspace(0, 1, count + 1)[1:-1], [0.01, 0.99])
            edges = np.unique(np.quantile(self._sorted, quantiles, method="lower"))
        return [self._roundest(*bounds) for bounds in itertools.pairwise(edges.tolist())]

    def _roundest(self, low: float, high: float) -> float:
        """Return the roundest number above `low` and at most `high`."""
        if self._field.kind == "time":
            options = [high // step * step for step in _SECONDS.values()]
        else:
            top = math.floor(math.log10(max(abs(low), abs(high)))) + 1
            steps = (f * 10.0**power for power in range(top, top - 12, -1) for f in (0.5, 0.1))
            options = [float(f"{(high / step + 1e-9) // 1 * step:.12g}") for step in steps if step]
        return next((cut for cut in options if low < cut <= high), high)

    def _cut_sql(self, cut: float) -> str:
        if self._field.kind == "number":
            return literal(int(cut) if cut.is_integer() and abs(cut) < 1e15 else cut)
        moment = _EPOCH + datetime.timedelta(seconds=cut)
        if isinstance(self._example, datetime.time):
            return literal(moment.time())
        return literal(moment if cut % _SECONDS["day"] else moment.date())


def _as_number(value: Any) -> float:
    """Convert times to seconds in UTC. As in SQL, NaN sorts above all numbers."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        return (value.replace(tzinfo=None) - _EPOCH - offset).total_seconds()
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    return math.nan if value is None else float(value) if value == value else math.inf
