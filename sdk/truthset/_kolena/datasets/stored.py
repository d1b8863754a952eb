"""Finds a dataset's commits and its uploaded results in the default store."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from truthset._core.store.catalog import Catalog, case_record
from truthset._core.store.claims import claiming
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.folder import STAGING, writing
from truthset._core.store.history import History, Record, histories
from truthset._core.store.locks import try_to_lock
from truthset._core.store.store import Store
from truthset._kolena.datasets.rows import NAMESPACE, to_frame
from truthset_schemas.cases import CaseContent, Stamp, case_from_content, content_of
from truthset_schemas.errors import NotFoundError, TruthsetWarning, listed, require_name, shown

# The member of a version's or an evaluation's manifest that says how to rebuild the frame.
UPLOAD = "upload"


def dataset_names(root: Path) -> list[str]:
    return [
        history.name
        for history in histories(root, "case")
        if history.workflow == NAMESPACE and any(commits_in(history))
    ]


def commits_in(history: History) -> Iterator[Record]:
    """Yield the versions that were uploaded, newest first."""
    return (record for record in history.newest_first() if UPLOAD in record)


def add_version(
    history: History, content: CaseContent, description: str, upload: Mapping[str, Any]
) -> Record:
    """Make these rows the latest version, unless they already are, and return its record."""
    stamp = Stamp(history.workflow, 0)
    case = case_from_content(history.name, content, None, description, stamp)
    record, catalog = {**case_record(case), UPLOAD: upload}, Catalog(history.root)
    with catalog.claiming(case):
        catalog.keep_rows([case])
        return history.update(
            lambda latest: None if latest and record.items() <= latest.items() else record
        )


class Dataset:
    """The name of a dataset in the default store. It need not exist yet."""

    def __init__(self, name: str) -> None:
        self.name, self.store = require_name("dataset", name), Store()
        self.history = History(self.store.path, "case", NAMESPACE, name)

    def __str__(self) -> str:
        return f"the dataset {shown(self.name)}"

    def latest(self) -> Record | None:
        """Return the latest commit, if there is one."""
        record = next(commits_in(self.history), None)
        if record and record["version"] < (newest := self.history.numbers()[-1]):
            message = (
                f"version {newest} of {self} was not made by upload_dataset, so version "
                f"{record['version']} is used"
            )
            warnings.warn(message, TruthsetWarning, stacklevel=4)
        return record

    def commit(self, commit: str | int | None = None) -> Record:
        """Return the latest commit, or the one with this tag or number. Raises `NotFoundError`."""
        if commit is None and (latest := self.latest()):
            return latest
        records = list(commits_in(self.history))
        if not records:
            names = listed(dataset_names(self.store.path)) or "none"
            raise NotFoundError(f"{self} is not in the store {self.store.path}. It has {names}")
        named = {str(record["version"]): record for record in records}
        tagged = {tag: record for record in records[::-1] for tag in record[UPLOAD]["commit_tags"]}
        known = named | tagged if isinstance(commit, str) else named
        if str(commit) not in known:
            raise NotFoundError(
                f"{self} has no commit {shown(commit)}. It has {listed([*tagged, *named], 12)}"
            )
        return known[str(commit)]

    def content(self, commit: Record) -> CaseContent:
        return content_of(Catalog(self.store.path).read_case(commit))

    def frame(self, commit: Record) -> Any:
        """Return a commit's datapoints as a keyed frame."""
        content = self.content(commit)
        forms = commit[UPLOAD]["columns"]
        return to_frame(content.sample_ids, forms, content.samples, content.ground_truths)

    def uploads(self) -> list[StoredRun]:
        """Return the evaluations that hold results on this dataset, oldest first."""
        return [run for run in all_uploads(self.store) if run.info.tests == self.name]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for the dataset's other writers, since an upload builds on what is stored."""
        root = self.store.path
        with claiming(root, [self.history.folder]):
            with writing(root):
                lock = (root / STAGING / f".dataset-{self.history.folder.name}").open("ab")
            with lock:
                while try_to_lock(lock, "staging") is False:
                    time.sleep(0.05)
                yield


def all_uploads(store: Store) -> list[StoredRun]:
    """Return the evaluations that `upload_results` made, oldest first."""
    return [run for run in store._runs() if UPLOAD in run.entry.manifest]


def upload_of(run: StoredRun) -> Any:
    return run.entry.manifest[UPLOAD]


def warn_of_extracted_properties(wanted: bool) -> None:
    if wanted:
        message = "only Kolena's service extracts properties, so there are none to include"
        warnings.warn(message, TruthsetWarning, stacklevel=3)
