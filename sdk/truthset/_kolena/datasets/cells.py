"""Converts a pandas column to a stored one and back.

What the stored values do not show, such as the dtype, goes in the column's *form*, which is JSON.
"""

from __future__ import annotations

import base64
import contextlib
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.extras import optional_module
from truthset._kolena.frames import decode_objects
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, TruthsetError, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.plain import plain

Form = dict[str, Any]


class CellError(InputError):
    """A cell cannot be stored. The caller knows where the row with this key came from."""

    def __init__(self, key: str, column: object, cause: Exception) -> None:
        super().__init__(f"column {shown(column)}: {cause}")
        self.key = key


def pandas() -> Any:
    return optional_module("pandas", "pandas")


def as_index(keys: Iterable[str]) -> Any:
    return pandas().Index(list(keys), dtype=object)


def to_column(series: Any) -> tuple[Column, Form]:
    """Return the stored column and its form. Raises `CellError`."""
    dtype = series.dtype
    form = _dtype_form(dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "bif":
        widest = {"b": np.bool_, "i": np.int64, "f": np.float64}[dtype.kind]
        return build.numbers(np.ascontiguousarray(series.to_numpy(), widest)), form
    cells, values = series.tolist(), []
    for key, cell in zip(series.index.tolist(), cells, strict=True):
        try:
            values.append(_stored(cell))
        except (TruthsetError, UnicodeError, RecursionError) as error:
            raise CellError(key, series.name, error) from None
    if form["dtype"] == "object":
        kinds = list(map(_kind_of, cells))
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        form |= {"kinds": list(numbers), "rows": _packed([numbers[kind] for kind in kinds])}
    elif dtype.kind in "Mm":  # Stored times end at microseconds.
        nanoseconds = series.dt.nanosecond if dtype.kind == "M" else series.dt.nanoseconds
        if nanoseconds.any():
            form["nanoseconds"] = _packed(nanoseconds.fillna(0))
    return Column.of(values), form


def to_series(column: Column, form: Form) -> Any:
    """Undo `to_column`."""
    pd, dtype = pandas(), form["dtype"]
    if dtype in ("bool", "int64", "float64") and column.layout.kind == dtype.removesuffix("64"):
        missing = np.nan if dtype == "float64" else 0
        return pd.Series(arrays.to_numpy(column.array, missing), dtype=dtype, copy=True)
    values = column.values_at(np.arange(len(column)))
    if column.layout.parts:
        values = list(map(_thawed, values))
    if dtype == "object":
        restorers = list(map(_restorer, form["kinds"]))
        rows = zip(_unpacked(form["rows"]).tolist(), values, strict=True)
        values = [restorers[number](value) for number, value in rows]
    elif dtype == "category":
        categories = pd.Index(form["categories"], dtype=form["of"])
        dtype = pd.CategoricalDtype(categories, form["ordered"])
    series = pd.Series(values, dtype=dtype)
    if "nanoseconds" in form:
        series += _unpacked(form["nanoseconds"]).astype("timedelta64[ns]")
    return series


def _dtype_form(dtype: Any) -> Form:
    """Describe a dtype. One that pandas cannot rebuild from text counts as `object`."""
    pd = pandas()
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories.tolist()
        if all(type(category) in (str, int, float, bool) for category in categories):
            of = _dtype_form(dtype.categories.dtype)["dtype"]
            ordered = bool(dtype.ordered)
            return {"dtype": "category", "categories": categories, "of": of, "ordered": ordered}
        return {"dtype": "object"}
    for name in (str(dtype), f"string[{getattr(dtype, 'storage', '')}]"):
        with contextlib.suppress(TypeError, ValueError, NotImplementedError):
            if pd.api.types.pandas_dtype(name) == dtype:
                return {"dtype": name}
    return {"dtype": "object"}


def _stored(value: Any) -> Any:
    """Return plain data. As in Kolena, a dict with an annotation's tag is that annotation."""
    if isinstance(value, str):
        value.encode()  # It raises for a lone surrogate.
    elif isinstance(value, list | tuple):
        return FrozenList(map(_stored, value))
    elif isinstance(value, Mapping):
        return _stored_dict(value)
    elif type(value).__name__ == "Timestamp" and hasattr(value, "to_pydatetime"):
        return value.to_pydatetime(warn=False)
    elif hasattr(value, "to_pytimedelta"):
        return value.floor("us").to_pytimedelta()
    return plain(value)


def _stored_dict(mapping: Mapping[Any, Any]) -> Any:
    if "data_type" in mapping and not isinstance(tagged := decode_objects(dict(mapping)), dict):
        return tagged
    stored = FrozenDict((str(_stored(key)), _stored(item)) for key, item in mapping.items())
    if len(stored) < len(mapping):
        raise InputError(f"the keys of {shown(mapping)} are not distinct as text")
    return stored


def _thawed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_thawed, value))
    return {key: _thawed(item) for key, item in value.items()} if isinstance(value, dict) else value


def _kind_of(cell: Any) -> str:
    """Name what a cell of objects is, where its stored value would pass for something else."""
    if isinstance(cell, float | np.floating):
        return "nan" if cell != cell else ""
    if isinstance(cell, np.ndarray):
        return f"array {cell.dtype}" if cell.dtype.kind in "biuf" else ""
    name = type(cell).__name__
    return name if name in ("int", "tuple", "NAType", "NaTType") else ""


def _restorer(kind: str) -> Callable[[Any], Any]:
    missing = {"nan": np.nan, "NAType": pandas().NA, "NaTType": pandas().NaT}
    if kind in missing:
        return lambda _: missing[kind]
    if kind.startswith("array "):
        return lambda value: np.array(value, kind.removeprefix("array "))
    types: dict[str, Callable[[Any], Any]] = {"int": int, "tuple": tuple}
    return types.get(kind, lambda value: value)


def _packed(numbers: Any) -> str:
    return base64.b64encode(zlib.compress(np.asarray(numbers, "<i2").tobytes())).decode()


def _unpacked(text: str) -> NDArray[np.int16]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i2")
