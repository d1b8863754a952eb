"""Reads MOTChallenge's ground truth."""

from __future__ import annotations

import configparser
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from truthset._io.files import StrPath, as_path, read_string, stem_of
from truthset._io.folders import folders_in, is_clutter
from truthset._io.joining import require_distinct
from truthset._io.numbers import as_number
from truthset._io.spelling import to_nfc
from truthset._tasks.tracking.benchmarks import (
    CLASSES,
    PEDESTRIAN,
    as_benchmark,
    benchmark_fields,
    choose_benchmark,
)
from truthset._tasks.tracking.rows import objects_column, read_rows
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, ParameterError, listed, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.tracking import TrackingGroundTruth, TrackingVideo

_INFO, _TRUTH = "seqinfo.ini", Path("gt", "gt.txt")
_INFO_NUMBERS = {
    "frame_count": "seqLength",
    "frame_rate": "frameRate",
    "width": "imWidth",
    "height": "imHeight",
}


class _Sequence(NamedTuple):
    name: str
    file: Path
    folder: Path  # It may have the frames and `seqinfo.ini`.


def read_mot(
    path: StrPath, *, benchmark: str | None = None, sequences: Sequence[str] | None = None
) -> TestCase[TrackingVideo, TrackingGroundTruth]:
    """Return MOTChallenge's ground truth as a test case, with a sample for each sequence.

    Parameters
    ----------
    path
        A folder of sequences that each have `gt/gt.txt`, one such sequence or its file, or a folder
        of files that are named after their sequences.
    benchmark
        `MOT15`, `MOT16`, `MOT17` or `MOT20`, whose rules set each box's `ignore` and `excluded`. By
        default it follows from the sequences' names and columns, with a warning if that is a guess
        that can change a number.
    sequences
        The names of the sequences to read. By default, all of them.

    Raises
    ------
    TruthsetError
        If there is no sequence, or a row is malformed, repeats an id within its frame, or lies past
        its sequence's end.
    """
    root, benchmark = as_path(path), as_benchmark(benchmark)
    found = _find_sequences(root)
    if sequences is not None:
        wanted = [sequences] if isinstance(sequences, str) else list(sequences)
        names = [sequence.name for sequence in found]
        if not wanted or not all(name in names for name in wanted):
            problem = f"cannot be {shown(sequences)}: {root} has {listed(names)}"
            raise ParameterError("sequences", problem)
        found = [sequence for sequence in found if sequence.name in wanted]
    ids = FrozenList(sequence.name for sequence in found)
    require_distinct(ids, str(root))

    videos = list(map(_read_info, found))
    files = [
        read_rows(sequence.file, video["frame_count"], untracked=False)
        for sequence, video in zip(found, videos, strict=True)
    ]
    choice, warnings = choose_benchmark(benchmark, ids, files)
    truths = objects_column(TrackingGroundTruth, files, benchmark_fields(choice.value, files))
    choices = [choice]
    if unbounded := [video["id"] for video in videos if video["frame_count"] is None]:
        value = f"not checked for {listed(unbounded)}, with no seqLength in a {_INFO}"
        choices.append(ReaderChoice("last frame", value))
    warnings += (warning for rows in files for warning in rows.warnings)
    origin = Provenance(os.path.abspath(root), tuple(warnings), choices=tuple(choices))
    fields = {name: Column.of([video[name] for video in videos]) for name in videos[0]}
    content = CaseContent(ids, build.objects(TrackingVideo, fields), truths, origin)
    name = found[0].name if root.is_file() else folder_name(root)
    labels = None if choice.value == "MOT15" else {PEDESTRIAN: CLASSES[PEDESTRIAN]}
    return case_from_content(name, content, labels)


def text_files(folder: Path) -> dict[str, Path]:
    """The files directly in a folder that may hold a sequence's rows, by its name."""
    try:
        paths = sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    paths = [
        path for path in paths if path.name.lower().removesuffix(".gz").endswith((".txt", ".csv"))
    ]
    names = [to_nfc(stem_of(path)) for path in paths]
    require_distinct(names, str(folder))
    return dict(zip(names, paths, strict=True))


def folder_name(folder: Path) -> str:
    """A folder's own name, even if it was given as `.`."""
    return to_nfc(Path(os.path.abspath(folder)).name).encode(errors="replace").decode() or "unnamed"


def _find_sequences(root: Path) -> list[_Sequence]:
    if not root.is_dir():
        if folder_name(root.parent) != _TRUTH.parent.name or not stem_of(root).startswith("gt"):
            return [_Sequence(to_nfc(stem_of(root)), root, root.with_suffix(""))]
        folder = Path(os.path.abspath(root)).parent.parent
        return [_Sequence(folder_name(folder), root, folder)]
    if folder_name(root) == _TRUTH.parent.name and (root / _TRUTH.name).exists():
        return _find_sequences(root / _TRUTH.name)
    for folders in ([root], folders_in(root)):
        # One that has lost its ground truth is kept, so that reading it fails.
        folders = [path for path in folders if (path / _TRUTH).exists() or (path / _INFO).exists()]
        if folders:
            return [_Sequence(folder_name(path), path / _TRUTH, path) for path in folders]
    if splits := [path for path in folders_in(root) if any(path.glob(f"*/{_TRUTH.as_posix()}"))]:
        raise InputError(
            f"{root}: its sequences are in another folder: name one, as in {splits[0]}"
        )
    if files := text_files(root):
        return [_Sequence(name, file, root / name) for name, file in files.items()]
    raise InputError(f"{root}: it has no sequence, which is a folder with {_TRUTH.as_posix()}")


def _read_info(sequence: _Sequence) -> dict[str, Any]:
    """The fields of a sequence's sample."""
    path, parser = (
        sequence.folder / _INFO,
        configparser.ConfigParser(interpolation=None, strict=False),
    )
    try:
        parser.read_string(read_string(path)[0] if path.exists() else "", str(path))
    except configparser.Error as error:
        raise InputError(f"{path}: it is not an INI file: {' '.join(str(error).split())}") from None
    info = {key: value for section in parser.values() for key, value in section.items()}
    fields: dict[str, Any] = {
        "locator": os.path.abspath(sequence.folder / info.get("imdir", "img1")),
        "id": sequence.name,
    }
    for name, key in _INFO_NUMBERS.items():
        text = info.get(key.lower())
        number, is_rate = as_number(text or ""), name == "frame_rate"
        if text and not (0 <= number < 2**53 and (is_rate or number.is_integer())):
            wanted = "a number" if is_rate else "a whole number"
            raise InputError(f"{path}: its {key} is {shown(text)}, but it takes {wanted}")
        fields[name] = (number if is_rate else int(number)) if text else None
    return fields
