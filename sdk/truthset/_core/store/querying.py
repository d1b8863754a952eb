"""SQL over all the evaluations in a store. A query opens only the files that it may need."""

from __future__ import annotations

import glob
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import duckdb

from truthset._core.results.tables import evaluation_table
from truthset._core.sql import views
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.projection import SqlType
from truthset._core.sql.quoting import quote_text
from truthset._core.sql.scope import FACTS, Scope
from truthset._core.sql.views import DERIVED, VIEWS
from truthset._core.store.evaluations import StoredRun
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import StoreError, TruthsetWarning, listed
from truthset_schemas.lazy import provided

Types = Mapping[str, dict[str, SqlType]]
Picked = Mapping[str, Sequence[StoredRun]]
# Opens the runs whose ids pass a test, or else all.
Opener = Callable[[Callable[[str], bool] | None], Sequence[StoredRun]]
_TYPED = [view for view, columns in VIEWS.items() if None in columns.values()]


class Reading:
    """The rows that a scope needs. A run with a damaged file among them is named, and left out."""

    def __init__(self, runs: Sequence[StoredRun], scope: Scope, *, quiet: bool = False) -> None:
        self._runs, self._scope = runs, scope
        self._held: dict[str, list[StoredRun]] = {view: [] for view in scope.limits}
        self._derived: Mapping[str, list[Column]] = {}
        derived = None
        if DERIVED & scope.limits.keys():
            derived = provided("derived_views")()
            self._derived = derived.tables
        for run in runs:
            info = run.info
            facts = dict(zip(FACTS, (info.id, info.model, info.tests, info.task), strict=True))
            needed = [view for view, limit in scope.limits.items() if limit(facts)]
            try:
                for view in needed:
                    _paths(run, view)
                if derived and (wanted := [view for view in needed if view in DERIVED]):
                    derived.add(run.evaluation(None), wanted)
            except StoreError as error:
                if run.entry.folder.exists():  # Or it was just deleted.
                    message = f"evaluation {info.id} is left out, because {error}"
                    warnings.warn(message, TruthsetWarning, stacklevel=4)
                continue
            for view in needed:
                self._held[view].append(run)
        if derived and not quiet:
            derived.warn_if_empty()

    @property
    def picked(self) -> Picked:
        """The runs in each view that has users' fields."""
        return {view: self._held[view] for view in _TYPED if view in self._held}

    def open(self, types: Types | None = None) -> duckdb.DuckDBPyConnection:
        """A database with the views. By default, fields have the types of the runs in them."""
        connection = connect()
        for view, runs in self._held.items():
            if view in DERIVED:
                tables = self._derived[view]
                sources = [views.registered(connection, view, *tables)] if tables else []
            elif view == "evaluations":
                rows = [(run.info, run.score, run.info.sample_count) for run in runs]
                sources = [views.registered(connection, view, evaluation_table(rows))]
            else:
                sources = _sample_sources(runs) if view == "samples" else _sources(runs, view)
            views.create(connection, view, sources, (types or {}).get(view))
        if not self._scope.is_complete and (unread := VIEWS.keys() - self._held.keys()):
            every = _types_of(self._runs, {}) if unread.intersection(_TYPED) else {}
            for view in unread:
                views.declare(connection, view, every.get(view, {}))
        return connection


def open_views(runs: Sequence[StoredRun], query: str | None = None) -> duckdb.DuckDBPyConnection:
    """A database in which to run one query, or else any query of the views that are stored."""
    reading = Reading(runs, Scope.of(query))
    return reading.open(_types_of(runs, reading.picked))


def query_store(opener: Opener, query: str, params: object) -> duckdb.DuckDBPyRelation:
    """Run a query.

    Two workflows may give one field name different types. The name then has the type that it has in
    the evaluations that the query picks, or else in the oldest for which the query runs.
    """
    scope = Scope.of(query, params)
    with translated_errors():
        reading = Reading(opener(scope.may_need), scope)
        picked = reading.picked
        if clashing := _clashes_in(picked, query):
            warnings.warn(
                f"evaluations in this store give {listed(clashing)} different types, so it is NULL "
                "in some of them. Pick some with evaluation_id = '...' or model = '...', or add "
                f"the type to the name, as in {clashing[0]}__varchar",
                TruthsetWarning,
                stacklevel=3,
            )
            return _with_types_that_fit(reading, opener(None), query, params)
        try:
            return reading.open().sql(query, params=params)
        except duckdb.BinderException:
            every = opener(None)
            if all(len(some) == len(every) for some in picked.values()):
                raise
            # It may name a field that only other evaluations have, which is NULL in these.
            return reading.open(_types_of(every, picked)).sql(query, params=params)


def _with_types_that_fit(
    reading: Reading, runs: Sequence[StoredRun], query: str, params: object
) -> duckdb.DuckDBPyRelation:
    leads: dict[tuple[Layout, ...], StoredRun] = {}
    for run in (run for some in reading.picked.values() for run in some):
        leads.setdefault(tuple(one for view in _TYPED for one in _layouts([run], view)), run)
    failures = []
    for lead in leads.values():
        connection = reading.open(_types_of([lead, *runs], {}))
        try:
            relation = connection.sql(query, params=params)
            if relation is None:  # A statement such as COPY has already run.
                return relation
            relation.create("_result")  # A clash may show only once rows are read.
            return connection.table("_result")
        except (duckdb.BinderException, duckdb.ConversionException) as error:
            failures.append(error)
    raise failures[0]


def _clashes_in(picked: Picked, query: str) -> list[str]:
    """The names in the query that have several types among the runs that it reads."""
    types = (views.column_types(view, _layouts(runs, view)) for view, runs in picked.items())
    names = {name for columns in types for one in columns.values() for name in one.clashes()}
    return sorted(
        name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(query).lower())
    )


def _types_of(runs: Sequence[StoredRun], picked: Picked) -> Types:
    """The types of users' fields. The picked runs' fields keep their own."""
    return {
        view: views.column_types(view, _layouts(runs, view), _layouts(picked.get(view, ()), view))
        for view in _TYPED
    }


def _layouts(runs: Sequence[StoredRun], view: str) -> list[Layout]:
    if view == "samples":
        return list(dict.fromkeys(layout for run in runs for layout in _sample_layouts(run)))
    return list(dict.fromkeys(run.entry.layout(view) for run in runs if run.entry.has(view)))


def _sample_layouts(run: StoredRun) -> list[Layout]:
    own, cases = run.entry.layout("samples"), (one.layout("samples") for one in run.cases.values())
    return [Layout("record", own.parts + case.parts, own.names + case.names) for case in cases]


def _paths(run: StoredRun, view: str) -> list[Path]:
    """The run's file behind a view, and then those of its cases, once they have been checked."""
    entries = [run.entry, *run.cases.values()] if view == "samples" else [run.entry]
    return [entry.path(view) for entry in entries if entry.has(view)]


def _sources(runs: Sequence[StoredRun], view: str) -> list[views.Source]:
    """One source for each group of files that are laid out alike."""
    groups: dict[Layout, list[Path]] = {}
    for run in (run for run in runs if run.entry.has(view)):
        groups.setdefault(run.entry.layout(view), []).append(run.entry.path(view))
    return [views.Source(_scan(paths), layout) for layout, paths in groups.items()]


def _sample_sources(runs: Sequence[StoredRun]) -> list[views.Source]:
    joins: dict[Layout, tuple[list[Path], list[Path]]] = {}
    for run in runs:
        own, *of_cases = _paths(run, "samples")
        for layout, of_case in zip(_sample_layouts(run), of_cases, strict=True):
            results, cases = joins.setdefault(layout, ([], []))
            results.append(own)
            cases.append(of_case)
    return [
        views.Source(
            f"(SELECT results.*, cases.sample, cases.ground_truth FROM {_scan(results)} AS results "
            f"JOIN {_scan(cases)} AS cases USING (case_id, case_row))",
            layout,
        )
        for layout, (results, cases) in joins.items()
    ]


def _scan(paths: Iterable[Path]) -> str:
    """DuckDB reads `*`, `?` and `[` in a path as a pattern, and `key=value` as a column."""
    files = ", ".join(quote_text(glob.escape(str(path))) for path in dict.fromkeys(paths))
    return f"read_parquet([{files}], hive_partitioning = false)"
