"""The names of classes, given as values or in a file."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truthset.formats._coco.categories import qualified
from truthset.formats._files import StrPath, read_string
from truthset_evaluators.class_names import is_number
from truthset_schemas.cases import checked_labels
from truthset_schemas.errors import InputError, listed

Classes = Sequence[str] | Mapping[int, str] | StrPath

_NUMBERED = re.compile(r"(-?\d+)\s*[\s:=,;]\s*(\S.*)")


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
    return dict(sorted((int(number), name) for number, name in labels.items()))


def from_lines(lines: Sequence[str]) -> Any:
    """Names in order, or by number if each has one before it."""
    names = [line.strip() for line in lines if line.strip()]
    numbered = {int(found[1]): found[2] for found in map(_NUMBERED.fullmatch, names) if found}
    return numbered if len(numbered) == len(names) else names


def _in_file(path: Path) -> Any:
    from truthset.formats._yolo.description import YAML_SUFFIXES, describe

    text = read_string(path)[0].strip()
    if path.suffix.lower() in (*YAML_SUFFIXES, ".data"):
        return describe(path).names or {}
    if not text.startswith(("[", "{")):
        lines = text.splitlines()
        names = from_lines(lines)
        is_double_spaced = not any(map(str.strip, lines[1::2])) and len(lines) > 3
        if isinstance(names, list) and len(names) < len(lines) and not is_double_spaced:
            raise InputError(
                f"{path}: it has an empty line among its names, which leaves their numbers open: "
                "remove it, or put each name's number before it"
            )
        return names
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if isinstance(data, dict) and isinstance(data.get("categories"), list):  # As in notes.json.
        entries = (one if isinstance(one, dict) else {} for one in data["categories"])
        return {str(one.get("id")): one.get("name") for one in entries}
    if isinstance(data, dict) and all(type(number) is int for number in data.values()):
        return {number: name for name, number in data.items()}
    return data


def told_apart(names: Mapping[int, str]) -> dict[int, str]:
    """The same classes, with its number after each name that several have, as in `crane (134)`."""
    uses = Counter(names.values())
    return {
        number: name if uses[name] == 1 else qualified(name, number)
        for number, name in names.items()
    }
