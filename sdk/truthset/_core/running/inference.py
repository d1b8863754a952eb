"""Gets an inference for each sample, from the store or else from the model."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truthset._core.running.calls import CallPolicy
from truthset._core.running.faults import BatchQueue, Fault, FaultLog, Outcome, WorkerTraceback
from truthset._core.running.plan import Inputs
from truthset._core.running.sample_files import InputStates, held_locators, held_state
from truthset._core.store.drafts import Draft
from truthset._core.store.inferences import PART_BYTES, SavedInferences
from truthset._core.store.parts import stored_inferences
from truthset._core.store.saved_index import Place
from truthset._io import dataset_images
from truthset._io.progress import Activity, say
from truthset_evaluators.evaluator import failure
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import UsageError, counted, listed, shown
from truthset_schemas.models import Model
from truthset_schemas.sample import Inference

if TYPE_CHECKING:
    from truthset._core.running.on_ray.cluster import Cluster, Pool

_MIN_WORKER_PART = 1 / 32  # Less than this share of a part goes to the driver, to be pooled.


class Request(NamedTuple):
    """A sample to infer, with its position among the inputs."""

    position: int
    id: str
    sample: Any


class Response(NamedTuple):
    """An inference, or its place in a part that a worker has written.

    `held` is the `held_state` of its sample, if inferences are being saved. Unpickling the part's
    `layout` imports its classes.
    """

    inference: Inference | Place
    held: str
    layout: Layout | None = None


class Inferred(NamedTuple):
    """The inferences of the inputs that have one, in order, and the others' faults by position."""

    inferences: Column
    reused: int
    faults: dict[int, Fault]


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
) -> Inferred:
    """Return an inference for each input, unless it fails and failures are recorded.

    With `saved`, the inferences go to the store as they come, and the model continues after a
    sample on which it fails. Each listener is called with the position and the value of each new
    inference that reaches this process.
    """
    calls = calls or CallPolicy()
    count, found = len(inputs.ids), set[int]()
    objects: dict[int, Any] = {}
    files = InputStates(() if saved is None else inputs.samples)
    if saved is not None and reset:
        saved.withdraw(inputs.keys)
    elif saved is not None:
        found = saved.reuse(inputs.keys, files)
    requests = [
        Request(position, inputs.ids[position], inputs.samples[position])
        for position in range(count)
        if position not in found
    ]
    if reused := len(found):
        say(
            f"reused {reused:,} of {counted(count, 'inference')} of {model.name!r}. "
            "If the model has changed since, pass reset=True"
        )

    log = FaultLog(calls, inputs.ids, is_saved=saved is not None)
    runner = InferenceRunner(model, returns, saved is not None, log.keep_going, calls)
    size = model.batch_size or 1
    batches = [requests[start : start + size] for start in range(0, len(requests), size)]
    with contextlib.ExitStack() as stack:
        activity = stack.enter_context(Activity(f"running {model.name}", count, shown=progress))
        stack.callback(model._expect, ())
        activity.done = reused
        process: Callable[[BatchQueue], Iterator[Outcome]] = runner.outcomes
        if cluster is not None and requests:
            draft = None if saved is None else saved.draft
            job = _WorkerJob(runner, _datasets_of(requests), draft, _MIN_WORKER_PART * PART_BYTES)
            pool = stack.enter_context(
                cluster.pool(runner.title, job, requests[0], len(batches), draft)
            )
            process = functools.partial(_outcomes_on_ray, pool)
        for position, outcome in log.attempt(process, batches, has_successes=bool(reused)):
            if isinstance(outcome, Fault):
                log.add(position, outcome)
                continue
            activity.done += 1
            if saved is not None:
                state = files.with_held_state(position, outcome.held)
                saved.add((inputs.keys[position], state, outcome.inference), position)
            if isinstance(outcome.inference, Place):
                continue
            for listener in listeners:
                listener(position, outcome.inference)
            if saved is None or not saved.places:  # Objects are kept until the first part is full.
                objects[position] = outcome.inference
            elif objects:
                objects.clear()
    if saved is not None:
        saved.flush()
    log.raise_if_fatal(count, activity.done, "inference", reset=reset)
    column = Column.of([objects[position] for position in sorted(objects)])
    if saved is not None:
        places = [saved.places[position] for position in sorted(saved.places)]
        parts, rows = [part for part, _ in places], [row for _, row in places]
        held = column if len(column) == len(rows) else None
        column = stored_inferences(saved.root, parts, np.array(rows), held)
    return Inferred(column, reused, log.faults)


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


@dataclass(frozen=True)
class _WorkerJob:
    """Runs a model on a Ray worker, which stores a task's inferences if they reach `min_bytes`."""

    runner: InferenceRunner
    datasets: Mapping[str, Any]
    draft: Draft | None
    min_bytes: float

    def __call__(self, batches: list[Requests], shares_store: bool) -> list[Outcome]:
        for name, dataset in self.datasets.items():
            dataset_images.register(dataset, name)
        # If the run continues after failures, the driver decides when to give up.
        queue = BatchQueue(batches, math.inf if self.runner.keep_going else 1)
        outcomes = {
            position: Fault(result.error, WorkerTraceback.of(result.cause))
            if isinstance(result, Fault)
            else result
            for position, result in self.runner.outcomes(queue)
        }
        made = {at: result for at, result in outcomes.items() if isinstance(result, Response)}
        column = Column.of([response.inference for response in made.values()])
        if self.draft and shares_store and made and column.array.nbytes >= self.min_bytes:
            part = self.draft.write_inferences(column)
            for row, (position, response) in enumerate(made.items()):
                outcomes[position] = Response(Place(part, row), response.held, column.layout)
        return list(outcomes.items())


def _datasets_of(requests: Requests) -> dict[str, Any]:
    """Return the in-memory datasets that contain these samples' images, by name."""
    names = {
        locator.removeprefix(dataset_images.SCHEME).rpartition("/")[0]
        for request in requests
        for locator in held_locators(request.sample)
    }
    return dataset_images.registered(names)
