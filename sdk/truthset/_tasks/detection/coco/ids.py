"""The ids of images and categories, written as numbers or as text, and a label for each id."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np

from truthset._io.json.kernels import INT, STRING
from truthset._io.json.values import Members, Values
from truthset._io.spelling import qualified, to_nfc
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, shown

Id = int | str
_TABLE_PER_ID = 50  # Ids that are this dense are numbered through a table, which beats sorting.
_WHOLE_NUMBER = re.compile(r"\s*(-?[0-9]{1,200})(?:\.0*)?\s*")


def read_ids(values: Values) -> tuple[Ints, list[Id]]:
    """Return the distinct ids, preceded by each value's index among them."""
    if (values.kinds == INT).all():
        return _distinct_integers(values.payloads())
    if (values.kinds == STRING).all():
        return arrays.codes_of(values.strings())
    numbers, all_finite = values.floats()
    if all_finite and ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all():
        return _distinct_integers(numbers.astype(np.int64))
    distinct: dict[Id, int] = {}
    codes = [distinct.setdefault(_id_at(values, row), len(distinct)) for row in range(len(values))]
    return np.array(codes, np.int64), list(distinct)


def _distinct_integers(ids: Ints) -> tuple[Ints, list[Id]]:
    low, high = (int(ids.min()), int(ids.max())) if len(ids) else (0, 2**63)
    if high - low > _TABLE_PER_ID * len(ids):
        distinct, codes = np.unique(ids, return_inverse=True)
        return codes, distinct.tolist()
    ids = ids - low
    seen = np.zeros(high - low + 1, np.bool_)
    seen[ids] = True
    distinct = np.flatnonzero(seen)
    numbers = np.empty(len(seen), np.int64)
    numbers[distinct] = np.arange(len(distinct))
    return numbers.take(ids), list(map(int, distinct + low))


def _id_at(values: Values, row: int) -> Id:
    value = values.value(row)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # Larger floats have lost digits, and may name another image.
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise values.error(row, "an id: an integer or text")
    return value


def read_images(images: Values, warnings: list[str]) -> tuple[Members, list[Id]]:
    """Return the entries of `images` sorted by id, and their ids."""
    entries = images.records("an image, with an id")
    return distinct_entries(entries, ("file_name", "width", "height"), warnings)


def distinct_entries(
    entries: Members, identity: Sequence[str], warnings: list[str]
) -> tuple[Members, list[Id]]:
    """Sort entries by id. Repeats must agree in the `identity` keys, and the last is kept."""
    codes, distinct = read_ids(entries["id"])
    if len(distinct) == len(codes) and (entries["id"].kinds == INT).all():
        return entries.take(np.argsort(codes)), distinct  # Integers are coded in their order.
    rows: dict[str, int] = {}
    ids = [distinct[code] for code in codes.tolist()]
    owners, differing = entries.owners, []
    for row, entry_id in enumerate(ids):
        earlier, rows[str(entry_id)] = rows.get(str(entry_id), row), row
        if earlier != row and owners.value(earlier) != owners.value(row):
            differing.append(
                f"{owners.tape.path}: {owners.place(earlier)} and {owners.place(row)} differ, "
                f"but both have the id {shown(entry_id)}"
            )
            if any(entries[key].value(earlier) != entries[key].value(row) for key in identity):
                raise InputError(f"{differing[-1]}: give each its own")
    if differing:
        warnings.append(f"{differing[0]}. Of such repeats, the last is kept")
    order = sorted(rows.values(), key=lambda row: (isinstance(ids[row], str), ids[row]))
    return entries.take(np.array(order, np.int64)), [ids[row] for row in order]


def _as_number(value: Id) -> Id:
    whole = _WHOLE_NUMBER.fullmatch(value) if isinstance(value, str) else None
    return int(whole[1]) if whole else value


def unique_positions(keys: Sequence[Any]) -> dict[Any, int]:
    """Map each key that occurs once to its position."""
    counts = Counter(keys)
    return {key: position for position, key in enumerate(keys) if counts[key] == 1}


class IdIndex:
    """Finds ids among known ones.

    Without an exact match, 7, "7" and "007" match each other if only one of them is known.
    """

    def __init__(self, known: Sequence[Id]) -> None:
        self.known = known
        self._exact = dict(zip(map(str, known), count()))

    @cached_property
    def _loose(self) -> dict[Id, int]:
        return unique_positions(list(map(_as_number, self.known)))

    def positions(self, ids: Sequence[Id]) -> Ints:
        """Return the position of each id, or -1."""
        positions = np.fromiter(map(self._exact.get, map(str, ids), repeat(-1)), np.int64, len(ids))
        for row in np.flatnonzero(positions < 0).tolist():
            positions[row] = self._loose.get(_as_number(ids[row]), -1)
        return positions


def positions_of(ids: Sequence[Id], known: Sequence[Id]) -> Ints:
    """Return the position of each id among the known ones, or -1, as `IdIndex` finds it."""
    return IdIndex(known).positions(ids)


def read_categories(categories: Values, warnings: list[str]) -> tuple[list[Id], list[str]]:
    """Return the categories' ids and names. A category with no name uses its id."""
    records = categories.records("a category, with an id and a name")
    entries, ids = distinct_entries(records, ("name",), warnings)
    names = entries["name"]
    texts = enumerate(names.strings().to_pylist())
    stated = (names.value(row) if text is None else text for row, text in texts)
    return ids, [
        to_nfc(str(category_id if name in (None, "") else name))
        for category_id, name in zip(ids, stated, strict=True)
    ]


def distinct_labels(ids: Sequence[Id], names: Sequence[str], used: Collection[int]) -> list[str]:
    """COCO scores by id, so categories that share a name must not share a label.

    If only one of them has objects, as with Roboflow's unused parent, that one keeps the name.
    """
    counts, used_counts = Counter(names), Counter(names[position] for position in used)
    labels: list[str] = []
    taken = set(names)
    for position, (category, name) in enumerate(zip(ids, names, strict=True)):
        keeps_name = counts[name] == 1 or (position in used and used_counts[name] == 1)
        labels.append(name if keeps_name else unused_label(qualified(name, category), taken))
    return labels


def unused_label(label: str, taken: set[str]) -> str:
    """Append `'` to a label until it is unique, and add it to `taken`."""
    while label in taken:
        label += "'"
    taken.add(label)
    return label
