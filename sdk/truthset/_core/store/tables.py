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

_WIDE = "wide_integers"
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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_footers": {}}

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.parquet"

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return reading(self.folder, f"{self.name}.parquet")

    def verified(self) -> Path:
        """Return the path, after verifying the checksum."""
        if not self._is_verified:
            with self.reading():
                if _checksum(self.path) != self.facts["crc32"]:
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

    def reader(
        self, *, without: Sequence[str] = (), coded: Sequence[str] = ()
    ) -> tuple[int, Layout, Callable[[lazy.Path], pa.Array]]:
        """Return what a `Deferred` takes. `coded` fields that are text are read as dictionaries."""
        layout, count = self._new_layout(), self.facts.get("rows")
        if count is None:  # Format 1 did not record it.
            with self._open() as file:
                count = file.metadata.num_rows
        fields = dict(zip(layout.names, layout.parts, strict=True))
        kept = {name: part for name, part in fields.items() if name not in without}
        layout = Layout(layout.kind, tuple(kept.values()), tuple(kept))
        texts = [name for name in coded if name in kept and kept[name].kind == "str"]
        return count, layout, partial(self.read, layout, coded=texts)

    @memory_errors("loading a table of a store")
    def read(self, layout: Layout, path: lazy.Path, coded: Sequence[str] = ()) -> pa.Array:
        """Read the columns of a layout or, with a `path`, just one child at any depth."""
        names, part = [], layout
        for place in path:
            names.append(part.column_names[place])
            part = part.parts[place]
        with self._open(coded) as file:
            wanted = [".".join(names)] if names else list(layout.column_names)
            array = from_table(file.read(wanted), layout).array
            for name in names:  # A name with a dot in it may have selected others too.
                array = array.flatten()[array.type.get_field_index(name)]
            return array

    @contextlib.contextmanager
    def _open(self, coded: Sequence[str] = ()) -> Iterator[Any]:
        """`arrays.arrow_stream` says why the source is not a Python file."""
        import pyarrow.parquet

        with self.reading(), pa.OSFile(os.fsencode(self.verified())) as source:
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
    return StoreError(f"{path} is damaged or missing: {getattr(error, 'strerror', None) or error}")


def write_table(folder: Path, name: str, rows: Column | Table) -> Table:
    """Write some rows to a new file, or copy another table to it, and sync it."""
    path = folder / f"{name}.parquet"
    with path.open("wb") as file:
        if isinstance(rows, Table):
            with rows.reading():
                original = rows.verified().open("rb")
            with original:
                shutil.copyfileobj(original, file, _CHUNK_SIZE)
        else:
            _write_parquet(file, rows := lazy.loaded(rows))
        file.flush()
        sync(file.fileno())
        size = file.tell()
    if isinstance(rows, Table):
        return Table(folder, name, rows.facts, is_verified=True)
    facts = {
        "bytes": size,
        "crc32": _checksum(path),
        "rows": len(rows),
        "layout": rows.layout.to_json(),
        _WIDE: list(wide_places(rows.array, rows.layout)),
    }
    return Table(folder, name, facts, is_verified=True)


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_SIZE):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _write_parquet(file: Any, table: Column) -> None:
    """Write with Parquet's own types alone, so that every reader sees the same ones."""
    import pyarrow.parquet

    arrow = as_table(table)
    pyarrow.parquet.write_table(
        arrow,
        file,
        compression="snappy",
        row_group_size=min(2**20, 1 + len(arrow) * _GROUP_BYTES // (arrow.nbytes + 1)),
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
