"""What a YOLO dataset's `data.yaml`, `obj.data` or list of names says."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truthset._io.files import read_string
from truthset._io.folders import is_clutter, split_of
from truthset._io.limits import DEEPEST, MOST_ALIASES, MOST_MARKUP_BYTES, require_within
from truthset._io.name_lists import read_zero_based_names
from truthset._io.spelling import composed
from truthset._tasks.detection.yolo.rows import has_rows
from truthset_evaluators.class_names import is_number
from truthset_schemas.errors import InputError, listed, shown

YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = (
    "classes.txt",
    "classes.names",
    "obj.names",
    "_darknet.labels",
    "labelmap.txt",
    "label_map.txt",
    "class_names.txt",
    "predefined_classes.txt",
    "labels.txt",
    "names.txt",
)
_LONGEST_NAME = 255


@dataclass(frozen=True)
class Description:
    """`splits` has the folders or lists of each split as they were written, relative to `roots`."""

    file: Path | None = None
    names: dict[int, str] | None = None
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    roots: tuple[Path, ...] = ()
    keypoint_shape: tuple[int, int] | None = None
    warnings: tuple[str, ...] = ()
    has_polygons: bool = False


def describe(path: Path) -> Description:
    """Read a description, or find one in a folder or just above it."""
    if path.is_file() and path.suffix.lower() in YAML_SUFFIXES:
        return _from_yaml(path)
    if path.is_file() and path.suffix.lower() == ".data":
        return _from_darknet(path)
    start = path if path.is_dir() else path.parent
    for folder in (start, *start.parents[:2]):
        if os.access(folder, os.R_OK) and (found := _described_in(folder)):
            if folder == path:
                return found
            # One further up names the classes, but the user has pointed at the images.
            is_its_own = all(map(_is_of_a_layout, start.relative_to(folder).parts))
            doubt = f"{path}: its classes were taken from {found.file}. To be sure, give --classes"
            return replace(found, splits={}, warnings=() if is_its_own else (doubt,))
    return Description()


def _is_of_a_layout(name: str) -> bool:
    return name.lower() in ("images", "labels") or name.startswith("obj") or bool(split_of(name))


def _described_in(folder: Path) -> Description | None:
    files = sorted(one for one in folder.iterdir() if one.is_file() and not is_clutter(one.name))
    yamls = [
        one
        for one in files
        if one.suffix.lower() in YAML_SUFFIXES
        and re.search(r"(?im)^[^\w\n]*(names|nc)[^\w\n]*:", read_string(one)[0])
    ]
    usual = [one for one in yamls if one.stem.lower() in ("data", "dataset")] or yamls
    if len(usual) > 1:
        raise InputError(
            f"{folder}: it has {listed(one.name for one in usual)}: name the one to read"
        )
    for file in [*usual, *(one for one in files if one.suffix.lower() == ".data")][:1]:
        return describe(file)
    named = name_file_in(folder) or name_file_in(folder / "labels")
    return Description(named, read_zero_based_names(named)) if named else None


def name_file_in(folder: Path) -> Path | None:
    """The list of classes that lies in a folder."""
    names = {name.lower(): name for name in os.listdir(folder)} if os.path.isdir(folder) else {}
    others = sorted(one for one in names if one.endswith(".names") and not is_clutter(one))
    files = (folder / names[one] for one in (*NAME_FILES, *others) if one in names)
    return next((one for one in files if one.is_file() and not has_rows(one)), None)


def is_a_note(path: Path) -> bool:
    """Whether a text file among labels or predictions is a list of classes, or a README."""
    is_usual = path.name.lower() in NAME_FILES or path.name.upper().startswith("README")
    return is_usual and not has_rows(path)


def _from_yaml(path: Path) -> Description:
    data = _load_yaml(path)
    if not isinstance(data, dict):
        raise InputError(f"{path}: it should have the keys names, and train, val or test")
    data = {str(key).lower(): value for key, value in data.items()}
    splits = {}
    for key, value in data.items():
        entries = value if isinstance(value, list) else [value]
        if split_of(key) and all(
            isinstance(one, str) and one not in ("", "null", "None", "~") for one in entries
        ):
            splits[key] = [_checked(one, path) for one in entries]
    stated = data.get("path")
    roots = []
    if isinstance(stated, str) and stated:
        roots.append(path.parent.joinpath(_checked(stated, path).replace("\\", "/")))
    if roots:  # It is often a path on someone else's computer, of which the end may be here.
        roots.append(path.parent / roots[0].name)
    shape = data.get("kpt_shape")
    if shape is not None and not (
        isinstance(shape, list)
        and len(shape) == 2
        and all(isinstance(one, str) and is_number(one) for one in shape)
        and 0 < int(shape[0]) < 10**6
        and shape[1] in ("2", "3")
    ):
        raise InputError(f"{path}: kpt_shape is {shown(shape)}, but should be [points, 2 or 3]")
    keypoints = (int(shape[0]), int(shape[1])) if shape else None
    roots.append(path.parent)
    has_polygons = data.get("task") in ("segment", "obb")
    return Description(path, _names(path, data), splits, tuple(roots), keypoints, (), has_polygons)


def _load_yaml(path: Path) -> Any:
    """Every value stays text, or a class called `no` or `007` would not."""
    import yaml

    text = read_string(path)[0].replace("\t", "  ").replace("\xa0", " ")
    require_within(path, len(text), MOST_MARKUP_BYTES["YAML"], "characters of YAML")
    try:
        depth = aliases = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            require_within(path, depth, DEEPEST, "levels of nesting")
            require_within(path, aliases, MOST_ALIASES, "aliases")
        return yaml.load(text, yaml.BaseLoader)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path}: not valid YAML: {cause}") from None


def _names(path: Path, data: dict[str, Any]) -> dict[int, str] | None:
    names, count = data.get("names"), data.get("nc")
    if count is not None and not (
        isinstance(count, str) and count.isascii() and count.isdigit() and len(count) < 7
    ):
        raise InputError(f"{path}: nc is {shown(count)}, but should be the number of classes")
    if not names:
        return {number: str(number) for number in range(int(count))} if count else None
    entries = (
        names
        if isinstance(names, dict)
        else dict(enumerate(names))
        if isinstance(names, list)
        else {"": names}
    )
    if not all(is_number(str(key)) and isinstance(name, str) for key, name in entries.items()):
        raise InputError(
            f"{path}: names is {shown(names)}, but should be a list, or names by number"
        )
    if count and int(count) != len(entries):
        raise InputError(f"{path}: nc is {count}, but there are {len(entries)} names")
    return dict(sorted((int(key), composed(name) or str(key)) for key, name in entries.items()))


def _from_darknet(path: Path) -> Description:
    pairs = (line.partition("=") for line in read_string(path)[0].splitlines())
    data = {key.strip().lower(): value.strip() for key, _, value in pairs}
    splits = {key: [_checked(one, path)] for key, one in data.items() if one and split_of(key)}
    places = candidates(data.get("names", "obj.names"), [path.parent])
    names = next(filter(os.path.isfile, places), None)
    return Description(
        path, read_zero_based_names(names) if names else None, splits, (path.parent,)
    )


def _checked(entry: str, source: Path) -> str:
    if not is_a_path(entry):
        raise InputError(f"{source}: it has {shown(entry)}, which cannot be a path")
    return entry


def is_a_path(entry: str) -> bool:
    """Whether the system would look for it, and not fail."""
    parts = entry.replace("\\", "/").encode(errors="replace").split(b"/")
    is_short = len(entry) < 1000 and max(map(len, parts)) <= _LONGEST_NAME
    return is_short and not re.search("[\0\ud800-\udfff]", entry)


def candidates(entry: str, roots: Any) -> list[Path]:
    """Where a path may be: as written, and then without more and more of its first folders.

    Roboflow's `../train/images` is beside the YAML, so leading `..` are dropped first.
    """
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".")]
    inner = [part for part in parts if part != ".."]
    is_absolute = entry.startswith(("/", "\\"))
    found = [Path("/", *parts)] if is_absolute else []
    found += [root.joinpath(*spelling) for root in roots for spelling in (inner, parts)]
    return found + [
        root.joinpath(*inner[start:]) for start in range(1, len(inner)) for root in roots
    ]
