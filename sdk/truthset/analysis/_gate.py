"""Limits that a model must meet before it ships, and the files that state them."""

from __future__ import annotations

import dataclasses
import difflib
import numbers
import sys
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from truthset._io.files import StrPath, checked_path, read_string
from truthset_schemas.errors import InputError, TruthsetWarning, checked_count, listed, shown

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MODES = ("value", "strict", "lenient")
_LIMITS = ("min", "max", "max_regression")
_TEXTS = ("metric", "where", "by", "case", "label", "group_by", "name")


@dataclass(frozen=True)
class Gate:
    """Limits on one metric. A value that is exactly at a limit passes.

    Attributes
    ----------
    metric, label, group_by
        As for `interval`.
    min, max
        A floor and a ceiling.
    max_regression
        How much worse than the baseline's the metric may be. 0 is "no worse".
    case, where, by
        One case of a suite, a slice in SQL, and a field whose every value must pass.
    min_samples
        A slice of fewer samples fails.
    mode
        `value` judges the measured value. `strict` passes only if the whole confidence interval
        does. `lenient` fails only if all of it does.
    lower_is_better
        As for `compare`. Only `max_regression` needs it.
    name
        What reports call it. By default, its limits.
    """

    metric: str | None = None
    _: KW_ONLY
    min: float | None = None
    max: float | None = None
    max_regression: float | None = None
    where: str | None = None
    by: str | None = None
    case: str | None = None
    label: str | None = None
    min_samples: int = 1
    mode: Literal["value", "strict", "lenient"] = "value"
    group_by: str | None = None
    lower_is_better: bool | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.label, numbers.Integral):  # A class may be a number.
            object.__setattr__(self, "label", str(self.label))
        for name in _TEXTS:
            text = getattr(self, name)
            if text is not None and not (isinstance(text, str) and text.strip()):
                _refuse(name, text, "text that is not blank")
        for name in _LIMITS:
            if (limit := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked_limit(name, limit))
        if all(getattr(self, name) is None for name in _LIMITS):
            raise InputError("a gate needs a limit: min, max or max_regression")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"a gate's min, {self.min:g}, cannot be above its max, {self.max:g}")
        if self.max_regression is not None and self.max_regression < 0:
            _refuse("max_regression", self.max_regression, "how much worse it may be, from 0 up")
        checked_count("a gate's min_samples", self.min_samples)
        if self.mode not in MODES:
            _refuse("mode", self.mode, f"one of {listed(MODES)}")
        if not isinstance(self.lower_is_better, bool | None):
            _refuse("lower_is_better", self.lower_is_better, "true or false")


def _refuse(name: str, value: object, wanted: str) -> None:
    raise InputError(f"a gate's {name} cannot be {shown(value)}: it takes {wanted}")


def _checked_limit(name: str, limit: Any) -> float:
    is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool)
    if not (is_number and -sys.float_info.max <= limit <= sys.float_info.max):
        _refuse(name, limit, "a finite number")
    return float(limit)


def read_gates(path: StrPath) -> list[Gate]:
    """Read a TOML file with a `[[gate]]` table for each `Gate`. An unknown key is refused."""
    file = checked_path(path)
    text, notes = read_string(file)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: this is not valid TOML: {error}") from None
    tables = document.pop("gate", [])
    tables = [tables] if isinstance(tables, dict) else tables
    if document:
        raise InputError(
            f"{file}: {listed(document)} cannot be at the top: each gate goes under a line [[gate]]"
        )
    if not (isinstance(tables, list) and tables and all(isinstance(one, dict) for one in tables)):
        raise InputError(f"{file}: it holds no gate: each goes under a line [[gate]]")
    gates = [_gate(f"{file}: gate {number}", one) for number, one in enumerate(tables, start=1)]
    for note in notes:
        warnings.warn(note, TruthsetWarning, stacklevel=2)
    return gates


def _gate(place: str, table: dict[str, Any]) -> Gate:
    known = [field.name for field in dataclasses.fields(Gate)]
    for key in table:
        if key not in known:
            guess = "".join(f" Is it {one}?" for one in difflib.get_close_matches(key, known, 1))
            raise InputError(
                f"{place} has the unknown key {shown(key)}.{guess} The keys are {', '.join(known)}"
            )
    try:
        return Gate(**table)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
