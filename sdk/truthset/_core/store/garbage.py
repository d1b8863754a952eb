"""Finds and removes what nothing in a store uses. `claims` says why that is safe beside writers."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from truthset._core.store.catalog import model_version, rows_entry
from truthset._core.store.claims import Claims, Remover, claiming
from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.folder import (
    CASES,
    CATALOG,
    EVALUATIONS,
    INFERENCES,
    PARTS,
    RESULTS,
    evaluation_ids,
    names_in,
    numbers_in,
    remove_entry,
    require_store,
    staging_area,
    writing,
)
from truthset._core.store.history import History
from truthset._core.store.merging import tests_of, with_cases
from truthset._core.store.parts import parts_in
from truthset._core.store.saved_index import parts_logged
from truthset_schemas.classes import short_name
from truthset_schemas.errors import (
    NotFoundError,
    StoreError,
    TruthsetWarning,
    listed,
    require_name,
)
from truthset_schemas.settings import FLAG, validate_settings

_HASH = re.compile("[0-9a-f]{32}")  # A folder of any other name is the user's own.
_NAMED = ("suite", "tags", "case")  # Each kind uses only later ones, and is removed before them.


@dataclass(frozen=True)
class Unused:
    """A folder that nothing uses.

    `kind` is `case`, `suite` or `tags` for a version of those, `rows` for a case's samples,
    `inferences` or `results` for those that a run saved, with their parts, or `part` for one that
    nothing refers to. `name` and `version` are None where the store does not say.
    """

    kind: str
    name: str | None
    version: int | str | None
    bytes: int
    path: Path


@dataclass(frozen=True)
class _Item:
    kind: str
    name: str | None
    version: int | str | None
    uses: Collection[Path] = ()
    is_latest: bool = False
    is_unfinished: bool = False


class Survey:
    """What a store holds, and what uses what."""

    def __init__(self, root: Path) -> None:
        self._root = root
        claims = Claims(root)  # First, since a writer that no longer claims has published.
        self._used: set[Path] = set()
        self._makers: set[tuple[str, str | None, str, str | None]] = set()
        self._items: dict[Path, _Item] = {}
        for evaluation_id in evaluation_ids(root):
            with _manifest_of(root / EVALUATIONS / evaluation_id) as entry:
                self._add_evaluation(entry.manifest)
                self._used.update(part.folder for part in parts_in(root, entry))
        for kind in (*_NAMED, "model"):
            for key in names_in(root / CATALOG / kind):
                self._add_history(kind, root / CATALOG / kind / key)
        for case_id in names_in(root / CASES):
            with contextlib.suppress(ValueError):  # Not a name that truthset gives.
                self._items[rows_entry(root, case_id).folder] = _Item("rows", None, None)
        for kind in (INFERENCES, RESULTS):
            for key in filter(_HASH.fullmatch, names_in(root / kind)):
                self._add_saved(kind, root / kind / key)
        for part_id in filter(_HASH.fullmatch, names_in(root / PARTS)):
            self._items[root / PARTS / part_id] = _Item("part", None, None)
        self._used.update(folder for folder in self._items if folder in claims)

    def checked(self, forget: Collection[str], **options: bool) -> list[Unused]:
        """Return `unused`. A name to forget must exist, and one that is in use gets a warning."""
        named = {folder: item.name for folder, item in self._items.items() if item.kind in _NAMED}
        if unknown := [name for name in forget if name not in named.values()]:
            raise NotFoundError(
                f"the store {self._root} has no test case or suite {listed(unknown)}"
            )
        unused = self.unused(forget=forget, **options)
        staying = {named[folder] for folder in named.keys() - {item.path for item in unused}}
        for name in staying.intersection(forget):
            message = f"{name!r} keeps its latest version, and those that evaluations or suites use"
            warnings.warn(message, TruthsetWarning, stacklevel=4)
        return unused

    def idle_names(self) -> list[str]:
        """Return the names of tests that no evaluation uses in any version."""
        latest = {
            folder: str(item.name)
            for folder, item in self._items.items()
            if item.is_latest and item.kind != "tags"
        }
        everything = {item.name for item in self._items.values() if item.name is not None}
        gone = {candidate.path for candidate in self.unused(forget=everything)}
        return sorted({*latest.values()} - {latest[folder] for folder in latest.keys() - gone})

    def unused(
        self, *, old_versions: bool = False, unfinished: bool = False, forget: Collection[str] = ()
    ) -> list[Unused]:
        """Return what may be removed, each before what it uses."""
        kept, unused = set(self._used), dict[Path, Unused]()
        users = {used: folder for folder, item in self._items.items() for used in item.uses}
        for folder, item in self._items.items():
            if item.kind in _NAMED:
                is_old = old_versions and not item.is_latest and item.kind != "tags"
                may_go = is_old or item.name in forget
            else:
                may_go = unfinished or not item.is_unfinished
            user = users.get(folder)
            if not may_go or folder in kept:
                kept.update(item.uses)
            elif item.kind == "part" and user in unused:  # It goes with those saved inferences.
                unused[user] = replace(unused[user], bytes=unused[user].bytes + _size_of(folder))
            else:
                name = item.name or (self._items[user].name if user else None)
                unused[folder] = Unused(item.kind, name, item.version, _size_of(folder), folder)
        return list(unused.values())

    def parts_of(self, unused: Iterable[Unused]) -> set[Path]:
        """Return the parts that some saved inferences or results use."""
        used = (folder for candidate in unused for folder in self._items[candidate.path].uses)
        return {folder for folder in used if folder.parent == self._root / PARTS}

    def remove(self, unused: Iterable[Unused], remover: Remover) -> Iterator[Unused]:
        """Remove and yield each, unless a writer has claimed it or something that uses it."""
        kept: set[Path] = set()
        for candidate in unused:
            if candidate.path not in kept and remover.remove(candidate.path):
                yield candidate
            else:
                kept.update(self._items[candidate.path].uses)

    def _add_evaluation(self, manifest: Mapping[str, Any]) -> None:
        run, root = manifest["run"], self._root
        self._used.update(rows_entry(root, case["id"]).folder for case in manifest["cases"])
        for history, record in with_cases(root, tests_of(root, manifest)):
            self._used.add(history.folder / str(record["version"]))
        self._makers |= {
            (INFERENCES, run["workflow"], run["model"], run["model_version"] or None),
            (RESULTS, None, short_name(run["evaluator"]), run.get("evaluator_version") or None),
        }

    def _add_history(self, kind: str, folder: Path) -> None:
        numbers = numbers_in(folder)
        for number in numbers[-1:] if kind == "model" else numbers:
            with _manifest_of(folder / str(number)) as entry:
                record, root = entry.manifest, self._root
                workflow, name = record["workflow"], record["name"]
                if kind == "model":  # A workflow's model can load its inferences at any time.
                    self._makers.add((INFERENCES, workflow, name, model_version(record)))
                    continue
                # The latest goes last, so that an older version never takes its place.
                uses = [folder / str(numbers[-1])]
                if kind == "case":
                    uses.append(rows_entry(root, record["id"]).folder)
                elif kind == "suite":
                    tags = History(root, "tags", workflow, name)
                    uses += [tags.folder / str(number) for number in tags.numbers()]
                    uses += [
                        History(root, "case", pin["workflow"], pin["name"]).folder
                        / str(pin["version"])
                        for pin in record["cases"]
                    ]
                self._items[entry.folder] = _Item(kind, name, number, uses, number == numbers[-1])

    def _add_saved(self, kind: str, folder: Path) -> None:
        """They go all together or not at all, since later ones may withdraw earlier ones."""
        if not (names := names_in(folder)):
            return
        newest: Mapping[str, Any] = {}
        parts = [part.folder for part in parts_logged(self._root, folder)]
        for name in names:
            with contextlib.suppress(StoreError):  # A log does not say whose it is.
                newest = Entry(folder / name).manifest
                parts += [part.folder for part in parts_in(self._root, Entry(folder / name))]
        name_and_version = newest.get("model"), newest.get("version") or None
        if (kind, newest.get("workflow"), *name_and_version) not in self._makers:
            is_unfinished = names[-1].endswith(".log") or newest.get("interrupted", not newest)
            self._items[folder] = _Item(kind, *name_and_version, parts, is_unfinished=is_unfinished)
        else:
            self._used.update(parts)


def survey(root: Path) -> Survey:
    """Survey a store. Raises `StoreError` if a damaged manifest hides what is in use."""
    require_store(root)  # Or what is here is the user's own.
    with claiming(root, ()):  # Like any write, this clears the claims of writers that have died.
        return Survey(root)


@validate_settings(remove=FLAG, old_versions=FLAG, unfinished=FLAG)
def collect(
    root: Path,
    *,
    remove: bool,
    old_versions: bool = False,
    unfinished: bool = False,
    forget: str | Iterable[str] | None = None,
) -> list[Unused]:
    """Return what nothing uses or, with `remove`, what was removed. See `Survey.unused`."""
    given = forget if isinstance(forget, Iterable) and not isinstance(forget, str) else [forget]
    names = [require_name("gc", name, "forget") for name in given if forget is not None]
    options = {"old_versions": old_versions, "unfinished": unfinished}
    unused = survey(root).checked(names, **options)
    return remove_unused(root, unused, forget=names, **options) if remove else unused


def remove_unused(root: Path, unused: Sequence[Unused], **options: Any) -> list[Unused]:
    """Remove those of a survey's findings that are still unused, and return them."""
    return _remove_among(root, [candidate.path for candidate in unused], **options)


def _remove_among(root: Path, folders: Iterable[Path], **options: Any) -> list[Unused]:
    with writing(root), staging_area(root) as staging:
        remover = Remover(root, staging, folders)
        current = Survey(root)
        removed = list(current.remove(current.unused(**options), remover))
    remove_parts(root, current.parts_of(removed))
    return removed


def delete_evaluations(root: Path, ids: Iterable[str]) -> None:
    """Delete evaluations, and those of their inferences that nothing else uses."""
    parts: set[Path] = set()
    for entry in (Entry(root / EVALUATIONS / evaluation_id) for evaluation_id in ids):
        with contextlib.suppress(StoreError):  # It is damaged, so its parts are left to `gc`.
            parts.update(part.folder for part in parts_in(root, entry))
        remove_entry(root, entry.folder)
    remove_parts(root, parts)


def remove_parts(root: Path, parts: Collection[Path]) -> None:
    """Remove those of some parts that nothing uses."""
    if parts:
        with contextlib.suppress(StoreError):  # If damage hides what is in use, `gc` says so.
            _remove_among(root, parts)


@contextlib.contextmanager
def _manifest_of(folder: Path) -> Iterator[Entry]:
    """Yield an entry to read. If it has just been deleted, the rest of the block is skipped."""
    entry = Entry(folder)
    try:
        with entry.reading(MANIFEST):
            yield entry
    except StoreError as error:
        if folder.exists():
            raise StoreError(
                f"gc cannot tell what is in use, because {error}. Restore it, or delete it first"
            ) from None


def _size_of(folder: Path) -> int:
    size = 0
    with contextlib.suppress(FileNotFoundError):
        for path in folder.rglob("*"):
            size += path.stat().st_size if path.is_file() else 0
    return size
