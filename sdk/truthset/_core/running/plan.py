"""The samples that an evaluation covers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.results.evaluators import aggregation_of, recorded_configuration, version_of
from truthset._core.results.run import Run
from truthset._core.results.run_data import CaseInfo, Failure, RunInfo, Scored, new_id
from truthset._core.results.sample_index import gather, index_samples
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import Provenance, TestCase, TestSuite, cases_of, content_of
from truthset_schemas.classes import class_name
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.results import Batch, BatchResult, batch_of, origins_of


@dataclass(frozen=True)
class Inputs:
    """The distinct samples that a model is given, with their ids and content hashes."""

    ids: Sequence[str]
    samples: Sequence[Any]
    keys: Sequence[str]


class Plan:
    """The rows to score for a test case or a suite. See `index_samples` for `variants`."""

    def __init__(
        self,
        tests: TestCase[Any, Any] | TestSuite,
        variants: Sequence[Sequence[Hashable]] | None = None,
    ) -> None:
        self.tests = tests
        self.cases = cases_of(tests)
        self.index = self.roster = index_samples(self.cases, variants)
        if not self.index.sample_ids:
            raise InputError(f"{tests.name!r} has no samples to evaluate")
        self._contents = list(map(content_of, self.cases))
        self.samples, self.ground_truths = gather(
            self._contents, self.index.cases, self.index.case_rows
        )

    @cached_property
    def inputs(self) -> Inputs:
        """The distinct samples, in the order of `index.input_ids`."""
        index = self.index
        firsts = np.unique(index.inputs, return_index=True)[1]
        origins = zip(index.cases[firsts].tolist(), index.case_rows[firsts].tolist(), strict=True)
        keys = [self._contents[case].sample_keys[row] for case, row in origins]
        return Inputs(index.input_ids, self.samples.values_at(firsts), keys)

    def spread(self, inferences: Sequence[Any]) -> Column:
        """Expand one inference for each input to one for each row."""
        return Column.of([inferences[number] for number in self.index.inputs.tolist()])

    def batch(self, inferences: Column, origin: Provenance | None = None) -> Batch:
        """Return all the rows as a batch, with these inferences."""
        columns = self.samples, self.ground_truths, inferences
        return batch_of(self.cases, self.index.sample_ids, columns, origin)

    def run(
        self,
        model: str,
        evaluator: Evaluator,
        results: BatchResult,
        notes: Sequence[str],
        *,
        model_version: str | None = None,
        reused: int = 0,
        name: str | None = None,
        failed: Mapping[int, tuple[str, str]] = FrozenDict(),
    ) -> Run:
        """Record who scored what. `notes` are warnings, to which the readers' are added.

        `failed` has the stage and the error of each row that `results` leaves out.
        """
        scored, notes = self._scored(results, failed), list(notes)
        if scored.failures:
            notes.append(
                f"{len(failed):,} of {counted(len(self.samples), 'sample')} failed, and "
                f"{'is' if len(failed) == 1 else 'are'} in no metric: see `failures`. First, "
                f"{scored.failures[0].error}"
            )
        for origin in origins_of(results.batch):
            notes += origin.warnings
            notes += [
                f"{why}. No {part} of that file is kept" for part, why in origin.unreadable.items()
            ]
        info = RunInfo(
            id=new_id(),
            model=model,
            model_version=model_version,
            reused=reused,
            tests=self.tests.name,
            tests_version=self.tests.version,
            is_suite=isinstance(self.tests, TestSuite),
            cases=tuple(
                CaseInfo(case.name, case.version, len(scored.members[case.name]))
                for case in self.cases
            ),
            workflow=None,
            task=evaluator.task,
            evaluator=class_name(type(evaluator)),
            aggregation=aggregation_of(evaluator, results),
            score_metric=evaluator.score_metric,
            configuration=recorded_configuration(evaluator),
            sample_count=len(results),
            created_at=datetime.now(timezone.utc),
            warnings=tuple(dict.fromkeys([*notes, *results.warnings])),
            name=name,
            evaluator_version=version_of(evaluator),
            failed=len(failed),
        )
        return Run(info, evaluator, scored)

    def _scored(self, results: BatchResult, failed: Mapping[int, tuple[str, str]]) -> Scored:
        index = self.index
        if not failed:
            return Scored(results, self.tests, index.cases, index.case_rows, index.members)
        is_kept = np.ones(len(self.samples), np.bool_)
        is_kept[list(failed)] = False
        places, members = np.cumsum(is_kept) - 1, index.members
        lost = {name: set(rows[~is_kept[rows]].tolist()) for name, rows in members.items()}
        failures = [
            Failure(
                index.sample_ids[row],
                self.samples[row],
                FrozenList(name for name, rows in lost.items() if row in rows),
                *failed[row],
            )
            for row in sorted(failed)
        ]
        members = {name: places[rows[is_kept[rows]]] for name, rows in members.items()}
        origins = index.cases[is_kept], index.case_rows[is_kept]
        return Scored(results, self.tests, *origins, members, failures)
