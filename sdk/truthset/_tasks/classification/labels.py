"""The labels in an array or a column, as class names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.spelling import class_respellings
from truthset._io.tables.rows import ABSENT
from truthset._io.tables.table import Table, as_label, simplified
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed

_ABSENT = set(ABSENT) - {"n/a", "null"}  # Unless it is a declared class, as those two often are.
_BOOLEANS = {"false": "0", "true": "1"}


def spellings(known: Collection[str], numbers: Mapping[Any, str] | None) -> dict[str, str]:
    """The class that each name and number stands for. True and false are 1 and 0."""
    found = {str(number): name for number, name in (numbers or {}).items()}
    found |= {name: name for name in known}
    for word, digit in _BOOLEANS.items():
        if (name := found.get(word) or found.get(digit)) is not None:
            found = {word: name, digit: name} | found
    return found


@dataclass(frozen=True)
class Labels:
    """Positions in `names`: one a sample or, with `offsets`, a list a sample."""

    codes: Ints
    names: Sequence[str]
    offsets: Ints | None = None

    @classmethod
    def of(cls, codes: Ints, values: Sequence[Any], offsets: Ints | None = None) -> Labels:
        """Merge the values that are one name, such as 3 and 3.0."""
        names: dict[Any, int] = {}
        merged = np.array([names.setdefault(as_label(one), len(names)) for one in values], np.int64)
        return cls(merged[codes], list(names), offsets)

    @classmethod
    def of_flags(cls, flags: Bools, names: Sequence[str], *, multilabel: bool) -> Labels:
        """From a row of flags a sample. One-hot rows are not lists unless `multilabel`."""
        counts = np.count_nonzero(flags, axis=1)
        as_lists = multilabel or (counts != 1).any()
        return cls(np.nonzero(flags)[1], names, arrays.offsets_of(counts) if as_lists else None)

    def __len__(self) -> int:
        return len(self.codes) if self.offsets is None else len(self.offsets) - 1

    def spelt_as(self, known: Collection[str], numbers: Mapping[Any, str] | None) -> Labels:
        """The same labels, with each of the `spellings` as its class."""
        meanings = spellings(known, numbers)
        return Labels.of(
            self.codes, [meanings.get(name, name) for name in self.names], self.offsets
        )

    def respelt(self, known: Collection[str], source: object, warnings: list[str]) -> Labels:
        """The same labels, as the known ones from which they differ only in case or spacing."""
        spelt = class_respellings(self.names, known, source, warnings)
        return Labels.of(self.codes, [spelt.get(one, one) for one in self.names], self.offsets)

    def require(self, known: Collection[str], ids: Sequence[str], source: str, fault: str) -> None:
        """Refuse classes that are not known."""
        strays = [code for code in np.unique(self.codes).tolist() if self.names[code] not in known]
        if strays:
            rows = np.flatnonzero(np.isin(self.codes, strays))
            rows = rows if self.offsets is None else np.unique(arrays.owners_of(self.offsets)[rows])
            raise InputError(
                f"{source}: {counted(len(rows), 'sample')} "
                f"({listed(ids[row] for row in rows.tolist())}) "
                f"{'has' if len(rows) == 1 else 'have'} the class "
                f"{listed(self.names[code] for code in strays)}, {fault}"
            )

    def as_column(self) -> Column:
        """The names: one for each sample, or a list."""
        texts = build.coded_texts(self.codes, self.names)
        return texts if self.offsets is None else build.lists(texts, self.offsets)

    def fields(self) -> dict[str, Column]:
        """As the `label` or the `labels` of a ground truth or an inference."""
        return {"label" if self.offsets is None else "labels": self.as_column()}


def labels_in_array(path: Path, array: NDArray[Any]) -> Labels:
    """A label for each row: whole numbers, truth values or text."""
    if (
        array.dtype.kind == "f"
        and not (whole := np.isfinite(array) & (array == np.floor(array))).all()
    ):
        rows = np.flatnonzero(~whole).tolist()
        raise InputError(
            f"{path}: a class number is whole, but the rows {listed(rows)} have "
            f"{listed(array[rows].tolist())}"
        )
    if array.dtype.kind not in "biufUS":
        raise InputError(f"{path}: its values are {array.dtype}, but labels are numbers or text")
    values, codes = np.unique(array, return_inverse=True)
    names = [
        one.decode(errors="replace") if isinstance(one, bytes) else one for one in values.tolist()
    ]
    return Labels.of(codes.astype(np.int64), names)


def labels_in_table(
    table: Table, name: str, numbers: Mapping[Any, str] | None, *, multilabel: bool
) -> Labels:
    """A column's labels. They are lists if `multilabel`, or if some row has other than one."""
    column, offsets = table.cells(name), None
    is_plural = simplified(name).endswith("labels")
    if (multilabel or is_plural) and column.layout.kind not in ("list", "tuple"):
        column = Column.of([_split(cell) for cell in table.texts(name)])
    if column.layout.kind in ("list", "tuple"):
        column, offsets = column.items()
        if (flags := _as_flags(column, offsets)) is not None:
            names = list((numbers or {}).values()) or list(map(str, range(flags.shape[1])))
            table.check(
                np.full(table.rows, flags.shape[1] == len(names)), name, f"{len(names)} flags"
            )
            return Labels.of_flags(flags, names, multilabel=multilabel)
    if column.layout.kind not in ("str", "int", "none"):
        column = build.texts(
            [None if isinstance(one, list | dict) else as_label(one) for one in column]
        )
    codes, values = arrays.codes_of(column.array)
    absent = [
        code
        for code, value in enumerate(values)
        if value in _ABSENT - set((numbers or {}).values())
    ]
    lacking, fine = np.isin(codes, [-1, *absent]), np.ones(table.rows, np.bool_)
    fine[np.flatnonzero(lacking) if offsets is None else arrays.owners_of(offsets)[lacking]] = False
    table.check(fine, name, "a label")
    one_each = offsets is not None and not multilabel and (np.diff(offsets) == 1).all()
    return Labels.of(codes, values, None if one_each else offsets)


def _as_flags(items: Column, offsets: Ints) -> Bools | None:
    """Lists of one length that hold only 0 and 1 are flags, and not class numbers."""
    width = int(offsets[1])
    if (
        items.layout.kind not in ("int", "float", "bool")
        or width < 2
        or (np.diff(offsets) != width).any()
    ):
        return None
    values = arrays.to_numpy(items.array, -1).reshape(-1, width)
    return values == 1 if np.isin(values, (0, 1)).all() else None


def _split(cell: Any) -> list[str]:
    if isinstance(cell, list):
        return cell
    text = as_label(cell) or ""
    return [
        part.strip()
        for part in re.split("[;|]" if re.search("[;|]", text) else ",", text)
        if part.strip()
    ]
