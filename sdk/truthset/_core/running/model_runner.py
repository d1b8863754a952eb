"""Calls a model on batches of samples, and validates what it returns."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truthset._core.running.batch_queue import BatchQueue, Outcome
from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import Fault
from truthset._core.running.sample_files import held_state
from truthset._io.progress import say
from truthset_evaluators.evaluator import failure
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import UsageError, counted, listed, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference


class Request(NamedTuple):
    """A sample to infer, with its position among the inputs."""

    position: int
    id: str
    sample: Any


class Response(NamedTuple):
    """An inference. `held` is the `held_state` of its sample, if inferences are being saved."""

    inference: Inference
    held: str


Requests = Sequence[Request]


@dataclass(frozen=True)
class InferenceRunner:
    """Runs a model. Its inferences must be instances of `returns`."""

    model: Model
    returns: type[Inference]
    is_saved: bool
    calls: CallPolicy

    @property
    def keep_going(self) -> bool:
        """Whether to try the remaining samples after a failure."""
        return self.is_saved or self.calls.records_failures

    @property
    def title(self) -> str:
        """The model's name in error messages."""
        return f"the model {self.model.name!r}"

    def outcomes(self, queue: BatchQueue) -> Iterator[Outcome]:
        """Yield each sample's `Response` or `Fault`, until the queue is empty or gives up."""

        def infer(batch: Requests) -> Iterator[Outcome]:
            if self.calls.concurrency == 1:
                self.model._expect([request.sample for request in (*batch, *queue.peek())])
            for outcome in self._infer(batch):
                yield outcome
                if queue.has_given_up and self.calls.concurrency == 1:
                    return

        return queue.track(self.calls.map_unordered(infer, queue))

    def _infer(self, batch: Requests) -> Iterator[Outcome]:
        samples = [request.sample for request in batch]
        batched = self.model.batch_size is not None
        try:
            output = self.calls.call(self.model.infer, samples if batched else samples[0])
            if batched:
                output = list(output) if isinstance(output, Iterable) else output
        except Exception as error:
            if self.calls.is_abandoned:
                raise
            if len(batch) == 1:
                ((position, sample_id, sample),) = batch
                yield position, Fault(failure(self.title, sample_id, sample, error), error)
                return
            say(f"{self.title} failed on a batch ({error!r}), so its samples go one at a time")
        else:
            if any(map(operator.is_not, samples, (request.sample for request in batch))):
                raise UsageError(
                    f"{self.title} reordered the list that it was given, so its answers cannot be "
                    "matched to the samples: sort a copy, and answer in the order given"
                )
            yield from self._validate(batch, output if batched else [output])
            return
        for request in batch:
            yield from self._infer([request])

    def _validate(self, batch: Requests, outputs: Any) -> Iterator[Outcome]:
        returns = self.returns
        expected = "Inference" if returns is Inference else f"instance of {returns.__name__}"
        if not isinstance(outputs, list) or len(outputs) != len(batch):
            given = counted(len(outputs), "value") if isinstance(outputs, list) else shown(outputs)
            raise UsageError(
                f"{self.title} must return one Inference for each sample of a batch, but it "
                f"returned {given} for {counted(len(batch), 'sample')}: "
                f"{listed(request.id for request in batch)}"
            )
        for (position, sample_id, sample), inference in zip(batch, outputs, strict=True):
            if not isinstance(inference, returns):
                raise UsageError(
                    f"{self.title} must return an {expected}, but for "
                    f"sample {sample_id}, {shown(sample)}, it returned {shown(inference)}"
                )
            check_mirror(sample, inference)
            yield position, Response(inference, held_state(sample) if self.is_saved else "")
