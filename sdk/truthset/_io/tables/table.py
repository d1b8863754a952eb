"""Reads a table from a file or a data frame, and finds and validates its columns."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from truthset._io.files import as_path, detect_format
from truthset._io.joining import require_distinct
from truthset._io.shards import find_shards
from truthset._io.spelling import to_nfc
from truthset._io.table_paths import parse_table_path
from truthset._io.tables.arrow import columns_of, require_named_once
from truthset._io.tables.typed import read_typed, stack_shards
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.plain import plain
from truthset_schemas.provenance import ReaderChoice

if TYPE_CHECKING:
    from truthset._io.tables.notation import Notation

_MAX_COMPARED = 10_000
ID_NAMES = (
    "id",
    "sample_id",
    "image_id",
    "uid",
    "uuid",
    "file_name",
    "filename",
    "file",
    "path",
    "locator",
    "image",
    "index",
)
_WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+|-?\d(?:\.\d+)?[eE][+-]\d\d")  # Such as 3.0 or 3E+00.


def snake_case(name: str) -> str:
    """A column's name in snake case."""
    return re.sub(r"[\s._-]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()


def header_names(line: str) -> list[str]:
    """The column names that a line would give as a header, in snake case."""
    return [snake_case(cell.strip(' "')) for cell in re.split("[,;|\t]", line)]


def as_label(value: Any) -> str | None:
    """An id or a class as text, the same whether it was saved as 3, 3.0 or "3"."""
    if value is None or isinstance(value, bool):
        return None if value is None else str(value).lower()
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if whole := _WHOLE_FLOAT.fullmatch(text):
        return whole[1] or str(float(text)).removesuffix(".0")
    return to_nfc(text)


class Table(Mapping[str, Column]):
    """Typed columns by name. `texts` has the cells of a CSV file or sheet as they were written.

    For a table in memory, `path` is the name to use in messages. `unread` has the reason for
    each column that was left out, such as `holds bytes`. If the table is several shards, `origin`
    gives a row's shard and its row there.
    """

    def __init__(
        self,
        path: Path | str,
        columns: dict[str, Column],
        warnings: list[str],
        texts: Mapping[str, pa.Array] | None = None,
        notation: Notation | None = None,
        unread: Mapping[str, str] | None = None,
        choices: tuple[ReaderChoice, ...] = (),
        origin: Callable[[int], tuple[Path, int]] | None = None,
    ) -> None:
        self._origin = origin
        self._choices, self._file_warnings = choices, tuple(warnings)
        self.path, self.warnings, self._notation = path, warnings, notation
        self._columns = {to_nfc(name): column for name, column in columns.items()}
        self._texts = {to_nfc(name): cells for name, cells in (texts or {}).items()}
        self.unread = dict(unread or {})
        for name, reason in self.unread.items():
            warnings.append(f"{path}: the column {name!r} {reason}, and is left out")
        self._ids: Sequence[str] | None = None
        self.rows = len(next(iter(columns.values()), ()))
        if not self.rows:
            raise InputError(f"{path}: it has no rows")

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    @property
    def choices(self) -> tuple[ReaderChoice, ...]:
        """The sheet, the header's row and the decimal mark. Ask after reading the numbers."""
        return self._choices + (self._notation.choices if self._notation else ())

    def take(self, rows: Ints) -> Table:
        """Select rows by index."""
        part, indices = copy.copy(self), arrays.to_arrow(rows)
        part._columns = {name: column.take(rows) for name, column in self.items()}
        part._texts = {name: cells.take(indices) for name, cells in self._texts.items()}
        part._ids = self._ids and [self._ids[row] for row in rows.tolist()]
        part.rows = len(rows)
        if origin := self._origin:
            part._origin = lambda row: origin(rows[row])
        return part

    def file_of(self, row: int) -> Path | str:
        """The file that has a row."""
        return self._origin(row)[0] if self._origin else self.path

    def place(self, row: int) -> str:
        """A row's file and its number there, to begin a message with."""
        return f"{self.file_of(row)}: row {(self._origin(row)[1] if self._origin else row) + 1}"

    def row_name(self, row: int) -> str:
        """A row's number, and its shard if it is in one, for a message about the whole table."""
        shard, own = self._origin(row) if self._origin else (None, row)
        return f"row {own + 1}" + (f" of {shard}" if shard else "")

    def find(self, given: str | None, defaults: Sequence[str]) -> str | None:
        """The column that the user named, or else the first of the default names that exists."""
        if given is not None and given in self:
            return given
        spellings = {snake_case(name): name for name in reversed(self._columns)}
        wanted = map(snake_case, defaults if given is None else [given])
        name = next(filter(None, map(spellings.get, wanted)), None)
        if name is None and given is not None:
            raise InputError(f"{self.path}: it has no column {given!r}, but {listed(self, 12)}")
        return name

    def require(self, given: str | None, defaults: Sequence[str], what: str, flag: str = "") -> str:
        """Like `find`, for a required column. `flag` is the option that can name it."""
        name = self.find(given, defaults)
        if name is None:
            raise InputError(
                f"{self.path}: none of its columns, {listed(self, 12)}, is known as the {what}: "
                f"call it {defaults[0]!r}{flag and f', or name it ({flag})'}"
            )
        return name

    def id_column(self, given: str | None, flag: str = "") -> str:
        """The column by which rows are joined."""
        return self.require(given, ID_NAMES, "id", flag)

    def ids(self, name: str) -> list[str]:
        """Return a column of unique ids as text. Later errors identify rows by these ids."""
        self.check(self.cells(name).valid(), name, "an id")
        column = self[name] if self[name].layout.kind == "int" else self.cells(name)
        ids: list[Any] = list(map(as_label, column[:]))
        require_distinct(ids, str(self.path), self.place if self._origin else None)
        self._ids = ids
        return ids

    def cells(self, name: str) -> Column:
        """A column of names. Text such as `1.10` is kept, though it could be a number."""
        column = self[name]
        if name in self._texts and column.layout.kind in ("int", "float"):
            positions = arrays.to_arrow(np.arange(self.rows), column.valid())
            return Column(self._texts[name].take(positions), build.TEXT)
        return column

    def texts(self, name: str) -> Column:
        """A column as it was written, where the format has no types of its own."""
        return Column(self._texts[name], build.TEXT) if name in self._texts else self[name]

    def is_untyped(self, name: str) -> bool:
        """Whether a column was written as text, so that a blank cell may be empty text."""
        return name in self._texts

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """A column that must have a number in each row. If it is `optional`, a blank is NaN."""
        column = self[name]
        if column.layout.kind in ("int", "float", "bool"):
            values = np.where(column.valid(), arrays.to_numpy(column.array), np.nan)
        else:
            values = self._numbers_in_text(name)
        self.check(~np.isnan(values) | (optional and ~column.valid()), name, "a number")
        return values

    def _numbers_in_text(self, name: str) -> Floats:
        from truthset._io.tables.notation import ADVICE, Notation

        cells = [None if cell is None else str(cell).strip() for cell in self.texts(name)]
        texts = arrays.text_to_arrow(cells)
        values, ambiguous = (self._notation or Notation(lambda: [texts])).floats(texts)
        if ambiguous.any():
            cell = cells[int(ambiguous.argmax())]
            raise InputError(f"{self.path}: the column {name!r} has {cell!r}, {ADVICE}")
        return values

    def check(self, valid: Bools, name: str, wanted: str) -> None:
        """Raise `InputError` for the rows that are not valid, which should have `wanted`."""
        if valid.all():
            return
        rows = np.flatnonzero(~valid).tolist()
        value = self._texts[name][rows[0]].as_py() if name in self._texts else self[name][rows[0]]
        places = [row + 1 if self._ids is None else self._ids[row] for row in rows]
        which = f"{'' if self._ids is None else 'id '}{listed(places)}"
        if self._origin:
            which = f"first at {self.place(rows[0])}" + f", with {which}" * bool(self._ids)
        raise InputError(
            f"{self.path}: the column {name!r} should have {wanted}, but does not in "
            f"{counted(len(rows), 'row')}: {which}. "
            f"The first has {'nothing' if value is None else shown(value)}"
            + "".join(f". Note that {warning}" for warning in self._file_warnings if value is None)
        )

    def others(self, used: Collection[str | None]) -> Column:
        """A dict for each row, holding the columns that are not in `used`."""
        columns = {name: column for name, column in self.items() if name not in used}
        for name in (name for name, column in columns.items() if column.layout.kind == "str"):
            if self._notation and (cell := self._notation.first_ambiguous(self._texts[name])):
                self.warnings.append(
                    f"{self.path}: the column {name!r} is kept as text, since it has {cell!r}, "
                    "which can be read as two numbers"
                )
        for name in (name for name, column in columns.items() if column.layout.kind == "float"):
            if self._notation and (twins := _padded_twins(self._texts[name])):
                self.warnings.append(
                    f"{self.path}: the column {name!r} has {listed(twins)}, which were read as one "
                    f"number. If they are versions, write them as text, as in 'v{twins[1]}'"
                )
        return build.records(columns, self.rows)


def _padded_twins(texts: pa.Array) -> tuple[str, ...]:
    """Two cells such as 1.1 and 1.10, if the first rows have any."""
    cells = set(texts[:_MAX_COMPARED].to_pylist())
    padded = sorted(cell for cell in cells if cell and re.fullmatch(r"\d+\.[1-9]0", cell))
    return next(((cell[:-1], cell) for cell in padded if cell[:-1] in cells), ())


def read_table(path: Path, truth: str | None = None) -> Table:
    """Read CSV, Parquet, a workbook, JSON Lines or a JSON list of objects, by their content.

    A folder or a glob is read as shards, among which the file `truth` is not.
    """
    if shards := find_shards(path, truth):
        stacked = stack_shards(shards)
        return Table(
            path,
            stacked.columns,
            stacked.warnings,
            unread=stacked.unread,
            choices=(shards.choice,),
            origin=stacked.origin,
        )
    kind, place = detect_format(path), parse_table_path(path)
    if kind in ("parquet", "json"):
        columns, warnings, unread = read_typed(place.file)
        return Table(path if kind == "parquet" else place.file, columns, warnings, unread=unread)
    from truthset._io.tables.delimited import infer_column, read_delimited, read_workbook

    read = read_workbook if kind == "workbook" else read_delimited
    texts, warnings, notation, choices = read(place, _has_id_column)
    columns = {name: infer_column(cells, notation) for name, cells in texts.items()}
    return Table(path, columns, warnings, texts, notation, choices=choices)


def _has_id_column(header: Sequence[str]) -> bool:
    return any(snake_case(name) in ID_NAMES for name in header)


def table_of(source: Any, title: str) -> Table:
    """Convert a path, a data frame or a list of dicts. Messages call an unnamed table `title`."""
    if isinstance(source, str | os.PathLike):
        return read_table(as_path(source))
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        # Not through Arrow, since pandas' cells may hold annotations, or values of several types.
        has_names = any(name not in (None, *source.columns) for name in source.index.names)
        frame = source.reset_index() if has_names else source
        require_named_once(title, map(str, frame.columns))
        return _from_cells({str(name): cells.tolist() for name, cells in frame.items()}, title)
    if hasattr(source, "__arrow_c_stream__"):
        try:
            table = pa.table(source)
        except (TypeError, ValueError, OSError, pa.ArrowException) as error:
            raise InputError(f"{title} cannot be read: {error}") from error
        columns, unread = columns_of(title, table)
        return Table(title, columns, [], unread=unread)
    if isinstance(source, Sequence) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _from_cells({str(name): [row.get(name) for row in source] for name in names}, title)
    raise UsageError(
        f"{title} cannot be {shown(source)}: it takes a pandas or Polars DataFrame, an Arrow "
        "table, a DuckDB relation, a list of dicts, or a CSV, Parquet, JSON or workbook file"
    )


def _from_cells(cells: Mapping[str, list[Any]], title: str) -> Table:
    columns, unread = {}, {}
    for name, values in cells.items():
        try:
            columns[name] = Column.of([_plain(value) for value in values])
        except InputError as error:
            unread[name] = f"cannot be read ({error})"
    return Table(title, columns, [], unread=unread)


def _plain(value: Any) -> Any:
    if hasattr(value, "to_pydatetime") and value == value:
        return value.to_pydatetime(warn=False)
    return plain(float(value) if isinstance(value, Decimal) else value)
