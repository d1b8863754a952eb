"""Encodes validated values as a typed Arrow array and its layout.

The values decide the Arrow type, so the fields of subclasses are kept. The declared type is used
only where there are no values.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truthset_native import Bools, Bytes, Ints
from truthset_schemas.classes import class_name
from truthset_schemas.columns import arrays
from truthset_schemas.columns.layout import (
    EMPTY,
    KEYS,
    MEMBER,
    SCALAR_FORMS,
    TYPE,
    ClassRecord,
    Layout,
    type_tags,
)
from truthset_schemas.data_object import OMIT_KEY
from truthset_schemas.declarations import PLAIN, FieldType, field_types, kind_of, union_of
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenDict

MAX_STRUCT_KEYS = 1000  # Dicts with more distinct keys than this become maps.
MAX_TYPED_STRUCT_KEYS = 100  # The limit if the values' type is declared, as for class scores.

# A slot is what one column can hold: a kind, or one enum class. A union has a child for each.
Slot = Any
Encoded = tuple[pa.Array, Layout]

_DTYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}


class NamedVector(FrozenDict[str, float]):
    """A dict that keeps its source array, so that encoding need not visit each item."""

    __slots__ = ("names", "vector")

    names: tuple[str, ...]
    vector: NDArray[np.float64]

    @classmethod
    def rows(cls, names: tuple[str, ...], table: NDArray[np.float64]) -> list[NamedVector]:
        """Return a dict for each row of `table`. The names must be distinct."""
        blank = dict.fromkeys(names, 0.0)
        dicts = [cls(blank) for _ in table]  # Filling a copy is quicker than growing a dict.
        for row, vector in zip(dicts, table, strict=True):
            dict.update(row, zip(names, vector.tolist(), strict=True))
            row.names, row.vector = names, vector
        return dicts


def encode(
    values: list[Any], declared: FieldType = PLAIN, within: tuple[type, ...] = ()
) -> Encoded:
    """Encode values of a declared type. `within` holds the enclosing classes."""
    classes: set[type] = set(map(type, values))
    slots = {_slot_of_class(cls) for cls in classes - {type(None)}}
    if None in slots:
        unsupported = next(value for value in values if _slot_of(value) is None)
        raise InputError(f"{shown(unsupported)} has no Arrow form")
    if slots & {"datetime", "time"}:
        slots = {_slot_of(value) for value in values if value is not None}
    if slots == {"int", "float"} and declared == PLAIN and _exact_as_floats(values):
        slots = {"float"}
    if len(slots) > 1:
        return _union(values, sorted(slots, key=_slot_name), declared, within)
    has_none = type(None) in classes
    valid = _valid(values) if has_none and slots else np.full(len(values), not has_none)
    slot = slots.pop() if slots else _first_slot(declared)
    return _encode_slot(values, valid, slot, declared, within)


@functools.lru_cache(maxsize=1024)
def _slot_of_class(cls: type) -> Slot:
    kind = "bytes" if cls is bytes else kind_of(cls)
    return cls if kind == "enum" else kind


def _slot_of(value: Any) -> Slot:
    cls: type = type(value)
    slot = _slot_of_class(cls)
    zoned = slot in ("datetime", "time") and value.utcoffset() is not None
    return f"zoned_{slot}" if zoned else slot


def _slot_name(slot: Slot) -> str:
    return slot if isinstance(slot, str) else class_name(slot)


def _first_slot(declared: FieldType) -> Slot:
    first = next((member for member in declared.members if member.kind != "none"), PLAIN)
    if first.kind == "literal":
        return _slot_of(first.choices[0]) if first.choices else "none"
    return {"plain": "none", "fixed": "tuple", "enum": first.cls}.get(first.kind, first.kind)


def _exact_as_floats(values: list[Any]) -> bool:
    return all(abs(value) <= 2**53 for value in values if isinstance(value, int))


def _valid(values: list[Any]) -> Bools:
    return np.fromiter(map(is_not, values, repeat(None)), np.bool_, len(values))


def _present(values: list[Any], valid: Bools) -> list[Any]:
    return values if valid.all() else list(compress(values, valid.tolist()))


def _offsets(values: list[Any], valid: Bools) -> Ints:
    lengths = np.zeros(len(values), np.int64)
    lengths[valid] = np.fromiter(map(len, _present(values, valid)), np.int64)
    return arrays.offsets_of(lengths)


def _encode_slot(
    values: list[Any], valid: Bools, slot: Slot, declared: FieldType, within: tuple[type, ...]
) -> Encoded:
    if slot in SCALAR_FORMS:
        return _scalars(values, valid, slot)
    if not isinstance(slot, str):
        return _enums(values, valid, slot)
    kinds = ("tuple", "fixed") if slot == "tuple" else (slot,)
    members = [member for member in declared.members if member.kind in kinds]
    if slot == "object":
        return _objects(values, valid, [member.cls for member in members], within)
    if slot == "dict":
        return _dicts(values, valid, members, within)
    if len(members) == 1 and members[0].kind == "fixed" and len(set(members[0].parts)) > 1:
        return _rows(values, valid, members[0], within)
    item_type = union_of([part for member in members for part in member.parts] or [PLAIN])
    items = encode(list(chain.from_iterable(_present(values, valid))), item_type, within)
    return assemble_lists(items, _offsets(values, valid), valid, slot)


def _scalars(values: list[Any], valid: Bools, kind: str) -> Encoded:
    form = SCALAR_FORMS[kind]
    if form.write:
        values = [None if value is None else form.write(value) for value in values]
    try:
        return _array(values, valid, kind, form.type), Layout(kind)
    except OverflowError:
        widest = max(filter(None, values), key=abs)
        raise InputError(f"{widest} does not fit in 64 bits") from None


def _array(values: list[Any], valid: Bools, kind: str, arrow_type: pa.DataType) -> pa.Array:
    """Return an Arrow array. The common kinds avoid `pa.array`, which imports pandas."""
    if not valid.any():
        return pa.nulls(len(values), arrow_type)
    if arrow_type == pa.string():
        return arrays.text_to_arrow(values)
    if kind == "bytes":
        data = b"".join(_present(values, valid))
        return arrays.bytes_to_arrow(data, _offsets(values, valid), valid, text=False)
    if kind not in _DTYPES:
        return pa.array(values, arrow_type)
    present = _present(values, valid)
    numbers: NDArray[Any] = np.fromiter(present, _DTYPES[kind], len(present))
    if len(present) == len(values):
        return arrays.to_arrow(numbers)
    filled = np.zeros(len(values), numbers.dtype)
    filled[valid] = numbers
    return arrays.to_arrow(filled, valid)


def _enums(values: list[Any], valid: Bools, cls: Any) -> Encoded:
    kinds = {type(member.value) for member in cls}
    attribute = "value" if kinds in ({str}, {int}) else "name"
    stored = [None if value is None else getattr(value, attribute) for value in values]
    array, layout = _scalars(stored, valid, "int" if kinds == {int} else "str")
    return array, Layout("enum", (layout,), (attribute,), (ClassRecord.of(cls),))


def _union(
    values: list[Any], slots: list[Slot], declared: FieldType, within: tuple[type, ...]
) -> Encoded:
    members = [-1 if value is None else slots.index(_slot_of(value)) for value in values]
    children = {}
    for position, slot in enumerate(slots):
        pairs = zip(values, members, strict=True)
        slot_values = [value if member == position else None for value, member in pairs]
        children[_slot_name(slot)] = _encode_slot(
            slot_values, _valid(slot_values), slot, declared, within
        )
    bookkeeping = {MEMBER: arrays.to_arrow(np.array(members, np.int32))}
    return assemble_struct("union", children, len(values), _valid(values), bookkeeping=bookkeeping)


def _rows(
    values: list[Any], valid: Bools, declared: FieldType, within: tuple[type, ...]
) -> Encoded:
    children = {
        f"v{position + 1}": encode([row and row[position] for row in values], part, within)
        for position, part in enumerate(declared.parts)
    }
    return assemble_struct("row", children, len(values), valid)


def _dicts(
    values: list[Any], valid: Bools, members: list[FieldType], within: tuple[type, ...]
) -> Encoded:
    key_type = union_of([member.parts[0] for member in members] or [FieldType("str", cls=str)])
    item_type = union_of([member.parts[1] for member in members] or [PLAIN])
    filled = list(filter(None, values))
    if _are_long_vectors(filled):
        data, starts = _as_bytes(filled[0].names)
        offsets = np.zeros(len(filled) * len(filled[0]) + 1, np.int64)
        rows = np.arange(len(filled))[:, None] * len(data)
        np.add(rows, starts[1:], out=offsets[1:].reshape(len(filled), -1))
        names = arrays.bytes_to_arrow(data.tobytes() * len(filled), offsets)
        flat = np.concatenate([value.vector for value in filled])
        numbers = arrays.to_arrow(flat, ~np.isnan(flat))
        return _maps(values, valid, (names, Layout("str")), (numbers, Layout("float")))
    keys = dict.fromkeys(chain.from_iterable(filled))
    max_keys = MAX_STRUCT_KEYS if item_type == PLAIN else MAX_TYPED_STRUCT_KEYS
    if key_type.kind != "str" or len(keys) > max_keys:
        encoded_keys = encode(list(chain.from_iterable(filled)), key_type)
        items = encode([item for value in filled for item in value.values()], item_type, within)
        return _maps(values, valid, encoded_keys, items)

    children = {
        key: encode([value.get(key) if value else None for value in values], item_type, within)
        for key in keys
    }
    bookkeeping = {}
    positions = {key: position for position, key in enumerate(keys)}
    in_order = all(
        list(order) == sorted(order, key=positions.__getitem__) for order in set(map(tuple, filled))
    )
    non_null = sum(len(values) - child.null_count for child, _ in children.values())
    if non_null < sum(map(len, filled)) or not in_order:
        row_keys = arrays.text_to_arrow(list(chain.from_iterable(filled))), Layout("str")
        bookkeeping[KEYS], _ = assemble_lists(row_keys, _offsets(values, valid), None, "list")
    return assemble_struct("record", children, len(values), valid, bookkeeping=bookkeeping)


def _are_long_vectors(dicts: list[Any]) -> bool:
    return (
        set(map(type, dicts)) == {NamedVector}
        and all(hasattr(row, "vector") for row in dicts)  # `dataclasses.asdict` copies only items.
        and len(dicts[0]) > MAX_TYPED_STRUCT_KEYS
        and all(row.names is dicts[0].names or row.names == dicts[0].names for row in dicts)
    )


@functools.lru_cache(maxsize=4)
def _as_bytes(names: tuple[str, ...]) -> tuple[Bytes, Ints]:
    return arrays.bytes_of(arrays.text_to_arrow(names))


def _maps(values: list[Any], valid: Bools, keys: Encoded, items: Encoded) -> Encoded:
    starts = arrays.to_arrow(_offsets(values, valid).astype(np.int32), np.append(valid, True))
    return pa.MapArray.from_arrays(starts, keys[0], items[0]), Layout("map", (keys[1], items[1]))


def _objects(
    values: list[Any], valid: Bools, declared: Sequence[type], within: tuple[type, ...]
) -> Encoded:
    types = dict.fromkeys(map(type, values))
    classes = [cls for cls in types if cls is not type(None)]
    classes = classes or [cls for cls in declared if cls not in within]
    if not classes:  # The end of a recursive type.
        return _scalars(values, valid, "none")

    owners: dict[str, list[Any]] = {}
    for cls in classes:
        for name in field_types(cls):
            owners.setdefault(name, []).append(cls)
    children = {}
    for name, field_owners in owners.items():
        holders = values
        if len(field_owners) < len(types):
            holders = [value if type(value) in field_owners else None for value in values]
        field_values = list(map(getattr, holders, repeat(name), repeat(None)))
        if not any(field_values) and all(_is_omitted_if_empty(cls, name) for cls in field_owners):
            continue
        field_type = union_of(field_types(cls)[name] for cls in field_owners)
        try:
            children[name] = encode(field_values, field_type, (*within, *classes))
        except InputError as error:
            raise InputError(f"{field_owners[0].__name__}.{name}: {error}") from None
    bookkeeping = {}
    if len(classes) > 1:
        names = dict(zip(classes, type_tags(list(map(class_name, classes))), strict=True))
        bookkeeping[TYPE] = arrays.text_to_arrow([names.get(type(value)) for value in values])
    return assemble_struct("object", children, len(values), valid, classes, bookkeeping)


def _is_omitted_if_empty(cls: Any, name: str) -> bool:
    """Return whether the field gets no column if it is empty in every row, like `extras`."""
    field = cls.__dataclass_fields__[name]
    kinds = {member.kind for member in field_types(cls)[name].members}
    return OMIT_KEY in field.metadata and bool(kinds & {"dict", "object"})


def assemble_lists(items: Encoded, offsets: Ints, valid: Bools | None, kind: str) -> Encoded:
    """Return lists or tuples of `items`. A row that is not `valid` must be empty."""
    values, layout = items
    buffers = [arrays.validity(valid), arrays.offsets_buffer(offsets)]
    array = pa.Array.from_buffers(
        pa.list_(values.type), len(offsets) - 1, buffers, children=[values]
    )
    return array, Layout(kind, (layout,))


def assemble_struct(
    kind: str,
    fields: Mapping[str, Encoded],
    length: int,
    valid: Bools | None,
    classes: Sequence[type] = (),
    bookkeeping: Mapping[str, pa.Array] | None = None,
) -> Encoded:
    """Return a struct of any layout kind. The `bookkeeping` children follow the fields."""
    parts = tuple(layout for _, layout in fields.values())
    records = tuple(map(ClassRecord.of, classes))
    layout = Layout(kind, parts, tuple(fields), records, KEYS in (bookkeeping or ()))
    children = dict(zip(layout.column_names, (array for array, _ in fields.values()), strict=True))
    children.update(bookkeeping or {})
    children = children or {EMPTY: pa.nulls(length, pa.bool_())}
    arrow_type = pa.struct([(name, child.type) for name, child in children.items()])
    buffers = [arrays.validity(valid)]
    array = pa.Array.from_buffers(arrow_type, length, buffers, children=list(children.values()))
    return array, layout
