"""Parses a Pascal VOC file, and checks the objects in it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from truthset._io.files import read_string
from truthset._io.limits import MAX_COORDINATE, MAX_DEPTH, MAX_MARKUP_BYTES, require_within
from truthset._io.numbers import as_number
from truthset._io.spelling import match_class_spellings, to_nfc
from truthset._tasks.detection.boxes import Boxes
from truthset._tasks.detection.reading import Reading
from truthset._tasks.detection.voc_rotations import read_rotation
from truthset_schemas.annotation.rotated import ROTATED_BOX
from truthset_schemas.errors import InputError, listed
from truthset_schemas.frozen import FrozenDict

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class VocObject:
    """A box in a VOC file. `place` is where it was written, for messages."""

    place: str = field(compare=False)
    label: str
    corners: tuple[float, ...]
    difficult: bool = False
    score: float = 1.0
    extras: Mapping[str, Any] = field(default_factory=FrozenDict)


def parse_xml(file: Path) -> Any:
    """Return a file's `annotation` element, with its tags in lower case."""
    text = read_string(file)[0]
    require_within(file, len(text), MAX_MARKUP_BYTES["XML"], "characters of XML")
    if "<!ENTITY" in text:
        raise InputError(f"{file}: it declares XML entities, which are not read")
    try:
        # The text is decoded already, whatever its declaration says.
        tree = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
    except (ElementTree.ParseError, UnicodeError) as error:
        raise InputError(f"{file}: not valid XML: {error}") from None
    level, depth = [tree], 0
    while level:
        for element in level:  # Tools differ in case, and some add a namespace.
            element.tag = element.tag.rpartition("}")[2].lower()
        level, depth = [child for element in level for child in element], depth + 1
        require_within(file, depth, MAX_DEPTH, "levels of nesting")
    if tree.tag != "annotation":
        raise InputError(f"{file}: it is a <{tree.tag}>, but a VOC file is an <annotation>")
    return tree


def text_at(element: Any, path: str) -> str:
    """The text at a path below an element, which is empty if there is none."""
    return str(element.findtext(path) or "").strip()


def number_at(element: Any, path: str) -> float:
    """The number at a path below an element, or NaN."""
    return as_number(text_at(element, path))


def read_objects(
    file: Path, tree: Any, reading: Reading, *, scored: bool = False
) -> list[VocObject]:
    """Return the objects of a parsed file."""
    objects = []
    for number, element in enumerate(tree.iterfind(".//object"), 1):
        corners = [number_at(element, f"bndbox/{corner}") for corner in _CORNERS]
        score_tag = "confidence" if element.find("score") is None else "score"
        score = number_at(element, score_tag) if scored else 1.0
        name, place = to_nfc(text_at(element, "name")), f"{file}: object {number}"
        if not name:
            raise InputError(f"{place} has no name")
        corners, rotation = read_rotation(element, corners, place, reading)
        check_object(corners, score, place)
        extras: dict[str, Any] = {
            key: text.lower() in ("1", "1.0", "true", "yes")
            for key in ("difficult", "truncated", "occluded")
            if (text := text_at(element, key))
        }
        difficult = extras.pop("difficult", False)
        if pose := text_at(element, "pose"):
            extras["pose"] = pose
        extras |= rotation
        objects.append(VocObject(place, name, tuple(corners), difficult, score, FrozenDict(extras)))
    return objects


def settle_repeats(images: list[list[VocObject]], reading: Reading) -> list[list[VocObject]]:
    """Report each image's exact repeats, and leave them out if the reading says so."""
    distinct = [list(dict.fromkeys(objects)) for objects in images]
    kept = {id(item) for objects in distinct for item in objects}
    repeated = [item for objects in images for item in objects if id(item) not in kept]
    drops = repeated and reading.drops_repeats(len(repeated), repeated[0].place)
    return distinct if drops else images


def check_object(corners: Sequence[float], score: float, place: str) -> None:
    """Refuse a box or a score that cannot be scored."""
    if len(corners) != 4 or not all(abs(corner) < MAX_COORDINATE for corner in corners):
        raise InputError(f"{place} needs a number for each of {', '.join(_CORNERS)}")
    if corners[2] < corners[0] or corners[3] < corners[1]:
        raise InputError(f"{place} has the corners {corners}, whose maximum is below its minimum")
    if not math.isfinite(score):
        raise InputError(f"{place} needs a score")


def class_numbers(
    objects: list[list[VocObject]], labels: Mapping[int, str], source: Path, warnings: list[str]
) -> dict[str, int]:
    """Map each class name, and each variant spelling of it, to its number."""
    known = {name: number for number, name in labels.items()}
    used = sorted({item.label for image_objects in objects for item in image_objects})
    variants = match_class_spellings(used, known, source, warnings)
    return {**known, **{name: known[other] for name, other in variants.items()}}


def as_boxes(objects: Sequence[VocObject], numbers: Mapping[str, int], source: Path) -> Boxes:
    """Return one image's objects as arrays. Their classes must be among `numbers`."""
    if unknown := sorted({item.label for item in objects} - numbers.keys()):
        raise InputError(
            f"{source}: it has {listed(unknown)}, which is not among the classes, "
            f"{listed(numbers, 10)}. Name them all (--classes)"
        )
    areas = np.array([getattr(item.extras.get(ROTATED_BOX), "area", np.nan) for item in objects])
    return Boxes(
        np.reshape([item.corners for item in objects], (-1, 4)).astype(np.float64),
        np.array([numbers[item.label] for item in objects], np.int64),
        np.array([item.score for item in objects], np.float64),
        ignore=np.array([item.difficult for item in objects], np.bool_),
        areas=None if np.isnan(areas).all() else areas,
        extras=[item.extras for item in objects],
    )
