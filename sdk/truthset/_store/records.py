"""What a store keeps of an evaluation, and how that is read back."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from truthset._results import tables
from truthset._results.aggregators import evaluator_for
from truthset._results.evaluation import Evaluation, run_of
from truthset._results.run import Run, RunInfo, Scored, Stored, Summary
from truthset._running.roster import gather
from truthset._store.folder import CASES, EVALUATIONS, MANIFEST, Entry, NewEntry
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import CaseContent, Provenance, TestCase, case_from_content, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.native import Ints
from truthset_schemas.results import Batch, BatchResult


def new_entries(root: Path, evaluation: Evaluation) -> list[NewEntry]:
    """The test cases that the store lacks, and then the evaluation."""
    run, _ = run_of(evaluation)
    scored = run.scored
    contents = [content_of(case) for case in scored.cases]
    entries = [
        _case_entry(root / CASES / case_id, content)
        for case_id, content in {content.hash: content for content in contents}.items()
        if not Entry(root / CASES / case_id).is_whole()
    ]
    samples = tables.result_fields(run) | {
        "case_id": build.coded_texts(*_distinct([content.hash for content in contents], scored)),
        "case_row": build.numbers(np.ascontiguousarray(scored.case_rows)),
        "match_count": build.numbers(np.diff(scored.results.match_offsets)),
    }
    manifest = {
        "run": run.info.to_json(),
        "score": evaluation.score,
        "cases": [
            {
                "id": content.hash,
                "name": case.name,
                "description": case.description,
                "labels": None if case.labels is None else list(case.labels.items()),
                "path": content.provenance.path,
            }
            for case, content in zip(scored.cases, contents, strict=True)
        ],
    }
    stored = {
        "samples": build.records(samples, len(evaluation)),
        "matches": tables.match_table(run),
        "metrics": tables.metric_table(evaluation),
    }
    return [*entries, NewEntry(root / EVALUATIONS / run.info.id, manifest, stored)]


def _distinct(hashes: list[str], scored: Scored) -> tuple[Ints, list[str]]:
    distinct = list(dict.fromkeys(hashes))
    return np.array(list(map(distinct.index, hashes)))[scored.case_numbers], distinct


def _case_entry(folder: Path, content: CaseContent) -> NewEntry:
    count = len(content.sample_ids)
    fields = {
        "case_id": tables.repeated(content.hash, count),
        "case_row": build.numbers(np.arange(count)),
        "sample_id": build.texts(content.sample_ids),
        "sample": content.samples,
        "ground_truth": content.ground_truths,
    }
    return NewEntry(folder, {}, {"samples": build.records(fields, count)})


class StoredRun:
    """An evaluation in a store. Making one reads only its manifest."""

    def __init__(self, root: Path, evaluation_id: str) -> None:
        self.entry = Entry(root / EVALUATIONS / evaluation_id)
        manifest = self.entry.manifest
        with self.entry.reading(MANIFEST):
            self.info = RunInfo.from_json(manifest["run"])
            self.score: float | None = manifest["score"]
            self.case_ids: list[str] = [case["id"] for case in manifest["cases"]]
            if not all(re.fullmatch("[0-9a-f]+", case_id) for case_id in self.case_ids):
                raise ValueError("a test case's id is not a hash")
        self._root = root

    @cached_property
    def cases(self) -> dict[str, Entry]:
        """The stored test cases, by id."""
        return {case_id: Entry(self._root / CASES / case_id) for case_id in self.case_ids}

    def evaluation(self, evaluator: Evaluator | None) -> Evaluation:
        """Open it. Its tables are read when they are first needed."""
        stored = Stored(self.score, self._summary)
        return Evaluation(Run(self.info, evaluator_for(self.info, evaluator), self._scored, stored))

    def _summary(self) -> Summary:
        table = self.entry.table("metrics")
        own_case = None if self.info.is_suite else self.info.tests
        by_label: dict[str | None, dict[str, float | None]] = {None: {}}
        for row in table.array.to_pylist():
            if row["test_case"] == own_case:
                value = int(row["value"]) if row["is_integer"] else row["value"]
                by_label.setdefault(row["label"], {})[row["name"]] = value
        labels = {label: FrozenDict(one) for label, one in by_label.items() if label is not None}
        return Summary(FrozenDict(by_label[None]), FrozenDict(labels), table)

    def _scored(self) -> Scored:
        import truthset.formats  # noqa: F401  So that the types that files are read into are found.

        fields = self.entry.table("samples").fields()
        cases = [self._case(described) for described in self.entry.manifest["cases"]]
        codes, case_ids = arrays.codes_of(fields["case_id"].array)
        case_numbers = np.array(list(map(self.case_ids.index, case_ids)))[codes]
        case_rows = arrays.to_numpy(fields["case_row"].array)
        samples, ground_truths = gather(list(map(content_of, cases)), case_numbers, case_rows)
        sample_ids = fields["sample_id"].array.to_pylist()
        batch = Batch(sample_ids, samples, ground_truths, fields["inference"])

        offsets = arrays.offsets_of(arrays.to_numpy(fields["match_count"].array))
        results = BatchResult(batch, fields["score"], fields["metrics"], offsets, self._matches)
        holders, holder_offsets = fields["test_cases"].items()
        codes, names = arrays.codes_of(holders.array)
        rows = arrays.owners_of(holder_offsets)
        members = {
            case.name: rows[codes == names.index(case.name)] if case.name in names else rows[:0]
            for case in cases
        }
        return Scored(results, cases, case_numbers, case_rows, members)

    def _matches(self) -> Column:
        table = self.entry.table("matches")
        fields = table.fields()
        del fields["evaluation_id"], fields["sample_id"]
        return build.records(fields, len(table))

    def _case(self, described: dict[str, Any]) -> TestCase[Any, Any]:
        fields = self.cases[described["id"]].table("samples").fields()
        sample_ids = FrozenList(fields["sample_id"].array.to_pylist())
        origin = Provenance(described["path"])
        content = CaseContent(sample_ids, fields["sample"], fields["ground_truth"], origin)
        labels = None if described["labels"] is None else dict(described["labels"])
        return case_from_content(described["name"], content, labels, described["description"])
