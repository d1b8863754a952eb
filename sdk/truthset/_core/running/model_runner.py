"""Calls a model on batches of samples, and checks its answers."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truthset._core.running.backlog import Backlog, Outcome
from truthset._core.running.calls import Calls
from truthset._core.running.faults import Fault
from truthset._core.running.sample_files import held_state
from truthset._io.progress import say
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


Questions = Sequence[Question]


@dataclass(frozen=True)
class InferenceRunner:
    """A model, the class that its inferences must be of, and whether they are being saved."""

    model: Model
    returns: type[Inference]
    is_saved: bool
    calls: Calls

    @property
    def goes_on(self) -> bool:
        """Whether the samples after a failure are still worth trying."""
        return self.is_saved or self.calls.records_failures

    @property
    def title(self) -> str:
        """The model, as messages name it."""
        return f"the model {self.model.name!r}"

    def outcomes(self, backlog: Backlog) -> Iterator[Outcome]:
        """What becomes of each sample, until the backlog is empty or stuck."""

        def ask(batch: Questions) -> Iterator[Outcome]:
            if self.calls.concurrency == 1:
                self.model._expect([one.sample for one in (*batch, *backlog.coming())])
            for outcome in self._ask(batch):
                yield outcome
                if backlog.is_stuck and self.calls.concurrency == 1:
                    return

        return backlog.counting(self.calls.each(ask, backlog))

    def _ask(self, batch: Questions) -> Iterator[Outcome]:
        samples = [one.sample for one in batch]
        batched = self.model.batch_size is not None
        try:
            answer = self.calls.call(self.model.infer, samples if batched else samples[0])
            if batched:
                answer = list(answer) if isinstance(answer, Iterable) else answer
        except Exception as error:
            if self.calls.is_abandoned:
                raise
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
