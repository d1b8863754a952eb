"""Gets an inference for each sample, from the store or else from the model."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import BatchQueue, Fault, FaultLog, Outcome, WorkerTraceback
from truthset._core.running.plan import Inputs
from truthset._core.running.sample_files import InputStates, held_locators, held_state
from truthset._core.store.inferences import SavedInferences
from truthset._io import dataset_images
from truthset._io.progress import Activity, say
from truthset_evaluators.evaluator import failure
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import UsageError, counted, listed, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster, Pool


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


def infer(
    model: Model,
    inputs: Inputs,
    saved: SavedInferences | None,
    *,
    reset: bool,
    progress: bool,
    returns: type[Inference] = Inference,
    cluster: Cluster | None = None,
    calls: CallPolicy | None = None,
    listeners: Sequence[Callable[[int, Any], None]] = (),
) -> tuple[list[Any], int]:
    """Return an inference for each input, and the number that were reused from the store.

    With `saved`, the model continues after a sample on which it fails. If failures are recorded,
    such a sample's entry is its `Fault`. Each listener is called with the position and the value
    of each new inference.
    """
    calls = calls or CallPolicy()
    inferences: list[Any] = [None] * len(inputs.ids)
    files = InputStates(() if saved is None else inputs.samples)
    if saved is not None and reset:
        saved.withdraw(inputs.keys)
    elif saved is not None:
        inferences = saved.find(inputs.keys, files)
    requests = [
        Request(position, inputs.ids[position], inputs.samples[position])
        for position, inference in enumerate(inferences)
        if inference is None
    ]
    if reused := len(inferences) - len(requests):
        say(
            f"reused {reused:,} of {counted(len(inferences), 'inference')} of {model.name!r}. "
            "If the model has changed since, pass reset=True"
        )

    log = FaultLog(calls, inputs.ids, is_saved=saved is not None)
    runner = InferenceRunner(model, returns, saved is not None, log.keep_going, calls)
    size = model.batch_size or 1
    batches = [requests[start : start + size] for start in range(0, len(requests), size)]
    with contextlib.ExitStack() as stack:
        activity = stack.enter_context(
            Activity(f"running {model.name}", len(inferences), shown=progress)
        )
        stack.callback(model._expect, ())
        activity.done = reused
        process: Callable[[BatchQueue], Iterator[Outcome]] = runner.outcomes
        if cluster is not None and requests:
            job = functools.partial(_infer_on_worker, runner, _datasets_of(requests))
            pool = stack.enter_context(cluster.pool(runner.title, job, requests[0], len(batches)))
            process = functools.partial(_outcomes_on_ray, pool)
        for position, outcome in log.attempt(process, batches, has_successes=bool(reused)):
            if isinstance(outcome, Fault):
                inferences[position] = outcome
                log.add(position, outcome)
                continue
            inferences[position] = outcome.inference
            activity.done += 1
            if saved is not None:
                state = files.with_held_state(position, outcome.held)
                saved.add((inputs.keys[position], state, outcome.inference))
            for listener in listeners:
                listener(position, outcome.inference)
    if saved is not None:
        saved.flush()
    log.raise_if_fatal(len(inferences), activity.done, "inference", reset=reset)
    return inferences, reused


@dataclass(frozen=True)
class InferenceRunner:
    """Runs a model. Its inferences must be instances of `returns`."""

    model: Model
    returns: type[Inference]
    is_saved: bool
    keep_going: bool
    calls: CallPolicy

    @property
    def title(self) -> str:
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


def _outcomes_on_ray(pool: Pool, queue: BatchQueue) -> Iterator[Outcome]:
    return queue.track(pool.results((batch, [request.id for request in batch]) for batch in queue))


def _infer_on_worker(
    runner: InferenceRunner, datasets: Mapping[str, Any], batches: list[Requests]
) -> list[Outcome]:
    for name, dataset in datasets.items():
        dataset_images.register(dataset, name)
    # If the run continues after failures, the driver decides when to give up.
    outcomes = runner.outcomes(BatchQueue(batches, math.inf if runner.keep_going else 1))
    return [
        (position, Fault(result.error, WorkerTraceback.of(result.cause)))
        if isinstance(result, Fault)
        else (position, result)
        for position, result in outcomes
    ]


def _datasets_of(requests: Requests) -> dict[str, Any]:
    """Return the in-memory datasets that contain these samples' images, by name."""
    names = {
        locator.removeprefix(dataset_images.SCHEME).rpartition("/")[0]
        for request in requests
        for locator in held_locators(request.sample)
    }
    return dataset_images.registered(names)
