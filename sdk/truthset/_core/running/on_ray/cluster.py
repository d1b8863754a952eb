"""Inference and scoring as jobs for a pool of Ray workers."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from truthset._core.running.batch_queue import BatchQueue, Outcome
from truthset._core.running.faults import Fault, WorkerTraceback
from truthset._core.running.model_runner import InferenceRunner, Request, Requests
from truthset._core.running.on_ray.connecting import ClusterError, connection
from truthset._core.running.on_ray.pool import DriverEnvironment, Item, Pool
from truthset._core.running.on_ray.serialization import Serializer
from truthset._core.running.parts import Part, Scorer, spans_for, to_part
from truthset._core.running.sample_files import held_locators
from truthset._io import dataset_images as _held_images
from truthset._io.progress import Activity
from truthset_schemas.results import Batch, part_of


class Cluster:
    """The Ray cluster of one evaluation. It connects on first use, until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, workers: int | None, gpus: float) -> None:
        self._stack, self._workers, self._gpus = stack, workers, gpus

    def require_sendable(self, value: object, title: str) -> None:
        """Raise if a value cannot be pickled, so that the error comes before the model runs."""
        Serializer().dump_job(value, title)

    @contextlib.contextmanager
    def inference_pool(
        self, runner: InferenceRunner, requests: Requests
    ) -> Iterator[Callable[[BatchQueue], Iterator[Outcome]]]:
        """Start workers, and yield a function that does `runner.outcomes` on them."""
        pool = Pool(runner.title, _InferenceJob(runner, _datasets_of(requests)), requests[0])

        def outcomes(queue: BatchQueue) -> Iterator[Outcome]:
            items = (Item(batch, [request.id for request in batch]) for batch in queue)
            return queue.track(pool.results(items))

        with self._running(pool, math.ceil(len(requests) / (runner.model.batch_size or 1))):
            yield outcomes

    def score(
        self, scorer: Scorer, title: str, batch: Batch, progress: bool
    ) -> Iterator[tuple[int, Part]]:
        """Yield the first row and the results of each part of a batch, in order of completion."""
        pool = Pool(title, functools.partial(_score, scorer), part_of(batch, 0, 1))
        with (
            Activity("scoring", len(batch), shown=progress) as activity,
            self._running(pool, len(batch)) as count,
        ):
            items = (
                Item((start, part_of(batch, start, stop)), batch.sample_ids[start:stop])
                for start, stop in spans_for(len(batch), count)
            )
            for start, part in pool.results(items):
                yield start, part
                activity.done += len(part.match_counts)

    @functools.cached_property
    def _is_external(self) -> bool:
        return self._stack.enter_context(connection())

    @contextlib.contextmanager
    def _running(self, pool: Pool, max_workers: int) -> Iterator[int]:
        may_grow, available = self._is_external and self._workers, ray.cluster_resources()
        if not available.get("GPU") and self._gpus and not may_grow:
            raise ClusterError(f"each worker needs {self._gpus:g} GPU, but Ray has none")
        threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
        if self._gpus:
            capacity = available.get("GPU", 0) / self._gpus
        else:
            uses_torch = b"torch" in pool.pickled_job  # A pickle names the modules that it needs.
            capacity = available.get("CPU", 0) / (threads if threads and uses_torch else 1)
        count = min(self._workers or max(1, int(capacity)), max_workers)
        resources = {"num_cpus": 1, "num_gpus": self._gpus}
        with pool.running(count, resources, DriverEnvironment(torch_threads=threads)):
            yield count


@dataclass(frozen=True)
class _InferenceJob:
    runner: InferenceRunner
    datasets: Mapping[str, Any]

    def __call__(self, batches: list[Requests]) -> list[Outcome]:
        for name, dataset in self.datasets.items():
            _held_images.register(dataset, name)
        # If the run continues after failures, the driver decides when to give up.
        outcomes = self.runner.outcomes(
            BatchQueue(batches, math.inf if self.runner.keep_going else 1)
        )
        return [
            (position, Fault(result.error, WorkerTraceback.of(result.cause)))
            if isinstance(result, Fault)
            else (position, result)
            for position, result in outcomes
        ]


def _score(scorer: Scorer, parts: list[tuple[int, Batch]]) -> list[tuple[int, Part]]:
    return [(start, to_part(scorer(part))) for start, part in parts]


def _datasets_of(requests: Sequence[Request]) -> dict[str, Any]:
    """Return the in-memory datasets that contain these samples' images, by name."""
    names = {
        locator.removeprefix(_held_images.SCHEME).rpartition("/")[0]
        for request in requests
        for locator in held_locators(request.sample)
    }
    return _held_images.registered(names)
