"""Runs SQL on all the evaluations in a store. A query opens only the files that it may need."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import duckdb

from truthset._core.sql import views
from truthset._core.sql.database import Types, complete
from truthset._core.sql.engine import connect, translated_errors
from truthset._core.sql.macros import reads_inputs
from truthset._core.sql.running import guarded, run_query
from truthset._core.sql.schema import CATALOG, DERIVED, VIEWS
from truthset._core.sql.scope import ID, Scope
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.sources import (
    WITH_PARTS,
    Item,
    StoredCase,
    Views,
    layouts_of,
    paths_of,
    sources_of,
    stored_cases,
)
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import StoreError, TruthsetWarning, listed, shown
from truthset_schemas.lazy import provided

ItemsByView = Mapping[str, Sequence[Item]]
# Opens the runs whose ids satisfy a predicate, or all runs if it is None.
Opener = Callable[[Callable[[str], bool] | None], Sequence[StoredRun]]
# The views whose column types depend on users' fields.
_TYPED_VIEWS = [view for view, columns in VIEWS.items() if None in columns.values()]


class ViewBuilder:
    """Collects the rows in a scope. A run or case with a damaged file is skipped with a warning."""

    def __init__(
        self, runs: Sequence[StoredRun], scope: Scope, *, root: Path, quiet: bool = False
    ) -> None:
        self._runs, self._scope, self._root = runs, scope, root
        self.with_parts = _views_with_parts(scope, runs)
        self._by_view: dict[str, list[Item]] = {view: [] for view in scope.filters}
        derived = provided("derived_views")() if DERIVED & scope.filters.keys() else None
        self._derived: Mapping[str, list[Column]] = derived.tables if derived else {}
        for item in (*runs, *(self._cases if CATALOG & scope.filters.keys() else ())):
            title, keys = _described(item)
            needed = [
                view
                for view, accepts in scope.filters.items()
                if _feeds(item, view) and accepts(keys)
            ]
            try:
                for view in needed:
                    paths_of(item, view, self.with_parts)
                if derived and isinstance(item, StoredRun) and DERIVED.intersection(needed):
                    derived.add(item.evaluation(None), [view for view in needed if view in DERIVED])
            except StoreError as error:
                if item.entry.folder.exists():  # Or it was just deleted.
                    message = f"{title} is left out, because {error}"
                    warnings.warn(message, TruthsetWarning, stacklevel=4)
                continue
            for view in needed:
                self._by_view[view].append(item)
        if derived and not quiet:
            derived.warn_if_empty()

    @functools.cached_property
    def _cases(self) -> list[StoredCase]:
        return stored_cases(self._root)

    @property
    def selected(self) -> ItemsByView:
        """The runs or cases in each view that has users' fields."""
        return {view: self._by_view[view] for view in _TYPED_VIEWS if view in self._by_view}

    @property
    def tasks(self) -> set[str | None]:
        """The tasks of the runs that `metrics_by` reads."""
        runs = (item for item in self._by_view.get("_runs", ()) if isinstance(item, StoredRun))
        return {run.info.aggregation.base for run in runs}

    @property
    def folders(self) -> set[Path]:
        """The folders of the files that the views read."""
        pairs = ((item, view) for view, items in self._by_view.items() for item in items)
        return {path.parent for pair in pairs for path in paths_of(*pair, self.with_parts)}

    def types(
        self, runs: Sequence[StoredRun], chosen: ItemsByView, first: Sequence[Item] = ()
    ) -> Types:
        """Return the types of users' fields in these runs and in all test cases.

        Fields of the `chosen` keep their own types. In other conflicts, the `first` win.
        """
        is_needed = "test_samples" in self._by_view or not self._scope.is_complete
        items = [*first, *runs, *(self._cases if is_needed else ())]
        return {
            view: views.column_types(
                view,
                layouts_of((item for item in items if _feeds(item, view)), view),
                layouts_of(chosen.get(view, ()), view),
            )
            for view in _TYPED_VIEWS
        }

    def open(self, types: Types | None = None) -> duckdb.DuckDBPyConnection:
        """Return a database with the views. By default, the selected runs determine the types."""
        connection = connect()
        for view, items in self._by_view.items():
            if view in DERIVED:
                sources = views.registered(connection, view, *self._derived[view])
            else:
                sources = sources_of(connection, view, items, self.with_parts)
            views.create(connection, view, sources, (types or {}).get(view))
        complete(
            connection, self._scope, self._by_view, self.tasks, lambda: self.types(self._runs, {})
        )
        return connection


def _views_with_parts(scope: Scope, runs: Sequence[StoredRun]) -> Views:
    if scope.names_inference:
        return WITH_PARTS
    tasks = {run.info.aggregation.base for run in runs} if scope.has_macro else ()
    return WITH_PARTS - ({"samples"} if any(map(reads_inputs, tasks)) else {"samples", "_inputs"})


def _feeds(item: Item, view: str) -> bool:
    return isinstance(item, StoredCase) == (view in CATALOG)


def _described(item: Item) -> tuple[str, dict[str, str]]:
    """Return how a message names it, and the values by which a query may select it."""
    if isinstance(item, StoredCase):
        name, version = item.record["name"], item.record["version"]
        return f"version {version} of the test case {shown(name)}", {"test_case": name}
    info = item.info
    keys = {ID: info.id, "model": info.model, "tests": info.tests, "task": info.task}
    return f"evaluation {info.id}", keys


def query_store(
    opener: Opener, query: str, params: object, *, root: Path
) -> duckdb.DuckDBPyRelation:
    """Run a query.

    Two workflows may give one field name different types. The name then has its type from the
    evaluations that the query selects, or else from the oldest one for which the query runs.
    """
    scope = Scope.of(query, params)
    with translated_errors():
        builder = ViewBuilder(opener(scope.may_need), scope, root=root)
        selected = builder.selected
        if clashing := conflicting_fields(selected, query, builder.with_parts):
            owners, keys = "evaluations", "evaluation_id = '...' or model = '...'"
            if selected.keys() <= CATALOG:
                owners, keys = "test cases", "test_case = '...'"
            warnings.warn(
                f"{owners} in this store give {listed(clashing)} different types, so it is NULL "
                f"in some of them. Pick some with {keys}, or add the type to the name, as in "
                f"{clashing[0]}__varchar",
                TruthsetWarning,
                stacklevel=3,
            )
            return guarded(_query_with_each_type(builder, opener(None), query, params))
        try:
            return guarded(run_query(builder.open(), query, params))
        except duckdb.BinderException:
            if not selected:
                raise
            # It may name a field that only other evaluations have, which is NULL in these.
            connection = builder.open(builder.types(opener(None), selected))
            return guarded(run_query(connection, query, params))


def _query_with_each_type(
    builder: ViewBuilder, runs: Sequence[StoredRun], query: str, params: object
) -> duckdb.DuckDBPyRelation:
    representatives: dict[tuple[Layout, ...], Item] = {}
    for item in (item for group in builder.selected.values() for item in group):
        fed = (view for view in _TYPED_VIEWS if _feeds(item, view))
        representatives.setdefault(
            tuple(layout for view in fed for layout in layouts_of([item], view)), item
        )
    failures = []
    for first in representatives.values():
        connection = builder.open(builder.types(runs, {}, [first]))
        try:
            relation = run_query(connection, query, params)
            if relation is None:  # A statement such as COPY has already run.
                return relation
            relation.create("_result")  # A clash may show only once rows are read.
            return connection.table("_result")
        except (duckdb.BinderException, duckdb.ConversionException) as error:
            failures.append(error)
    raise failures[0]


def conflicting_fields(
    selected: ItemsByView, query: str, with_parts: Views = WITH_PARTS
) -> list[str]:
    """Return the names in the query that have several types among the runs that it reads."""
    return sorted(
        name
        for name in clashes_in(selected, with_parts)
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(query).lower())
    )


def clashes_in(selected: ItemsByView, with_parts: Views = WITH_PARTS) -> set[str]:
    """Return the names of the fields that have several types."""
    types = (
        views.column_types(view, layouts_of(items, view, with_parts))
        for view, items in selected.items()
    )
    return {name for columns in types for kind in columns.values() for name in kind.clashes()}
