"""Calls a model on batches of samples, and checks its answers."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truthset._progress import say
from truthset._running.faults import Fault
from truthset._running.sample_files import held_state
from truthset_evaluators.evaluator import failure
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import UsageError, counted, listed, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


class Question(NamedTuple):
    """A sample, with its place among the inputs."""

    place: int
    id: str
    sample: Any


class Answer(NamedTuple):
    """An inference, and the `held_state` of its sample if that is to be saved."""

    inference: Inference
    held: str


Outcome = tuple[int, Answer | Fault]
Questions = Sequence[Question]


class Backlog:
    """The batches that wait. None is given out after `patience` failures in a row."""

    def __init__(self, batches: Iterable[Questions], patience: float) -> None:
        self._waiting, self._patience = deque(batches), patience
        self._in_a_row = 0

    @property
    def is_stuck(self) -> bool:
        """Whether patience has run out."""
        return self._in_a_row >= self._patience

    def __iter__(self) -> Iterator[Questions]:
        while self._waiting and not self.is_stuck:
            yield self._waiting.popleft()

    def coming(self) -> Questions:
        """The next batch, which stays."""
        return self._waiting[0] if self._waiting else ()

    def counting(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Pass outcomes on. Once stuck, it stays so, whatever other workers still bring."""
        for outcome in outcomes:
            if not self.is_stuck:
                self._in_a_row = self._in_a_row + 1 if isinstance(outcome[1], Fault) else 0
            yield outcome

    def turn(self) -> None:
        """Go on from the other end, with new patience."""
        self._waiting.reverse()
        self._in_a_row = 0


@dataclass(frozen=True)
class Asker:
    """A model, the class that its inferences must be of, and whether they are being saved."""

    model: Model
    returns: type[Inference]
    is_saved: bool

    @property
    def title(self) -> str:
        """The model, as messages name it."""
        return f"the model {self.model.name!r}"

    def outcomes(self, backlog: Backlog) -> Iterator[Outcome]:
        """What becomes of each sample, until the backlog is empty or stuck."""
        for batch in backlog:
            self.model._expect([one.sample for one in (*batch, *backlog.coming())])
            for outcome in backlog.counting(self._ask(batch)):
                yield outcome
                if backlog.is_stuck:
                    return

    def _ask(self, batch: Questions) -> Iterator[Outcome]:
        samples = [one.sample for one in batch]
        batched = self.model.batch_size is not None
        try:
            answer = self.model.infer(samples if batched else samples[0])
            if batched:
                answer = list(answer) if isinstance(answer, Iterable) else answer
        except Exception as error:
            if len(batch) == 1:
                ((place, sample_id, sample),) = batch
                yield place, Fault(failure(self.title, sample_id, sample, error), error)
                return
            say(f"{self.title} failed on a batch ({error!r}), so its samples go one at a time")
        else:
            if any(map(operator.is_not, samples, (one.sample for one in batch))):
                raise UsageError(
                    f"{self.title} reordered the list that it was given, so its answers cannot be "
                    "told apart: sort a copy, and answer in the order given"
                )
            yield from self._checked(batch, answer if batched else [answer])
            return
        for question in batch:
            yield from self._ask([question])

    def _checked(self, batch: Questions, answers: Any) -> Iterator[Outcome]:
        returns = self.returns
        wanted = "Inference" if returns is Inference else f"instance of {returns.__name__}"
        if not isinstance(answers, list) or len(answers) != len(batch):
            given = counted(len(answers), "value") if isinstance(answers, list) else shown(answers)
            raise UsageError(
                f"{self.title} must return one Inference for each sample of a batch, but it "
                f"returned {given} for {counted(len(batch), 'sample')}: "
                f"{listed(one.id for one in batch)}"
            )
        for (place, sample_id, sample), inference in zip(batch, answers, strict=True):
            if not isinstance(inference, returns):
                raise UsageError(
                    f"{self.title} must return an {wanted}, but for "
                    f"sample {sample_id}, {shown(sample)}, it returned {shown(inference)}"
                )
            check_mirror(sample, inference)
            yield place, Answer(inference, held_state(sample) if self.is_saved else "")
