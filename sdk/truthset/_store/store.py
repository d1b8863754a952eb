"""Where evaluations are kept."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from truthset._results.evaluation import Evaluation, run_of
from truthset._store.folder import EVALUATIONS, check_format, publish
from truthset._store.records import StoredRun, new_entries
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.errors import (
    InputError,
    StoreError,
    TruthsetWarning,
    UsageError,
    listed,
    shown,
)

if TYPE_CHECKING:
    import duckdb


class Store:
    """A folder of evaluations. Many processes may write to it at once.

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
        check_format(self._root)

    @property
    def path(self) -> Path:
        """The folder."""
        return self._root

    def add(self, evaluation: Evaluation) -> None:
        """Keep an evaluation. Once this returns, it survives a crash. A second add does nothing."""
        if not isinstance(evaluation, Evaluation) or run_of(evaluation)[1] is not None:
            raise UsageError(f"Store.add takes a whole Evaluation, not {shown(evaluation)}")
        publish(self._root, new_entries(self._root, evaluation))

    def evaluations(self) -> list[Evaluation]:
        """Every evaluation, oldest first."""
        return [run.evaluation(None) for run in self._runs()]

    def evaluation(self, reference: str, *, evaluator: Evaluator | None = None) -> Evaluation:
        """Open an evaluation by its id, a model's name for its latest, or the start of its id.

        Parameters
        ----------
        evaluator
            The evaluator that scored it. Slices need this only if it has its own `aggregate`.
        """
        return self._find(reference).evaluation(evaluator)

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Query the views `evaluations`, `metrics`, `samples` and `matches`.

        `params` fills `?` or `$name` placeholders. The relation has DuckDB's own `fetchall`,
        `df`, `pl` and `arrow`.
        """
        from truthset._store.querying import query_store

        return query_store(self._runs(), query, params)

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the four views as tables of a file that plain DuckDB opens."""
        from truthset._store.export import export

        export(self._runs(), Path(path), overwrite=overwrite)

    def __repr__(self) -> str:
        return f"Store({str(self._root)!r})"

    def _ids(self) -> list[str]:
        try:
            with os.scandir(self._root / EVALUATIONS) as entries:
                return [entry.name for entry in entries if entry.is_dir() and entry.name.isalnum()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreError(f"the store {self._root} cannot be read: {error.strerror}") from None

    def _run(self, evaluation_id: str) -> StoredRun:
        if evaluation_id not in self._known:  # What is stored never changes.
            run = StoredRun(self._root, evaluation_id)
            for case in run.cases.values():
                case.layout("samples")  # Fails here if the case is damaged.
            self._known[evaluation_id] = run
        return self._known[evaluation_id]

    def _runs(self) -> list[StoredRun]:
        runs = []
        for evaluation_id in self._ids():
            try:
                runs.append(self._run(evaluation_id))
            except StoreError as error:
                message = f"evaluation {evaluation_id} is left out, because {error}"
                warnings.warn(message, TruthsetWarning, stacklevel=3)
        return sorted(runs, key=lambda run: (run.info.created_at, run.info.id))

    def _find(self, reference: str) -> StoredRun:
        if not isinstance(reference, str) or not reference:
            raise InputError(
                f"an evaluation is named by its id or its model, not by {shown(reference)}"
            )
        ids = self._ids()
        if reference in ids:
            return self._run(reference)
        runs = self._runs()
        if of_model := [run for run in runs if run.info.model == reference]:
            return of_model[-1]
        starting = sorted(one for one in ids if one.startswith(reference))
        if len(starting) == 1:
            return self._run(starting[0])
        if starting:
            raise InputError(
                f"{reference!r} starts several ids, {listed(starting)}: give more of it"
            )
        models = dict.fromkeys(run.info.model for run in reversed(runs))
        holds = f"Its models are {listed(models)}" if runs else "It is empty"
        raise InputError(
            f"the store {self._root} has no evaluation or model {reference!r}. {holds}"
        )
