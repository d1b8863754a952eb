"""Holds annotations or results as flat arrays, and gathers those of each image from all chunks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset._io.joining import concatenate_by_name
from truthset._io.records import RecordFile
from truthset._io.spool import Spool
from truthset_native import FloatGrid, Floats, Ints, split_by_cost, together
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column

MAX_WHOLE_ROWS = 1_500_000
PART_BYTES = 2**24

_NO_CODES = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Rows:
    """Annotations or results.

    Attributes
    ----------
    images, categories
        In a chunk, indexes into its own lists. Once gathered, the sample and the label's index.
    values
        Each result's score, or each annotation's crowd flag.
    optional
        Columns that a file may lack, such as `mask`.
    """

    images: NDArray[Any]
    categories: NDArray[Any]
    corners: FloatGrid
    sizes: FloatGrid
    values: Floats
    optional: dict[str, Column]
    extras: dict[str, Column]

    def __len__(self) -> int:
        return len(self.images)

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.images, self.categories, self.corners, self.sizes, self.values

    @property
    def nbytes(self) -> int:
        columns = [column.array for column in (*self.optional.values(), *self.extras.values())]
        return sum(array.nbytes for array in (*self._arrays, *columns))

    def take(self, rows: Ints | slice) -> Rows:
        """Select rows. A slice copies nothing."""
        if isinstance(rows, slice):
            dense = [array[rows] for array in self._arrays]
            rows = np.arange(rows.start, rows.stop if self.optional or self.extras else 0)
        else:
            dense = [array.take(rows, axis=0) for array in self._arrays]
        optional, extras = (
            {name: column.take(rows) for name, column in columns.items()}
            for columns in (self.optional, self.extras)
        )
        images, categories, corners, sizes, values = dense
        return Rows(images, categories, corners, sizes, values, optional, extras)

    def offsets(self, samples: range) -> Ints:
        """Each sample's first row and then the end, for gathered rows."""
        bounds = np.arange(samples.start, samples.stop + 1, dtype=self.images.dtype)
        return np.searchsorted(self.images, bounds).astype(np.int64, copy=False)

    def without_rows(self, dropped: Ints) -> Rows:
        return self.take(np.delete(np.arange(len(self)), dropped)) if len(dropped) else self

    def without_columns(self, names: Collection[str]) -> Rows:
        """Leave out some optional columns, such as those that another chunk could not read."""
        return replace(self, optional={n: c for n, c in self.optional.items() if n not in names})

    def shape_fields(self) -> dict[str, Column]:
        """Return the shapes as fields of an `Instance`."""
        fields = {
            "top_left": build.pairs(self.corners),
            "bottom_right": build.pairs(self.corners + self.sizes),
            "stated_size": build.pairs(self.sizes),
        }
        return fields | {n: self.optional[n] for n in ("mask", "keypoints") if n in self.optional}


def joined(pieces: Sequence[Rows], pool: pa.MemoryPool | None = None) -> Rows:
    """Return rows end to end."""
    if not pieces:
        return Rows(_NO_CODES, _NO_CODES, np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0), {}, {})
    if len(pieces) == 1:
        return pieces[0]
    dense = zip(*(rows._arrays for rows in pieces), strict=True)
    optional, extras, images, categories, corners, sizes, values = together(
        lambda: concatenate_by_name([(rows.optional, len(rows)) for rows in pieces], pool),
        lambda: concatenate_by_name([(rows.extras, len(rows)) for rows in pieces], pool),
        *(partial(np.concatenate, own) for own in dense),
        size=sum(map(len, pieces)),
    )
    return Rows(images, categories, corners, sizes, values, optional, extras)


def narrow(codes: Ints, count: int) -> NDArray[Any]:
    """Return indexes into a list of `count` in as few bytes as hold them."""
    return codes.astype(np.min_scalar_type(count))


@dataclass
class Chunk:
    """Consecutive records of one file.

    Attributes
    ----------
    index
        Where the spool has their rows.
    samples, labels
        What each of the rows' own image and category codes stands for, once that is known.
    """

    path: Path
    place: Callable[[int], str]
    index: int
    samples: NDArray[Any] = field(default_factory=lambda: _NO_CODES)
    labels: NDArray[Any] = field(default_factory=lambda: _NO_CODES)


@dataclass(frozen=True)
class Part:
    """Consecutive samples, and the rows of each chunk that are theirs."""

    samples: range
    pieces: list[tuple[Chunk, slice]]


class Gatherer:
    """The chunks of one reading, in order. Each image's rows keep that order."""

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.chunks: list[Chunk] = []
        self.row_count = 0
        self.has_nested_extras = False
        self._spool: Spool[Rows] = Spool(sum(file.size for file in files))
        self._sorted: dict[int, int] = {}  # Where the spool has a chunk's rows in sample order.
        # The optional columns and the extras of all chunks, with no rows, so that parts are alike.
        self._columns: tuple[dict[str, Column], dict[str, Column]] = {}, {}

    def add(self, path: Path, place: Callable[[int], str], rows: Rows) -> Chunk:
        self.chunks.append(Chunk(path, place, self._spool.add(rows, rows.nbytes)))
        self.row_count += len(rows)
        self.has_nested_extras |= any(column.layout.parts for column in rows.extras.values())
        for known, own in zip(self._columns, (rows.optional, rows.extras), strict=True):
            known.update({name: _nulls_like(own[name], 0) for name in own if name not in known})
        return self.chunks[-1]

    def rows_in(self, chunk: Chunk) -> Rows:
        """A chunk's rows as they were added."""
        return self._spool.load([chunk.index])[0]

    @property
    def is_small(self) -> bool:
        """Whether all the rows can be gathered at once."""
        return self._spool.is_in_memory and self.row_count <= MAX_WHOLE_ROWS

    def parts(self, count: int, *, whole: bool = False) -> list[Part]:
        """Divide `count` samples into parts. There is one with `whole`, or if the rows are few."""
        if whole or self.is_small:
            return [Part(range(count), [(chunk, slice(None)) for chunk in self.chunks])]
        sizes = np.zeros(count, np.int64)
        for chunk in self.chunks:
            codes = self.rows_in(chunk).images
            np.add.at(sizes, chunk.samples, np.bincount(codes, minlength=len(chunk.samples)))
        most = max(PART_BYTES * self.row_count // max(self._spool.size, 1), 1)
        parts = [Part(range(*ends), []) for ends in split_by_cost(arrays.offsets_of(sizes), most)]
        bounds = [0, *(part.samples.stop for part in parts)]
        for chunk in self.chunks:
            rows = self.rows_in(chunk)
            samples = chunk.samples[rows.images]
            if (order := _sorting(samples)) is not None:
                self._sorted[chunk.index] = self._spool.add(rows.take(order), rows.nbytes)
                samples = samples[order]
            cuts = pairwise(np.searchsorted(samples, bounds).tolist())
            for part, (start, stop) in zip(parts, cuts, strict=True):
                if start < stop:
                    part.pieces.append((chunk, slice(start, stop)))
        return parts

    def gather(self, part: Part) -> Rows:
        """Return a part's rows, in the order of its samples."""
        # Arrow's own pool asks for huge pages, which a virtual machine can be slow to provide.
        # That is worth it only when successive parts reuse the memory.
        rows = joined(list(self._pieces(part)), pa.system_memory_pool() if self.is_small else None)
        if (order := _sorting(rows.images)) is not None:
            rows = rows.take(order)
        optional, extras = (
            {name: own.get(name) or _nulls_like(like, len(rows)) for name, like in known.items()}
            for known, own in zip(self._columns, (rows.optional, rows.extras), strict=True)
        )
        return replace(rows, optional=optional, extras=extras)

    def _pieces(self, part: Part) -> Iterator[Rows]:
        indexes = (self._sorted.get(chunk.index, chunk.index) for chunk, _ in part.pieces)
        for (chunk, span), whole in zip(part.pieces, self._spool.load(indexes), strict=True):
            rows = whole if span.stop is None else whole.take(span)
            images, categories = chunk.samples.take(rows.images), chunk.labels.take(rows.categories)
            yield replace(rows, images=images, categories=categories)

    def find(self, sample: int, position: int) -> tuple[Path, str]:
        """Return the file and the place of one of a sample's rows."""
        for chunk in (chunk for chunk in self.chunks if sample in chunk.samples):
            found = np.flatnonzero(chunk.samples[self.rows_in(chunk).images] == sample)
            if position < len(found):
                return chunk.path, chunk.place(int(found[position]))
            position -= len(found)
        raise IndexError(position)


def _nulls_like(column: Column, length: int) -> Column:
    return Column(pa.nulls(length, column.array.type), column.layout)


def _sorting(samples: NDArray[Any]) -> Ints | None:
    """The stable order of rows by sample, or None if they are in it."""
    return np.argsort(samples, kind="stable") if (samples[1:] < samples[:-1]).any() else None
