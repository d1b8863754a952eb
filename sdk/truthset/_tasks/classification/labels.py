"""The labels in an array or a column, as class names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.spelling import match_class_spellings
from truthset._io.tables.rows import ABSENT
from truthset._io.tables.table import Table, as_label, snake_case
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed

_ABSENT = set(ABSENT) - {"n/a", "null"}  # Unless it is a declared class, as those two often are.
_BOOLEANS = {"false": "0", "true": "1"}


def class_aliases(known: Collection[str], numbers: Mapping[Any, str] | None) -> dict[str, str]:
    """Map each class name and number to its class. True and false are aliases of 1 and 0."""
    aliases = {str(number): name for number, name in (numbers or {}).items()}
    aliases |= {name: name for name in known}
    for word, digit in _BOOLEANS.items():
        if (name := aliases.get(word) or aliases.get(digit)) is not None:
            aliases = {word: name, digit: name} | aliases
    return aliases


@dataclass(frozen=True)
class Labels:
    """Indices into `names`: one per sample or, with `offsets`, a list per sample."""

    codes: Ints
    names: Sequence[str]
    offsets: Ints | None = None

    @classmethod
    def of(cls, codes: Ints, values: Sequence[Any], offsets: Ints | None = None) -> Labels:
        """Build labels, merging values that have the same name, such as 3 and 3.0."""
        names: dict[Any, int] = {}
        merged = [names.setdefault(as_label(value), len(names)) for value in values]
        return cls(np.array(merged, np.int64)[codes], list(names), offsets)

    @classmethod
    def of_flags(cls, flags: Bools, names: Sequence[str], *, multilabel: bool) -> Labels:
        """Build labels from an indicator matrix. One-hot rows give lists only if `multilabel`."""
        counts = np.count_nonzero(flags, axis=1)
        as_lists = multilabel or (counts != 1).any()
        return cls(np.nonzero(flags)[1], names, arrays.offsets_of(counts) if as_lists else None)

    def __len__(self) -> int:
        return len(self.codes) if self.offsets is None else len(self.offsets) - 1

    def canonical(self, known: Collection[str], numbers: Mapping[Any, str] | None) -> Labels:
        """Replace class numbers and other aliases with class names."""
        return self._renamed(class_aliases(known, numbers))

    def normalized(self, known: Collection[str], source: object, warnings: list[str]) -> Labels:
        """Replace names that differ from a known class only in case or spacing."""
        return self._renamed(match_class_spellings(self.names, known, source, warnings))

    def _renamed(self, names: Mapping[str, str]) -> Labels:
        return Labels.of(self.codes, [names.get(name, name) for name in self.names], self.offsets)

    def require(
        self, known: Collection[str], ids: Sequence[str], source: str, problem: str
    ) -> None:
        """Refuse classes that are not known."""
        unknown = [code for code in np.unique(self.codes).tolist() if self.names[code] not in known]
        if unknown:
            rows = np.flatnonzero(np.isin(self.codes, unknown))
            rows = rows if self.offsets is None else np.unique(arrays.owners_of(self.offsets)[rows])
            raise InputError(
                f"{source}: {counted(len(rows), 'sample')} "
                f"({listed(ids[row] for row in rows.tolist())}) "
                f"{'has' if len(rows) == 1 else 'have'} the class "
                f"{listed(self.names[code] for code in unknown)}, {problem}"
            )

    def as_column(self) -> Column:
        """The names: one for each sample, or a list."""
        texts = build.coded_texts(self.codes, self.names)
        return texts if self.offsets is None else build.lists(texts, self.offsets)

    def fields(self) -> dict[str, Column]:
        """As the `label` or the `labels` of a ground truth or an inference."""
        return {"label" if self.offsets is None else "labels": self.as_column()}


def labels_in_array(path: Path, array: NDArray[Any]) -> Labels:
    """A label for each row: whole numbers, booleans or text."""
    if array.dtype.kind == "f":
        is_whole = np.isfinite(array) & (array == np.floor(array))
        if rows := np.flatnonzero(~is_whole).tolist():
            raise InputError(
                f"{path}: a class number is whole, but the rows {listed(rows)} have "
                f"{listed(array[rows].tolist())}"
            )
    if array.dtype.kind not in "biufUS":
        raise InputError(f"{path}: its values are {array.dtype}, but labels are numbers or text")
    values, codes = np.unique(array, return_inverse=True)
    names = [
        value.decode(errors="replace") if isinstance(value, bytes) else value
        for value in values.tolist()
    ]
    return Labels.of(codes.astype(np.int64), names)


def labels_in_table(
    table: Table, name: str, numbers: Mapping[Any, str] | None, *, multilabel: bool
) -> Labels:
    """A column's labels. They are lists if `multilabel`, or if a row has none or several."""
    column, offsets, declared = table.cells(name), None, list((numbers or {}).values())
    is_plural = snake_case(name).endswith("labels")
    if (multilabel or is_plural) and column.layout.kind not in ("list", "tuple"):
        column = Column.of([_split(cell) for cell in table.texts(name)])
    if column.layout.kind in ("list", "tuple"):
        column, offsets = column.items()
        if (flags := _as_flags(column, offsets)) is not None:
            names = declared or list(map(str, range(flags.shape[1])))
            fits = np.full(table.rows, flags.shape[1] == len(names))
            table.check(fits, name, f"{len(names)} flags")
            return Labels.of_flags(flags, names, multilabel=multilabel)
    if column.layout.kind not in ("str", "int", "none"):
        cells = [None if isinstance(cell, list | dict) else as_label(cell) for cell in column]
        column = build.texts(cells)
    codes, values = arrays.codes_of(column.array)
    absent = _ABSENT.difference(declared)
    missing = np.isin(codes, [-1, *(code for code, value in enumerate(values) if value in absent)])
    rows = np.flatnonzero(missing) if offsets is None else arrays.owners_of(offsets)[missing]
    table.check(np.bincount(rows, minlength=table.rows) == 0, name, "a label")
    is_single = offsets is not None and not multilabel and (np.diff(offsets) == 1).all()
    return Labels.of(codes, values, None if is_single else offsets)


def _as_flags(items: Column, offsets: Ints) -> Bools | None:
    """Return an indicator matrix if the lists have equal lengths and hold only 0 and 1."""
    width = int(offsets[1])
    is_numeric = items.layout.kind in ("int", "float", "bool")
    if not is_numeric or width < 2 or (np.diff(offsets) != width).any():
        return None
    values = arrays.to_numpy(items.array, -1).reshape(-1, width)
    return values == 1 if np.isin(values, (0, 1)).all() else None


def _split(cell: Any) -> list[str]:
    if isinstance(cell, list):
        return cell
    text = as_label(cell) or ""
    parts = re.split("[;|]" if re.search("[;|]", text) else ",", text)
    return [part.strip() for part in parts if part.strip()]
