"""The plain records that make up a run."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from truthset_evaluators.measures.definitions import KINDS, MatchMeasure, Measure
from truthset_native import Ints
from truthset_schemas.cases import TestCase, TestSuite, cases_of
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import Plot
from truthset_schemas.results import BatchResult

Numbers = Mapping[str, float | None]
HOOKS = ("aggregate", "aggregate_labels", "plots")
PLAIN = "mean"  # The `base` of an evaluator that extends no built-in task's.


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
class Aggregation:
    """How a run's results become its numbers.

    Attributes
    ----------
    base
        The built-in evaluator that the run's is, or extends. It is None only if that is unknown.
    overrides
        Those of `HOOKS` that are a user's own, and so are not in a store.
    code
        A hash of the user's `aggregate` and `aggregate_labels`, if it is known.
    measures
        The JSON form of the measures that `base` does not declare, default means included.
    """

    base: str | None
    overrides: tuple[str, ...] = ()
    code: str | None = None
    measures: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        """Whether a built-in task's evaluator gives all of the numbers."""
        return self.base != PLAIN and not (self.overrides or self.measures)


@dataclass(frozen=True)
class RunInfo:
    """The facts of a run.

    `evaluator` names its class, which is never imported. `name` is its key, if it was one of a dict
    of evaluators. `sample_count` leaves out the `failed` samples.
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
    aggregation: Aggregation
    score_metric: str | None
    configuration: Mapping[str, Any]
    sample_count: int
    created_at: datetime
    warnings: Sequence[str]
    name: str | None = None
    evaluator_version: str | None = None
    failed: int = 0

    @property
    def keeps_plots(self) -> bool:
        """Whether its plots are stored. A built-in evaluator can make them again when asked."""
        kinds = (KINDS.get(one["kind"], Measure) for one in self.aggregation.measures.values())
        return bool(self.aggregation.overrides) or any(
            issubclass(one, MatchMeasure) for one in kinds
        )

    def to_json(self) -> dict[str, Any]:
        """The form in which a store keeps it."""
        own = self.aggregation
        # A release that knows no measures goes by `aggregator`, and must not slice without them.
        aggregator = None if own.overrides or own.measures else own.base
        written = {"created_at": self.created_at.isoformat(), "aggregator": aggregator}
        return dataclasses.asdict(self) | written

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RunInfo:
        """Undo `to_json`. The first release wrote only `aggregator`."""
        values = {one.name: data[one.name] for one in dataclasses.fields(cls) if one.name in data}
        values["created_at"] = datetime.fromisoformat(values["created_at"])
        values["cases"] = tuple(CaseInfo(**case) for case in values["cases"])
        base = data["aggregator"]
        own = values.get("aggregation", {"base": base, "overrides": () if base else HOOKS})
        values["aggregation"] = Aggregation(**own | {"overrides": tuple(own["overrides"])})
        return cls(**values)


@dataclass(frozen=True)
class Failure:
    """A sample that is in no metric. `stage` is `model` or `evaluator`."""

    sample_id: str
    sample: Any
    test_cases: Sequence[str]
    stage: str
    error: str


@dataclass(frozen=True)
class Scored:
    """Every sample's result, and where the sample is in the test cases. See `SampleIndex`."""

    results: BatchResult
    tests: TestCase[Any, Any] | TestSuite
    case_numbers: Ints
    case_rows: Ints
    members: Mapping[str, Ints]
    failures: Sequence[Failure] = ()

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
