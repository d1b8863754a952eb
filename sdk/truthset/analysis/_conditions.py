"""The simple conditions that a field can meet, each as SQL and as the samples that meet it."""

from __future__ import annotations

import datetime
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.sql.engine import literal
from truthset._io.terminal import printable
from truthset.analysis._fields import Field
from truthset_native import Bools, Bytes, Floats

_MOST_VALUES = 1000
_CUTS, _FINE_CUTS = 20, 200
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Condition:
    """Something true of some samples, which are the set `bits`.

    Attributes
    ----------
    form
        `value`, `side` for a range with one end, or `band` for one with two.
    rank
        Its place among the field's conditions, from the commonest value or the coarsest range.
    ends
        Of a range, which includes the first and not the second.
    """

    field: Field
    sql: str
    bits: Bytes
    form: str
    rank: int = 0
    scale: Scale | None = None
    ends: tuple[float, float] = (-math.inf, math.inf)

    @property
    def flags(self) -> Bools:
        """Which samples meet it."""
        return np.unpackbits(self.bits, count=len(self.field.values)).view(np.bool_)

    def touches(self, other: Condition) -> bool:
        """Whether it is the other, or both are ranges of one field with no gap between them."""
        if self.scale is None or self.scale is not other.scale:
            return self is other
        return self.ends[0] <= other.ends[1] and other.ends[0] <= self.ends[1]


def conditions_of(field: Field, fewest: int) -> list[Condition]:
    """Those that at least `fewest` samples meet, and as many do not."""
    found = _values(field, fewest)
    if field.kind in ("number", "time"):
        found = itertools.chain(found, Scale(field).ranges())
    distinct: dict[bytes, Condition] = {}
    for one in found:
        if fewest <= np.count_nonzero(one.flags) <= len(field.values) - fewest:
            distinct.setdefault(one.bits.tobytes(), one)
    return list(distinct.values())


def _values(field: Field, fewest: int) -> Iterator[Condition]:
    holders = defaultdict(list)
    for row, held in enumerate(field.values):
        for value in set(held or ()) - {None} if field.kind == "list" else [held]:
            holders[value].append(row)
    common = [value for value, rows in holders.items() if len(rows) >= fewest and value == value]
    common.sort(key=lambda value: (-len(holders[value]), str(value)))
    for rank, value in enumerate(common[:_MOST_VALUES]):
        flags = np.zeros(len(field.values), np.bool_)
        flags[holders[value]] = True
        if field.kind == "list":
            sql = f"list_contains({field.sql}, {as_literal(value)})"
        else:
            sql = f"{field.sql} IS NULL" if value is None else f"{field.sql} = {as_literal(value)}"
        yield Condition(field, sql, np.packbits(flags), "value", rank)


def as_literal(value: Any) -> str:
    """A value in SQL that can be printed and pasted, whatever characters it has."""
    if isinstance(value, str):
        pieces: list[str] = []
        for is_safe, run in itertools.groupby(value, lambda one: printable(one) == one):
            own = "".join(run)
            pieces += [literal(own)] if is_safe else (f"chr({ord(one)})" for one in own)
        return " || ".join(pieces) or "''"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.date | datetime.time):
        return literal(str(value))
    text = str(value)
    if not isinstance(value, float):
        return text
    # With no exponent, SQL reads a decimal, which may not round to the same float.
    return (
        literal(text) if math.isinf(value) else text + "e0" * (len(text) > 15 and "e" not in text)
    )


class Scale:
    """A field whose values have an order, as floats, and the round numbers that cut it up."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._numbers: Floats = np.array(list(map(_as_number, field.values)), np.float64)
        self._sorted = np.sort(self._numbers[np.isfinite(self._numbers)])
        self._example = next((one for one in field.values if one is not None), None)

    def ranges(self) -> Iterator[Condition]:
        """Each side of each cut, and then what lies between any two."""
        cuts = self._cuts(_CUTS)
        for place, cut in enumerate(cuts, start=1):
            rank = 4 * (place % 4 > 0) + 4 * (place % 2)
            yield from (self.between(*ends, rank) for ends in ((-math.inf, cut), (cut, math.inf)))
        yield from itertools.starmap(self.between, itertools.combinations(cuts, 2))

    def between(self, low: float, high: float, rank: int = 0) -> Condition:
        """From `low` up to, but without, `high`. An infinite end is open."""
        flags = (self._numbers >= low) & ((self._numbers < high) | (high == math.inf))
        tests = [
            f"{self._field.sql} {sign} {self._spelt(end)}"
            for sign, end in ((">=", low), ("<", high))
            if math.isfinite(end)
        ]
        form = "band" if len(tests) == 2 else "side"
        bits = np.packbits(flags)
        return Condition(self._field, " AND ".join(tests), bits, form, rank, self, (low, high))

    def near(self, cut: float) -> list[float]:
        """The finer cuts on either side of one."""
        place, reach = int(np.searchsorted(self._fine_cuts, cut)), _FINE_CUTS // _CUTS
        return self._fine_cuts[max(place - reach, 0) : place + reach + 1]

    @cached_property
    def _fine_cuts(self) -> list[float]:
        return self._cuts(_FINE_CUTS)

    def _cuts(self, count: int) -> list[float]:
        """The roundest number in each of some runs that hold equally many samples."""
        edges = np.unique(self._sorted)
        if len(edges) > count:
            shares = np.append(np.linspace(0, 1, count + 1)[1:-1], [0.01, 0.99])
            edges = np.unique(np.quantile(self._sorted, shares, method="lower"))
        return [self._roundest(*ends) for ends in itertools.pairwise(edges.tolist())]

    def _roundest(self, low: float, high: float) -> float:
        """A number above `low`, and at most `high`."""
        if self._field.kind == "time":
            options = [high // step * step for step in _SECONDS.values()]
        else:
            top = math.floor(math.log10(max(abs(low), abs(high)))) + 1
            steps = (f * 10.0**power for power in range(top, top - 12, -1) for f in (0.5, 0.1))
            options = [float(f"{(high / step + 1e-9) // 1 * step:.12g}") for step in steps if step]
        return next((one for one in options if low < one <= high), high)

    def _spelt(self, cut: float) -> str:
        if self._field.kind == "number":
            return as_literal(int(cut) if cut.is_integer() and abs(cut) < 1e15 else cut)
        moment = _EPOCH + datetime.timedelta(seconds=cut)
        if isinstance(self._example, datetime.time):
            return as_literal(moment.time())
        return as_literal(moment if cut % _SECONDS["day"] else moment.date())


def _as_number(value: Any) -> float:
    """Times are in seconds, and in UTC. As in SQL, NaN is above all numbers."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        return (value.replace(tzinfo=None) - _EPOCH - offset).total_seconds()
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    return math.nan if value is None else float(value) if value == value else math.inf
