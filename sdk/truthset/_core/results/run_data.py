"""The plain records that make up a run."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from truthset._core.results.tracking import Tags
from truthset._core.tasks import NO_TASK
from truthset_evaluators.measures.definitions import KINDS, MatchMeasure, Measure
from truthset_native import Ints
from truthset_schemas.cases import TestCase, TestSuite, cases_of
from truthset_schemas.columns.column import Column
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.plot import Plot
from truthset_schemas.provenance import ReaderChoice
from truthset_schemas.results import BatchResult

Numbers = Mapping[str, float | None]
HOOKS = ("aggregate", "aggregate_labels", "plots")


def new_id() -> str:
    """Return a random id for a run."""
    return os.urandom(8).hex()


@dataclass(frozen=True)
class CaseInfo:
    """One test case of a run."""

    name: str
    version: int | None
    sample_count: int


@dataclass(frozen=True)
class Aggregation:
    """How a run's sample results are aggregated into metrics.

    Attributes
    ----------
    base
        The task whose evaluator the run's evaluator is or extends, or `NO_TASK`. None if unknown.
    overrides
        Those of `HOOKS` that the user overrides. A store does not keep their code.
    code
        A hash of the user's `aggregate` and `aggregate_labels`, if it is known.
    measures
        The JSON form of the measures that `base` does not declare, including default means.
    """

    base: str | None
    overrides: tuple[str, ...] = ()
    code: str | None = None
    measures: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        """Whether the task's own evaluator computes all the metrics."""
        return self.base != NO_TASK and not (self.overrides or self.measures)


@dataclass(frozen=True)
class RunInfo:
    """The metadata of a run.

    `evaluator` is the name of a class, which is never imported. `name` is its key, if it was in a
    dict of evaluators. `sample_count` excludes the `failed` samples. `unrecorded_settings` is a
    hash of the settings that `configuration` lacks. `prediction_warnings` and
    `unreadable_predictions` are from the reader of the predictions, for scoring them again.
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
    reader_choices: Sequence[ReaderChoice] = ()
    unrecorded_settings: str | None = None
    step: int | None = None
    tags: Tags = dataclasses.field(default_factory=dict)
    prediction_warnings: Sequence[str] = ()
    unreadable_predictions: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def keeps_plots(self) -> bool:
        """Whether its plots are stored. A built-in evaluator redraws them on demand instead."""
        kinds = (KINDS.get(data["kind"], Measure) for data in self.aggregation.measures.values())
        return bool(self.aggregation.overrides) or any(
            issubclass(kind, MatchMeasure) for kind in kinds
        )

    def to_json(self) -> dict[str, Any]:
        """Return the form in which a store keeps it.

        Releases that know only format 1 fail for want of `aggregator`, and so never misread it.
        """
        return dataclasses.asdict(self) | {"created_at": self.created_at.isoformat()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RunInfo:
        """Inverse of `to_json`. The first release wrote `aggregator` but no `aggregation`."""
        values = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        values["created_at"] = datetime.fromisoformat(values["created_at"])
        values["cases"] = tuple(CaseInfo(**case) for case in values["cases"])
        values["reader_choices"] = tuple(
            ReaderChoice(**choice) for choice in values.get("reader_choices", ())
        )
        values["prediction_warnings"] = tuple(values.get("prediction_warnings", ()))
        base = data.get("aggregator")
        stored = values.get("aggregation", {"base": base, "overrides": () if base else HOOKS})
        values["aggregation"] = Aggregation(**stored | {"overrides": tuple(stored["overrides"])})
        return cls(**values)


@dataclass(frozen=True)
class Failure:
    """A sample that failed, and so is in no metric. `stage` is `model` or `evaluator`."""

    sample_id: str
    sample: Any
    test_cases: Sequence[str]
    stage: str
    error: str


@dataclass(frozen=True)
class Scored:
    """Every sample's result, and its position in the test cases. See `SampleIndex`."""

    results: BatchResult
    tests: TestCase[Any, Any] | TestSuite
    case_numbers: Ints
    case_rows: Ints
    members: Mapping[str, Ints]
    failures: Sequence[Failure] = ()
    added_metadata: Column | None = None  # A dict for each sample, from `with_metadata`.

    @property
    def cases(self) -> list[TestCase[Any, Any]]:
        return cases_of(self.tests)


@dataclass(frozen=True)
class Summary:
    """The metrics of a whole run, or of one case of a suite. A workflow's may include text."""

    metrics: Mapping[str, Any] = dataclasses.field(default_factory=FrozenDict)
    labels: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=FrozenDict)


@dataclass(frozen=True)
class Reported:
    """Metrics and plots that need no evaluator, because they were stored or a workflow gave them.

    Both mappings are keyed by the name of a suite's case, or None for the whole run. The score is
    held directly, so that listing a store reads no table.
    """

    score: float | None
    load_summaries: Callable[[], Mapping[str | None, Summary]]
    load_plots: Callable[[], Mapping[str | None, Sequence[Plot]]]

    def __reduce__(self) -> tuple[Any, ...]:
        """Read them now, since the pickle may be loaded where the store is not."""
        loaders: Any = (partial(dict, load()) for load in (self.load_summaries, self.load_plots))
        return Reported, (self.score, *loaders)
