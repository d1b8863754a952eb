"""Writes an evaluation to a store, and reads it back."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.results import tables
from truthset._core.results.evaluation import Evaluation, run_of, view_table
from truthset._core.results.evaluators import evaluator_for
from truthset._core.results.recomputing import with_evaluator
from truthset._core.results.run import Run
from truthset._core.results.run_data import Reported, RunInfo, Scored, Summary
from truthset._core.results.sample_index import gather
from truthset._core.store.cases import describe_case, missing_rows, read_case
from truthset._core.store.catalog import Catalog
from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.folder import EVALUATIONS, NewEntry, publish
from truthset_native import Ints
from truthset_schemas.cases import TestCase, TestSuite, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import TruthsetWarning
from truthset_schemas.plot import Plot
from truthset_schemas.results import BatchResult, batch_of


def write_evaluation(root: Path, evaluation: Evaluation) -> None:
    """Publish the rows of the test cases, then their versions, and then the evaluation."""
    run, _ = run_of(evaluation)
    scored = run.scored
    contents = [content_of(case) for case in scored.cases]
    links = {
        "case_id": build.coded_texts(
            *_encode_case_ids([content.hash for content in contents], scored)
        ),
        "case_row": build.numbers(np.ascontiguousarray(scored.case_rows)),
        "match_count": build.numbers(np.diff(scored.results.match_offsets)),
    }
    stored = {
        "samples": tables.result_table(evaluation.id, scored, **links),
        "matches": view_table(evaluation, "matches"),
        "metrics": view_table(evaluation, "metrics"),
    }
    if run.info.keeps_plots and len(plots := view_table(evaluation, "plots")):
        stored["plots"] = plots
    if run.info.failed:
        stored["failures"] = view_table(evaluation, "failures")
    fields = {
        "score": evaluation.score,
        "description": scored.tests.description,
        "cases": list(map(describe_case, scored.cases)),
    }

    def manifest() -> dict[str, Any]:
        tests_version, *case_versions = Catalog(root).versions_used(scored.tests)
        run.set_versions(tests_version, case_versions)
        return {"run": run.info.to_json(), **fields}

    entry = NewEntry(root / EVALUATIONS / run.info.id, manifest, stored)
    publish(root, [*missing_rows(root, scored.cases), entry])


def _encode_case_ids(hashes: list[str], scored: Scored) -> tuple[Ints, list[str]]:
    distinct = list(dict.fromkeys(hashes))
    return np.array(list(map(distinct.index, hashes)))[scored.case_numbers], distinct


class StoredRun:
    """An evaluation in a store. Creating this object reads only the manifest."""

    def __init__(self, root: Path, evaluation_id: str, rows: Callable[[str], Entry]) -> None:
        self.entry = Entry(root / EVALUATIONS / evaluation_id)
        manifest = self.entry.manifest
        with self.entry.reading(MANIFEST):
            self.info = RunInfo.from_json(manifest["run"])
            self.score: float | None = manifest["score"]
            self.case_ids: list[str] = [case["id"] for case in manifest["cases"]]
            self.cases = {case_id: rows(case_id) for case_id in self.case_ids}
        self._root = root

    def evaluation(self, evaluator: object) -> Evaluation:
        """Open the evaluation. Its tables are read on first use."""
        reported = Reported(self.score, self._summaries, self._plots)
        find = partial(evaluator_for, self.info, evaluator)
        if evaluator is None:
            return Evaluation(Run(self.info, find, self._scored, reported))
        given = find()
        assert given is not None
        run, note = with_evaluator(Run(self.info, given, self._scored, reported), given)
        if note is not None:
            warnings.warn(note, TruthsetWarning, stacklevel=3)
        return Evaluation(run)

    def _summaries(self) -> dict[str | None, Summary]:
        return tables.summaries_from(self.entry.table("metrics"), self.info.is_suite)

    def _plots(self) -> dict[str | None, list[Plot]]:
        if not self.entry.has("plots"):
            return {}
        return tables.plots_from(self.entry.table("plots"), self.info.is_suite)

    def _scored(self) -> Scored:
        fields = self.entry.table("samples").fields()
        cases = [read_case(self._root, described) for described in self.entry.manifest["cases"]]
        codes, case_ids = arrays.codes_of(fields["case_id"].array)
        case_numbers = np.array(list(map(self.case_ids.index, case_ids)))[codes]
        case_rows = arrays.to_numpy(fields["case_row"].array)
        samples, ground_truths = gather(list(map(content_of, cases)), case_numbers, case_rows)
        sample_ids = fields["sample_id"].array.to_pylist()
        batch = batch_of(cases, sample_ids, (samples, ground_truths, fields["inference"]))

        offsets = arrays.offsets_of(arrays.to_numpy(fields["match_count"].array))
        results = BatchResult(batch, fields["score"], fields["metrics"], offsets, self._matches)
        case_names, name_offsets = fields["test_cases"].items()
        codes, names = arrays.codes_of(case_names.array)
        rows = arrays.owners_of(name_offsets)
        members = {
            case.name: rows[codes == names.index(case.name)] if case.name in names else rows[:0]
            for case in cases
        }
        tests: TestCase[Any, Any] | TestSuite = cases[0]
        if self.info.is_suite:
            tests = TestSuite(
                self.info.tests, cases, description=self.entry.manifest["description"]
            )
        failures = tables.failures_from(self.entry.table("failures")) if self.info.failed else ()
        return Scored(results, tests, case_numbers, case_rows, members, failures)

    def _matches(self) -> Column:
        table = self.entry.table("matches")
        fields = table.fields()
        del fields["evaluation_id"], fields["sample_id"]
        return build.records(fields, len(table))
