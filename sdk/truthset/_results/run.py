"""What all the slices of one evaluation share."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase
from truthset_schemas.columns.column import Column
from truthset_schemas.native import Ints
from truthset_schemas.results import BatchResult

if TYPE_CHECKING:
    from truthset._results.slicing import Slicer

Numbers = Mapping[str, float | None]


def new_id() -> str:
    """An id that is unique to one run. It says nothing of the content."""
    return os.urandom(8).hex()


@dataclass(frozen=True)
class RunInfo:
    """The facts of a run.

    `evaluator` names its class, and `aggregator` the built-in class that sums up its results the
    same way, if there is one. Neither name is ever imported.
    """

    id: str
    model: str
    tests: str
    is_suite: bool
    task: str
    evaluator: str
    aggregator: str | None
    score_metric: str | None
    configuration: Mapping[str, Any]
    sample_count: int
    created_at: datetime
    warnings: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        """The form in which a store keeps it."""
        return dataclasses.asdict(self) | {"created_at": self.created_at.isoformat()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RunInfo:
        """Undo `to_json`."""
        values = {field.name: data[field.name] for field in dataclasses.fields(cls)}
        values["created_at"] = datetime.fromisoformat(values["created_at"])
        return cls(**values)


@dataclass(frozen=True)
class Scored:
    """Every sample's result, and where the sample is in the test cases. See `Roster`."""

    results: BatchResult
    cases: Sequence[TestCase[Any, Any]]
    case_numbers: Ints
    case_rows: Ints
    members: Mapping[str, Ints]


@dataclass(frozen=True)
class Summary:
    """The numbers of a whole evaluation, as they were stored."""

    metrics: Numbers
    labels: Mapping[str, Numbers]
    table: Column


@dataclass(frozen=True)
class Stored:
    """What a store adds to a run. The score is at hand, so a listing reads no table."""

    score: float | None
    load_summary: Callable[[], Summary]


class Run:
    """One scoring of one model. A stored one is read only as far as it is used."""

    def __init__(
        self,
        info: RunInfo,
        evaluator: Evaluator | None,
        scored: Scored | Callable[[], Scored],
        stored: Stored | None = None,
    ) -> None:
        self.info = info
        self.evaluator = evaluator
        self._scored = scored
        self.stored = stored

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "slicer"}

    @cached_property
    def scored(self) -> Scored:
        """The samples and their results."""
        return self._scored() if callable(self._scored) else self._scored

    @cached_property
    def summary(self) -> Summary | None:
        """The stored numbers, if the run came from a store."""
        return self.stored.load_summary() if self.stored else None

    @cached_property
    def slicer(self) -> Slicer:
        """Answers `where` and `by`."""
        from truthset._results.slicing import Slicer

        return Slicer(self)
