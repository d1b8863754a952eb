"""The filters of `download_dataset`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from truthset._kolena.frames import is_null
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import InputError, ParameterError, listed, shown
from truthset_schemas.settings import Setting, one_of

_VALUES = Setting(list[str | bool | int | float], "a list of text, numbers or Booleans")
_STEP = re.compile(r'"([^"]*)"|([^.]+)')


@dataclass(frozen=True)
class GeneralFieldFilter:
    """The values of one field to keep. Raises `InputValidationError` if an argument is invalid.

    Attributes
    ----------
    value_in
        Keep these values. Text also matches the number that it spells.
    null_value
        If true, also keep the datapoints in which the field is missing.
    """

    value_in: Sequence[str | bool | float] | None = None
    null_value: Literal[True] | None = None

    def __post_init__(self) -> None:
        given = list(self.value_in) if isinstance(self.value_in, tuple | set) else self.value_in
        owner = type(self).__name__
        if given is not None:
            object.__setattr__(self, "value_in", _VALUES.validate("value_in", given, owner))
        one_of(True, None).validate("null_value", self.null_value, owner)


@dataclass(frozen=True)
class Filters:
    """Conditions that a datapoint must all meet. Raises `InputValidationError` if one is invalid.

    Attributes
    ----------
    datapoint
        A filter for each field. A nested one is written `ground_truth.label` or `exif."f stop"`.
        Where the path crosses a list, one matching item is enough.
    """

    datapoint: Mapping[str, GeneralFieldFilter] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = self.datapoint
        if not isinstance(given, Mapping) or not all(
            isinstance(path, str) and isinstance(condition, GeneralFieldFilter)
            for path, condition in given.items()
        ):
            problem = f"cannot be {shown(given)}: it takes a dict of GeneralFieldFilter by field"
            raise ParameterError("datapoint", problem, "Filters")


def filtered(frame: Any, filters: Filters) -> Any:
    """Return the rows that pass."""
    if not isinstance(filters, Filters):
        raise ParameterError("filters", f"cannot be {shown(filters)}: it takes Filters")
    names, kept = {str(name): name for name in frame.columns}, np.ones(len(frame), np.bool_)
    for path, condition in filters.datapoint.items():
        steps = [quoted or bare for quoted, bare in _STEP.findall(path)]
        name, *steps = [path] if path in names or not steps else steps
        if name not in names and not condition.null_value:
            raise InputError(f"the filter {shown(path)} names no column of {listed(names, 12)}")
        if name in names and (condition.value_in is not None or condition.null_value):
            wanted = {text for value in condition.value_in or () for text in _spellings(value)}
            found = (list(_values_at(cell, steps)) for cell in frame[names[name]].tolist())
            kept &= [
                not wanted.isdisjoint(texts) if texts else bool(condition.null_value)
                for texts in found
            ]
    return frame[kept]


def _values_at(value: Any, steps: Sequence[str]) -> Iterator[str]:
    """Yield the spellings of the values at a path, apart from missing ones."""
    if isinstance(value, list | tuple | np.ndarray):
        for item in value:
            yield from _values_at(item, steps)
    elif steps:
        fields = value.to_dict() if isinstance(value, DataObject) else value
        if isinstance(fields, Mapping):
            yield from _values_at(fields.get(steps[0]), steps[1:])
    elif not is_null(value):
        yield from _spellings(value)


def _spellings(value: Any) -> list[str]:
    if isinstance(value, bool | np.bool_):
        return [str(value).lower()]
    is_whole = isinstance(value, float) and value.is_integer()
    return [str(value), str(int(value))] if is_whole else [str(value)]
