"""Where evaluations are kept."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.store.cases import rows_entry
from truthset._core.store.catalog import Catalog, Version
from truthset._core.store.entry import Entry
from truthset._core.store.evaluations import StoredRun, write_evaluation
from truthset._core.store.folder import EVALUATIONS, check_format, names_in, withdraw
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.errors import (
    InputError,
    NotFoundError,
    StoreError,
    TruthsetWarning,
    UsageError,
    listed,
    shown,
)

if TYPE_CHECKING:
    import duckdb

Tests = TypeVar("Tests", TestCase[Any, Any], TestSuite)


class Store:
    """A folder of evaluations and test cases. Many processes may write to it at once.

    The folder is made by the first write. With no path it is `$TRUTHSET_STORE`, or else
    `./truthset-store`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            path = os.environ.get("TRUTHSET_STORE") or "truthset-store"
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Store takes a folder's path, not {shown(path)}")
        self._root = Path(os.path.abspath(os.path.expanduser(path)))
        self._known: dict[str, StoredRun] = {}
        self._known_rows: dict[str, Entry] = {}
        check_format(self._root)

    @property
    def path(self) -> Path:
        """The folder."""
        return self._root

    def add(self, evaluation: Evaluation) -> None:
        """Keep an evaluation. Once this returns, it survives a crash. A second add does nothing."""
        if not isinstance(evaluation, Evaluation) or run_of(evaluation)[1] is not None:
            raise UsageError(f"Store.add takes a whole Evaluation, not {shown(evaluation)}")
        write_evaluation(self._root, evaluation)

    def save(self, tests: Tests) -> Tests:
        """Keep a test case or a suite as the next version of its name, and return that version.

        If it is the same as the latest version, that one is returned.
        """
        if not isinstance(tests, TestCase | TestSuite):
            raise UsageError(f"Store.save takes a TestCase or a TestSuite, not {shown(tests)}")
        saved: Tests = Catalog(self._root).save(tests)
        return saved

    def test_case(
        self, name: str, version: int | None = None, *, workflow: str | None = None
    ) -> TestCase[Any, Any]:
        """Open a version of a test case, by default the latest.

        `workflow` is needed only if several workflows use the name.
        """
        catalog = Catalog(self._root)
        return catalog.read_case(catalog.search("case", name, workflow).read(version))

    def test_suite(
        self, name: str, version: int | None = None, *, workflow: str | None = None
    ) -> TestSuite:
        """Open a version of a suite, by default the latest, with the case versions that it pins."""
        catalog = Catalog(self._root)
        return catalog.read_suite(catalog.search("suite", name, workflow).read(version))

    def versions(self, name: str | None = None) -> list[Version]:
        """Every version of every test case and suite, or of those with one name.

        Each has `kind` (`case` or `suite`), `name`, `version`, `description`, `workflow`,
        `created_at` and `size`, which counts a case's samples or a suite's cases.
        """
        return Catalog(self._root).versions(name)

    def evaluations(self) -> list[Evaluation]:
        """Every evaluation, oldest first."""
        return [run.evaluation(None) for run in self._runs()]

    def evaluation(self, reference: str, *, evaluator: object = None) -> Evaluation:
        """Open an evaluation by its id, a model's name for its latest, or the start of its id.

        For one of a dict of evaluators, the reference can also be `model/name`.

        Parameters
        ----------
        evaluator
            The evaluator that scored it. Slices need this only for the metrics of its own
            `aggregate`, or of a workflow. If it now gives other numbers than the stored ones, all
            are recomputed, with a warning.
        """
        return self._run(self._find(reference)).evaluation(evaluator)

    def delete(self, *evaluations: Evaluation | str) -> list[str]:
        """Remove evaluations for good, and return their ids. Their test cases stay.

        Each is named as in `evaluation`, and may be damaged. If one is not found, none is removed.
        """
        if any(isinstance(one, Evaluation) and run_of(one)[1] is not None for one in evaluations):
            raise UsageError("Store.delete takes whole evaluations, not slices")
        ids = list(
            dict.fromkeys(
                self._find(one.id if isinstance(one, Evaluation) else one) for one in evaluations
            )
        )
        for evaluation_id in ids:
            withdraw(self._root, self._root / EVALUATIONS / evaluation_id)
            self._known.pop(evaluation_id, None)
        return ids

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Query the views `evaluations`, `metrics`, `samples`, `matches`, `plots` and `failures`.

        `errors`, `error_gains`, `confusion`, `calibration` and `label_errors` are worked out when a
        query names them.

        `params` fills `?` or `$name` placeholders. The relation has DuckDB's own `fetchall`,
        `df`, `pl` and `arrow`.
        """
        from truthset._core.store.querying import query_store

        return query_store(self._runs, query, params)

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the views as tables of a file that plain DuckDB opens."""
        from truthset._core.store.export import export

        export(self._runs(), Path(path), overwrite=overwrite)

    def __repr__(self) -> str:
        return f"Store({str(self._root)!r})"

    def _ids(self) -> list[str]:
        return [name for name in names_in(self._root / EVALUATIONS) if name.isalnum()]

    def _run(self, evaluation_id: str) -> StoredRun:
        if evaluation_id not in self._known:  # What is stored never changes.
            self._known[evaluation_id] = StoredRun(self._root, evaluation_id, self._rows)
        return self._known[evaluation_id]

    def _rows(self, case_id: str) -> Entry:
        if case_id not in self._known_rows:
            entry = rows_entry(self._root, case_id)
            entry.layout("samples")  # Fails here if the case is damaged.
            self._known_rows[case_id] = entry
        return self._known_rows[case_id]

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

    def _find(self, reference: str) -> str:
        if not isinstance(reference, str) or not reference:
            raise InputError(
                f"an evaluation is named by its id or its model, not by {shown(reference)}"
            )
        ids = self._ids()
        if reference in ids:
            return reference
        runs = self._runs()
        if of_model := [run for run in runs if run.info.model == reference]:
            latest = of_model[-1].info
            names = dict.fromkeys(run.info.name for run in of_model if run.info.name)
            if latest.name is not None and len(names) > 1:
                warnings.warn(
                    f"{reference!r} was scored by the evaluators {listed(names)}, and this is the "
                    f"latest, {reference}/{latest.name}: name one in that way",
                    TruthsetWarning,
                    stacklevel=3,
                )
            return latest.id
        if named := [
            run
            for run in runs
            if run.info.name and f"{run.info.model}/{run.info.name}" == reference
        ]:
            return named[-1].info.id
        starting = sorted(one for one in ids if one.startswith(reference))
        if len(starting) == 1:
            return starting[0]
        if starting:
            raise InputError(
                f"{reference!r} starts several ids, {listed(starting)}: give more of it"
            )
        models = dict.fromkeys(run.info.model for run in reversed(runs))
        holds = f"Its models are {listed(models)}" if runs else "It is empty"
        raise NotFoundError(
            f"the store {self._root} has no evaluation or model {reference!r}. {holds}"
        )
