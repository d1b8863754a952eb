"""Reads and writes pandas tables as `kolena.io` does, but text stays text."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import truthset_schemas.annotation
import truthset_schemas.plot
import truthset_schemas.sample  # noqa: F401  These define the tagged classes.
from truthset._io.extras import optional_module
from truthset_schemas.classes import class_tree
from truthset_schemas.data_object import DataObject, Extensible
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError, TruthsetError, UsageError, shown
from truthset_schemas.plain import is_missing

if TYPE_CHECKING:
    import pandas

_MISSING = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"])
_PYTHON_WORDS = {"True": True, "False": False}
_PADDED_NUMBER = re.compile(r"[+-]?0\d+")
_NOT_JSON: Any = object()


def dataframe_to_csv(df: pandas.DataFrame, *args: Any, **kwargs: Any) -> str | None:
    """`DataFrame.to_csv`, with objects, lists and dicts as JSON.

    Text that could be taken for something else, such as `"123"` or `"NA"`, is written as JSON too.
    """
    written: str | None = _convert_columns(df, _csv_cells).to_csv(*args, **kwargs)
    return written


def dataframe_from_csv(*args: Any, **kwargs: Any) -> pandas.DataFrame:
    """`pandas.read_csv`, with JSON cells as objects, lists and dicts.

    In a column that holds other text, `123`, `true` and `NA` are text. So is a column with `007`.
    """
    pd = optional_module("pandas", "pandas")
    source = args[0] if args else kwargs.pop("filepath_or_buffer", None)
    content = source.read() if hasattr(source, "read") else None

    def read(**options: Any) -> Any:
        buffer = io.StringIO if isinstance(content, str) else io.BytesIO
        return pd.read_csv(source if content is None else buffer(content), *args[1:], **options)

    with _reading(source):
        kwargs = {"keep_default_na": False, "na_values": [""], "low_memory": False} | kwargs
        is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
        if kwargs.get("engine", "c") == "c" and not is_exact:
            kwargs.setdefault("float_precision", "round_trip")
        if "dtype" in kwargs:  # The caller has said which columns are text.
            table = _require_frame(read(**kwargs))
            return _convert_columns(table, functools.partial(_from_csv_cells, bare=False))
        raw = _require_frame(read(**kwargs, dtype=str))
        padded = {name: str for name in raw if _has_leading_zeros(raw[name].tolist())}
        return _convert_columns(read(**kwargs, dtype=padded), _from_csv_cells)


def dataframe_to_parquet(df: pandas.DataFrame, *args: Any, **kwargs: Any) -> bytes | None:
    """`DataFrame.to_parquet`, with JSON in columns that hold more than plain text or numbers."""
    written: bytes | None = _convert_columns(df, _parquet_cells).to_parquet(*args, **kwargs)
    return written


def dataframe_from_parquet(*args: Any, **kwargs: Any) -> pandas.DataFrame:
    """`pandas.read_parquet`, decoding each column whose cells are all JSON."""
    read_parquet = optional_module("pandas", "pandas").read_parquet
    with _reading(args[0] if args else kwargs.get("path")):
        return _convert_columns(read_parquet(*args, **kwargs), _from_parquet_cells)


def dataframe_from_json(*args: Any, **kwargs: Any) -> pandas.DataFrame:
    """`pandas.read_json`, with tagged values as objects. Text is not converted to numbers."""
    read_json = optional_module("pandas", "pandas").read_json
    with _reading(args[0] if args else kwargs.get("path_or_buf")):
        table = _require_frame(read_json(*args, **{"dtype": False, "precise_float": True} | kwargs))
        return _convert_columns(table, functools.partial(_convert_cells, decode_objects))


def _require_frame(table: Any) -> Any:
    if not hasattr(table, "columns"):
        raise UsageError("only a whole DataFrame can be read, not a Series or chunks")
    return table


@contextlib.contextmanager
def _reading(source: object) -> Iterator[None]:
    name = getattr(source, "name", "the buffer") if hasattr(source, "read") else source
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _convert_columns(table: Any, convert: Callable[[list[Any]], list[Any]]) -> Any:
    """A copy with each column of objects or text converted."""
    pandas = optional_module("pandas", "pandas")
    if not isinstance(table, pandas.DataFrame):
        raise UsageError(f"a DataFrame is needed, not {shown(table)}")
    table = table.copy(deep=False)
    for position, (name, column) in enumerate(list(table.items())):
        if column.dtype == object or isinstance(column.dtype, pandas.StringDtype):
            cells = column.tolist()
            try:
                converted = convert(cells)
            except TruthsetError as error:
                raise InputError(f"column {name!r}, {error}") from None
            if any(old is not new for old, new in zip(cells, converted, strict=True)):
                values = pandas.Series(converted, index=table.index, dtype=object)
                kinds = set(map(type, converted))
                has_one_type = len(kinds) == 1 or kinds == {int, float}
                table.isetitem(position, values.infer_objects() if has_one_type else values)
    return table


def _convert_cells(convert: Callable[[Any], Any], cells: Sequence[Any]) -> list[Any]:
    converted = []
    for row, cell in enumerate(cells):
        try:
            converted.append(convert(cell))
        except (TruthsetError, TypeError) as error:
            raise InputError(f"row {row}: {error}") from None
    return converted


def is_null(cell: Any) -> bool:
    return cell is None or is_missing(cell) or (isinstance(cell, float) and cell != cell)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, DataObject | list | tuple | dict) or bool(getattr(cell, "ndim", 0))


def _has_leading_zeros(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, str) and _PADDED_NUMBER.fullmatch(cell) for cell in cells)


def _parse_scalar(text: str) -> Any:
    """Parse unquoted text as a number, a boolean or NaN, or return `_NOT_JSON`."""
    if text in _MISSING:
        return float("nan")
    if _PADDED_NUMBER.fullmatch(text) or "_" in text:
        return _NOT_JSON
    for read in (int, float, lambda word: _PYTHON_WORDS[word.strip().title()]):
        with contextlib.suppress(ValueError, KeyError):
            return read(text)
    return _NOT_JSON


def _csv_cells(cells: list[Any]) -> list[Any]:
    # Unquoted text would cause the numbers in its column to be read back as text.
    mixed = not all(isinstance(cell, str) or _is_nested(cell) or is_null(cell) for cell in cells)

    def write(cell: Any) -> Any:
        if not isinstance(cell, str):
            return _to_json_text(cell) if _is_nested(cell) else cell
        plain = cell.strip() and _parse_json(cell) is _NOT_JSON and _parse_scalar(cell) is _NOT_JSON
        return cell if plain and not mixed and "\r" not in cell else _to_json_text(cell)

    return _convert_cells(write, cells)


def _from_csv_cells(cells: list[Any], *, bare: bool = True) -> list[Any]:
    """Decode JSON cells and, if no other text is in the column, the `bare` numbers beside them."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    parsed = {text: _parse_json(text) for text in texts if text.startswith(("[", "{", '"'))}
    structured = {text for text, value in parsed.items() if value is not _NOT_JSON}
    scalars = {text: _parse_scalar(text) for text in texts - structured} if bare else {}
    if texts <= _MISSING or any(value is _NOT_JSON for value in scalars.values()):
        scalars = {}

    def read(cell: Any) -> Any:
        if not isinstance(cell, str):
            return None if structured and is_null(cell) else cell
        return decode_objects(parsed[cell]) if cell in structured else scalars.get(cell, cell)

    return _convert_cells(read, cells)


def _parquet_cells(cells: list[Any]) -> list[Any]:
    present = [cell for cell in cells if not is_null(cell)]
    if all(isinstance(cell, str) and _parse_json(cell) is _NOT_JSON for cell in present):
        return cells
    if not any(isinstance(cell, str | int | float) or _is_nested(cell) for cell in present):
        return cells  # Such as dates and bytes, which Parquet holds itself.
    return _convert_cells(lambda cell: _to_json_text(None if is_null(cell) else cell), cells)


def _from_parquet_cells(cells: list[Any]) -> list[Any]:
    values = [_parse_json(cell) if isinstance(cell, str) else cell for cell in cells]
    if any(value is _NOT_JSON for value in values):
        return cells
    return _convert_cells(decode_objects, values)


def _to_json_text(value: Any) -> str:
    return json.dumps(value, default=_as_json)


def _as_json(value: Any) -> Any:
    if isinstance(value, DataObject):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"{shown(value)} has no JSON form")


def _parse_json(text: str) -> Any:
    """Parse JSON text, or return `_NOT_JSON`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def decode_objects(data: Any) -> Any:
    """Turn each dict that has a `data_type` into an object, unless that would lose keys."""
    if isinstance(data, list):
        return list(map(decode_objects, data))
    if not isinstance(data, dict):
        return data
    tag = data.get("data_type")
    for base in _tagged_bases().get(tag, ()) if isinstance(tag, str) else ():
        if issubclass(base, Extensible):
            return _extensible(base, data)
        if data.keys() == {*field_types(base), "data_type"}:
            return base.from_dict(data)
    return {key: decode_objects(item) for key, item in data.items()}


def _extensible(base: Any, data: dict[str, Any]) -> Any:
    try:
        return base.from_dict(data)
    except TruthsetError:
        # Kolena accepts any label and score. If no subclass does, keep them as the base's extras.
        undeclared = data.keys() - field_types(base)
        extras = {key: data[key] for key in ("label", "score") if key in undeclared}
        value = base.from_dict({key: item for key, item in data.items() if key not in extras})
        return dataclasses.replace(value, extras={**value.extras, **extras})


@functools.cache
def _tagged_bases() -> dict[str, list[Any]]:
    """The built-in classes of each tag, the most general first."""
    bases: dict[str, list[Any]] = {}
    for cls in class_tree(DataObject):
        # A sample's further keys may be the fields of a user's class, so it stays a dict.
        if cls._data_type and is_built_in(cls) and "_without_extras" not in vars(cls):
            bases.setdefault(cls._data_type, []).append(cls)
    return bases
