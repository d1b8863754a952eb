"""The images of a dataset that has one file of labels for each, and their sizes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truthset._io.files import StrPath, kind_of_file
from truthset._io.joining import by_file_name, require_distinct
from truthset._io.spelling import composed
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import CaseContent, Provenance, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, checked_count, shown
from truthset_schemas.frozen import FrozenList

Size = tuple[int, int]
ImageSizes = Size | Mapping[str, Size] | StrPath


@dataclass(frozen=True)
class Known:
    """What another file says of an image."""

    size: Size
    id: int | str | None = None
    file_name: str | None = None


def look_up(sizes: ImageSizes | None, names: Sequence[str]) -> list[Known | None]:
    """What the sizes that the user gave say of each image."""
    if sizes is None:
        return [None] * len(names)
    if isinstance(sizes, str | os.PathLike):
        listed = _in_file(Path(sizes))
    elif isinstance(sizes, Mapping):
        listed = {
            str(name): Known(_size(f"the size of {name!r}", size)) for name, size in sizes.items()
        }
    else:
        return [Known(_size("image_sizes", sizes))] * len(names)
    return list(map(listed.get, by_file_name(names, list(listed))))


def _size(place: str, size: Any) -> Size:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise InputError(f"{place} cannot be {shown(size)}: it takes (width, height)")
    width, height = (
        checked_count(place, int(one) if isinstance(one, float) and one.is_integer() else one)
        for one in size
    )
    return width, height


def _in_file(path: Path) -> dict[str, Known]:
    from truthset._io.json.kernels import OBJECT
    from truthset._io.json.values import read_json
    from truthset._io.tables.table import read_table

    if kind_of_file(path) == "json":
        roots = read_json(path)
        if len(roots) == 1 and roots.kinds[0] == OBJECT and "images" in roots.members():
            images = roots.members()["images"].elements()[0].records("an image")
            rows = (
                [images[key].value(row) for key in ("file_name", "width", "height", "id")]
                for row in range(len(images))
            )
            return {
                str(name): Known(_size(f"{path}: the size of {name!r}", size), own_id, str(name))
                for name, *size, own_id in rows
            }
    table = read_table(path)
    names = table.ids(table.find(None, ["file_name", "filename", "file"]) or table.id_column(None))
    sides = (table.numbers(table.find(side, ()) or side).tolist() for side in ("width", "height"))
    return {
        name: Known(_size(f"{path}: the size of {name!r}", size))
        for name, *size in zip(names, *sides, strict=True)
    }


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name or, where names repeat, as much of its path as tells them apart."""
    uses = Counter(path.stem for path in paths)
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    return [
        composed(path.name if uses[path.stem] == 1 else path.relative_to(common).as_posix())
        for path in paths
    ]


def ids_of(names: Sequence[str]) -> list[str]:
    """Each name without its ending, unless only that tells two apart."""
    stems = [os.path.splitext(name)[0] for name in names]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else name for stem, name in zip(stems, names, strict=True)]


def detection_case(
    name: str,
    images: Sequence[tuple[CocoImage, Boxes]],
    labels: Mapping[int, str],
    origin: Provenance,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """A case in the order of its ids, as a COCO file of the same labels would give."""
    numbered = all(is_number(str(image.id)) for image, _ in images)
    ordered = sorted(images, key=lambda one: (int(one[0].id) if numbered else 0, str(one[0].id)))
    ids = FrozenList(str(image.id) for image, _ in ordered)
    require_distinct(ids, str(origin.path))
    truths = as_column([boxes for _, boxes in ordered], labels, predicted=False)
    content = CaseContent(ids, Column.of([image for image, _ in ordered]), truths, origin)
    return case_from_content(name, content, labels)
