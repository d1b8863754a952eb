"""The named versions of test cases and suites, and the rows of test cases.

Each distinct set of rows is stored once, under its hash.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.results.tables import repeated
from truthset._core.store.claims import claiming
from truthset._core.store.entry import Entry
from truthset._core.store.folder import CASES, NewEntry, publish
from truthset._core.store.history import History, Record, histories
from truthset._core.tasks import import_data_classes
from truthset_schemas.case_content import CaseContent, Whole
from truthset_schemas.cases import (
    Stamp,
    TestCase,
    TestSuite,
    case_from_content,
    cases_of,
    content_of,
    stamp_of,
    stamped_suite,
)
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import chain
from truthset_schemas.errors import InputError, NotFoundError, listed, require_name
from truthset_schemas.frozen import FrozenList
from truthset_schemas.identity import canonical, digest
from truthset_schemas.provenance import Provenance, ReaderChoice

# The fields that distinguish two versions. The path of the source file is not among them.
COMPARED_FIELDS = ("id", "description", "labels", "cases", "metadata", "tags")


@dataclass(frozen=True)
class Version:
    """One version of a case or a suite. `size` counts a case's samples or a suite's cases."""

    kind: str
    name: str
    version: int
    description: str
    workflow: str | None
    created_at: datetime
    size: int


def case_record(case: TestCase[Any, Any]) -> Record:
    return describe_case(case) | {"size": len(case)}


def suite_record(description: str, cases: Iterable[Record]) -> Record:
    """Return the record of a version of a suite, given the records of its cases."""
    pins = [{key: case[key] for key in ("workflow", "name", "version")} for case in cases]
    return {"description": description, "cases": pins, "size": len(pins)}


def is_same_version(first: Record | None, second: Record) -> bool:
    """Whether two records describe the same case or suite."""
    return first is not None and all(first.get(key) == second.get(key) for key in COMPARED_FIELDS)


def model_version(record: Record) -> str | None:
    """Return the version of a workflow's model, which is a hash of its metadata."""
    return digest(canonical(record["metadata"])) if record["metadata"] else None


@dataclass(frozen=True)
class Catalog:
    """Finds, reads and adds versions."""

    root: Path

    def search(self, kind: str, name: str, workflow: str | None) -> History:
        """Return the history of a name. If `workflow` is None, search all workflows."""
        require_name("TestCase" if kind == "case" else "TestSuite", name)
        history = History(self.root, kind, workflow, name)
        if workflow is not None or history.numbers():
            return history
        known = histories(self.root, kind)
        matching = [other for other in known if other.name == name]
        if len(matching) > 1:
            raise InputError(
                f"the workflows {listed(other.workflow for other in matching)} each have a "
                f"{history}: name the workflow"
            )
        if not matching:
            names = listed(dict.fromkeys(other.name for other in known)) or "none"
            raise NotFoundError(f"the store {self.root} has no {history}. It has {names}")
        return matching[0]

    def versions(self, name: str | None) -> list[Version]:
        """Return every version, or those of one name."""
        return [
            Version(
                kind,
                history.name,
                record["version"],
                record["description"],
                history.workflow,
                datetime.fromisoformat(record["created_at"]),
                record["size"],
            )
            for kind in ("case", "suite")
            for history in histories(self.root, kind)
            if name in (None, history.name)
            for record in list(history.newest_first())[::-1]
        ]

    def read_case(self, record: Record) -> TestCase[Any, Any]:
        return read_case(rows_entry(self.root, record["id"]), record)

    def pinned(self, suite: Record) -> list[Record]:
        """Return the records of the case versions that a version of a suite pins."""
        return [
            History(self.root, "case", pin["workflow"], pin["name"]).record(pin["version"])
            for pin in suite["cases"]
        ]

    def read_suite(self, record: Record) -> TestSuite:
        return as_suite(record, list(map(self.read_case, self.pinned(record))))

    def claiming(self, tests: TestCase[Any, Any] | TestSuite) -> AbstractContextManager[None]:
        """Keep the tests' rows and versions from `gc`, until something refers to them."""
        cases = cases_of(tests)
        rows = [rows_entry(self.root, content_of(case).hash).folder for case in cases]
        return claiming(
            self.root, [*rows, *(self._history(item).folder for item in (tests, *cases))]
        )

    def keep_rows(self, cases: Sequence[TestCase[Any, Any]]) -> None:
        """Store the rows of cases. Claim them first, and only then add a version of them."""
        if entries := missing_rows(self.root, cases):
            publish(self.root, entries)

    def save(self, tests: Any) -> Any:
        """Make a case or a suite the latest version of its name, and return it as that version."""
        cases = cases_of(tests)
        with self.claiming(tests):
            self.keep_rows(cases)
            if isinstance(tests, TestCase):
                return _as_case(self._save_as_latest(tests, case_record(tests)), tests)
            # A suite that was opened from the store keeps the versions that it pins.
            records = [
                (self._matching_version if stamp_of(case) else self._save_as_latest)(
                    case, case_record(case)
                )
                for case in cases
            ]
            record = self._save_as_latest(tests, suite_record(tests.description, records))
        return as_suite(record, list(map(_as_case, records, cases)))

    def version_used(self, tests: TestCase[Any, Any] | TestSuite) -> Record:
        """Return the tests' version, added if it is new. A suite's holds its cases' records."""
        records = [self._matching_version(case, case_record(case)) for case in cases_of(tests)]
        if isinstance(tests, TestCase):
            return records[0]
        suite = self._matching_version(tests, suite_record(tests.description, records))
        return {**suite, "cases": records}

    def _history(self, tests: TestCase[Any, Any] | TestSuite) -> History:
        stamp = stamp_of(tests)
        kind = "case" if isinstance(tests, TestCase) else "suite"
        return History(self.root, kind, stamp.workflow if stamp else None, tests.name)

    def _save_as_latest(self, tests: TestCase[Any, Any] | TestSuite, record: Record) -> Record:
        history = self._history(tests)
        return history.update(lambda latest: None if is_same_version(latest, record) else record)

    def _matching_version(self, tests: TestCase[Any, Any] | TestSuite, record: Record) -> Record:
        """Return its own version if unchanged, or else the newest equal one, or else a new one."""
        history = self._history(tests)
        if tests.version in history.numbers():
            stamped = history.record(tests.version)
            if is_same_version(stamped, record):
                return stamped
        same = (other for other in history.newest_first() if is_same_version(other, record))
        return next(same, None) or self._save_as_latest(tests, record)


def as_suite(record: Record, cases: Sequence[TestCase[Any, Any]]) -> TestSuite:
    """Return a version of a suite, given its record and its cases."""
    suite = TestSuite(record["name"], cases, description=record["description"])
    return stamped_suite(suite, Stamp(record["workflow"], record["version"]))


def _as_case(record: Record, case: TestCase[Any, Any]) -> TestCase[Any, Any]:
    stamp = Stamp(record["workflow"], record["version"])
    return case_from_content(case.name, content_of(case), case.labels, case.description, stamp)


def rows_entry(root: Path, case_id: str) -> Entry:
    """Return the entry of a case's rows. The id comes from a file, so it is validated first."""
    if not re.fullmatch("[0-9a-f]+", case_id):
        raise ValueError("a test case's id is not a hash")
    return Entry(root / CASES / case_id)


def missing_rows(root: Path, cases: Sequence[TestCase[Any, Any]]) -> list[NewEntry]:
    """Return entries for those of the cases' rows that the store lacks."""
    contents = {content.hash: content for content in map(content_of, cases)}
    return [
        _new_entry(root / CASES / case_id, content)
        for case_id, content in contents.items()
        if not rows_entry(root, case_id).is_intact()
    ]


def _new_entry(folder: Path, content: CaseContent) -> NewEntry:
    if (whole := content.whole) is None:
        return NewEntry(folder, dict, {"samples": _table_of(content)})
    described = {"whole": {"name": whole.name, "id": whole.content.hash}}
    tables = {"samples": _table_of(content), "whole": _table_of(whole.content)}
    return NewEntry(folder, described.copy, tables)


def _table_of(content: CaseContent) -> Column:
    count = len(content.sample_ids)
    fields = {
        "case_id": repeated(content.hash, count),
        "case_row": build.numbers(np.arange(count)),
        "sample_id": build.texts(content.sample_ids),
        "sample": content.samples,
        "ground_truth": content.ground_truths,
    }
    return build.records(fields, count)


def _read_rows(
    entry: Entry,
    table: str,
    case_id: str,
    origin: Provenance,
    whole: Whole | None = None,
    is_lazy: bool = False,
) -> CaseContent:
    import_data_classes(
        record.name for part in entry.file(table).layout.parts for record in part.classes
    )
    fields = entry.file(table).column().fields()
    sample_ids = FrozenList(fields["sample_id"].array.to_pylist())
    truths = chain([fields["ground_truth"]]) if is_lazy else loaded(fields["ground_truth"])
    content = CaseContent(sample_ids, loaded(fields["sample"]), truths, origin, whole)
    vars(content)["hash"] = case_id
    return content


def describe_case(case: TestCase[Any, Any]) -> dict[str, Any]:
    """Return a manifest's description of a case. `id` refers to its rows."""
    content, stamp = content_of(case), stamp_of(case)
    # Readers of predictions tell a case's format by its path, which data in memory lacks.
    choices = () if content.provenance.path else content.provenance.choices
    return {
        **{choice.subject: choice.value for choice in choices if choice.subject == "format"},
        "id": content.hash,
        "name": case.name,
        "workflow": stamp.workflow if stamp else None,
        "description": case.description,
        "labels": None if case.labels is None else list(map(list, case.labels.items())),
        "path": content.provenance.path,
    }


def read_case(
    entry: Entry, described: Mapping[str, Any], *, is_lazy: bool = False
) -> TestCase[Any, Any]:
    """Inverse of `describe_case`, given its rows. It has a version if the description has one.

    If it `is_lazy`, its ground truths are read when they are needed.
    """
    stated = described.get("format")
    choices = (ReaderChoice("format", stated, assumed=False),) if stated else ()
    origin = Provenance(described["path"], choices=choices)
    whole = None
    if cut_from := entry.manifest.get("whole"):
        whole = Whole(cut_from["name"], partial(_read_rows, entry, "whole", cut_from["id"], origin))
    content = _read_rows(entry, "samples", described["id"], origin, whole, is_lazy)
    labels = None if described["labels"] is None else dict(described["labels"])
    stamp = Stamp(described["workflow"], described["version"]) if "version" in described else None
    return case_from_content(described["name"], content, labels, described["description"], stamp)
