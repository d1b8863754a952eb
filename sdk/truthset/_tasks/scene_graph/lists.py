"""Converts the lists in each image's JSON to columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truthset._io.json.kernels import ARRAY, NULL
from truthset._io.json.values import Members, Values
from truthset._io.limits import MAX_COORDINATE
from truthset._tasks.detection.coco.ids import read_ids
from truthset_native import Bools, FloatGrid, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.scene_graph import Relation

# The prefix of instance classes among a case's labels, in which plain numbers are predicates.
CLASS_KEY = "instance "


def top_level(values: Values, key: str, wanted: str) -> Members:
    """The keys of a file that is one object, which must have a list under `key`."""
    top = values.records(wanted)
    if len(values) != 1 or top[key].kinds[0] != ARRAY:
        raise InputError(f"{values.tape.path}: it has no list {key!r}, so it is not {wanted}")
    return top


def ids_of(values: Values) -> list[str]:
    """Ids as text, so that 1 and "1" are the same."""
    codes, distinct = read_ids(values)
    return [str(distinct[code]) for code in codes.tolist()]


def images_at(entries: Values, rows: Sequence[int], ids: Sequence[str]) -> Members:
    """Select entries, which messages then name by id. A row of -1 gives an empty entry."""
    nodes = np.append(entries.nodes, 0)[np.array(rows, np.int64)]
    return replace(entries, nodes=nodes, place=lambda row: f"image {ids[row]!r}").members()


def items_of(lists: Values, wanted: str) -> tuple[Values, Ints]:
    """Return the concatenated items of lists, and their offsets. A missing list is empty."""
    lists.require((lists.kinds == ARRAY) | (lists.kinds == NULL), wanted)
    return lists.elements()


def whole_numbers(values: Values, count: float, what: str) -> Ints:
    """Integers from 0 up to, but not including, `count`."""
    numbers = values.numbers(what)
    bound = f", below {count}" if count < 2**31 else ""
    valid = (numbers % 1 == 0) & (numbers >= 0) & (numbers < count)
    values.require(valid, f"{what}: a whole number from 0{bound}")
    return numbers.astype(np.int64)


def labels_of(values: Values, names: Sequence[str]) -> Column:
    """Classes by name or, with no names, by number."""
    numbers = whole_numbers(values, len(names) or 2**31, "a class")
    if names:
        return build.coded_texts(numbers, names)
    distinct, codes = np.unique(numbers, return_inverse=True)
    return build.coded_texts(codes, list(map(str, distinct.tolist())))


def corners_of(values: Values, has_sides: Bools | None = None) -> FloatGrid:
    """Read boxes as x1, y1, x2, y2. Those marked in `has_sides` are x, y, width, height.

    Any further numbers, such as a score, are ignored.
    """
    values.require(values.lengths >= 4, "a box: x1, y1, x2, y2")
    numbers, offsets = values.elements()
    corners: FloatGrid = numbers.numbers()[offsets[:-1, None] + np.arange(4)]
    values.require(np.abs(corners).max(axis=1) < MAX_COORDINATE, "a box in pixels")
    if has_sides is not None:
        corners[has_sides, 2:] += corners[has_sides, :2]
    is_ordered = (corners[:, 2] >= corners[:, 0]) & (corners[:, 3] >= corners[:, 1])
    values.require(is_ordered, "x1, y1, x2, y2, with x1 <= x2 and y1 <= y2")
    return corners


def box_fields(corners: FloatGrid) -> dict[str, Column]:
    """The fields of a `BoundingBox`."""
    return {"top_left": build.pairs(corners[:, :2]), "bottom_right": build.pairs(corners[:, 2:])}


def relations_of(
    lists: Values, instances: Ints, predicates: Sequence[str], *, optional: bool = False
) -> Column:
    """Each image's list of triplets. `instances` has where each image's instances start."""
    triplets, offsets = items_of(lists, "a list of triplets")
    triplets.require(triplets.lengths == 3, "[subject, object, predicate]")
    ends, last, _ = triplets.number_rows(2, 1)
    counts = np.diff(instances)[arrays.owners_of(offsets)]
    parts = {}
    for name, values, limit in (
        ("subject", ends[:, 0], counts),
        ("object", ends[:, 1], counts),
        ("predicate", last[:, 0], np.full_like(counts, len(predicates))),
    ):
        parts[name] = values.clip(-1, 2**31).astype(np.int64)
        valid = (parts[name] == values) & (values >= 0) & (values < limit)
        if not valid.all():
            row = int(valid.argmin())
            known = f"{limit[row]} {'predicates' if name == 'predicate' else 'instances'}"
            raise triplets.error(row, f"a triplet whose {name} is the index of one of the {known}")
    fields = {name: build.numbers(parts[name]) for name in ("subject", "object")}
    fields["predicate"] = build.coded_texts(parts["predicate"], predicates)
    relations = build.objects(Relation, fields)
    return build.lists(relations, offsets, lists.kinds == ARRAY if optional else None)
