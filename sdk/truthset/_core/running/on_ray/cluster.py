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

from truthset._core.running.backlog import Backlog, Outcome
from truthset._core.running.faults import Fault, WorkerTraceback
from truthset._core.running.model_runner import InferenceRunner, Question, Questions
from truthset._core.running.on_ray.connecting import ClusterError, connection
from truthset._core.running.on_ray.pool import Item, Pool, Surroundings
from truthset._core.running.on_ray.serialization import Courier
from truthset._core.running.parts import Part, Scorer, packed, spans_for
from truthset._core.running.sample_files import held_locators
from truthset._io import held_images as _held_images
from truthset._io.progress import Activity
from truthset_schemas.results import Batch, part_of


class Cluster:
    """The Ray cluster of one evaluation. It is joined on first use, until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, workers: int | None, gpus: float) -> None:
        self._stack, self._workers, self._gpus = stack, workers, gpus

    def require_sendable(self, value: object, title: str) -> None:
        """Refuse now what would be refused only after the model has run."""
        Courier().introduction(value, title)

    @contextlib.contextmanager
    def asking(
        self, asker: InferenceRunner, wanted: Questions
    ) -> Iterator[Callable[[Backlog], Iterator[Outcome]]]:
        """Give what stands in for `asker.outcomes`."""
        pool = Pool(asker.title, _Asking(asker, _datasets_of(wanted)), wanted[0])

        def outcomes(backlog: Backlog) -> Iterator[Outcome]:
            items = (Item(batch, [one.id for one in batch]) for batch in backlog)
            return backlog.counting(pool.results(items))

        with self._running(pool, math.ceil(len(wanted) / (asker.model.batch_size or 1))):
            yield outcomes

    def score(
        self, scorer: Scorer, title: str, batch: Batch, progress: bool
    ) -> Iterator[tuple[int, Part]]:
        """What `scorer` gives for each part of a batch, as it comes, with the part's first row."""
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
    def _is_users(self) -> bool:
        return self._stack.enter_context(connection())

    @contextlib.contextmanager
    def _running(self, pool: Pool, most: int) -> Iterator[int]:
        may_grow, held = self._is_users and self._workers, ray.cluster_resources()
        if not held.get("GPU") and self._gpus and not may_grow:
            raise ClusterError(f"each worker is to have {self._gpus:g} GPU, but Ray has none")
        threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
        if self._gpus:
            fitting = held.get("GPU", 0) / self._gpus
        else:  # A pickle names the modules that it needs.
            fitting = held.get("CPU", 0) / (
                threads if threads and b"torch" in pool.introduction else 1
            )
        count = min(self._workers or max(1, int(fitting)), most)
        resources = {"num_cpus": 1, "num_gpus": self._gpus}
        with pool.running(count, resources, Surroundings(torch_threads=threads)):
            yield count


@dataclass(frozen=True)
class _Asking:
    asker: InferenceRunner
    datasets: Mapping[str, Any]

    def __call__(self, batches: list[Questions]) -> list[Outcome]:
        for name, dataset in self.datasets.items():
            _held_images.register(dataset, name)
        # Where a run goes on past failures, it is the driver that decides when to give up.
        outcomes = self.asker.outcomes(Backlog(batches, math.inf if self.asker.goes_on else 1))
        return [
            (place, Fault(one.error, WorkerTraceback.of(one.cause)))
            if isinstance(one, Fault)
            else (place, one)
            for place, one in outcomes
        ]


def _score(scorer: Scorer, parts: list[tuple[int, Batch]]) -> list[tuple[int, Part]]:
    return [(start, packed(scorer(part))) for start, part in parts]


def _datasets_of(questions: Sequence[Question]) -> dict[str, Any]:
    """The MAITE datasets that hold these samples' images, by name."""
    names = {
        locator.removeprefix(_held_images.SCHEME).rpartition("/")[0]
        for question in questions
        for locator in held_locators(question.sample)
    }
    return _held_images.registered(names)
