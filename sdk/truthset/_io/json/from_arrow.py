"""Puts Arrow's rows on the tape, so that Parquet is read and checked as JSON is."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truthset._io.files import padded
from truthset._io.json.kernels import ARRAY, FALSE, FLOAT, HALF, INT, KIND_BITS, OBJECT, STRING
from truthset._io.json.tape import Tape
from truthset._io.json.values import Values
from truthset._io.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES, require_within
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError

_INDEX = "__index_level_0__"  # pandas' row labels.


def rows_of(path: Path, batch: pa.RecordBatch, first: int) -> Values:
    """Return each row as an object. `first` is the number of the first, for messages."""
    kept = [place for place, name in enumerate(batch.schema.names) if name != _INDEX]
    rows = _Nodes(path, batch.select(kept).to_struct_array(), 0)
    starts = arrays.offsets_of(rows.sizes) + 1
    require_within(path, int(starts[-1]), MAX_VALUES, "values in a few rows")
    writer = _Writer(int(starts[-1]))
    writer.write(rows, starts[:-1], 0)
    require_within(path, len(writer.text), MAX_BYTES, "bytes of text in a few rows")
    names = list(writer.keys)
    text, key_names = padded(bytes(writer.text)), np.arange(len(names))
    tape = Tape(path, text, writer.tags, writer.payloads, key_names, names, len(batch), [])
    return Values(tape, starts[:-1], lambda row: f"[{first + row}]")


class _Nodes:
    """An array in JSON's types, with the number of nodes that each of its values takes."""

    def __init__(self, path: Path, array: pa.Array, depth: int) -> None:
        require_within(path, depth, MAX_DEPTH, "levels of nesting")
        if pa.types.is_dictionary(array.type):
            array = _as_scalars(array.dictionary).take(array.indices)
        self.valid = arrays.valid_rows(array)
        if array.null_count:
            array = array.filter(arrays.to_arrow(self.valid))
        self.members: dict[str, _Nodes] | None = None
        self.items: _Nodes | None = None
        sizes = np.ones(len(array), np.int64)
        if pa.types.is_struct(array.type):
            fields = zip(array.type, array.flatten(), strict=True)
            self.members = {one.name: _member(path, one.name, own, depth) for one, own in fields}
            for member in self.members.values():
                sizes += member.sizes
        elif pa.types.is_nested(array.type):
            if pa.types.is_map(array.type):
                array = array.cast(pa.list_(array.type.field(0).type))
            self.offsets = arrays.offsets_of(arrays.to_numpy(array.value_lengths()))
            self.items = _Nodes(path, array.flatten(), depth + 1)
            sizes += np.diff(arrays.offsets_of(self.items.sizes)[self.offsets])
        else:
            self.scalars = _as_scalars(array)
        self.valid_sizes: Ints = sizes
        self.sizes: Ints = sizes
        if len(sizes) < len(self.valid):
            self.sizes = np.ones(len(self.valid), np.int64)
            self.sizes[self.valid] = sizes


def _member(path: Path, name: str, array: pa.Array, depth: int) -> _Nodes:
    try:
        return _Nodes(path, array, depth + 1)
    except pa.ArrowException as error:
        raise InputError(f"{path}: the column {name!r} cannot be read: {error}") from None


def _as_scalars(array: pa.Array) -> pa.Array:
    """Convert to booleans, 64-bit numbers, or else text, as for the bytes of a mask's counts."""
    kind, types = array.type, pa.types
    is_whole = types.is_decimal(kind) and not kind.scale
    if types.is_integer(kind) or is_whole:
        try:
            return array.cast(pa.int64())
        except pa.ArrowInvalid:  # Too wide.
            return array.cast(pa.string())
    if types.is_floating(kind) or types.is_decimal(kind):
        return array.cast(pa.float64())
    return array if types.is_boolean(kind) else array.cast(pa.string())


class _Writer:
    """A tape that is being filled. A node that is left alone is a null."""

    def __init__(self, length: int) -> None:
        self.tags, self.payloads = np.zeros(length, np.int32), np.zeros(length, np.int64)
        self.text = bytearray()
        self.keys = {"": 0}

    def write(self, values: _Nodes, nodes: Ints, key: int) -> None:
        """Write values at these nodes, and their children after them."""
        if not values.valid.all():
            self.tags[nodes] = key << KIND_BITS
            nodes = nodes[values.valid]
        kinds: int | Ints
        if values.members is not None:
            kinds, payloads = OBJECT, nodes + values.valid_sizes | len(values.members) << HALF
            starts = nodes + 1
            for name, member in values.members.items():
                self.write(member, starts, self.keys.setdefault(name, len(self.keys)))
                starts = starts + member.sizes
        elif values.items is not None:
            lengths, ends = np.diff(values.offsets), arrays.offsets_of(values.items.sizes)
            kinds, payloads = ARRAY, nodes + values.valid_sizes | lengths << HALF
            shifts = np.repeat(nodes + 1 - ends[values.offsets[:-1]], lengths)
            self.write(values.items, ends[:-1] + shifts, 0)
        elif values.scalars.type == pa.string():
            kinds, payloads = STRING, self._add_text(values.scalars)
        elif values.scalars.type == pa.bool_():
            kinds, payloads = FALSE + arrays.to_numpy(values.scalars, False), 0 * nodes
        else:
            kinds = INT if values.scalars.type == pa.int64() else FLOAT
            payloads = arrays.to_numpy(values.scalars).view(np.int64)
        self.tags[nodes], self.payloads[nodes] = kinds | key << KIND_BITS, payloads

    def _add_text(self, texts: pa.Array) -> Ints:
        """Add strings as the tape has them: with backslashes escaped, and ended by a quote."""
        data, offsets = arrays.bytes_of(pc.replace_substring(texts, "\\", "\\\\"))
        starts = len(self.text) + offsets[:-1] + np.arange(len(texts))
        self.text += np.insert(data, offsets[1:], ord('"')).data
        payloads: Ints = starts | np.diff(offsets) << HALF
        return payloads
