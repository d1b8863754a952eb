"""What a YOLO dataset's `data.yaml`, `obj.data` or list of names says."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truthset.formats._files import read_string
from truthset.formats._folders import is_clutter, split_of
from truthset_evaluators.class_names import is_number
from truthset_schemas.errors import InputError, listed, shown

YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "labelmap.txt")


@dataclass(frozen=True)
class Description:
    """`splits` has the folders or lists of each split as they were written, relative to `roots`."""

    file: Path | None = None
    names: dict[int, str] | None = None
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    roots: tuple[Path, ...] = ()
    keypoint_shape: tuple[int, int] | None = None
    warnings: tuple[str, ...] = ()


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
        and re.search(r"^\W*(names|nc)\W*:", read_string(one)[0], re.MULTILINE)
    ]
    usual = [one for one in yamls if one.stem in ("data", "dataset")] or yamls
    if len(usual) > 1:
        raise InputError(
            f"{folder}: it has {listed(one.name for one in usual)}: name the one to read"
        )
    for file in [*usual, *(one for one in files if one.suffix == ".data")][:1]:
        return describe(file)
    lists = (one / name for one in (folder, folder / "labels") for name in NAME_FILES)
    named = [*filter(Path.is_file, lists), *(one for one in files if one.suffix == ".names")]
    return Description(named[0], _names_in(named[0])) if named else None


def _names_in(path: Path) -> dict[int, str]:
    lines = read_string(path)[0].rstrip().splitlines()
    return {number: line.strip() or str(number) for number, line in enumerate(lines)}


def _from_yaml(path: Path) -> Description:
    import yaml

    try:
        # Every value stays text, or a class called `no` or `007` would not.
        data = yaml.load(read_string(path)[0].replace("\t", "  "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: it should have the keys names, and train, val or test")
    splits = {}
    for key, value in data.items():
        entries = value if isinstance(value, list) else [value]
        if split_of(key) and all(
            isinstance(one, str) and one not in ("", "null", "None", "~") for one in entries
        ):
            splits[key] = entries
    stated = data.get("path")
    roots = [path.parent / stated.replace("\\", "/")] if isinstance(stated, str) and stated else []
    if roots:  # It is often a path on someone else's computer, of which the end may be here.
        roots.append(path.parent / roots[0].name)
    shape = data.get("kpt_shape")
    if shape is not None and not (
        isinstance(shape, list)
        and len(shape) == 2
        and all(isinstance(one, str) and one.isdigit() for one in shape)
        and shape[1] in ("2", "3")
    ):
        raise InputError(f"{path}: kpt_shape is {shown(shape)}, but should be [points, 2 or 3]")
    keypoints = (int(shape[0]), int(shape[1])) if shape else None
    return Description(path, _names(path, data), splits, (*roots, path.parent), keypoints)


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
    return dict(sorted((int(key), name or str(key)) for key, name in entries.items()))


def _from_darknet(path: Path) -> Description:
    pairs = (line.partition("=") for line in read_string(path)[0].splitlines())
    data = {key.strip(): value.strip() for key, _, value in pairs}
    splits = {key: [value] for key, value in data.items() if value and split_of(key)}
    names = next(
        filter(Path.is_file, candidates(data.get("names", "obj.names"), [path.parent])), None
    )
    return Description(path, _names_in(names) if names else None, splits, (path.parent,))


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
