"""The samples that an evaluation covers, and the evaluation once they are scored."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

import numpy as np

from truthset._results.aggregators import aggregator_name, recorded_configuration
from truthset._results.run import CaseInfo, Run, RunInfo, Scored, new_id
from truthset._running.roster import gather, roster_of
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import Provenance, TestCase, TestSuite, cases_of, content_of
from truthset_schemas.classes import class_name
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.results import Batch, BatchResult, batch_of, origins_of


@dataclass(frozen=True)
class Inputs:
    """The distinct samples that a model is given, with their ids and their content's hashes."""

    ids: Sequence[str]
    samples: Sequence[Any]
    keys: Sequence[str]


class Plan:
    """The rows to score for a case or a suite. `variants` is as in `roster_of`."""

    def __init__(
        self,
        tests: TestCase[Any, Any] | TestSuite,
        variants: Sequence[Sequence[Hashable]] | None = None,
    ) -> None:
        self.tests = tests
        self.cases = cases_of(tests)
        self.roster = roster_of(self.cases, variants)
        if not self.roster.sample_ids:
            raise InputError(f"{tests.name!r} has no samples to evaluate")
        self._contents = list(map(content_of, self.cases))
        self.samples, self.ground_truths = gather(
            self._contents, self.roster.cases, self.roster.case_rows
        )

    @cached_property
    def inputs(self) -> Inputs:
        """One for each of `roster.input_ids`."""
        roster = self.roster
        firsts = np.unique(roster.inputs, return_index=True)[1]
        places = zip(roster.cases[firsts].tolist(), roster.case_rows[firsts].tolist(), strict=True)
        keys = [self._contents[case].sample_keys[row] for case, row in places]
        return Inputs(roster.input_ids, self.samples.values_at(firsts), keys)

    def spread(self, inferences: Sequence[Any]) -> Column:
        """An inference for each row, given one for each input."""
        return Column.of([inferences[number] for number in self.roster.inputs.tolist()])

    def batch(self, inferences: Column, origin: Provenance | None = None) -> Batch:
        """The rows, with their inferences."""
        columns = self.samples, self.ground_truths, inferences
        return batch_of(self.cases, self.roster.sample_ids, columns, origin)

    def run(
        self,
        model: str,
        evaluator: Evaluator,
        results: BatchResult,
        notes: Sequence[str],
        *,
        model_version: str | None = None,
        reused: int = 0,
    ) -> Run:
        """Record who scored what. `notes` are warnings, to which the readers' are added."""
        notes = list(notes)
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
            cases=tuple(CaseInfo(case.name, case.version, len(case)) for case in self.cases),
            workflow=None,
            task=evaluator.task,
            evaluator=class_name(type(evaluator)),
            aggregator=aggregator_name(evaluator),
            score_metric=evaluator.score_metric,
            configuration=recorded_configuration(evaluator),
            sample_count=len(results),
            created_at=datetime.now(timezone.utc),
            warnings=tuple(dict.fromkeys([*notes, *results.warnings])),
        )
        roster = self.roster
        scored = Scored(results, self.tests, roster.cases, roster.case_rows, roster.members)
        return Run(info, evaluator, scored)
