"""Finds the masks in a folder, and pairs predicted ones with true ones by name."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from truthset._io.folders import files_under
from truthset._io.joining import rows_by_id
from truthset._io.masks import JPEG_SUFFIXES, SUFFIXES
from truthset._io.spelling import match_spellings, to_nfc
from truthset_schemas.errors import InputError, ParameterError, listed, option, shown
from truthset_schemas.provenance import ReaderChoice

_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_CITYSCAPES_KIND = re.compile(r"_gt(?:Fine|Coarse)_[A-Za-z]+$")
_CITYSCAPES_CLASSES = ("labelTrainIds", "labelIds")


class MaskFolder(NamedTuple):
    """Masks by key, which is the path without its extension or a pattern's fixed parts."""

    files: dict[str, Path]
    choices: list[ReaderChoice]


def flag(parameter: str) -> str:
    """The command-line flag of a reader's argument."""
    return f"--{parameter.replace('_', '-')}"


def find_masks(root: Path, parameter: str, pattern: str | None, *, jpeg: bool) -> MaskFolder:
    """Find the masks whose names fit `pattern`. JPEG files count only if there are no others."""
    folder = root.absolute()
    paths = files_under(folder, (*SUFFIXES, *JPEG_SUFFIXES))
    is_declared = pattern is not None
    pattern = pattern if is_declared else _cityscapes_pattern(paths)
    fits = _as_regex(parameter, "*" if pattern is None else pattern)
    stems = {path: match[1] for path in paths if (match := _match(fits, path))}
    if paths and not stems:
        names = listed((path.name for path in paths), 3)
        raise ParameterError(parameter, f"{shown(pattern)} fits no mask in {root}, such as {names}")
    exact = [path for path in stems if path.suffix.lower() not in JPEG_SUFFIXES]
    if not exact and not (jpeg and stems):
        advice = f". JPEG blurs class numbers, and is read only with {option('threshold')}"
        raise InputError(
            f"{root}: it has no masks, which end in {', '.join(SUFFIXES)}{advice * bool(stems)}"
        )
    files: dict[str, Path] = {}
    for path in exact or stems:
        key = to_nfc("/".join([*path.relative_to(folder).parts[:-1], stems[path]]))
        if files.setdefault(key, path) != path:
            raise InputError(
                f"{files[key]} and {path} are both the mask of {key!r}: keep one, or choose by "
                f"their ending with {option(parameter)}"
            )
    chosen = [ReaderChoice("names", shown(pattern), flag(parameter), assumed=not is_declared)]
    return MaskFolder(dict(sorted(files.items())), [] if pattern is None else chosen)


def _as_regex(parameter: str, pattern: object) -> re.Pattern[str]:
    if not isinstance(pattern, str) or pattern.count("*") != 1 or "/" in pattern:
        raise ParameterError(
            parameter,
            f"cannot be {shown(pattern)}: it takes a file's name with one * for the part that the "
            "sides share, as in *_mask",
        )
    return re.compile("(.+)".join(map(re.escape, to_nfc(pattern).split("*"))), re.DOTALL)


def _match(fits: re.Pattern[str], path: Path) -> re.Match[str] | None:
    """A pattern may end with the extension or not."""
    stem = to_nfc(path.stem)
    return fits.fullmatch(stem) or fits.fullmatch(stem + path.suffix)


def _cityscapes_pattern(paths: Sequence[Path]) -> str | None:
    """Choose the masks of classes, where Cityscapes' colours and instances lie beside them."""
    kinds = {match[0] for path in paths if (match := _CITYSCAPES_KIND.search(path.stem))}
    if len(kinds) < 2:
        return None
    wanted = (kind for name in _CITYSCAPES_CLASSES for kind in sorted(kinds) if kind.endswith(name))
    return next((f"*{kind}" for kind in wanted), None)


def pair_masks(
    predicted: MaskFolder, ids: Sequence[str], root: Path, case: str
) -> tuple[list[Path], ReaderChoice]:
    """Return the predicted mask of each id, and how they were paired."""
    keys, paths = list(predicted.files), list(predicted.files.values())
    choice = ReaderChoice("pairing", "by path", "--predicted-pattern", assumed=False)
    shared = len(set(keys) & set(ids)) + len(match_spellings(keys, ids))
    if shared < min(len(keys), len(ids)) and (found := _best_pairing(ids, keys, shared)):
        true, other = found
        by_core = dict(zip(true.cores, ids, strict=True))
        keys = [by_core.get(core, key) for core, key in zip(other.cores, keys, strict=True)]
        text = f"{other.pattern!r} with the true {true.pattern!r}"
        text += ", in any folder" * true.is_flattened
        choice = ReaderChoice("pairing", text, "--predicted-pattern")
    try:
        rows = rows_by_id(keys, ids, str(root), repr(case), "mask")
    except InputError as error:
        error.args = (f"{error}{_advice(ids, keys)}",)
        raise
    return [paths[row] for row in rows.tolist()], choice


class _Trimmed(NamedTuple):
    """Names without a start and an end that all of them have."""

    prefix: str
    suffix: str
    cores: list[str]
    is_flattened: bool

    @property
    def pattern(self) -> str:
        return f"{self.prefix}*{self.suffix}"


def _best_pairing(
    ids: Sequence[str], keys: Sequence[str], shared: int
) -> tuple[_Trimmed, _Trimmed] | None:
    """The shortest fixed parts without which most names of the two sides are the same."""
    # Cityscapes' cities are folders of the truth, but predictions are often saved in one.
    flatten = any("/" in key for key in ids) != any("/" in key for key in keys)
    best, most = None, max(shared, min(len(ids), len(keys)) // 2)
    others = [(other, set(other.cores)) for other in _trimmings(keys, flatten)]
    options = [
        (true, other, cores)
        for true in _trimmings(ids, flatten)
        for other, cores in others
        if _may_pair(true, other)
    ]
    for true, other, cores in sorted(options, key=lambda it: len(it[0].pattern + it[1].pattern)):
        if (count := len(cores.intersection(true.cores))) > most:
            best, most = (true, other), count
        if most == min(len(ids), len(keys)):
            break
    return best


def _trimmings(keys: Sequence[str], flatten: bool) -> Iterator[_Trimmed]:
    parts = [key.rpartition("/") for key in keys]
    tokens = [_TOKEN.findall(name) for _, _, name in parts]
    start = _shared_start(tokens)
    end = _shared_start([name[::-1] for name in tokens])[::-1]
    shortest = min(len(name) for _, _, name in parts)
    for prefix in ("".join(start[:count]) for count in range(len(start) + 1)):
        for suffix in ("".join(end[count:]) for count in range(len(end) + 1)):
            cores = [
                (folder + slash) * (not flatten) + name[len(prefix) : len(name) - len(suffix)]
                for folder, slash, name in parts
            ]
            if len(prefix + suffix) < shortest and len(set(cores)) == len(cores):
                yield _Trimmed(prefix, suffix, cores, flatten)


def _shared_start(names: Sequence[Sequence[str]]) -> list[str]:
    columns = zip(*names, strict=False)
    return [column[0] for column in itertools.takewhile(lambda it: len(set(it)) == 1, columns)]


def _may_pair(true: _Trimmed, other: _Trimmed) -> bool:
    """Whether the fixed parts look like marks of the sides, and not like different images."""
    for one, another in ((true.prefix, other.prefix), (true.suffix, other.suffix)):
        numbers = [re.findall(r"(?<![^\W_])\d+(?![^\W_])", part) for part in (one, another)]
        if all(numbers) and numbers[0] != numbers[1]:
            return False
    if min(len(true.cores), len(other.cores)) > 1:
        return True
    # All of a lone name is fixed, so `img1` and `img2` would pair by their `img`.
    loses_number = all(re.match(r"[\W_]*\d", side.suffix) for side in (true, other))
    has_number = re.search(r"\d", true.cores[0].rpartition("/")[2])
    return not loses_number and bool(has_number or not (true.prefix and other.prefix))


def _advice(ids: Sequence[str], keys: Sequence[str]) -> str:
    for side, names, other in (("true", ids, keys), ("predicted", keys, ids)):
        endings = Counter(match[0] for name in names if (match := re.search(r"[_.-]\D+$", name)))
        kinds = [ending for ending, count in endings.items() if count >= len(other)]
        if kinds and len(names) >= 2 * len(other):
            return (
                f". If the {side} folder has several kinds of file for each image, such as "
                f"{listed(f'*{kind}' for kind in kinds)}, choose one with "
                f"{option(f'{side}_pattern')}"
            )
    if set(ids) & set(keys):
        return ""
    return (
        f". If names differ by a fixed part, give each side's, as in *_mask, with "
        f"{option('true_pattern')} and {option('predicted_pattern')}"
    )
