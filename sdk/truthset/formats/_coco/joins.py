"""Joins results to a test case's images and classes."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from truthset.formats._coco.categories import qualified, read_categories, unused_label
from truthset.formats._coco.ids import Id, distinct_entries, positions_of, read_ids
from truthset.formats._json.values import Members, Values
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.native import Ints


def _own_list(dataset: Members | None, key: str) -> Values | None:
    return dataset[key].elements()[0] if dataset and dataset[key].lengths[0] else None


def image_rows(values: Values, dataset: Members | None, case: TestCase[Any, Any]) -> Ints:
    """The sample of each result. One for an image that the case lacks is refused."""
    codes, ids = read_ids(values)
    names = _own_file_names(values, codes, ids, dataset)
    fields = content_of(case).samples.fields()
    known_names = fields.get("file_name") or fields.get("locator")
    if names is None or known_names is None:
        positions, known, what = positions_of(ids, case.sample_ids), case.sample_ids, "ids"
    else:
        known, what = known_names.array.to_pylist(), "file names"
        positions = _positions_by_name(names, known, ids, case.sample_ids)
    unknown = np.flatnonzero(positions < 0)
    if len(unknown):
        row = int((positions[codes] < 0).argmax())
        file = f" ({names[codes[row]]!r})" if names else ""
        more = f", nor {listed(ids[code] for code in unknown[1:])}" if len(unknown) > 1 else ""
        raise InputError(
            f"{values.tape.path}: {values.place(row)} is {shown(ids[codes[row]])}{file}, but the "
            f"ground truth has no such image{more}. Its {what} are {listed(known, 3)}"
        )
    return positions[codes]


def _own_file_names(
    values: Values, codes: Ints, ids: list[Id], dataset: Members | None
) -> list[str] | None:
    """The file name of each id, if the results come with a list of images that names them all."""
    images = _own_list(dataset, "images")
    if images is None:
        return None
    entries, own_ids = distinct_entries(images.records("an image, with an id"))
    names = entries["file_name"].strings().to_pylist()
    if not all(names):
        return None
    positions = positions_of(ids, own_ids)
    values.require(positions[codes] >= 0, "the id of one of this file's own images")
    return [names[position] for position in positions]


def _base_name(name: str) -> str:
    return posixpath.basename(name.replace("\\", "/"))


def _positions_by_name(
    names: Sequence[str], known: Sequence[str], ids: Sequence[Id], known_ids: Sequence[str]
) -> Ints:
    """Match whole names, or else names without their folders, where those tell images apart."""
    positions = positions_of(ids, known_ids)
    for code, position in enumerate(positions.tolist()):
        if position >= 0 and known[position] != names[code]:
            positions[code] = -1
    spellings: list[Callable[[str], str]] = [lambda name: name.replace("\\", "/"), _base_name]
    for spell in spellings:
        theirs, ours = _unique(list(map(spell, known))), _unique(list(map(spell, names)))
        for name, code in ours.items():
            if positions[code] < 0:
                positions[code] = theirs.get(name, -1)
    return positions


def _unique(names: list[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        positions[name] = -1 if name in positions else position
    return {name: position for name, position in positions.items() if position >= 0}


def category_labels(
    values: Values, dataset: Members | None, known: Mapping[Id, str]
) -> tuple[Ints, list[str]]:
    """Each result's class, as an index into a list of labels.

    A category that the case lacks gets a label that none of the case's classes has.
    """
    codes, ids = read_ids(values)
    categories = _own_list(dataset, "categories")
    if categories is None:
        labels, taken = list(known.values()), set(known.values())
        found = [
            labels[position] if position >= 0 else unused_label(f"category {one}", taken)
            for one, position in zip(ids, positions_of(ids, list(known)), strict=True)
        ]
    else:
        own_ids, names = read_categories(categories)
        positions = positions_of(ids, own_ids)
        values.require(positions[codes] >= 0, "the id of one of this file's own categories")
        found = [_label_by_name(own_ids[at], names[at], known) for at in positions]
    distinct = {label: code for code, label in enumerate(dict.fromkeys(found))}
    return np.array([distinct[label] for label in found], np.int64)[codes], list(distinct)


def _label_by_name(category: Id, name: str, known: Mapping[Id, str]) -> str:
    same_id = known.get(category)
    if same_id is not None and name == str(category) and name not in known.values():
        return same_id  # The results' categories have no names.
    # Where several categories share the name, only the id can choose. One that has the name to
    # itself wins, since the results' ids are their own.
    return same_id if same_id == qualified(name, category) and name not in known.values() else name
