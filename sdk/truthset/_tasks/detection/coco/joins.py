"""Joins results to a test case's images and classes."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truthset._io.json.kernels import STRING
from truthset._io.json.values import Members, Values
from truthset._io.spelling import match_class_spellings, match_spellings, qualified, to_nfc
from truthset._tasks.detection.coco.categories import read_categories, unused_label
from truthset._tasks.detection.coco.ids import Id, positions_of, read_ids, read_images
from truthset_native import Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError, listed, shown


def embedded_list(dataset: Members | None, key: str) -> Values | None:
    """Return the `images` or `categories` of a results file, if it has them."""
    return dataset[key].elements()[0] if dataset and dataset[key].lengths[0] else None


def image_rows(
    records: Members,
    dataset: Members | None,
    case: TestCase[Any, Any],
    warnings: list[str],
    *,
    numbered: bool = False,
) -> Ints:
    """The sample of each result: by file name if the results give names, and otherwise by id.

    `numbered` is whether the caller decides how classes are numbered, as for Ultralytics.
    """
    values = records["image_id"]
    codes, ids = read_ids(values)
    by_id = positions_of(ids, case.sample_ids)[codes]
    fields = content_of(case).samples.fields()
    column = fields.get("file_name") or fields.get("locator")
    names = None if column is None else _embedded_file_names(values, codes, ids, dataset, warnings)
    has_own_ids = names is not None
    if column is not None and names is None and _have_file_names(records):
        codes, names = arrays.codes_of(records["file_name"].strings())
    if column is not None and names is None and (numbered or (by_id < 0).any()):
        # Ultralytics gives the file's stem as the id.
        stems = [
            posixpath.splitext(posixpath.basename((name or "").replace("\\", "/")))[0]
            for name in column.array.to_pylist()
        ]
        places = _unique_positions(stems)
        by_stem = np.array([*places.values(), -1])[positions_of(ids, list(places))][codes]
        if (by_stem >= 0).all() and (by_id < 0).any():
            if not numbered:
                warnings.append(
                    f"{values.tape.path}: its image ids were taken as file names, as Ultralytics "
                    "writes them. If its classes are numbered unlike the ground truth's, "
                    "give the number of the first (--first-class)"
                )
            return by_stem
        if (by_stem >= 0).all() and (by_stem != by_id).any():
            warnings.append(
                f"{values.tape.path}: its image ids were taken as the ground truth's ids, but they "
                "are also the names of other images. To join by name, give each result a file_name"
            )
    if column is None or names is None:
        _require_known_images(values, by_id, codes, None, case.sample_ids)
        return by_id

    known = column.array.to_pylist()
    notes: list[str] = []
    by_name = _rows_by_name(values, codes, names, by_id, known, notes)
    if not has_own_ids:
        clashing = (by_name >= 0) & (by_id >= 0) & (by_name != by_id)
        if clashing.any():
            notes.append(
                f"{values.tape.path}: {values.place(int(clashing.argmax()))} and its "
                "file_name name different images, so results were joined by file name"
            )
        elif (by_id >= 0).all():
            return by_id
    _require_known_images(values, by_name, codes, names, known)
    warnings += notes
    return by_name


def _have_file_names(records: Members) -> bool:
    return "file_name" in records and bool((records["file_name"].kinds == STRING).all())


def _require_known_images(
    values: Values, rows: Ints, codes: Ints, names: list[str] | None, known: Sequence[str]
) -> None:
    """Raise if a result has no image. `known` holds file names if `names` is given, or ids."""
    if (rows < 0).any():
        row = int(rows.argmin())
        file, what = (f" ({names[codes[row]]!r})", "file names") if names else ("", "ids")
        others = len(np.unique(codes[rows < 0])) - 1
        raise InputError(
            f"{values.tape.path}: {values.place(row)} is {shown(values.value(row))}{file}, but the "
            f"ground truth has no such image{f', nor {others:,} more' if others else ''}. "
            f"Its {what} are {listed(known, 3)}"
        )


def _embedded_file_names(
    values: Values, codes: Ints, ids: list[Id], dataset: Members | None, warnings: list[str]
) -> list[str] | None:
    """The file name of each id, if the results come with a list of images that has names."""
    images = embedded_list(dataset, "images")
    if images is None:
        return None
    entries, own_ids = read_images(images, warnings)
    names = entries["file_name"].strings().to_pylist()
    if not any(names):
        return None
    found = [names[position] if position >= 0 else None for position in positions_of(ids, own_ids)]
    named = np.array(list(map(bool, found)), np.bool_)
    values.require(named[codes], "the id of one of this file's own images, with a file_name")
    return [name or "" for name in found]


def _rows_by_name(
    values: Values,
    codes: Ints,
    names: list[str],
    by_id: Ints,
    known: Sequence[str],
    warnings: list[str],
) -> Ints:
    """Match images by full name, or else by base name where that is unique."""
    result_names, case_names = (
        [to_nfc(name or "").replace("\\", "/") for name in side] for side in (names, known)
    )
    variants = match_spellings(result_names, case_names)
    result_names = [variants.get(name, name) for name in result_names]
    positions = np.full(len(result_names), -1)
    for shorten in (posixpath.basename, str):
        places = _unique_positions(list(map(shorten, case_names)))
        for name, code in _unique_positions(list(map(shorten, result_names))).items():
            positions[code] = places.get(name, positions[code])
    for name, position in zip(result_names, positions.tolist(), strict=True):
        shorter, longer = (
            sorted((f"/{name}", f"/{case_names[position]}"), key=len) if position >= 0 else ("", "")
        )
        if not longer.endswith(shorter):
            warnings.append(
                f"{values.tape.path}: folders were left out to join images by name, as with "
                f"{name!r} and the ground truth's {case_names[position]!r}"
            )
            break
    # Where a name repeats, an id that agrees with it tells the images apart.
    numbers = {
        name: number for number, name in enumerate(dict.fromkeys([*case_names, *result_names]))
    }
    result_codes, case_codes = (
        np.array([*map(numbers.get, side), -1]) for side in (result_names, case_names)
    )
    return np.where(result_codes[codes] == case_codes[by_id], by_id, positions[codes])


def _unique_positions(names: list[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        positions[name] = -1 if name in positions else position
    return {name: position for name, position in positions.items() if position >= 0}


def category_labels(
    values: Values, dataset: Members | None, known: Mapping[Id, str], warnings: list[str]
) -> tuple[Ints, list[str]]:
    """Each result's class, as an index into a list of labels.

    A category that is not listed gets a label that none of the case's classes has.
    """
    codes, ids = read_ids(values)
    listed_labels = known
    if (categories := embedded_list(dataset, "categories")) is not None:
        own_ids, names = read_categories(categories, warnings)
        variants = match_class_spellings(names, list(known.values()), values.tape.path, warnings)
        listed_labels = {
            category_id: _label_by_name(category_id, variants.get(name, name), known)
            for category_id, name in zip(own_ids, names, strict=True)
        }
    labels = list(listed_labels.values())
    taken = {*labels, *known.values()}
    found = [
        labels[position] if position >= 0 else unused_label(f"category {category_id}", taken)
        for category_id, position in zip(ids, positions_of(ids, list(listed_labels)), strict=True)
    ]
    distinct = {label: code for code, label in enumerate(dict.fromkeys(found))}
    return np.array([distinct[label] for label in found], np.int64)[codes], list(distinct)


def _label_by_name(category: Id, name: str, known: Mapping[Id, str]) -> str:
    """A result category's label: its name, or the case's label for its id as a fallback."""
    same_id = known.get(category)
    by_id = name == str(category) or same_id == qualified(name, category)
    return same_id if same_id is not None and by_id and name not in known.values() else name


def looks_off_by_one(predicted: Sequence[str], case: TestCase[Any, Any]) -> bool:
    """Whether results use an empty category 0, such as Roboflow's parent, and not the last one."""
    labels = case.labels or {}
    objects = content_of(case).ground_truths.fields().get("objects")
    if labels.get(0) not in predicted or objects is None or objects.layout.kind != "list":
        return False
    column = objects.items()[0].fields().get("label")
    codes, names = arrays.codes_of(column.array) if column else (np.zeros(0, np.int64), [])
    used = {names[code] for code in np.unique(codes).tolist() if code >= 0}
    return labels[0] not in used and list(labels.values())[-1] in used - set(predicted)
