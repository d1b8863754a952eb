"""Ids, names and sizes of the images in YOLO and VOC datasets."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from truthset._io.files import StrPath, detect_format
from truthset._io.joining import by_file_name, require_distinct
from truthset._io.spelling import to_nfc
from truthset._tasks.detection.boxes import Boxes, as_column
from truthset._tasks.detection.coco.types import CocoGroundTruth, CocoImage
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import CaseContent, Provenance, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenList

Size = tuple[int, int]
ImageSizes = Size | Mapping[str, Size] | StrPath


@dataclass(frozen=True)
class ImageInfo:
    """An image's size, and its id and name if a COCO file gave them."""

    size: Size
    id: int | str | None = None
    file_name: str | None = None


def look_up_sizes(sizes: ImageSizes | None, names: Sequence[str]) -> list[ImageInfo | None]:
    """Look each image up in the `image_sizes` argument. An image that it lacks gives None."""
    if sizes is None:
        return [None] * len(names)
    if isinstance(sizes, str | os.PathLike):
        by_name = _read_sizes(Path(sizes))
    elif isinstance(sizes, Mapping):
        by_name = {
            str(name): ImageInfo(_as_size(f"the size of {name!r}", size))
            for name, size in sizes.items()
        }
    else:
        return [ImageInfo(_as_size("image_sizes", sizes))] * len(names)
    return list(map(by_name.get, by_file_name(names, list(by_name))))


def _as_size(place: str, size: Any) -> Size:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(map(_is_side, size)):
        raise InputError(
            f"{place} cannot be {shown(size)}: it takes (width, height), each a whole number "
            "from 1 up"
        )
    return int(size[0]), int(size[1])


def _is_side(value: Any) -> bool:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return is_whole and not isinstance(value, bool) and value >= 1


def _read_sizes(path: Path) -> dict[str, ImageInfo]:
    from truthset._io.json.kernels import OBJECT
    from truthset._io.json.values import read_json
    from truthset._io.tables.table import read_table

    if detect_format(path) == "json":
        roots = read_json(path)
        if len(roots) == 1 and roots.kinds[0] == OBJECT and "images" in roots.members():
            images = roots.members()["images"].elements()[0].records("an image")
            rows = (
                [images[key].value(row) for key in ("file_name", "width", "height", "id")]
                for row in range(len(images))
            )
            return {
                str(name): ImageInfo(
                    _as_size(f"{path}: the size of {name!r}", size), own_id, str(name)
                )
                for name, *size, own_id in rows
            }
    table = read_table(path)
    names = table.ids(table.find(None, ["file_name", "filename", "file"]) or table.id_column(None))
    sides = (table.numbers(table.find(side, ()) or side).tolist() for side in ("width", "height"))
    return {
        name: ImageInfo(_as_size(f"{path}: the size of {name!r}", size))
        for name, *size in zip(names, *sides, strict=True)
    }


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name or, where names repeat, its path below their common folder."""
    uses = Counter(path.stem for path in paths)
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    return [
        to_nfc(path.name if uses[path.stem] == 1 else path.relative_to(common).as_posix())
        for path in paths
    ]


def image_ids(names: Sequence[str]) -> list[str]:
    """Each name without its suffix, unless the suffix is needed to make it unique."""
    stems = [os.path.splitext(name)[0] for name in names]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else name for stem, name in zip(stems, names, strict=True)]


def detection_case(
    name: str,
    images: Sequence[tuple[CocoImage, Boxes]],
    labels: Mapping[int, str],
    origin: Provenance,
) -> TestCase[CocoImage, CocoGroundTruth]:
    """Build a test case sorted by image id, as `read_coco` would from the same labels."""
    numbered = all(is_number(str(image.id)) for image, _ in images)
    ordered = sorted(images, key=lambda pair: (int(pair[0].id) if numbered else 0, str(pair[0].id)))
    ids = FrozenList(str(image.id) for image, _ in ordered)
    require_distinct(ids, str(origin.path))
    truths = as_column([boxes for _, boxes in ordered], labels, predicted=False)
    content = CaseContent(ids, Column.of([image for image, _ in ordered]), truths, origin)
    return case_from_content(name, content, labels)
