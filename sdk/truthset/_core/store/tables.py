"""A Parquet file in a store. DuckDB does not verify Parquet's checksums, so each has its own."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from truthset._core.sql.wide_integers import Place, has_integers, marked, wide_places
from truthset._core.store.syncing import sync
from truthset_schemas.columns import lazy
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.tables import as_table, from_table
from truthset_schemas.errors import StoreError, memory_errors

_WIDE, _GROUP_ROWS = "wide_integers", "group_rows"
READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError)
_CHUNK_SIZE = 2**20
_GROUP_BYTES = 128 * 2**20  # Writing a group of rows takes about as much memory again.


class Table:
    """A file, and the `facts` that a manifest has of it. It is verified before its first use."""

    def __init__(
        self, folder: Path, name: str, facts: Mapping[str, Any], *, is_verified: bool = False
    ) -> None:
        self.folder, self.name, self.facts = folder, name, facts  # It moves when it is published.
        self._is_verified = is_verified
        # Parquet's footer, by the size of the file. Parsing it costs more than reading one column.
        self._footers: dict[int, Any] = {}
        self._content: pa.Buffer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_footers": {}, "_content": None}

    def in_memory(self) -> Table:
        """Return a copy that has the file's bytes, and so outlives the file."""
        copy = Table(self.folder, self.name, self.facts)
        with contextlib.suppress(OSError), copy._source() as source:  # Its first use says why.
            copy._content = source.read_buffer()
        return copy

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.parquet"

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return reading(self.folder, f"{self.name}.parquet")

    def verified(self) -> Path:
        """Return the path, after verifying the checksum."""
        if not self._is_verified:
            with self.reading(), self._source() as source:
                if _checksum(source) != self.facts["crc32"]:
                    raise ValueError("its checksum is wrong")
            self._is_verified = True
        return self.path

    @cached_property
    def layout(self) -> Layout:
        return self._new_layout()

    def _new_layout(self) -> Layout:
        """Return a layout whose classes are yet to be looked up, and so are as defined now."""
        with self.reading():
            return Layout.from_json(self.facts["layout"])

    @cached_property
    def wide(self) -> list[Place]:
        """The places of the integers that floats would round."""
        places = self.facts.get(_WIDE)  # The first release did not record them.
        return list(self._wide_places() if places is None else places)

    @cached_property
    def sql_layout(self) -> Layout:
        """The layout, marked at those places."""
        with self.reading():
            return _marked_layout(json.dumps([self.facts["layout"], self.wide]))

    def _wide_places(self) -> Iterator[Place]:
        """Search users' fields, which are the nested columns."""
        for position, part in enumerate(self.layout.parts):
            if part.parts and has_integers(part):
                array = self.read(self.layout, (position,))
                yield from ([position, *place] for place in wide_places(array, part))

    def column(self) -> Column:
        """Return the rows, of which each field is read only when it is needed."""
        return lazy.Deferred(*self.reader())

    def groups(self) -> list[Column]:
        """Return the same rows as columns that can each be read without the others."""
        count, layout, read = self.reader()
        size = self.facts.get(_GROUP_ROWS, count)
        if size >= count:
            return [lazy.Deferred(count, layout, read)]
        return [
            lazy.Deferred(min(size, count - start), layout, partial(self.read, layout, group=group))
            for group, start in enumerate(range(0, count, size))
        ]

    def reader(
        self, *, without: Sequence[str] = (), coded: Sequence[str] = ()
    ) -> tuple[int, Layout, Callable[[lazy.Path], pa.Array]]:
        """Return what a `Deferred` takes. `coded` fields that are text are read as dictionaries."""
        layout, count = self._new_layout(), self.facts.get("rows")
        if count is None:  # Format 1 did not record it.
            with self._parquet() as file:
                count = file.metadata.num_rows
        fields = dict(zip(layout.names, layout.parts, strict=True))
        kept = {name: part for name, part in fields.items() if name not in without}
        layout = Layout(layout.kind, tuple(kept.values()), tuple(kept))
        texts = [name for name in coded if name in kept and kept[name].kind == "str"]
        return count, layout, partial(self.read, layout, coded=texts)

    @memory_errors("loading a table of a store")
    def read(
        self, layout: Layout, path: lazy.Path, coded: Sequence[str] = (), group: int | None = None
    ) -> pa.Array:
        """Read the columns of a layout or, with a `path`, just one child at any depth."""
        names, part = [], layout
        for place in path:
            names.append(part.column_names[place])
            part = part.parts[place]
        with self._parquet(coded) as file:
            wanted = [".".join(names)] if names else list(layout.column_names)
            table = file.read(wanted) if group is None else file.read_row_group(group, wanted)
            array = from_table(table, layout).array
            for name in names:  # A name with a dot in it may have selected others too.
                array = array.flatten()[array.type.get_field_index(name)]
            return array

    def open(self) -> pa.NativeFile:
        """Return a reader of the file's bytes, after verifying their checksum."""
        self.verified()
        with self.reading():
            return self._source()

    def _source(self) -> pa.NativeFile:
        return _open_file(self.path) if self._content is None else pa.BufferReader(self._content)

    @contextlib.contextmanager
    def _parquet(self, coded: Sequence[str] = ()) -> Iterator[Any]:
        import pyarrow.parquet

        with self.reading(), self.open() as source:
            footer = self._footers.get(source.size())
            file = pyarrow.parquet.ParquetFile(source, metadata=footer, read_dictionary=list(coded))
            self._footers[source.size()] = file.metadata
            yield file


@lru_cache(maxsize=256)
def _marked_layout(described: str) -> Layout:
    """Most of a store's tables have one of a few layouts, and a query needs those of them all."""
    layout, places = json.loads(described)
    return marked(Layout.from_json(layout), places)


@contextlib.contextmanager
def reading(folder: Path, file: str) -> Iterator[None]:
    """Re-raise an error as a `StoreError` that names the file."""
    try:
        yield
    except StoreError:
        raise
    except READ_ERRORS as error:
        raise damaged(folder / file, error) from None


def damaged(path: Path, error: Exception) -> StoreError:
    if not path.parent.exists():
        return StoreError(f"{path.parent} has been deleted")
    number = getattr(error, "errno", None)  # Arrow's own text repeats the path.
    return StoreError(f"{path} is damaged or missing: {os.strerror(number) if number else error}")


def write_table(
    folder: Path, name: str, rows: Column | Table, group_bytes: int | None = None
) -> Table:
    """Write some rows to a new file, or copy another table to it, and sync it."""
    path = folder / f"{name}.parquet"
    with path.open("wb") as file:
        if isinstance(rows, Table):
            with rows.open() as original:
                shutil.copyfileobj(original, file, _CHUNK_SIZE)
        else:
            rows = lazy.loaded(rows)
            fitting = len(rows) * (group_bytes or _GROUP_BYTES) // (rows.array.nbytes + 1)
            _write_parquet(file, rows, group_rows := min(2**20, 1 + fitting))
        file.flush()
        sync(file.fileno())
    if isinstance(rows, Table):
        return Table(folder, name, rows.facts, is_verified=True)
    with _open_file(path) as written:
        facts = {
            "bytes": written.size(),
            "crc32": _checksum(written),
            "rows": len(rows),
            _GROUP_ROWS: min(group_rows, len(rows)),
            "layout": rows.layout.to_json(),
            _WIDE: list(wide_places(rows.array, rows.layout)),
        }
    return Table(folder, name, facts, is_verified=True)


def _open_file(path: Path) -> pa.NativeFile:
    """`arrays.arrow_stream` says why this is not a Python file."""
    return pa.OSFile(os.fsencode(path))


def _checksum(source: pa.NativeFile) -> str:
    checksum = 0
    while chunk := source.read(_CHUNK_SIZE):
        checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _write_parquet(file: Any, table: Column, group_rows: int) -> None:
    """Write with Parquet's own types alone, so that every reader sees the same ones."""
    import pyarrow.parquet

    arrow = as_table(table)
    pyarrow.parquet.write_table(
        arrow,
        file,
        compression="snappy",
        row_group_size=group_rows,
        # Dictionary encoding of coordinates and scores is slow, and saves little.
        use_dictionary=[
            path for field in arrow.schema for path in _dictionary_columns(field.type, field.name)
        ],
        write_statistics=["evaluation_id"],
        store_schema=False,
    )


def _dictionary_columns(kind: pa.DataType, path: str) -> Iterator[str]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _dictionary_columns(field.type, f"{path}.{field.name}")
    elif pa.types.is_list(kind):
        yield from _dictionary_columns(kind.value_type, f"{path}.list.element")
    elif not pa.types.is_floating(kind):
        yield path
