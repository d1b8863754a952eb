"""Writes a YOLO dataset as Ultralytics lays it out, and predictions for it."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from truthset._core.results.evaluation import Evaluation
from truthset._io.files import StrPath, atomic_write
from truthset._io.images import SUFFIXES, image_size
from truthset._tasks.detection.image_sets import ImageSizes
from truthset._tasks.detection.writers.coco import json_text
from truthset._tasks.detection.writers.objects import WrittenObject
from truthset._tasks.detection.writers.outlines import outline_of
from truthset._tasks.detection.writers.writing import Writing, destinations, make_parent
from truthset._tasks.detection.yolo.rows import MAX_FRACTION
from truthset_evaluators.class_names import is_number
from truthset_evaluators.detection.poses import OKS_SIGMAS
from truthset_schemas.annotation.rotated import ORIENTED_BOX
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, counted, listed

_TASKS = {"box": "detect", "mask": "segment", "keypoints": "pose"}
_LONGEST_STEM = 200  # In bytes.
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def write_yolo(
    case: TestCase[Any, Any] | Evaluation,
    path: StrPath,
    *,
    failures: bool = False,
    predictions: StrPath | None = None,
    geometry: Literal["box", "mask", "keypoints"] | None = None,
    ground_truth_field: str | None = None,
    image_sizes: ImageSizes | None = None,
    copy_images: bool = True,
) -> None:
    """Write a test case, or the labels of an evaluation or a slice, as a YOLO dataset's `val`.

    A warning names whatever YOLO cannot hold, such as crowds. Raises `TruthsetError` if there is no
    sample to write, an object lacks the geometry, an image's size is unknown, or a folder is not
    empty or cannot be written.

    Parameters
    ----------
    path
        A new or empty folder.
    predictions
        A second such folder, for an evaluation's predictions. Each row ends in its confidence.
    geometry
        What each row holds. By default, what the evaluation scored, or else boxes.
    failures, ground_truth_field, image_sizes
        As for `write_coco`. Every image needs a size.
    copy_images
        Whether to copy the images that are on this machine into the dataset.
    """
    folders = destinations(path, predictions)
    for folder in folders:
        if os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
            raise InputError(f"{folder} exists and is not an empty folder: name a new one")
    writing = Writing(
        "write_yolo",
        case,
        failures=failures,
        predictions=predictions is not None,
        geometry=geometry,
        ground_truth_field=ground_truth_field,
        sizes=image_sizes,
    )
    rows, names = _Rows(writing), _safe_names(writing.file_names)
    stems = [os.path.splitext(name)[0] for name in names]
    entries = zip(writing.image_entries(), names, strict=True)
    images = [_renamed(entry, name) for entry, name in entries]
    labels = {
        "data.yaml": yaml.safe_dump(rows.description(), sort_keys=False).encode(),
        "val.txt": "".join(f"./images/val/{name}\n" for name in names).encode(),
        "images.json": json_text({"images": images}),
        **{f"labels/val/{stem}.txt": rows.truths(sample) for sample, stem in enumerate(stems)},
    }
    found = {f"{stems[at]}.txt": rows.predictions(at) for at in range(len(writing.predictions))}
    files = _image_files(writing, names) if copy_images else {}
    rows.note_losses()
    ids = list(map(str, writing.image_ids))
    writing.note_order(list(map(int, ids)) if all(map(is_number, ids)) else ids, "read_yolo")
    writing.warn()

    with contextlib.ExitStack() as stack:
        make_parent(folders[0])
        dataset = stack.enter_context(atomic_write(folders[0]))
        _write_files(dataset, labels)
        (dataset / "images" / "val").mkdir(parents=True)
        for name, file in files.items():
            shutil.copyfile(file, dataset / "images" / "val" / name)
        for folder in folders[1:]:
            inner = Path(os.path.relpath(folder, folders[0]))
            if inner.parts[0] != os.pardir:
                (dataset / inner).mkdir(parents=True)
                _write_files(dataset / inner, found)
            else:
                make_parent(folder)
                _write_files(stack.enter_context(atomic_write(folder)), found)


def _write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _safe_names(file_names: Sequence[str]) -> list[str]:
    """Plain file names without folders, whose stems differ on any file system."""
    names, taken = [], set()
    for file_name in file_names:
        base = re.split(r"[/\\]", file_name)[-1]
        stem, suffix = os.path.splitext(base)
        if suffix.lower() not in SUFFIXES:
            stem, suffix = base, ".jpg"
        stem = re.sub(r"[^\w .()+,=@-]|^[. ]|[. ]$", "_", stem)
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        if not stem or _WINDOWS_DEVICE.fullmatch(stem) or stem.startswith(("__M", "__p")):
            stem = f"image_{stem}"
        unique, number = stem, 1
        while unique.casefold() in taken:
            number += 1
            unique = f"{stem}-{number}"
        taken.add(unique.casefold())
        names.append(unique + suffix)
    return names


def _renamed(entry: dict[str, Any], name: str) -> dict[str, Any]:
    if entry["file_name"] == name:
        return entry
    return entry | {"file_name": name, "original_file_name": entry["file_name"]}


def _image_files(writing: Writing, names: Sequence[str]) -> dict[str, Path]:
    files, missing, resized = {}, [], []
    for sample, name in enumerate(names):
        if (file := writing.file_of(sample)) is None:
            missing.append(writing.file_names[sample])
            continue
        files[name] = file
        if image_size(file) != writing.size_of(sample):
            resized.append(str(file))
    if missing:
        writing.note(
            f"{counted(len(missing), 'image')} cannot be found to be copied: {listed(missing, 3)}. "
            "To write only labels, pass copy_images=False"
        )
    if resized:
        writing.note(
            f"the labels of {counted(len(resized), 'image')} are for another size or orientation "
            f"than the file has: {listed(resized, 3)}"
        )
    return files


class _Rows:
    """Formats the rows of label files, and reports what they leave out."""

    def __init__(self, writing: Writing) -> None:
        self._writing, self._geometry = writing, writing.geometry or "box"
        self._truths = [one for one in writing.all_truths() if not (one.crowd or one.ignore)]
        self._outside: list[WrittenObject] = []
        labels = writing.labels
        is_numbered = labels.keys() == set(range(len(labels)))
        self._names = [labels[key] for key in (sorted(labels) if is_numbered else labels)]
        self._numbers = {name: number for number, name in reversed(list(enumerate(self._names)))}
        self._poses = [one.pose for one in self._truths if one.pose]

    def description(self) -> dict[str, Any]:
        """The contents of `data.yaml`. Ultralytics needs the key `train`, even if it is empty."""
        data: dict[str, Any] = {"task": _TASKS[self._geometry], "train": None, "val": "val.txt"}
        data["names"] = dict(enumerate(self._names))
        if self._geometry == "keypoints":
            counts = {len(pose.points) for pose in self._poses}
            sigmas = {tuple(pose.extras.get(OKS_SIGMAS, ())) for pose in self._poses}
            if len(counts) != 1 or len(sigmas) != 1:
                raise InputError(
                    "write_yolo: a YOLO dataset of keypoints has one skeleton, but these objects "
                    f"have {max(len(counts), len(sigmas)) or 'none'}"
                )
            data["kpt_shape"] = [counts.pop(), 3]
            if stated := sigmas.pop():
                data["kpt_oks_sigmas"] = list(stated)
        return data

    def truths(self, sample: int) -> bytes:
        objects = (one for one in self._writing.truths[sample] if not (one.crowd or one.ignore))
        size = self._writing.size_of(sample)
        rows = (self._row(one, size, predicted=False) for one in objects)
        return "".join(f"{row}\n" for row in rows).encode()

    def predictions(self, sample: int) -> bytes:
        objects, size = self._writing.predictions[sample], self._writing.size_of(sample)
        rows = (f"{self._row(one, size, predicted=True)} {one.score!r}\n" for one in objects)
        return "".join(rows).encode()

    def _row(self, one: WrittenObject, size: tuple[int, int], *, predicted: bool) -> str:
        x, y, width, height = one.box
        values = np.array([x + width / 2, y + height / 2, width, height]) / (*size, *size)
        points = np.zeros((0, 3))
        if self._geometry == "box" and ORIENTED_BOX in one.extras:
            raise InputError(f"{one.place()} is an oriented box, which a row of a box cannot hold")
        if self._geometry == "mask":
            if one.mask is None:
                raise InputError(f"{one.place()} has no mask: give it one, or write boxes")
            values = outline_of(one.mask).ravel()
        elif self._geometry == "keypoints":
            if predicted and one.pose is None:
                raise InputError(f"{one.place()} has no keypoints: write boxes instead")
            triples = one.triples() or [(0, 0, 0)] * len(self._poses[0].points)
            points = np.array(triples) / (*size, 1)
        if np.abs(values).max(initial=0) > MAX_FRACTION:
            raise InputError(
                f"{one.place()} has the box {one.box}, which lies far outside its image of "
                f"{size[0]}x{size[1]} pixels"
            )
        fractions = np.append(values, points[:, :2])
        if not predicted and ((fractions < -0.01) | (fractions > 1.01)).any():
            self._outside.append(one)
        numbers = (repr(value).removesuffix(".0") for value in np.append(values, points).tolist())
        return " ".join([str(self._numbers[one.label]), *numbers])

    def note_losses(self) -> None:
        """Call this once all the rows have been formatted."""
        writing, truths = self._writing, self._truths
        writing.note_each(
            (one for one in writing.all_truths() if one.crowd or one.ignore),
            "left out {} marked `crowd` or `ignore`, which YOLO cannot hold. Predictions that were "
            "excused by them will be false positives",
        )
        writing.note_each(self._outside, "Ultralytics may refuse the {} outside the image")
        if writing.geometry is None:
            writing.note_each(
                (one for one in truths if one.mask or one.pose),
                "wrote only the box of {} with a mask or keypoints. Choose with geometry",
            )
        found = [one for objects in writing.predictions for one in objects]
        writing.note_each(
            (one for one in (*truths, *found) if self._has_other_area(one)),
            "YOLO cannot hold the stated area of {}, so the small, medium and large metrics, and "
            "those of keypoints, may change",
        )
        keys = {key for one in truths for key in one.extras} - {"id", "num_keypoints", ORIENTED_BOX}
        if keys:
            writing.note(f"left out the objects' {listed(sorted(keys))}, which YOLO cannot hold")

    def _has_other_area(self, one: WrittenObject) -> bool:
        if one.stated_area is None:
            return False
        measured = one.mask.area if one.mask and self._geometry == "mask" else one.box_area
        return not math.isclose(one.stated_area, measured)
