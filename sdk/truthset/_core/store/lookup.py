"""Finds and opens the evaluations of a store. `Store` is this, with its public methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run_data import RunInfo
from truthset._core.store.catalog import rows_entry
from truthset._core.store.entry import Entry
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.folder import EVALUATIONS, evaluation_ids
from truthset._core.store.references import Found, find
from truthset._core.store.tags import later_tags
from truthset_schemas.errors import StoreError, TruthsetWarning, UsageError


class Lookup:
    """Keeps each manifest that it has read."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._run_cache: dict[str, StoredRun] = {}
        self._case_cache: dict[str, Entry] = {}

    def _ids(self) -> list[str]:
        return evaluation_ids(self._root)

    def _run(self, evaluation_id: str) -> StoredRun:
        if evaluation_id not in self._run_cache:  # Only its tags ever change.
            self._run_cache[evaluation_id] = StoredRun(self._root, evaluation_id, self._case_entry)
        run = self._run_cache[evaluation_id]
        if (tags := later_tags(run.entry.folder)) is not None:
            run.info = replace(run.info, tags=tags)
        return run

    def _case_entry(self, case_id: str) -> Entry:
        if case_id not in self._case_cache:
            entry = rows_entry(self._root, case_id)
            entry.file("samples")  # Fails here if the case is damaged.
            self._case_cache[case_id] = entry
        return self._case_cache[case_id]

    def _runs(self, wanted: Callable[[str], bool] | None = None) -> list[StoredRun]:
        runs = []
        for evaluation_id in filter(wanted, self._ids()):
            try:
                runs.append(self._run(evaluation_id))
            except StoreError as error:
                if (self._root / EVALUATIONS / evaluation_id).exists():  # Or it was just deleted.
                    message = f"evaluation {evaluation_id} is left out, because {error}"
                    warnings.warn(message, TruthsetWarning, stacklevel=3)
        return sorted(runs, key=lambda run: (run.info.created_at, run.info.id))

    def _look_up(self, reference: str, tests: str | None = None, task: str | None = None) -> Found:
        return find(self._root, self._ids(), self._infos, reference, tests, task)

    def _infos(self) -> list[RunInfo]:
        return [run.info for run in self._runs()]

    def _find(
        self, reference: str, tests: str | None = None, task: str | None = None, level: int = 3
    ) -> str:
        found = self._look_up(reference, tests, task)
        for message in found.warnings:
            warnings.warn(message, TruthsetWarning, stacklevel=level)
        return found.id

    def _ids_of(
        self, evaluations: Sequence[Evaluation | str], tests: str | None, task: str | None
    ) -> list[str]:
        ids: dict[str, None] = {}
        for item in evaluations:
            if isinstance(item, Evaluation) and run_of(item)[1] is not None:
                raise UsageError(f"a store takes whole evaluations, not slices such as {item!r}")
            reference = item.id if isinstance(item, Evaluation) else item
            ids[self._find(reference, tests, task, level=4)] = None
        return list(ids)
