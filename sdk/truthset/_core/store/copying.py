"""Copies evaluations to another store, file by file, so that none of the user's code is needed."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truthset._core.store.catalog import rows_entry
from truthset._core.store.claims import claiming
from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.folder import (
    EVALUATIONS,
    NewEntry,
    evaluation_ids,
    numbers_in,
    publish,
    publish_if_absent,
    require_store,
)
from truthset._core.store.history import History, Record, histories
from truthset._core.store.merging import (
    Added,
    Incoming,
    Merger,
    intact_versions,
    renumbered,
    tests_of,
    with_cases,
)
from truthset._core.store.parts import parts_in
from truthset._core.store.tags import TAGS
from truthset_schemas.errors import InputError, NotFoundError, StoreError, TruthsetWarning, listed


@dataclass
class Copied:
    """What a copy did. `retagged` are those of `present` whose tags it brought up to date."""

    copied: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    retagged: list[str] = field(default_factory=list)
    versions: list[Added] = field(default_factory=list)


def copy_evaluations(
    source: Path,
    root: Path,
    ids: Sequence[str] | None = None,
    *,
    tests: str | None = None,
    task: str | None = None,
) -> Copied:
    """Copy evaluations, and every version of their tests, from `source` to `root`.

    With no ids, copy all that are on `tests` and for `task`. With none of these, also copy the
    tests that were never scored. If some are damaged, the others are copied before the error.
    """
    require_store(source)
    if source.resolve() == root.resolve():
        raise InputError(f"the store {source} cannot be copied to itself: name another folder")
    report, damaged, runs = Copied(), {}, {}
    is_whole = ids is None and tests is None and task is None
    names = _all_histories(source) if is_whole else []
    for evaluation_id in evaluation_ids(source) if ids is None else ids:
        entry = Entry(source / EVALUATIONS / evaluation_id)
        try:
            with entry.reading(MANIFEST):
                run = entry.manifest["run"]
                if tests not in (None, run["tests"]) or task not in (None, run["task"]):
                    continue
                own = with_cases(source, tests_of(source, entry.manifest))
                runs[evaluation_id] = entry, own, _tag_records(entry.folder)
                if run["workflow"] is not None:
                    names.append(History(source, "model", run["workflow"], run["model"]))
        except StoreError as error:
            if ids is not None or entry.folder.exists():  # Or it was just deleted.
                damaged[evaluation_id] = error
    if not (is_whole or runs or damaged):
        wanted = listed(name for name in (tests, task) if name is not None)
        raise NotFoundError(f"the store {source} has no evaluation for {wanted}")
    used = [version for _, own, _ in runs.values() for version in own]
    versions = [*_whole_histories([*names, *(history for history, _ in used)]), *used]

    rows = {case_id for _, record in versions for case_id in _rows_of(record)}
    folders = {root / history.folder.relative_to(source) for history, _ in versions}
    folders |= {rows_entry(root, case_id).folder for case_id in rows}
    folders |= {part.folder for entry, _, _ in runs.values() for part in parts_in(root, entry)}
    with claiming(root, folders):
        lost = _copy_rows(source, root, sorted(rows))
        merger = Merger(root)
        report.versions = merger.merge(
            version for version in versions if lost.keys().isdisjoint(_rows_of(version[1]))
        )
        for evaluation_id, (entry, own, tags) in runs.items():
            causes = [lost[case_id] for case_id in _rows_of(own[0][1]) if case_id in lost]
            target = Entry(root / EVALUATIONS / evaluation_id)
            is_present = target.is_intact()
            if not is_present and (cause := next(iter(causes), None) or entry.damage()):
                damaged[evaluation_id] = cause
                continue
            if cause := _copy_parts(source, root, target if is_present else entry):
                damaged[evaluation_id] = cause
                continue
            if not is_present:
                numbers = [merger.number_of(*version) for version in own]
                _copy_entry(root, entry, target.folder, renumbered(entry.manifest, numbers))
            (report.present if is_present else report.copied).append(evaluation_id)
            if _copy_tags(root, tags, target.folder) and is_present:
                report.retagged.append(evaluation_id)
    if damaged:
        raise StoreError(
            f"the evaluations {listed(damaged)} were not copied, but all others were. First, "
            f"{next(iter(damaged.values()))}"
        )
    return report


def _all_histories(root: Path) -> list[History]:
    return [history for kind in ("case", "suite", "model") for history in histories(root, kind)]


def _whole_histories(names: Iterable[History]) -> list[Incoming]:
    """Return all versions of some names, and of the cases that any of those versions pins."""
    versions: list[Incoming] = []
    pending, seen = list(names), set()
    for history in pending:
        if history in seen:
            continue
        seen.add(history)
        for record in intact_versions(history, _warn_of):
            versions.append((history, record))
            if history.kind == "suite":
                pending += [case for case, _ in with_cases(history.root, record)]
        if history.kind == "suite":
            pending.append(History(history.root, "tags", history.workflow, history.name))
    return versions


def _warn_of(damage: Exception) -> None:
    warnings.warn(f"a version is not copied, because {damage}", TruthsetWarning, stacklevel=2)


def _rows_of(record: Record) -> list[str]:
    return [case["id"] for case in record.get("cases", [record]) if "id" in case]


def _copy_rows(source: Path, root: Path, case_ids: Iterable[str]) -> dict[str, StoreError]:
    """Copy the rows that the receiver lacks, and return the errors of those that are damaged."""
    lost = {}
    for case_id in case_ids:
        entry, target = rows_entry(source, case_id), rows_entry(root, case_id)
        if target.is_intact():
            continue
        if damage := entry.damage():
            _warn_of(damage)
            lost[case_id] = damage
        else:
            _copy_entry(root, entry, target.folder, entry.manifest)
    return lost


def _copy_parts(source: Path, root: Path, evaluation: Entry) -> StoreError | None:
    """Copy the inferences that the receiver lacks, or return the error of any that is damaged."""
    pairs = zip(parts_in(source, evaluation), parts_in(root, evaluation), strict=True)
    missing = [(part, target) for part, target in pairs if not target.is_intact()]
    if damage := next(filter(None, (part.damage() for part, _ in missing)), None):
        return damage
    for part, target in missing:
        _copy_entry(root, part, target.folder, part.manifest)
    return None


def _copy_entry(root: Path, entry: Entry, folder: Path, manifest: dict[str, Any]) -> None:
    publish(root, [NewEntry(folder, manifest.copy, entry.tables)])


def _copy_tags(root: Path, theirs: Sequence[list[Any]], copy: Path) -> bool:
    """Apply the changes of tags that the copy has not seen. Return whether there were any.

    The record names the one that it came from, so that no change is applied twice, or sent back.
    """
    if len(theirs) == 1:
        return False
    while True:
        ours = _tag_records(copy)
        seen = {json.dumps(state) for record in ours for state in record}
        shared = (state for record in theirs[::-1] for state in record if json.dumps(state) in seen)
        before: Mapping[str, Any] = next((tags for _, tags in shared), {})
        (_, after), (number, current) = theirs[-1][0], ours[-1][0]
        if repr(before) == repr(after):  # To `==`, 1 is True.
            return False
        removed = before.keys() - after.keys()
        tags = {name: value for name, value in current.items() if name not in removed}
        tags |= {name: new for name, new in after.items() if repr(new) != repr(before.get(name))}
        record = {"tags": tags, "copy_of": theirs[-1][0]}
        if publish_if_absent(root, copy / TAGS / str(number + 1), record):
            return True


def _tag_records(evaluation: Path) -> list[list[Any]]:
    """Return each record's number and tags, followed by those of the record that it copies."""
    records = [[[0, Entry(evaluation).manifest["run"].get("tags", {})]]]
    for number in numbers_in(evaluation / TAGS):
        manifest = Entry(evaluation / TAGS / str(number)).manifest
        records.append([[number, manifest["tags"]], *filter(None, [manifest.get("copy_of")])])
    return records
