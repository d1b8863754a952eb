"""The names of classes, given as values or in a file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset._io.files import StrPath, read_string
from truthset._io.json.documents import read_document
from truthset._io.spelling import composed
from truthset._io.tables.lines import is_heading, list_of_names
from truthset._tasks.detection.coco.categories import qualified
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import checked_labels
from truthset_schemas.errors import InputError, listed, shown

Classes = Sequence[str] | Mapping[int, str] | StrPath

_NUMBERED = re.compile(r"(-?[0-9]{1,18})\s*[\s:=,;]\s*(\S.*)")


def read_classes(classes: Classes | None) -> dict[int, str] | None:
    """Names by number. A file is JSON, or has a name on each line, after its number or not."""
    if classes is None:
        return None
    source, given = "classes", classes
    if isinstance(classes, str | os.PathLike):
        source, given = str(classes), _in_file(Path(classes))
    labels: Mapping[Any, str] = checked_labels(source, given) or {}
    if not labels or not all(is_number(str(number)) for number in labels):
        raise InputError(
            f"{source}: it needs a name for each class number, but has "
            f"{listed(labels.items()) or 'none'}"
        )
    return dict(sorted((int(number), composed(name)) for number, name in labels.items()))


def from_lines(lines: Sequence[str]) -> Any:
    """Names in order, or by number if each has one before it."""
    names = [line.strip() for line in lines if line.strip()]
    numbered = {int(found[1]): found[2] for found in map(_NUMBERED.fullmatch, names) if found}
    return numbered if len(numbered) == len(names) else names


def names_of_dataset(path: Path) -> dict[int, str] | None:
    """The list beside YOLO's labels. It counts from 0, so `1 euro` is a name, and not a number."""
    lines = _lines_of(path, read_string(path)[0])
    names = from_lines(lines)
    if isinstance(names, dict) and list(names) == list(range(len(lines))):
        return names or None
    return dict(enumerate(lines))


def _in_file(path: Path) -> Any:
    from truthset._tasks.detection.yolo.description import YAML_SUFFIXES, describe

    text, suffix = read_string(path)[0], path.suffix.lower()
    if suffix in (*YAML_SUFFIXES, ".data"):
        return describe(path).names or {}
    if suffix == ".json" or text.lstrip().startswith(("[", "{")):
        return _in_json(read_document(path)[0])
    header, rows = list_of_names(path, text) if suffix in (".csv", ".tsv") else ((), [])
    if rows:
        return _in_table(path, header, [cells for _, cells in rows])
    lines = _lines_of(path, text)
    if lines[1:] and isinstance(numbered := from_lines(lines[1:]), dict):
        if all(map(is_heading, re.split(r"[\s:=,;]+", lines[0]))):
            return numbered
        if len(lines) > 2 and not _NUMBERED.fullmatch(lines[0]):
            raise InputError(
                f"{path}: every line has a class's number but {shown(lines[0])}: remove that line, "
                "or give it one"
            )
    return from_lines(lines)


def _lines_of(path: Path, text: str) -> list[str]:
    lines = [line.strip() for line in text.split("\n") if not line.startswith(("# ", "```"))]
    lines = "\n".join(lines).strip().splitlines()
    names = list(filter(None, lines))
    is_double_spaced = not any(lines[1::2]) and len(lines) > 3
    if len(names) < len(lines) and isinstance(from_lines(names), list) and not is_double_spaced:
        raise InputError(
            f"{path}: it has an empty line among its names, which leaves their numbers open: "
            "remove it, or put each name's number before it"
        )
    return names


def _in_json(data: Any) -> Any:
    if isinstance(data, dict) and isinstance(data.get("categories"), list):  # As in notes.json.
        entries = (one if isinstance(one, dict) else {} for one in data["categories"])
        return {str(one.get("id")): one.get("name") for one in entries}
    if isinstance(data, dict) and all(type(number) is int for number in data.values()):
        return {number: name for name, number in data.items()}
    return data


def _in_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Any:
    """A column or a row of names, or columns of numbers and of names in either order."""
    if all(len(cells) == 1 for cells in rows):
        return from_lines([cells[0] for cells in rows])
    if len(rows) == 1 and not header and not is_number(rows[0][0]):
        return rows[0]
    columns = [list(map(_without_point, cells)) for cells in zip(*rows, strict=False)]
    numbered = [at for at, cells in enumerate(columns) if all(map(is_number, cells))]
    named = [at for at in range(len(columns)) if at not in numbered]
    if len(named) > 1:
        named = [at for at in named if at < len(header) and is_heading(header[at])]
    if len(numbered) != 1 or len(named) != 1 or len(set(columns[numbered[0]])) < len(rows):
        raise InputError(
            f"{path}: it should have one column of names, and may have one of their numbers, but "
            f"it begins with {listed(map(list, [header, *rows] if header else rows), 3)}"
        )
    return dict(zip(columns[numbered[0]], columns[named[0]], strict=True))


def _without_point(cell: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def told_apart(names: Mapping[int, str]) -> dict[int, str]:
    """The same classes, with its number after each name that several have, as in `crane (134)`."""
    uses = Counter(names.values())
    return {
        number: name if uses[name] == 1 else qualified(name, number)
        for number, name in names.items()
    }
