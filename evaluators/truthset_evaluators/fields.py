"""Finds the annotations that an evaluator needs among the fields of a user's type."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import ClassRecord, Layout
from truthset_schemas.data_object import Extensible
from truthset_schemas.declarations import field_types, is_built_in
from truthset_schemas.errors import InputError, UsageError, listed, shown
from truthset_schemas.match_columns import class_text
from truthset_schemas.plain import plain


class NoSuchFieldError(UsageError):
    """None of a type's fields holds the required annotations."""


@dataclass(frozen=True)
class Items:
    """The objects in one field of all samples, concatenated.

    Sample `i` has the rows from `offsets[i]` up to `offsets[i + 1]`. `indexes` gives each row's
    position in its own list.
    """

    owner: str
    path: str
    column: Column
    offsets: Ints
    indexes: Ints
    sample_ids: Sequence[str]
    file: str | None

    def __len__(self) -> int:
        return len(self.indexes)

    @cached_property
    def samples(self) -> Ints:
        """The sample that each row belongs to."""
        return arrays.owners_of(self.offsets)

    @cached_property
    def fields(self) -> dict[str, Column]:
        """The objects' own fields."""
        return self.column.fields()

    def place(self, row: int) -> str:
        """Describe where a row's object is, for a message."""
        sample_id = self.sample_ids[self.samples[row]]
        if self.file is None:
            return f"{self.owner}.{self.path}[{self.indexes[row]}] of sample {sample_id}"
        ids = self.attribute("id")
        id_note = "" if ids is None or ids[row] is None else f" (id {shown(ids[row])})"
        return f"{self.file}: object {self.indexes[row] + 1}{id_note} of sample {sample_id}"

    def part(self, cls: type) -> Column | None:
        """Return the objects if some are of this class, or else their only field of this class."""
        if _is_partly(self.column.layout, cls):
            return self.column
        name = part_name(self.column.layout, cls)
        return None if name is None else self.fields[name]

    def wrapped(self) -> list[Column]:
        """Return the annotations among the fields of objects that are not annotations."""
        parts = () if self.column.layout.is_of(Extensible) else self.fields.values()
        return [part for part in parts if part.layout.is_of(Extensible)]

    def attribute(self, name: str) -> Column | None:
        """Return a field, extra or property of the objects, or else of a wrapped annotation."""
        if any(_needs_objects(record, name) for record in self.column.layout.classes):
            return Column.of([plain(getattr(item, name, None)) for item in self.column])
        for holder in (self.column, *self.wrapped()):
            fields = self.fields if holder is self.column else holder.fields()
            declared = any(name in record.fields for record in holder.layout.classes)
            if not declared and "extras" in fields:
                fields = fields["extras"].fields()
            if name in fields and fields[name].layout.kind != "none":
                return fields[name]
        return None

    def numbers(self, name: str, missing: Any) -> NDArray[Any]:
        """A numeric attribute, with `missing` where an object lacks it."""
        column = self.attribute(name)
        if column is None:
            return np.full(len(self), missing)
        if column.layout.kind == "float" and isinstance(missing, float):
            return arrays.to_numpy(column.array, missing)
        members = list(column.fields().values()) if column.layout.kind == "union" else [column]
        numbers = np.full(len(self), missing)
        for member in members:
            valid = member.valid()
            if member.layout.kind in ("bool", "int", "float"):
                values = arrays.to_numpy(member.array).astype(numbers.dtype, copy=False)
                numbers = values if valid.all() else np.where(valid, values, numbers)
            elif valid.any():
                row = int(valid.argmax())
                raise InputError(f"{self.place(row)} has {name}={shown(member[row])}, not a number")
        return numbers

    def labels(self) -> tuple[Ints, list[str]]:
        """Each object's class as an index into a list of names, or -1 if it has none."""
        column = self.attribute("label")
        if column is None:
            return np.full(len(self), -1), []
        if column.layout.kind not in ("str", "int", "enum"):
            column = Column.of(list(map(class_text, column)))
        codes, values = arrays.codes_of(column.array)
        return codes, list(map(str, values))


def _needs_objects(record: ClassRecord, name: str) -> bool:
    """Whether the attribute is a user's property, or a field added since the rows were stored."""
    cls = record.object_class
    if is_built_in(cls):
        return False
    if name in field_types(cls):
        return name not in record.fields
    definer = next((base for base in cls.__mro__ if name in vars(base)), None)
    return definer is not None and not is_built_in(definer)


def _is_partly(layout: Layout, cls: type) -> bool:
    """Whether some of the objects' classes are this one or its subclasses."""
    return layout.kind == "object" and any(
        issubclass(record.object_class, cls) for record in layout.classes
    )


def part_name(layout: Layout, cls: type) -> str | None:
    """The name of the objects' only field of this class."""
    fields = zip(layout.names, layout.parts, strict=True) if layout.kind == "object" else ()
    names = [name for name, part in fields if part.is_of(cls)]
    return names[0] if len(names) == 1 else None


def title_of(owner: Column) -> str:
    """The objects' class, for a message."""
    return " | ".join(record.object_class.__name__ for record in owner.layout.classes)


def fields_to_search(owner: Column, name: str | None, option: str) -> dict[str, Column]:
    """Return every field by dotted path, or only the one that the user named with `option`."""
    fields = dict(_fields(owner))
    if name is None:
        return fields
    if name not in fields:
        raise UsageError(
            f"{option}={name!r} is no field of {title_of(owner)}, which has {listed(fields, 12)}"
        )
    return {name: fields[name]}


def find_items(
    owner: Column,
    sample_ids: Sequence[str],
    tests: Sequence[Callable[[Layout], bool]],
    *,
    wanted: str,
    name: str | None,
    option: str,
    file: str | None,
) -> Items:
    """Try each test in turn, and return the objects of the only field that passes it.

    `name` limits the search to one field, dotted if it is nested. The rest is for messages:
    `wanted` describes the objects, `option` is the argument behind `name`, and `file` their source.
    """
    path = _find_path(owner, tests, wanted, name, option)
    column = fields_to_search(owner, path, option)[path]
    return Items(title_of(owner), path, *flatten(column), sample_ids, file)


def find_field(
    objects: Column, kind: type | Sequence[str], name: str | None = None, *, option: str = "field"
) -> tuple[str, list[Any]]:
    """Return the name of the one field that holds what an evaluator scores, and its values.

    With it, an evaluator works on anyone's types. A nested field has a dotted name, and the value
    None where its holder is None. Raises `TruthsetError` if there is no such field, or if there are
    several and `name` does not choose one.

    Parameters
    ----------
    objects
        A batch's `ground_truths` or `inferences`.
    kind
        What the field holds, alone or in a list: `str`, a class of data object, or any data object
        that has certain fields, such as `("start", "end")`, or else wraps one that has them.
    name
        The field that the user chose, if any.
    option
        The evaluator's argument that gives `name`, for messages.

    Examples
    --------
    >>> import truthset as ts
    >>> batch = ts.evaluators.Batch.from_sample(ts.Text("hi"), ts.GroundTruth(), ts.Inference())
    >>> find_field(batch.samples, str)
    ('text', ['hi'])
    """

    def holds(layout: Layout) -> bool:
        if isinstance(kind, type):
            return layout.kind == "str" if kind is str else layout.is_of(kind)
        return all(layout.part(field) is not None for field in kind)

    def wraps(layout: Layout) -> bool:
        is_wrapper = layout.kind == "object" and not isinstance(kind, type)
        return is_wrapper and sum(map(holds, layout.parts)) == 1

    wanted = kind.__name__ if isinstance(kind, type) else f"objects with {' and '.join(kind)}"
    path = _find_path(objects, [holds, wraps], "text" if kind is str else wanted, name, option)
    names = path.split(".")
    return path, [reduce(lambda value, at: getattr(value, at, None), names, one) for one in objects]


def _find_path(
    owner: Column,
    tests: Sequence[Callable[[Layout], bool]],
    wanted: str,
    name: str | None,
    option: str,
) -> str:
    title = title_of(owner)
    fields = fields_to_search(owner, name, option)
    for test in tests:
        passing = [path for path, column in fields.items() if test(item_layout(column.layout))]
        paths = [path for path in passing if not _has_better_choice(path, passing, fields)]
        if len(paths) > 1:
            raise UsageError(
                f"{title} has {wanted} in several fields, {listed(paths)}: "
                f"choose one, as in {option}={paths[0]!r}"
            )
        if paths:
            _check_all_have(owner.layout, paths[0].partition(".")[0])
            return paths[0]
    raise NoSuchFieldError(
        f"{title} has no {wanted} in its fields: {listed(fields, 12) or 'it has none'}"
    )


def _has_better_choice(path: str, paths: list[str], fields: dict[str, Column]) -> bool:
    """Of a nested object and its field, the object is preferred if and only if it has a label."""
    labelled = [other for other in paths if fields[other].layout.part("label") is not None]
    if path not in labelled and any(other.startswith(f"{path}.") for other in paths):
        return True
    return any(path.startswith(f"{other}.") for other in labelled)


def _fields(owner: Column, prefix: str = "") -> Iterator[tuple[str, Column]]:
    for name, column in owner.fields().items():
        yield prefix + name, column
        if column.layout.kind == "object" and not _is_partly(column.layout, Extensible):
            yield from _fields(column, f"{prefix}{name}.")


def item_layout(layout: Layout) -> Layout:
    """The layout of a list's items, or else the layout itself."""
    return layout.parts[0] if layout.kind in ("list", "tuple") else layout


def _check_all_have(layout: Layout, name: str) -> None:
    for record in layout.classes:
        if name not in record.fields:
            raise UsageError(
                f"{record.object_class.__name__} has no field {name!r}, "
                "which is the one scored in the other samples"
            )


def flatten(column: Column) -> tuple[Column, Ints, Ints]:
    """Return the items that are not None, each sample's offset, and each item's list index."""
    if column.layout.kind not in ("list", "tuple"):
        items, offsets = column, np.arange(len(column) + 1)
    else:
        items, offsets = column.items()
    indexes = arrays.positions_within(offsets)
    if not items.array.null_count:
        return items, offsets, indexes
    kept = np.flatnonzero(items.valid())
    return items.take(kept), np.searchsorted(kept, offsets), indexes[kept]
