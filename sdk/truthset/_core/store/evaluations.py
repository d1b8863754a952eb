"""Reads an evaluation from a store."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.results import tables
from truthset._core.results.aggregator import are_close
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.evaluators import (
    accept_evaluator,
    aggregation_code,
    aggregation_of,
    overrides_of,
    recreate,
)
from truthset._core.results.run import Origin, Run
from truthset._core.results.run_data import Reported, RunInfo, Scored, Summary
from truthset._core.results.sample_index import gather
from truthset._core.results.view_tables import parts_of
from truthset._core.store.catalog import read_case, rows_entry
from truthset._core.store.drafts import StoredMatches
from truthset._core.store.entry import MANIFEST, Entry
from truthset._core.store.folder import EVALUATIONS
from truthset._core.store.merging import tests_of
from truthset._core.store.parts import Parts, StoredInferences, parts_in
from truthset._core.store.tables import Table
from truthset_evaluators.code_hash import has_changed
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.measures.declared import declared_measures
from truthset_evaluators.measures.definitions import to_json
from truthset_schemas.cases import TestCase, TestSuite, content_of
from truthset_schemas.classes import short_name
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import chain
from truthset_schemas.errors import TruthsetWarning, UsageError, memory_errors
from truthset_schemas.plot import Plot
from truthset_schemas.results import BatchResult, batch_of

_MAX_BYTES_IN_MEMORY = 64 * 2**20  # Of the files of an open evaluation.


def match_table_name(number: int) -> str:
    """Return the name of one part of an evaluation's matches."""
    return f"matches-{number}" if number else "matches"


def is_whole(root: Path, evaluation_id: str) -> bool:
    """Whether a store has an evaluation, and the rows and parts that it refers to, intact."""
    if not (entry := Entry(root / EVALUATIONS / evaluation_id)).is_intact():
        return False
    rows = [rows_entry(root, case["id"]) for case in entry.manifest["cases"]]
    return all(shared.is_intact() for shared in (*rows, *parts_in(root, entry)))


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

    @cached_property
    def parts(self) -> list[Entry]:
        """The entries of its inferences. In format 1 it has none, as they are in `samples`."""
        return parts_in(self._root, self.entry)

    def files(self, table: str) -> list[Table]:
        """Return the files of one of its tables, in order. Only `matches` may have several."""
        return [file for name, file in self.entry.tables.items() if name.partition("-")[0] == table]

    def inferences(self) -> tuple[list[str], Column]:
        """Return the samples' ids and their inferences, which are read when they are needed."""
        fields = self.entry.file("samples").column().fields()
        sample_ids = fields["sample_id"].array.to_pylist()
        if "inference" in fields:
            return sample_ids, chain([fields["inference"]])
        numbers, part_ids = arrays.codes_of(fields["part_id"].array)
        rows = arrays.to_numpy(fields["part_row"].array)
        entries = {part.folder.name: part for part in self.parts}
        with self.entry.file("samples").reading():
            whole = Parts([entries[part_id] for part_id in part_ids])
            return sample_ids, StoredInferences(self._root, part_ids, numbers, rows, whole=whole)

    def evaluation(self, evaluator: object) -> Evaluation:
        """Open the evaluation. Its columns are read when they are needed."""
        own = copy.copy(self)  # A store keeps this object, but not what the evaluation reads.
        reported = Reported(self.score, own._summaries, own._plots)
        origin = Origin(self._root, partial(tests_of, self._root, self.entry.manifest))
        if evaluator is None:
            recreated = partial(recreate, self.info)
            return Evaluation(Run(self.info, recreated, own._scored, reported, origin))
        given = accept_evaluator(self.info, evaluator)
        run, note = _with_evaluator(Run(self.info, given, own._scored, reported, origin), given)
        if note is not None:
            warnings.warn(note, TruthsetWarning, stacklevel=3)
        return Evaluation(run)

    def _summaries(self) -> dict[str | None, Summary]:
        return tables.summaries_from(self.entry.table("metrics"), self.info.is_suite)

    def _plots(self) -> dict[str | None, list[Plot]]:
        if not self.entry.has("plots"):
            return {}
        return tables.plots_from(self.entry.table("plots"), self.info.is_suite)

    def _open_files(self) -> None:
        """Read a small evaluation's files, so that it outlives them. This decodes nothing."""
        # Shared files may have been mended since the store listed this evaluation.
        self.cases = {case_id: rows_entry(self._root, case_id) for case_id in self.cases}
        self.parts = parts_in(self._root, self.entry)
        entries = self.entry, *self.cases.values(), *self.parts
        if sum(entry.size for entry in entries) <= _MAX_BYTES_IN_MEMORY:
            self.entry = self.entry.in_memory()
            self.cases = {case_id: rows.in_memory() for case_id, rows in self.cases.items()}
            self.parts = [part.in_memory() for part in self.parts]

    @memory_errors("loading an evaluation")
    def _scored(self) -> Scored:
        self._open_files()
        fields = self.entry.file("samples").column().fields()
        described = self.entry.manifest["cases"]
        cases = [read_case(self.cases[case["id"]], case, is_lazy=True) for case in described]
        codes, case_ids = arrays.codes_of(fields["case_id"].array)
        case_numbers = np.array(list(map(self.case_ids.index, case_ids)))[codes]
        case_rows = arrays.to_numpy(fields["case_row"].array)
        samples, ground_truths = gather(list(map(content_of, cases)), case_numbers, case_rows)
        sample_ids, inferences = self.inferences()
        batch = batch_of(cases, sample_ids, (samples, ground_truths, inferences))

        offsets = arrays.offsets_of(arrays.to_numpy(fields["match_count"].array))
        scores, metrics = loaded(fields["score"]), chain([fields["metrics"]])
        results = BatchResult(batch, scores, metrics, offsets, self._matches)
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
        added = loaded(fields["added_metadata"]) if "added_metadata" in fields else None
        return Scored(results, tests, case_numbers, case_rows, members, failures, added)

    def _matches(self) -> Column:
        return chain([StoredMatches(self.info.id, file) for file in self.files("matches")])


def _with_evaluator(run: Run, evaluator: Evaluator) -> tuple[Run, str | None]:
    """Return a stored run under the evaluator's current definitions, and a warning or None.

    If the evaluator was edited, all metrics are recomputed, so that old and new never mix.
    Measures that the evaluator no longer declares are kept, unless it has its own `aggregate`.
    """
    stored = run.info.aggregation
    declared = {name: to_json(measure) for name, measure in declared_measures(evaluator).items()}
    if run.info.workflow is not None:
        _check_workflow(run, code := aggregation_code(evaluator))
        measures = {**stored.measures, **declared}
        return run.with_info(aggregation=replace(stored, code=code, measures=measures)), None
    has_code = bool(stored.overrides or overrides_of(evaluator))
    if not has_code and declared.items() <= stored.measures.items():
        return run, None
    current = aggregation_of(evaluator, run.scored.results)
    if "aggregate" not in current.overrides + stored.overrides:
        current = replace(current, measures={**current.measures, **stored.measures, **declared})
    fresh = run.recomputed(evaluator, aggregation=current, score_metric=evaluator.score_metric)
    if (change := next(_changes(Evaluation(run), Evaluation(fresh)), None)) is None:
        return fresh, None
    note = (
        f"{short_name(run.info.evaluator)} has changed since evaluation {run.info.id} was stored: "
        f"{change}. All its numbers here are recomputed. The store and its SQL keep the old ones"
    )
    return fresh.with_info(warnings=(*run.info.warnings, note)), note


def _check_workflow(run: Run, code: str) -> None:
    """Raise `UsageError` if a case's metrics changed. Sample and suite metrics cannot follow."""
    if has_changed(run.info.aggregation.code, code):
        for name, case in Evaluation(run).cases.items():
            current = Evaluation(run, run_of(case)[1]).metrics
            for metric, value in case.metrics.items():
                if not isinstance(value, str) and not are_close(value, current.get(metric)):
                    raise UsageError(
                        f"{run.info.evaluator} has been edited since evaluation {run.info.id} was "
                        f"stored: {metric} in {name!r} was {_shown(value)}, and is now "
                        f"{_shown(current.get(metric))}. Test the model again"
                    )


def _changes(stored: Evaluation, fresh: Evaluation) -> Iterator[str]:
    for (case, before), (_, after) in zip(parts_of(stored), parts_of(fresh), strict=True):
        rows = [("", before.metrics, after.metrics)]
        rows += [
            (f" of {label!r}", row, after.labels.get(label, {}))
            for label, row in before.labels.items()
        ]
        rows.append(("", {"the score": before.score}, {"the score": after.score}))
        scope = "" if case is None or not run_of(stored)[0].info.is_suite else f" in {case!r}"
        for label, old, new in rows:
            for name, value in old.items():
                if not are_close(value, new.get(name)):
                    now = _shown(new[name]) if name in new else "gone"
                    yield f"{name}{label}{scope} was {_shown(value)}, and is now {now}"


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}"
