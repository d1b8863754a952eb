"""Pools of Ray actors. Each loads one job, and then runs it on the items that it is sent."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, starmap
from typing import Any, NamedTuple

import ray

from truthset._core.running.faults import Fault
from truthset._core.running.on_ray.connecting import ClusterError, connection
from truthset._core.running.on_ray.serialization import Serializer
from truthset._core.running.parts import MatchWriter, Part, Scorer, Span, spans_for_workers, to_part
from truthset._core.store.drafts import Draft
from truthset._core.store.parts import StoredInferences
from truthset._io.progress import Activity, say
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.errors import UsageError, UserCodeError, listed
from truthset_schemas.results import Batch, part_of

_MAX_ATTEMPTS = 3
_SECONDS_PER_TASK = 0.25  # Long enough to hide Ray's overhead, short enough to retry cheaply.
_SECONDS_BEFORE_NOTICE = 60

Job = Callable[[list[Any], bool], list[Any]]


class Cluster:
    """The Ray cluster of one evaluation. It connects on first use, until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, workers: int | None, gpus: float) -> None:
        self._stack, self._workers, self._gpus = stack, workers, gpus

    def require_sendable(self, value: object, title: str) -> None:
        """Raise if a value cannot be pickled, so that the error comes before the model runs."""
        Serializer().dump_job(value, title)

    def can_send(self, value: object) -> bool:
        """Whether a value can be pickled."""
        try:
            self.require_sendable(value, "")
        except UsageError:
            return False
        return True

    def score(
        self, scorer: Scorer, title: str, batch: Batch, writer: MatchWriter | None, progress: bool
    ) -> Generator[tuple[int, Part]]:
        """Yield the first row and the results of each part of a batch, in order of completion."""
        job, inferences = functools.partial(_score, scorer, writer), batch.inferences
        is_in_store = isinstance(inferences, StoredInferences) and inferences.held is None

        def message(span: Span, shares_store: bool) -> tuple[int, Batch]:
            part = part_of(batch, *span)
            if not (is_in_store and shares_store):
                part = replace(part, inferences=loaded(part.inferences))
            return span[0], part

        # A worker looks up a part's classes by name, so their layouts bring them along.
        layouts = {part.layout for part in parts_of(inferences)} if is_in_store else None
        example = message((0, 1), False), layouts
        with (
            Activity("scoring", len(batch), shown=progress) as activity,
            self.pool(title, job, example, len(batch), writer and writer.draft) as pool,
        ):
            spans = spans_for_workers(inferences, pool.size)
            items = ((span, batch.sample_ids[slice(*span)]) for span in spans)
            for start, part in pool.results(items, message):
                yield start, part
                activity.done += len(part.match_counts)

    @functools.cached_property
    def _is_external(self) -> bool:
        return self._stack.enter_context(connection())

    @contextlib.contextmanager
    def pool(
        self, title: str, job: Job, example: object, max_workers: int, draft: Draft | None
    ) -> Iterator[Pool]:
        """Run a pool for the duration of the context. By default, it has as many workers as fit."""
        pool = Pool(title, job, example)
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
        environment = DriverEnvironment(torch_threads=threads, draft=draft)
        with pool.running(count, resources, environment):
            yield pool


def _score(
    scorer: Scorer, writer: MatchWriter | None, batches: list[tuple[int, Batch]], shares_store: bool
) -> list[tuple[int, Part]]:
    parts = []
    for start, batch in batches:
        part = to_part(scorer(batch))
        parts.append((start, writer(part, batch.sample_ids) if writer and shares_store else part))
    return parts


class Item(NamedTuple):
    """An input to a job, the ids of its samples, and the number of workers that died on it."""

    value: Any
    sample_ids: Sequence[str]
    deaths: int = 0


@dataclass(frozen=True)
class DriverEnvironment:
    """The driver's state that a worker copies, so that the job behaves the same there."""

    folder: str = field(default_factory=os.getcwd)
    import_paths: Sequence[str] = field(default_factory=lambda: [*map(os.path.abspath, sys.path)])
    arguments: Sequence[str] = field(default_factory=lambda: sys.argv)
    torch_threads: int | None = None
    draft: Draft | None = None  # No other store has a folder of its name.

    def apply(self) -> None:
        sys.argv = list(self.arguments)
        if not ray.get_runtime_context().runtime_env.get("working_dir"):
            with contextlib.suppress(OSError):  # Nodes need not share it.
                os.chdir(self.folder)
            sys.path[:0] = [path for path in self.import_paths if path not in sys.path]
        if self.torch_threads:  # The last bits of torch's sums can depend on the thread count.
            os.environ["OMP_NUM_THREADS"] = str(self.torch_threads)
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Workers may share cores.


class _Worker:
    def __init__(self, title: str) -> None:
        self._title, self._serializer = title, Serializer()

    def load(self, environment: DriverEnvironment, pickled_job: bytes) -> Fault | bool:
        """Load the job, and return whether this worker can read and write the driver's store."""
        try:
            environment.apply()
            self._job, _ = self._serializer.load_job(pickled_job)
        except Exception as error:
            return Fault.of(error, f"loading {self._title} on a Ray worker")
        draft = environment.draft
        self._shares_store = draft is not None and os.access(draft.folder, os.R_OK | os.W_OK)
        return self._shares_store

    def work(self, task: bytes) -> bytes | Fault:
        try:
            values = self._serializer.loads(task)
            return self._serializer.dumps(self._job(values, self._shares_store))
        except Exception as error:
            return Fault.of(error, self._title)


class _Call(NamedTuple):
    """A pending remote call. A call with no items loads the job."""

    actor: Any
    items: list[Item]
    started: float


class Pool:
    """Runs a job on Ray workers, and replaces those that die.

    Parameters
    ----------
    job
        Takes a list of items' values and whether its worker shares the store, and returns a list
        of results.
    example
        A typical value. Its classes are sent once with the job, and not with every item.
    """

    def __init__(self, title: str, job: Job, example: object) -> None:
        self._title, self._serializer = title, Serializer()
        self.pickled_job = self._serializer.dump_job((job, example), title)
        self._calls: dict[Any, _Call] = {}
        self._idle: list[Any] = []
        self._shares_store: dict[Any, bool] = {}
        self._pending: deque[Item] = deque()
        self._items_per_task = 1
        self._failed_loads = 0

    @contextlib.contextmanager
    def running(
        self, count: int, resources: Mapping[str, float], environment: DriverEnvironment
    ) -> Iterator[None]:
        """Run `count` workers for the duration of the context, each reserving `resources`."""
        self._actor_class = ray.remote(**resources)(_Worker)
        self._load = environment, ray.put(self.pickled_job)
        self.size = count
        try:
            for _ in range(count):
                self._start_worker()
            yield
        finally:
            for actor in [*self._idle, *(call.actor for call in self._calls.values())]:
                ray.kill(actor)

    def results(
        self,
        inputs: Iterator[tuple[Any, Sequence[str]]],
        message: Callable[[Any, bool], Any] = lambda value, shares_store: value,
    ) -> Iterator[Any]:
        """Yield results in order of completion. Inputs are drawn only when a worker is idle.

        `message` makes what is sent for an input, given whether its worker shares the store.
        """
        items, self._message = starmap(Item, inputs), message
        self._pending.extend(islice(items, 1))  # So that there is work while the workers load.
        self._dispatch(items)
        while self._pending or self._is_busy:
            result = self._next_result()
            self._dispatch(items)
            if result is not None:
                yield from self._serializer.loads(result)

    @property
    def _is_busy(self) -> bool:
        return any(call.items for call in self._calls.values())

    def _start_worker(self) -> None:
        actor = self._actor_class.remote(self._title)
        self._calls[actor.load.remote(*self._load)] = _Call(actor, [], time.monotonic())

    def _dispatch(self, items: Iterator[Item]) -> None:
        while self._idle:
            task = [self._pending.popleft()] if self._pending else []
            if not task or not task[0].deaths:  # An item that may have killed a worker runs alone.
                task += islice(items, self._items_per_task - len(task))
            if not task:
                return
            shares_store = self._shares_store[self._idle[-1]]
            values = [self._message(item.value, shares_store) for item in task]
            message, actor = self._serializer.dumps(values), self._idle.pop()
            self._calls[actor.work.remote(message)] = _Call(actor, task, time.monotonic())

    def _next_result(self) -> bytes | None:
        """Wait for one call to end."""
        done, _ = ray.wait(list(self._calls), timeout=_SECONDS_BEFORE_NOTICE)
        if not done:
            if not self._is_busy:
                say(f"no Ray worker has {self._title} yet. Free are {ray.available_resources()}")
            return None
        try:
            result: bytes | Fault | bool = ray.get(done[0])
        except ray.exceptions.RayError as error:
            self._replace_worker(self._calls.pop(done[0]), error)
            return None
        call = self._calls.pop(done[0])
        self._idle.append(call.actor)
        if isinstance(result, Fault):
            raise result.error from result.cause
        if isinstance(result, bool):
            self._failed_loads, self._shares_store[call.actor] = 0, result
            return None
        ideal_size = len(call.items) * _SECONDS_PER_TASK / (time.monotonic() - call.started)
        self._items_per_task = max(1, min(int(ideal_size), 2 * self._items_per_task))
        return result

    def _replace_worker(self, call: _Call, error: Exception) -> None:
        ray.kill(call.actor)
        self._failed_loads += not call.items
        if self._failed_loads >= _MAX_ATTEMPTS * self.size:
            raise UserCodeError(
                f"Ray's workers keep dying before they have loaded {self._title}: {error}"
            ) from error
        for item in call.items:
            if item.deaths + 1 >= _MAX_ATTEMPTS:
                raise UserCodeError(
                    f"{_MAX_ATTEMPTS} Ray workers died while {self._title} ran on one of the "
                    f"samples {listed(item.sample_ids)}"
                ) from error
            self._pending.append(item._replace(deaths=item.deaths + 1))
        say(f"a Ray worker that had {self._title} died, and another takes over its samples")
        self._start_worker()
