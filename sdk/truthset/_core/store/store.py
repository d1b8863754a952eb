"""`Store`, a folder of evaluations and test cases."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.tracking import NAMES, Tags, as_tags
from truthset._core.store.catalog import Catalog, Version
from truthset._core.store.folder import check_format
from truthset._core.store.lookup import Lookup
from truthset._core.store.tags import update_tags
from truthset._core.store.writing import write_evaluation
from truthset._io.paths import local_path
from truthset_schemas.cases import TestCase, TestSuite
from truthset_schemas.errors import (
    InputError,
    TruthsetWarning,
    UsageError,
    listed,
    shown,
)
from truthset_schemas.lazy import provided

if TYPE_CHECKING:
    import duckdb

    from truthset._core.store.garbage import Unused

Tests = TypeVar("Tests", TestCase[Any, Any], TestSuite)


class Store(Lookup):
    """A folder of evaluations and test cases. Many processes may write to it at once.

    The first write creates the folder. With no path it is `$TRUTHSET_STORE`, or else
    `./truthset-store`. `StoreError` is raised if the path is a file or a store in a newer format,
    and by methods if a file is damaged or cannot be written.

    Examples
    --------
    >>> import tempfile
    >>> import truthset as ts
    >>> case = ts.TestCase("words", [(ts.Text("hi"), ts.GroundTruth())])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     store = ts.Store(folder)
    ...     store.save(case).version, len(store.test_case("words"))
    (1, 1)
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            path = os.environ.get("TRUTHSET_STORE") or "truthset-store"
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Store takes a folder's path, not {shown(path)}")
        super().__init__(Path(os.path.abspath(local_path(path))))
        check_format(self._root)

    @property
    def path(self) -> Path:
        """The folder."""
        return self._root

    def add(self, evaluation: Evaluation) -> None:
        """Store an evaluation durably, unless it is already there. A slice raises `UsageError`.

        One that came from another store keeps its `tests_version`, and its labels become the latest
        here only if they are the newer.
        """
        if not isinstance(evaluation, Evaluation) or run_of(evaluation)[1] is not None:
            raise UsageError(f"Store.add takes a whole Evaluation, not {shown(evaluation)}")
        write_evaluation(self._root, evaluation)
        self._run_cache.pop(evaluation.id, None)  # If it was damaged, its files are now others.
        choices = tuple(evaluation.reader_choices)
        if any(choice.source == "metadata" for choice in choices) and (
            self._run(evaluation.id).info.reader_choices != choices
        ):
            message = (
                f"evaluation {evaluation.id} was already stored, and stays without the fields of "
                "with_metadata: join them when you open it"
            )
            warnings.warn(message, TruthsetWarning, stacklevel=2)

    def save(self, tests: Tests) -> Tests:
        """Store a test case or a suite as the next version of its name, and return that version.

        If it is the same as the latest version, that one is returned.
        """
        if not isinstance(tests, TestCase | TestSuite):
            raise UsageError(f"Store.save takes a TestCase or a TestSuite, not {shown(tests)}")
        saved: Tests = Catalog(self._root).save(tests)
        return saved

    def test_case(
        self, name: str, version: int | None = None, *, workflow: str | None = None
    ) -> TestCase[Any, Any]:
        """Return a version of a test case, by default the latest.

        `workflow` is needed only if several workflows use the name. Raises `NotFoundError` if there
        is no such name or version.
        """
        catalog = Catalog(self._root)
        return catalog.read_case(catalog.search("case", name, workflow).read(version))

    def test_suite(
        self, name: str, version: int | None = None, *, workflow: str | None = None
    ) -> TestSuite:
        """Return a version of a suite, by default the latest, with the case versions that it pins.

        Raises `NotFoundError` if there is no such name or version.
        """
        catalog = Catalog(self._root)
        return catalog.read_suite(catalog.search("suite", name, workflow).read(version))

    def versions(self, name: str | None = None) -> list[Version]:
        """Return every version of every test case and suite, or of those with one name.

        Each has `kind` (`case` or `suite`), `name`, `version`, `description`, `workflow`,
        `created_at` and `size`, which counts a case's samples or a suite's cases.
        """
        return Catalog(self._root).versions(name)

    def evaluations(self) -> list[Evaluation]:
        """Return every evaluation, oldest first. A damaged one is skipped with a warning."""
        return [run.evaluation(None) for run in self._runs()]

    def evaluation(
        self,
        reference: str,
        *,
        evaluator: object = None,
        tests: str | None = None,
        task: str | None = None,
    ) -> Evaluation:
        """Return a stored evaluation, or raise `NotFoundError`. Its columns are read when needed.

        Parameters
        ----------
        reference
            Its id, `model` or `model@version` for that model's latest evaluation, or an unambiguous
            start of its id. Add `/name` for one of a dict of evaluators, or for a workflow's
            configuration.
        evaluator
            The evaluator that scored it. Slices need this only for the metrics of a custom
            `aggregate`, or of a workflow. If it gives other metrics than the stored ones, all are
            recomputed, with a warning.
        tests, task
            Take the latest on the test case or suite of this name, and for this task. If the model
            still has evaluations on other tests or tasks, a warning names them.
        """
        return self._run(self._find(reference, tests, task)).evaluation(evaluator)

    def tag(
        self,
        evaluation: Evaluation | str,
        tags: Tags | None = None,
        *,
        remove: str | Iterable[str] | None = None,
        tests: str | None = None,
        task: str | None = None,
    ) -> Tags:
        """Add, change or remove tags of a stored evaluation, and return all that it then has.

        It is an `Evaluation`, or a reference with `tests` and `task` as in `evaluation`. `remove`
        names the tags to drop, if it has them. An `Evaluation` that is already open keeps the tags
        that it had. Raises `NotFoundError` if it is not in the store.
        """
        changes, removed = as_tags(tags), () if remove is None else NAMES.validate("remove", remove)
        if both := [name for name in removed if name in changes]:
            raise InputError(f"the tag {listed(both)} cannot be both set and removed")
        (evaluation_id,) = self._ids_of([evaluation], tests, task)
        return update_tags(self._root, evaluation_id, changes, removed)

    def delete(
        self, *evaluations: Evaluation | str, tests: str | None = None, task: str | None = None
    ) -> list[str]:
        """Delete evaluations permanently, and return their ids. Their test cases are kept.

        So are those of their inferences that another evaluation uses, or that were saved for reuse.
        Each is an `Evaluation`, or a reference with `tests` and `task` as in `evaluation`, and may
        be damaged. If one is not found, this raises `NotFoundError` and deletes nothing.
        """
        from truthset._core.store.garbage import delete_evaluations

        ids = self._ids_of(evaluations, tests, task)
        delete_evaluations(self._root, ids)
        for evaluation_id in ids:
            self._run_cache.pop(evaluation_id, None)
        return ids

    def copy_to(
        self,
        destination: Store | str | os.PathLike[str],
        *evaluations: Evaluation | str,
        tests: str | None = None,
        task: str | None = None,
    ) -> list[str]:
        """Copy evaluations to another store, and return the ids of those that it lacked.

        Each is an `Evaluation`, or a reference with `tests` and `task` as in `evaluation`. With
        none, all that are on `tests` and for `task` are copied. They keep their ids, steps and
        tags, and bring every version of their test cases and suites.
        """
        from truthset._core.store.copying import copy_evaluations

        if destination == "":  # As an unset variable gives. `Store` would take the current folder.
            raise UsageError("copy_to: the destination cannot be blank")
        target = destination if isinstance(destination, Store) else Store(destination)
        ids = self._ids_of(evaluations, tests, task) if evaluations else None
        return copy_evaluations(self._root, target.path, ids, tests=tests, task=task).copied

    def gc(
        self,
        *,
        remove: bool = False,
        old_versions: bool = False,
        unfinished: bool = False,
        forget: str | Iterable[str] | None = None,
    ) -> list[Unused]:
        """Return the rows and saved inferences that nothing uses. With `remove`, delete them.

        Each has `kind`, `name`, `version`, `bytes` and `path`. Other processes may be writing.

        Parameters
        ----------
        old_versions
            Also unused versions of test cases and suites, except the latest of each name.
        unfinished
            Also the work of interrupted runs, which then cannot resume.
        forget
            Names of test cases or suites whose unused versions all go. The latest stays only while
            some version is in use.
        """
        from truthset._core.store.garbage import collect

        options = {"old_versions": old_versions, "unfinished": unfinished}
        return collect(self._root, remove=remove, forget=forget, **options)

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Query the views, such as `evaluations`, `metrics`, `samples` and `matches`.

        `SHOW TABLES` lists them all, and `metrics_by('groups')` gives exact metrics for any groups
        of samples. `params` fills `?` or `$name` placeholders.

        Returns a DuckDB relation, which has `fetchall`, `df`, `pl` and `arrow`. An invalid query
        raises an `InputError` that is also an instance of DuckDB's own error class.
        """
        from truthset._core.store.querying import query_store

        return query_store(self._runs, query, params, root=self._root)

    def leaderboard(
        self,
        metric: str | None = None,
        *,
        tests: str | None = None,
        where: str | None = None,
        by: str | None = None,
        label: str | None = None,
        task: str | None = None,
        models: str | Iterable[str] | None = None,
        tags: Tags | None = None,
        like: str | None = None,
        pick: Literal["latest", "best", "all"] = "latest",
        trend: bool = False,
        intervals: bool = False,
        lower_is_better: bool | None = None,
        evaluator: object = None,
        group_by: str | None = None,
        draws: int = 1000,
        confidence: float = 0.95,
        seed: int = 0,
        progress: bool = True,
    ) -> duckdb.DuckDBPyRelation:
        """Rank the models by a metric, by default their score, and return a DuckDB relation.

        Evaluations share a `board` only if they have the same ground truth, evaluator, settings,
        definition of the metric and failed samples. Rows come board by board, the latest board
        first, and best first within each. If one test has several boards, a warning and the column
        `differs` say why. Raises `NotFoundError` if no evaluation matches or has the metric.

        The columns are `model`, `model_version`, `step`, `tags`, `evaluation_id`, `tests`,
        `test_case` (NULL for a whole suite), `slice`, `board`, `differs`, `metric`, `rank`,
        `samples`, `low`, `high` and `value`.

        Parameters
        ----------
        tests
            A test case, wherever it was scored, or a suite, which is followed by its cases.
        where, by, label
            Rank on a slice, on each value of a field, or by the metric of one class.
        task, models, tags
            Only evaluations for this task, of these models (`model` or `model@version`), and with
            all these tags.
        like
            Only the boards of this evaluation, which is a reference as in `evaluation`.
        pick
            Which evaluation stands for each version of a model on a board.
        trend
            Give a row for each step, ordered by model and step. Those with no step are left out.
        intervals, group_by, draws, confidence, seed, progress
            Fill `low` and `high` as `analysis.interval` does.
        lower_is_better
            By default, as the evaluator declares.
        evaluator
            As in `evaluation`. It is used for the evaluations that its class or function scored.

        Examples
        --------
        >>> Store().leaderboard("map", tests="val", where="weather = 'fog'").df()  # doctest: +SKIP
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        relation: duckdb.DuckDBPyRelation = provided("leaderboard")(self, **options)
        return relation

    def export(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, live: bool = False
    ) -> None:
        """Write the views and `metrics_by` to a DuckDB file, which needs no truthset to read.

        The file holds a copy of the rows. With `live` it holds views of the store's own files
        instead, and so also shows evaluations that are stored later.

        Raises `InputError` if the file exists, unless `overwrite` is true.
        """
        from truthset._core.store.exporting import export

        export(self._root, self._runs, local_path(path), overwrite=overwrite, live=live)

    def __repr__(self) -> str:
        return f"Store({str(self._root)!r})"
