"""Pairs COCO results with a test case's images, by id or by file name."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from truthset._io.images import SUFFIXES
from truthset._io.json.values import Values
from truthset._io.records import RecordFile
from truthset._io.spelling import match_spellings, to_nfc
from truthset._tasks.detection.coco.ids import (
    Id,
    positions_of,
    read_images,
    unique_positions,
)
from truthset._tasks.detection.reading import Reading
from truthset_native import Bools, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed, option, shown

T = TypeVar("T")


def embedded_list(dataset: RecordFile | None, key: str) -> Values | None:
    """Return the `images` or `categories` of a results file, if it has them."""
    return dataset[key].elements()[0] if dataset and dataset[key].lengths[0] else None


@dataclass(frozen=True)
class Mentions:
    """The distinct ways in which some results name an image.

    Attributes
    ----------
    ids, names
        Each one's `image_id`, and its `file_name` if every result has one.
    first
        Given a mask of them, finds the first result with one: its mention, its file and its place.
    """

    ids: list[Id]
    names: list[str]
    first: Callable[[Bools], tuple[int, Path, str]]

    def error(self, is_wrong: Bools, problem: Callable[[int], str]) -> InputError:
        mention, path, place = self.first(is_wrong)
        subject = f"{place}.image_id".lstrip(".")
        return InputError(f"{path}: {subject} is {shown(self.ids[mention])}{problem(mention)}")


def _distinct(values: Sequence[T]) -> tuple[Ints, list[T]]:
    codes: dict[T, int] = {}
    return np.array([codes.setdefault(one, len(codes)) for one in values], np.int64), list(codes)


def image_rows(
    mentions: Mentions,
    dataset: RecordFile | None,
    case: TestCase[Any, Any],
    reading: Reading,
    *,
    numbered: bool = False,
) -> Ints:
    """The sample of each mention: by file name if the results give names, and otherwise by id.

    `numbered` is whether the caller decides how classes are numbered, as for Ultralytics.
    """
    codes, ids = _distinct(mentions.ids)
    positions = positions_of(ids, case.sample_ids)
    by_id, ids_fit = positions[codes], bool((positions >= 0).all())
    fields = content_of(case).samples.fields()
    column = fields.get("file_name") or fields.get("locator")
    if reading.join_by == "id" or (column is None and not reading.join_by):
        reading.joined("by id", assumed=False)
        return _require_known_images(mentions, by_id, codes, None, case.sample_ids)
    known = case.sample_ids if column is None else [name or "" for name in column.array.to_pylist()]

    if (names := _embedded_file_names(mentions, codes, ids, dataset, reading)) is not None:
        by_name = _rows_by_name(codes, names, by_id, known, reading)
        reading.joined("by file name", assumed=bool((by_name != by_id).any()))
        return _require_known_images(mentions, by_name, codes, names, known)
    if mentions.names:
        return _rows_of_named_results(mentions, (codes, ids), by_id, known, reading)

    if ids_fit and not reading.join_by and not _has_names_of_other_ids(case.sample_ids, known):
        reading.joined("by id", assumed=False)
        return by_id
    by_stem = positions_by_stem(ids, known)  # Ultralytics gives the file's stem as the id.
    stems_fit = bool((by_stem >= 0).all())
    if reading.join_by or (stems_fit and not ids_fit):
        if not numbered and not reading.join_by:
            reading.warn(
                "its image ids were taken as file names, as Ultralytics writes them. If its "
                "classes are numbered unlike the ground truth's, give the number of the first "
                "(--first-class)"
            )
        reading.joined("by file name")
        return _require_known_images(mentions, by_stem[codes], codes, list(map(str, ids)), known)
    if is_ambiguous := stems_fit and bool((by_stem != positions).any()):
        reading.warn_of_ids_that_are_names()
    reading.joined("by id", assumed=is_ambiguous)
    return _require_known_images(mentions, by_id, codes, None, case.sample_ids)


def positions_by_stem(ids: Sequence[Id], file_names: Sequence[str]) -> Ints:
    """The position of the only file whose stem is each id, or -1. 7 matches `007.jpg`."""
    places = unique_positions(list(map(_stem, file_names)))
    positions: Ints = np.array([*places.values(), -1])[positions_of(ids, list(places))]
    return positions


def _stem(name: str) -> str:
    base = name.rpartition("/")[2].rpartition("\\")[2]
    return base.rpartition(".")[0] or base


def _has_names_of_other_ids(ids: Sequence[str], file_names: Sequence[str]) -> bool:
    """Whether any image is named after another's id. This is far quicker than pairing by name."""
    stems = [_stem(name).lstrip("0") for name in file_names]
    short_ids = [image_id.lstrip("0") for image_id in ids]
    return stems != short_ids and not set(short_ids).isdisjoint(stems)


def _rows_of_named_results(
    mentions: Mentions,
    image_ids: tuple[Ints, list[Id]],
    by_id: Ints,
    known: Sequence[str],
    reading: Reading,
) -> Ints:
    """Pair results that each have a `file_name`: by it, unless their ids fit and agree with it."""
    (id_codes, ids), (codes, names) = image_ids, _distinct(mentions.names)
    notes = reading.for_chunk(reading.path)
    by_name = _rows_by_name(codes, names, by_id, known, notes)
    # An id that only repeats the file's stem, as Ultralytics' does, says nothing of its own.
    ids_are_stems = all(
        _stem(name).lstrip("0") == str(image_id).lstrip("0")
        for name, image_id in zip(mentions.names, mentions.ids, strict=True)
    )
    clashing = (by_name >= 0) & (by_id >= 0) & (by_name != by_id)
    if not reading.join_by and not clashing.any() and (by_id >= 0).all():
        unknown = by_name < 0
        if ids_are_stems and (positions_by_stem(ids, known)[id_codes] != by_id)[unknown].any():
            example = names[codes[mentions.first(unknown)[0]]]
            reading.warn(
                f"the ground truth has no file name like {example!r}, so "
                "results were paired by image_id, which may be only the number in that name. If "
                f"it is the ground truth's id, give {option('join_by')} id"
            )
        reading.joined("by id", assumed=bool(unknown.any()))
        return by_id
    if clashing.any() and not reading.join_by and not ids_are_stems:
        _, path, place = mentions.first(clashing)
        subject = reading.place_in(path, f"{place}.image_id".lstrip("."))
        reading.warn(
            f"{subject} and its file_name name different images, so "
            f"results were joined by file name. To be sure, give {option('join_by')}"
        )
    reading.add(notes)
    reading.joined("by file name")
    return _require_known_images(mentions, by_name, codes, names, known)


def _require_known_images(
    mentions: Mentions, rows: Ints, codes: Ints, names: list[str] | None, known: Sequence[str]
) -> Ints:
    """Return `rows` if each has an image. `known` holds file names if `names` is given, or ids."""

    def problem(row: int) -> str:
        file, what = (f" ({names[codes[row]]!r})", "file names") if names else ("", "ids")
        others = len(np.unique(codes[rows < 0])) - 1
        return (
            f"{file}, but the ground truth has no such image"
            f"{f', nor {others:,} more' if others else ''}. Its {what} are {listed(known, 3)}"
        )

    if (rows < 0).any():
        raise mentions.error(rows < 0, problem)
    return rows


def _embedded_file_names(
    mentions: Mentions, codes: Ints, ids: list[Id], dataset: RecordFile | None, reading: Reading
) -> list[str] | None:
    """The file name of each id, if the results come with a list of images that has names."""
    images = embedded_list(dataset, "images")
    if images is None:
        return None
    entries, entry_ids = read_images(images, reading.warnings)
    names = entries["file_name"].strings().to_pylist()
    if not any(names):
        return None
    names = [names[row] if row >= 0 else None for row in positions_of(ids, entry_ids)]
    if not all(names):
        problem = ", but should be the id of one of this file's own images, with a file_name"
        raise mentions.error(np.array([not name for name in names])[codes], lambda _: problem)
    return names


def _rows_by_name(
    codes: Ints, names: list[str], by_id: Ints, known: Sequence[str], reading: Reading
) -> Ints:
    """Match images by full name, or else without folders or ending, where that is unique."""
    result_names, case_names = (
        [to_nfc(name or "").replace("\\", "/") for name in side] for side in (names, known)
    )
    variants = match_spellings(result_names, case_names)
    result_names = [variants.get(name, name) for name in result_names]
    positions = np.full(len(result_names), -1)
    for shorten in (_base_without_ending, posixpath.basename, _without_ending, str):
        places = unique_positions(list(map(shorten, case_names)))
        for name, code in unique_positions(list(map(shorten, result_names))).items():
            positions[code] = places.get(name, positions[code])
    for name, position in zip(result_names, positions.tolist(), strict=True):
        paired = case_names[position] if position >= 0 else name
        paths = f"/{_without_ending(name)}", f"/{_without_ending(paired)}"
        if not (paths[0].endswith(paths[1]) or paths[1].endswith(paths[0])):
            reading.warn(
                "folders were left out to join images by name, as with "
                f"{name!r} and the ground truth's {case_names[position]!r}"
            )
            break
    # Where a name repeats, an id that agrees with it tells the images apart.
    numbers = {name: number for number, name in enumerate([*case_names, *result_names])}
    result_codes = np.array([numbers[name] for name in result_names], np.int64)
    case_codes = np.array([*(numbers[name] for name in case_names), -1])
    return np.where(result_codes[codes] == case_codes[by_id], by_id, positions[codes])


def _without_ending(name: str) -> str:
    stem, ending = posixpath.splitext(name)
    return stem if ending.lower() in SUFFIXES else name


def _base_without_ending(name: str) -> str:
    return _without_ending(posixpath.basename(name))
