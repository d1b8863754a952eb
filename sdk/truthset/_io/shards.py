"""Finds the files of predictions that were saved in shards, from a folder or a glob."""

from __future__ import annotations

import codecs
import filecmp
import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truthset._io.files import open_stream, stem_of
from truthset._io.folders import files_under, folders_in, is_clutter
from truthset._io.spelling import to_nfc
from truthset._io.table_paths import parse_table_path
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.provenance import ReaderChoice

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet")
_WILDCARD = re.compile(r"[*?]|\[.+?\]")
_DIGITS = re.compile(r"([0-9]+)")
_STATED_COUNT = re.compile(r"[0-9][-_]of[-_]([0-9]+)")  # As in part-00002-of-00008.
_NAMELESS = ("", "part", "shard", "rank", "chunk", "data")
_SHARD_NUMBER = re.compile(
    r"(?i)^[0-9]{1,6}$|(?<![a-z])(part|shard|rank|chunk|data|worker|gpu)[-_.]?[0-9]+"
)
# Ranks and Spark's parts count from 0, so these are second.
_SECOND = re.compile(r"(?i)(?<![a-z])(rank[-_.]?0*|part-0000)1(?![0-9]|[-_]of)")


@dataclass(frozen=True)
class Shards:
    """The files of a folder or a glob, in the order in which their rows are taken."""

    path: Path
    files: list[Path]
    warnings: list[str]

    @property
    def choice(self) -> ReaderChoice:
        """The record of which files were read."""
        ends = dict.fromkeys(map(self.title, (self.files[0], self.files[-1])))
        files = f"{counted(len(self.files), 'file')}, {' to '.join(map(repr, ends))}"
        return ReaderChoice("shards", files)

    @property
    def may_be_unrelated(self) -> bool:
        """Whether these are a folder's files, whose names differ in more than a shard's number.

        `part-5` and `part-8` do not, but `yolov5` and `yolov8` do.
        """
        names = {_SHARD_NUMBER.sub("0", _without_ending(file.name)) for file in self.files}
        return self.path.is_dir() and len(names) > 1

    def title(self, file: Path) -> str:
        """A shard's short name, for messages."""
        return file.relative_to(_root(self.path)).as_posix()

    def refuse_copies(self, filled: Iterable[Path]) -> None:
        """Raise `InputError` if two of the shards that have rows have the same bytes."""
        alike: dict[tuple[int, int], list[Path]] = defaultdict(list)
        for file in filled:
            with file.open("rb") as opened:
                earlier = alike[file.stat().st_size, hash(opened.read(2**16))]
            for other in earlier:
                if filecmp.cmp(other, file, shallow=False):
                    raise InputError(
                        f"{self.path}: {self.title(other)!r} and {self.title(file)!r} are the "
                        "same, so their rows would count twice: remove one, or give a glob that "
                        "leaves it out"
                    )
            earlier.append(file)


def is_shard(file: Path) -> bool:
    """Whether a name is a shard's. As in Spark and Arrow, one that begins with `_` is not."""
    name = file.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) and not (name.startswith("_") or is_clutter(name))


def shards_under(folder: Path) -> Iterator[Path]:
    """The files at any depth that are named like shards."""
    return filter(is_shard, files_under(folder, (*_SUFFIXES, ".gz")))


def is_sharded(path: Path) -> bool:
    """Whether a path is a folder or a glob."""
    return path.is_dir() or is_glob(path)


def is_glob(path: Path) -> bool:
    """Whether a path has wildcards, and is not itself the name of a file."""
    return bool(_WILDCARD.search(str(path))) and not os.path.exists(parse_table_path(path).file)


def name_of(path: Path) -> str:
    """The default name of the model whose predictions are in a file, a folder or a glob."""
    if not is_glob(path):
        return stem_of(Path(os.path.abspath(path)))
    start = _WILDCARD.split(path.name)[0] if _WILDCARD.search(path.name) else ""
    start = re.sub(r"[-_.][-_.0-9]*$", "", start)
    return stem_of(Path(os.path.abspath(_root(path)))) if start.lower() in _NAMELESS else start


def find_shards(path: Path, truth: str | None = None) -> Shards | None:
    """List a folder or a glob, without the file `truth`. Return None for any other path."""
    if path.is_dir():
        found = _files_in(path)
    elif is_glob(path):
        pattern = os.path.join(glob.escape(str(_root(path))), path.relative_to(_root(path)))
        found = list(map(Path, set(glob.glob(pattern, recursive=True))))
        if not (found := [file for file in found if not file.is_dir()]):
            raise InputError(f"{path}: there is no such file, and none matches it as a glob")
    else:
        return None
    shards = Shards(path, [], [])
    found.sort(key=lambda file: _order(shards.title(file)))
    left_out: dict[str, list[str]] = defaultdict(list)
    for file in found:
        if is_clutter(file.name) or (file.name.startswith("_") and not file.suffix):
            continue
        if reason := _reason_to_skip(file, shards.title(file), truth):
            left_out[reason].append(shards.title(file))
        else:
            shards.files.append(file)
    notes = [f"left out {listed(names)}: {reason}" for reason, names in left_out.items()]
    if not shards.files:
        problem = "it has no JSON, JSON Lines or Parquet file of predictions"
        raise InputError(f"{path}: " + "; ".join([problem, *notes]))
    stems = Counter(_without_ending(shards.title(file)) for file in shards.files)
    if twice := [stem for stem, count in stems.items() if count > 1]:
        notes.append(f"it has {listed(twice)} in more than one format, and each was read")
    if missing := _missing([shards.title(file) for file in found]):
        notes.append(f"a shard may be missing: {missing}")
    shards.warnings.extend(f"{path}: {note}" for note in notes)
    return shards


def _root(path: Path) -> Path:
    """The folder itself, or the deepest one that a glob names in full."""
    return next((folder for folder in (path, *path.parents) if folder.is_dir()), path.parent)


def _files_in(folder: Path) -> list[Path]:
    """A folder's own files. Those below it may be other runs, or a job's failed attempts."""
    for below in folders_in(folder):
        if inner := next(shards_under(below), None):
            ending = "".join(inner.suffixes[-2 if inner.suffix == ".gz" else -1 :])
            raise InputError(
                f"{folder}: its folder {below.name!r} has {inner.name!r}, which may be a shard "
                f"or not: give a glob, such as '{folder / '*'}{ending}', or "
                f"'{folder / '**' / '*'}{ending}' for every folder"
            )
    return [file for file in folder.iterdir() if not file.is_dir()]


def _reason_to_skip(file: Path, title: str, truth: str | None) -> str | None:
    if truth and os.path.realpath(file) == os.path.realpath(truth):
        return "it is the ground truth"
    if any(part.startswith("_") for part in title.split("/")):
        return "names that begin with _ are not shards"
    if not is_shard(file):
        return f"a shard's name ends in {', '.join(_SUFFIXES)}, with or without .gz"
    return "an empty file has no rows" if file.is_file() and _is_blank(file) else None


def _is_blank(file: Path) -> bool:
    """For no rows, pandas writes a line end, and Spark a gzip file of nothing."""
    head = np.empty(16, np.uint8)
    with open_stream(file) as read_into:
        count = read_into(head)
    return count < len(head) and not head[:count].tobytes().removeprefix(codecs.BOM_UTF8).strip()


def _order(title: str) -> tuple[list[str | int], str]:
    """Numbers compare by their value, so that `part-2` comes before `part-10`."""
    pieces = _DIGITS.split(to_nfc(title))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], title


def _template(title: str) -> str:
    """A name without its ending, and with each number as 0."""
    return _DIGITS.sub("0", _without_ending(title))


def _without_ending(title: str) -> str:
    return title.removesuffix(".gz").rpartition(".")[0]


def _missing(titles: Sequence[str]) -> str | None:
    """Describe a gap in the names that differ in just one number, if they count from 0 or 1."""
    families: dict[str, list[str]] = defaultdict(list)
    for title in filter(lambda title: is_shard(Path(title)), titles):
        families[_template(title)].append(title)
    for names in families.values():
        stated = {int(count) for name in names for count in _STATED_COUNT.findall(name)}
        if len(stated) == 1 and len(names) < min(stated):
            return f"their names count {min(stated):,}, but there are {len(names):,}"
        columns = zip(*(map(int, _DIGITS.findall(name)) for name in names), strict=True)
        varying = [column for column in columns if len(set(column)) > 1]
        # Numbers that are mostly absent are offsets or ids, and not a count.
        if len(varying) == 1 and (last := varying[0][-1]) <= 2 * len(names):
            first = 0 if _SECOND.search(names[0]) else 1
            absent = sorted(set(range(first, last)) - set(varying[0]))
            if absent:
                return f"{names[-1]!r} is there, but none is numbered {listed(absent)}"
    return None
