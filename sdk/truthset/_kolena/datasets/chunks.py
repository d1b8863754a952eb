"""Reads the frames of an upload, and joins frames by their rows' ids.

A *keyed* frame has each row's sample id as its index.
"""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from truthset._kolena.datasets.cells import CellError, as_index, pandas
from truthset._kolena.errors import DuplicateDatapointIdError
from truthset_schemas.errors import (
    InputError,
    TruthsetError,
    UsageError,
    UserCodeError,
    listed,
    shown,
)
from truthset_schemas.plain import is_missing
from truthset_schemas.scalars import to_python_scalar

_REPORTED_IDS = 10


class Upload:
    """One frame, or an iterable of chunks. `chunks` has those that were taken so far."""

    def __init__(self, title: str, given: Any) -> None:
        self.title, self._is_chunked = title, not isinstance(given, pandas().DataFrame)
        is_other_table = hasattr(given, "shape") or isinstance(given, str | bytes | Mapping)
        if self._is_chunked and (is_other_table or not isinstance(given, Iterable)):
            raise UsageError(
                f"{title} takes a pandas DataFrame or an iterator of them, not {shown(given)}"
            )
        self._source = iter(given if self._is_chunked else [given])
        self._places: dict[str, tuple[int, int]] = {}
        self.chunks: list[Any] = []
        self.id_fields: list[Any] = []

    def read(self, id_fields_of: Callable[[Any], Sequence[Any]]) -> Any:
        """Return all rows as a keyed frame. `id_fields_of` is given the first chunk with rows."""
        keyed = []
        for number, chunk in enumerate(self._take()):
            self._check_columns(number, chunk)
            if len(chunk):
                self.id_fields = self.id_fields or list(id_fields_of(chunk))
                keyed.append(chunk.set_axis(self._keys(number, chunk)))
        if not keyed:
            raise InputError(f"{self.title}: the dataframe is empty")
        return stack(keyed)

    @contextlib.contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Re-raise a `CellError` with the chunk and the row that it is in."""
        try:
            yield
        except CellError as error:
            place = self._place(*self._places[error.key])
            raise InputError(f"{self.title}: {place} (id {shown(error.key)}), {error}") from None

    def _take(self) -> Iterator[Any]:
        try:
            for chunk in self._source:  # A generator may fill the same frame again.
                self.chunks.append(chunk.copy() if isinstance(chunk, pandas().DataFrame) else chunk)
                yield self.chunks[-1]
        except Exception as error:
            raise UserCodeError(
                f"{self.title}: making chunk {len(self.chunks)} failed: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _place(self, number: int, row: int) -> str:
        return f"chunk {number}, row {row}" if self._is_chunked else f"row {row}"

    def _name(self, number: int) -> str:
        return f"{self.title}: " + (f"chunk {number}" if self._is_chunked else "the dataframe")

    def _check_columns(self, number: int, chunk: Any) -> None:
        name = self._name(number)
        if not isinstance(chunk, pandas().DataFrame):
            raise UsageError(f"{name} is {shown(chunk)}, not a pandas DataFrame")
        for column in chunk.columns.tolist():
            if not isinstance(column, str | int) or not _is_unicode(str(column)):
                raise InputError(f"{name} has a column {shown(column)}: name it with valid text")
        if repeated := [text for text, n in Counter(map(str, chunk.columns)).items() if n > 1]:
            raise InputError(f"{name} has more than one column named {listed(repeated)}")

    def _keys(self, number: int, chunk: Any) -> Any:
        for field in self.id_fields:
            if field not in chunk.columns:
                is_index = field in chunk.index.names
                raise InputError(
                    f"{self._name(number)} has no column for the id field {shown(field)}. "
                    + ("Call reset_index()" if is_index else f"It has {listed(chunk.columns, 12)}")
                )
        keys = keys_of(
            chunk, self.id_fields, lambda row: f"{self.title}: {self._place(number, row)}"
        )
        repeats = [
            row
            for row, key in enumerate(keys)
            if self._places.setdefault(key, (number, row)) != (number, row)
        ]
        if repeats:
            rows = list({keys[row]: row for row in repeats}.values())[:_REPORTED_IDS]
            ids = chunk[self.id_fields].iloc[rows].to_dict("records")
            first = self._place(*self._places[keys[repeats[0]]])
            raise DuplicateDatapointIdError(
                f"{self.title}: {self._place(number, repeats[0])} has the same id as {first}, "
                f"{shown(ids[0])}. The id fields must tell all rows apart",
                duplicate_ids=ids,
            )
        return as_index(keys)


@contextlib.contextmanager
def returning(taken: Callable[[], Any]) -> Iterator[None]:
    """Put what was taken from the user's iterators on an error, since they cannot be rewound."""
    try:
        yield
    except TruthsetError as error:
        vars(error)["chunks"] = taken()
        raise


def keys_of(frame: Any, id_fields: Sequence[Any], place: Callable[[int], str]) -> list[str]:
    """Return each row's sample id: its id as text, or a JSON object of several."""
    fields, keys = sorted(id_fields, key=str), []
    for row, values in enumerate(zip(*(frame[field].tolist() for field in fields), strict=True)):
        try:
            texts = list(map(_id_text, values))
        except InputError as error:
            raise InputError(f"{place(row)}: {error}") from None
        if texts.count(None) == len(texts):
            raise InputError(f"{place(row)} has no value for the id {listed(fields)}")
        named = dict(zip(fields, texts, strict=True))
        keys.append(json.dumps(named, ensure_ascii=False) if len(texts) > 1 else str(texts[0]))
    return keys


def _id_text(value: Any) -> str | None:
    value = to_python_scalar(value)
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise InputError(f"an id cannot be {shown(value)}: it takes one value, such as text")
    if value is None or is_missing(value) or value != value:
        return None
    # pandas turns whole numbers into floats in a merge.
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not _is_unicode(text):
        raise InputError(f"the id {shown(text)} is not valid Unicode")
    return text


def _is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text


def stack(frames: Sequence[Any]) -> Any:
    """Concatenate keyed frames that share no key. Unlike `pandas.concat`, it changes no value."""
    if len(frames) == 1:
        return frames[0]
    index = frames[0].index.append([frame.index for frame in frames[1:]])
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    columns = {name: _joined([frame[name] for frame in frames if name in frame]) for name in names}
    return pandas().DataFrame({name: at_keys(part, index) for name, part in columns.items()}, index)


def at_keys(series: Any, keys: Any) -> Any:
    """Return a keyed column's values at these keys, which are missing where it has none."""
    is_gap = ~keys.isin(series.index)
    if not (is_gap.any() and isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuO"):
        return series.reindex(keys)
    filled = series.astype(object).reindex(keys)
    filled[is_gap] = None
    return filled


def _joined(parts: list[Any]) -> Any:
    pd = pandas()
    if any(part.dtype != parts[0].dtype for part in parts):
        # A chunk of a CSV file in which a column is empty has floats there.
        filled = [part for part in parts if part.notna().any()] or parts[:1]
        parts = parts if any(part.dtype == object for part in filled) else filled
    if all(part.dtype == parts[0].dtype for part in parts) or all(map(_fits_a_float, parts)):
        return pd.concat(parts)
    return pd.concat([part.astype(object) for part in parts])


def _fits_a_float(series: Any) -> bool:
    kind = series.dtype.kind if isinstance(series.dtype, np.dtype) else ""
    return kind == "f" or (kind in ("i", "u") and bool(series.between(-(2**53), 2**53).all()))


def upsert(old: Any, new: Any) -> Any:
    """Return the rows of `old`, each replaced whole if `new` has it, and then the rest of `new`."""
    kept = old[~old.index.isin(new.index)]
    order = old.index.append(new.index[~new.index.isin(old.index)])
    return (stack([kept, new]) if len(kept) else new).loc[order]
