"""Writes an evaluation to a store."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.results import tables
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import Origin, Run
from truthset._core.results.run_data import Scored
from truthset._core.results.view_tables import view_table
from truthset._core.store.catalog import Catalog, describe_case, missing_rows, rows_entry
from truthset._core.store.claims import claiming
from truthset._core.store.drafts import Draft, StoredMatches, drafting
from truthset._core.store.evaluations import is_whole, match_table_name
from truthset._core.store.folder import EVALUATIONS, NewEntry, is_staged, publish
from truthset._core.store.history import Record
from truthset._core.store.merging import Merger, renumbered, with_cases
from truthset._core.store.parts import StoredInferences, read_part
from truthset._core.store.tables import Table
from truthset_native import in_threads
from truthset_schemas.cases import content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import common_layout, conformed
from truthset_schemas.columns.layout import Layout
from truthset_schemas.columns.lazy import Lazy
from truthset_schemas.columns.parts import chain, parts_of
from truthset_schemas.errors import memory_errors
from truthset_schemas.results import BatchResult

_MAX_MANIFEST_METRICS = 64
_PART_BYTES = 64 * 2**20  # Of a column that comes in one piece.
_PARTS_AT_ONCE = 4  # Each is in memory while a thread writes it.
_Write = Callable[[Callable[[], dict[str, Any]]], None]


@memory_errors("storing an evaluation")
def write_evaluation(root: Path, evaluation: Evaluation, **members: Any) -> None:
    """Publish the test cases' rows and the inferences, then the versions, then the evaluation.

    `members` are added to its manifest, for an adapter to read back.
    """
    run, _ = run_of(evaluation)
    if run.origin and is_whole(root, run.info.id):
        return
    scored = run.scored
    summaries = {"metrics": view_table(evaluation, "metrics")}
    if run.info.keeps_plots and len(plots := view_table(evaluation, "plots")):
        summaries["plots"] = plots
    if run.info.failed:
        summaries["failures"] = view_table(evaluation, "failures")
    fields = {
        "run": run.info.to_json(),
        "score": evaluation.score,
        "metrics": _first_metrics(evaluation),
        "description": scored.tests.description,
        "cases": list(map(describe_case, scored.cases)),
        **members,
    }
    write = partial(_write, root, run, summaries)
    known = run.origin.load_tests() if run.origin else None
    hashes = [content_of(case).hash for case in scored.cases]
    if run.origin and known and [case["id"] for case in known.get("cases", [known])] == hashes:
        _write_again(root, run.origin.root, known, fields, write)
    else:
        _write_new(root, run, fields, write)


def _write(
    root: Path, run: Run, summaries: dict[str, Column], manifest: Callable[[], dict[str, Any]]
) -> None:
    scored, evaluation_id = run.scored, run.info.id
    with drafting(root) as draft:
        inferences = _Inferences(draft, scored.results.batch.inferences)
        matches = _Matches(draft, evaluation_id, scored.results)
        cases, parts, files = _run_all(
            [partial(_staged, draft, entry) for entry in missing_rows(root, scored.cases)],
            inferences.jobs,
            matches.jobs,
        )
        part_ids = [part_id for part_id, _ in parts]
        links = {
            **_case_links(scored),
            "part_id": build.coded_texts(inferences.numbers, part_ids),
            "part_row": build.numbers(inferences.rows),
            "match_count": build.numbers(np.diff(scored.results.match_offsets)),
        }
        samples = tables.result_table(evaluation_id, scored, **links).fields()
        del samples["inference"]
        stored: dict[str, Column | Table] = {
            "samples": build.records(samples, len(scored.results)),
            **{match_table_name(number): file.table for number, file in enumerate(files)},
            **summaries,
        }
        used = {"parts": list(dict.fromkeys(part_ids))}
        entry = NewEntry(root / EVALUATIONS / evaluation_id, lambda: manifest() | used, stored)
        shared = [*cases, *(part for _, entries in parts for part in entries)]
        publish(root, [*shared, entry], within=draft.folder)
        inferences.published(part_ids)
        matches.published(files)


def _run_all(*groups: Sequence[Callable[[], Any]]) -> list[list[Any]]:
    """Run some groups of jobs in threads, and return the results of each group."""
    jobs = [job for group in groups for job in group]
    results = iter(in_threads(lambda job: job(), jobs, at_most=_PARTS_AT_ONCE))
    return [list(islice(results, len(group))) for group in groups]


def _staged(draft: Draft, entry: NewEntry) -> NewEntry:
    return replace(entry, tables={name: draft.stage(rows) for name, rows in entry.tables.items()})


def _case_links(scored: Scored) -> dict[str, Column]:
    hashes = [content_of(case).hash for case in scored.cases]
    case_ids = list(dict.fromkeys(hashes))
    codes = np.array(list(map(case_ids.index, hashes)))
    return {
        "case_id": build.coded_texts(codes[scored.case_numbers], case_ids),
        "case_row": build.numbers(np.ascontiguousarray(scored.case_rows)),
    }


def _split(column: Column) -> Iterator[Column]:
    """Yield a column's parts, and split those in memory that are too large to read at once."""
    for part in parts_of(column):
        if isinstance(part, Lazy) or part.array.nbytes <= _PART_BYTES:
            yield part
        else:
            count = min(len(part), math.ceil(part.array.nbytes / _PART_BYTES))
            yield from map(part.take, np.array_split(np.arange(len(part)), count))


class _Inferences:
    """The `jobs` that store some inferences as parts of one layout, and the place of each in those.

    A job returns what `Draft.stage_inferences` does.
    """

    def __init__(self, draft: Draft, column: Column) -> None:
        self._draft, self._column = draft, column
        self._stored_ids: list[str] = []
        if isinstance(column, StoredInferences) and column.root == draft.root:
            part_ids, self.numbers = column.used()
            if all(map(draft.has_part, part_ids)):
                self._stored_ids, self.rows = part_ids, column.rows
        parts = [read_part(draft.root, part_id) for part_id in self._stored_ids]
        if not parts:
            parts = list(_split(column))
            offsets = arrays.offsets_of(list(map(len, parts)))
            self.numbers = arrays.owners_of(offsets)
            self.rows = arrays.positions_within(offsets)
        layout = common_layout(parts)
        self.jobs = [partial(self._stage, *pair, layout) for pair in enumerate(parts)]

    def _stage(self, number: int, part: Column, layout: Layout) -> tuple[str, list[NewEntry]]:
        if self._stored_ids and part.layout == layout:
            return self._stored_ids[number], []
        return self._draft.stage_inferences(conformed(part, layout))

    def published(self, part_ids: Sequence[str]) -> None:
        """Let the column read the parts that replaced its own, which gc may now remove."""
        if self._stored_ids and self._stored_ids != part_ids:
            assert isinstance(self._column, StoredInferences)
            self._column.replace_parts(dict(zip(self._stored_ids, part_ids, strict=True)))


class _Matches:
    """The `jobs` that give the files of some matches, which all have one layout."""

    def __init__(self, draft: Draft, evaluation_id: str, results: BatchResult) -> None:
        self._draft, self._id, self._results = draft, evaluation_id, results
        self._parts = list(_split(results.matches))
        self._starts = arrays.offsets_of(list(map(len, self._parts))).tolist()
        layout = replace(common_layout(self._parts), has_keys=False)
        self.jobs = [partial(self._stage, *pair, layout) for pair in enumerate(self._parts)]

    def _stage(self, number: int, part: Column, layout: Layout) -> StoredMatches:
        fits = part.layout == layout
        if fits and isinstance(part, StoredMatches) and part.evaluation_id == self._id:
            return part
        offsets, (start, stop) = self._results.match_offsets, self._starts[number : number + 2]
        first, last = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        counts = np.diff(offsets[first : last + 1].clip(start, stop))
        sample_ids = self._results.batch.sample_ids[first:last]
        return self._draft.write_matches(self._id, sample_ids, counts, conformed(part, layout))

    def published(self, parts: Sequence[StoredMatches]) -> None:
        """Let the results read the files that replaced some which will go with their draft."""
        old = (part.table for part in self._parts if isinstance(part, StoredMatches))
        if any(is_staged(self._draft.root, table) for table in old):
            self._results.matches = chain(parts)


def _first_metrics(evaluation: Evaluation) -> dict[str, float]:
    """Overall metrics for the manifest, so that a leaderboard need not open each run's table."""
    first = islice(evaluation.metrics.items(), _MAX_MANIFEST_METRICS)
    return {
        name: float(value)
        for name, value in first
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _write_new(root: Path, run: Run, fields: dict[str, Any], write: _Write) -> None:
    """Write an evaluation that no store has seen, and tell it the versions of its tests."""
    catalog = Catalog(root)
    tests: dict[str, Any] = {}

    def numbers() -> list[int]:
        return [record["version"] for _, record in with_cases(root, tests)]

    def manifest() -> dict[str, Any]:
        tests.update(catalog.version_used(run.scored.tests))
        return renumbered(fields, numbers())

    with catalog.claiming(run.scored.tests):
        write(manifest)
    run.set_origin(Origin(root, tests.copy), numbers())


def _write_again(
    root: Path, source: Path, tests: Record, fields: dict[str, Any], write: _Write
) -> None:
    """Write an evaluation from the store `source`, and leave the object as it is."""
    versions, merger = with_cases(source, tests), Merger(root)
    records = [record for _, record in versions[1:]]
    pairs = zip(fields["cases"], records, strict=True)
    cases = [case | {"workflow": record["workflow"]} for case, record in pairs]

    def manifest() -> dict[str, Any]:
        merger.merge(versions)
        numbers = [merger.number_of(*version) for version in versions]
        return renumbered(fields | {"cases": cases}, numbers)

    names = [replace(history, root=root).folder for history, _ in versions]
    with claiming(root, [*names, *(rows_entry(root, record["id"]).folder for record in records)]):
        write(manifest)
