"""Turns category ids into labels, one for each id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from truthset._io.json.values import Values
from truthset._io.spelling import qualified, to_nfc
from truthset._tasks.detection.coco.ids import Id, distinct_entries


def read_categories(categories: Values, warnings: list[str]) -> tuple[list[Id], list[str]]:
    """Return the categories' ids and names. A category with no name uses its id."""
    records = categories.records("a category, with an id and a name")
    entries, ids = distinct_entries(records, ("name",), warnings)
    names = entries["name"]
    stated = (names.value(row) for row in range(len(ids)))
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
