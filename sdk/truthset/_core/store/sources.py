"""The stored files behind each SQL view, for some evaluations or versions of test cases."""

from __future__ import annotations

import contextlib
import functools
import glob
import warnings
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from truthset._core.results import tables
from truthset._core.results.counting import counting_of
from truthset._core.sql import views
from truthset._core.sql.quoting import literal, quote_text
from truthset._core.sql.wide_integers import marked
from truthset._core.store.catalog import rows_entry
from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.folder import CATALOG
from truthset._core.store.history import Record
from truthset._core.store.tables import Table
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import StoreError, TruthsetWarning

# The stored table of each view that has another name.
_TABLES = {
    **dict.fromkeys(["_results", "_inputs", "true_objects", "predicted_objects"], "samples"),
    "_matches": "matches",
    "_totals": "metrics",
}
# These also read the rows of the evaluation's test cases, and these its inferences.
_WITH_CASES = ("samples", "_inputs", "true_objects")
WITH_PARTS = frozenset(("samples", "_inputs", "predicted_objects"))


class StoredCase(NamedTuple):
    """One version of a test case: its record in the catalog, and the entry of its rows."""

    record: Record
    entry: Entry


Item = StoredRun | StoredCase
# Those of `WITH_PARTS` whose inferences a query may read. For the others, no part is opened.
Views = Container[str]


def stored_cases(root: Path) -> list[StoredCase]:
    """Return every version, oldest first. A damaged one is skipped with a warning."""
    cases, rows = [], functools.cache(functools.partial(rows_entry, root))
    for version in map(Entry, (root / CATALOG / "case").glob("[!.]*/[0-9]*")):
        try:
            with version.reading(MANIFEST):
                case = StoredCase(version.manifest, rows(version.manifest["id"]))
            case.entry.file("samples")
        except StoreError as error:
            if version.folder.exists():  # Or it was just removed.
                message = f"a version of a test case is left out, because {error}"
                warnings.warn(message, TruthsetWarning, stacklevel=2)
        else:
            cases.append(case)
    return sorted(cases, key=lambda case: case.record["created_at"])


class _Files(NamedTuple):
    """Files to be joined. Those in each list have one layout."""

    own: Sequence[Table]
    cases: Sequence[Table] = ()
    parts: Sequence[Table] = ()

    @property
    def layout(self) -> Layout:
        """The layout of a joined row."""
        layouts = [
            marked(first.sql_layout, (place for table in others for place in table.wide))
            for first, *others in filter(None, self)
        ]
        if len(layouts) == 1:
            return layouts[0]
        parts = tuple(part for layout in layouts for part in layout.parts)
        return Layout("record", parts, tuple(name for layout in layouts for name in layout.names))


def _files_of(item: Item, view: str, with_parts: Views) -> list[_Files]:
    """Return the files that a view reads: for each test case, if it reads those."""
    if isinstance(item, StoredCase):
        return [_Files([item.entry.file("samples")])] if view == "test_samples" else []
    if not (own := item.files(_TABLES.get(view, view))):
        return []
    parts = [part.file("samples") for part in item.parts] if view in with_parts else []
    if view not in _WITH_CASES:
        return [_Files(own, (), parts)]
    return [_Files(own, [case.file("samples")], parts) for case in item.cases.values()]


def paths_of(item: Item, view: str, with_parts: Views) -> list[Path]:
    """Return the verified paths of the files that a view reads."""
    groups = (tables for files in _files_of(item, view, with_parts) for tables in files)
    return [table.verified() for tables in groups for table in tables]


def layouts_of(items: Iterable[Item], view: str, with_parts: Views = WITH_PARTS) -> list[Layout]:
    """Return the distinct layouts of the rows that a view reads."""
    layouts: dict[Layout, None] = {}
    for item in items:
        with contextlib.suppress(StoreError):  # A query that needs this item warns of its damage.
            layouts |= dict.fromkeys(files.layout for files in _files_of(item, view, with_parts))
    return list(layouts)


def sources_of(
    connection: duckdb.DuckDBPyConnection, view: str, items: Sequence[Item], with_parts: Views
) -> list[views.Source]:
    """Return the sources of a view that is not derived."""
    runs = [item for item in items if isinstance(item, StoredRun)]
    cases = [item for item in items if isinstance(item, StoredCase)]
    match view:
        case "evaluations":
            rows = [(run.info, run.score, run.info.sample_count) for run in runs]
            return views.registered(connection, view, tables.evaluation_table(rows))
        case "_runs":
            manifests = {run.info.id: run.entry.manifest for run in runs}
            return views.registered(connection, view, tables.manifest_table(manifests))
        case "test_cases" | "test_samples":
            records = tables.version_table([case.record for case in cases])
            (versions,) = views.registered(connection, view, records)
            return [versions] if view == "test_cases" else _case_sources(versions, cases)
    return _run_sources(view, runs, with_parts)


def _run_sources(view: str, runs: Sequence[StoredRun], with_parts: Views) -> list[views.Source]:
    """Return one source for each group of files that are read in the same way."""
    groups: dict[tuple[Layout, str, tuple[tuple[str, str], ...]], list[_Files]] = {}
    for run in runs:
        computed = {"position": views.POSITION if view == "_matches" else "file_row_number"}
        if view == "matches":
            settings = counting_of(run.info)._asdict().items()
            computed = {name: _constant(value) for name, value in settings}
        if view in WITH_PARTS and view not in with_parts:
            computed = {"inference": views.UNREAD}
        condition = " WHERE test_case IS NULL" * (view == "_totals" and run.info.is_suite)
        for files in _files_of(run, view, with_parts):
            groups.setdefault((files.layout, condition, tuple(computed.items())), []).append(files)
    return [
        views.Source(_joined(files) + condition, layout, dict(computed_items))
        for (layout, condition, computed_items), files in groups.items()
    ]


def _joined(group: Sequence[_Files]) -> str:
    own, cases, parts = (
        [table.verified() for tables in side for table in tables]
        for side in zip(*group, strict=True)
    )
    relation = _scan(own)
    if cases:
        columns = "case_id, case_row, sample, ground_truth"
        relation += f" JOIN (SELECT {columns} FROM {_scan(cases)}) USING (case_id, case_row)"
    if parts:
        relation += f" JOIN (FROM {_scan(parts)}) USING (part_id, part_row)"
    return relation


def _constant(value: object) -> str:
    # As text, so that a float is not first read as a decimal.
    return "NULL" if value is None else literal(str(value))


def _case_sources(versions: views.Source, cases: Sequence[StoredCase]) -> list[views.Source]:
    groups: dict[Layout, list[Path]] = {}
    for case in cases:
        table = case.entry.file("samples")
        groups.setdefault(table.sql_layout, []).append(table.verified())
    named = {name: name for name in ("test_case", "version", "workflow")}
    return [
        views.Source(f"{_scan(paths)} JOIN {versions.relation} USING (case_id)", layout, named)
        for layout, paths in groups.items()
    ]


def _scan(paths: Iterable[Path]) -> str:
    """Escape the paths: DuckDB reads `*`, `?` and `[` as a pattern, and `key=value` as a column."""
    files = ", ".join(quote_text(glob.escape(str(path))) for path in dict.fromkeys(paths))
    return f"read_parquet([{files}], hive_partitioning = false)"
