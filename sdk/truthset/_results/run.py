"""What all the slices of one evaluation share."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase, TestSuite, cases_of
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.native import Ints
from truthset_schemas.plot import Plot
from truthset_schemas.results import BatchResult

if TYPE_CHECKING:
    from truthset._results.slicing import Slicer

Numbers = Mapping[str, float | None]


def new_id() -> str:
    """An id that is unique to one run. It says nothing of the content."""
    return os.urandom(8).hex()


@dataclass(frozen=True)
class CaseInfo:
    """One test case of a run."""

    name: str
    version: int | None
    sample_count: int


@dataclass(frozen=True)
class RunInfo:
    """The facts of a run.

    `evaluator` names its class, and `aggregator` the built-in class that sums up its results the
    same way, if there is one. Neither name is ever imported.
    """

    id: str
    model: str
    model_version: str | None
    reused: int
    tests: str
    tests_version: int | None
    is_suite: bool
    cases: Sequence[CaseInfo]
    workflow: str | None
    task: str
    evaluator: str
    aggregator: str | None
    score_metric: str | None
    configuration: Mapping[str, Any]
    sample_count: int
    created_at: datetime
    warnings: Sequence[str]

    @property
    def keeps_plots(self) -> bool:
        """Whether its plots are stored. A built-in evaluator can make them again when asked."""
        return self.aggregator is None

    def to_json(self) -> dict[str, Any]:
        """The form in which a store keeps it."""
        return dataclasses.asdict(self) | {"created_at": self.created_at.isoformat()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RunInfo:
        """Undo `to_json`."""
        values = {field.name: data[field.name] for field in dataclasses.fields(cls)}
        values["created_at"] = datetime.fromisoformat(values["created_at"])
        values["cases"] = tuple(CaseInfo(**case) for case in values["cases"])
        return cls(**values)


@dataclass(frozen=True)
class Scored:
    """Every sample's result, and where the sample is in the test cases. See `Roster`."""

    results: BatchResult
    tests: TestCase[Any, Any] | TestSuite
    case_numbers: Ints
    case_rows: Ints
    members: Mapping[str, Ints]

    @property
    def cases(self) -> list[TestCase[Any, Any]]:
        """The test cases."""
        return cases_of(self.tests)


@dataclass(frozen=True)
class Summary:
    """The numbers of a whole run, or of one case of a suite. A workflow's may include text."""

    metrics: Mapping[str, Any] = dataclasses.field(default_factory=FrozenDict)
    labels: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=FrozenDict)


@dataclass(frozen=True)
class Reported:
    """Results that need no evaluator, because they were stored or a workflow gave them.

    Both mappings go by the name of a suite's case, or None for the whole run. The score is at hand,
    so a listing reads no table.
    """

    score: float | None
    load_summaries: Callable[[], Mapping[str | None, Summary]]
    load_plots: Callable[[], Mapping[str | None, Sequence[Plot]]]


class Run:
    """One scoring of one model. A stored one is read only as far as it is used."""

    def __init__(
        self,
        info: RunInfo,
        evaluator: Evaluator | partial[Evaluator | None] | None,
        scored: Scored | Callable[[], Scored],
        reported: Reported | None = None,
    ) -> None:
        self.info = info
        self._evaluator = evaluator
        self._scored = scored
        self.reported = reported

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "slicer"}

    @cached_property
    def evaluator(self) -> Evaluator | None:
        """What sums up the results, if it is at hand."""
        return self._evaluator() if isinstance(self._evaluator, partial) else self._evaluator

    @cached_property
    def scored(self) -> Scored:
        """The samples and their results."""
        return self._scored() if callable(self._scored) else self._scored

    @cached_property
    def summaries(self) -> Mapping[str | None, Summary] | None:
        """The reported numbers, if there are any."""
        return self.reported.load_summaries() if self.reported else None

    @cached_property
    def plots(self) -> Mapping[str | None, Sequence[Plot]] | None:
        """The reported plots, if they are kept."""
        return self.reported.load_plots() if self.reported and self.info.keeps_plots else None

    @cached_property
    def slicer(self) -> Slicer:
        """Answers `where` and `by`."""
        from truthset._results import tables
        from truthset._results.slicing import Slicer

        return Slicer(tables.sample_table(self), lambda: tables.match_table(self))
