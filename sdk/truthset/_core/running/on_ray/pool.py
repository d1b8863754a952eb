"""Ray actors that each load one job, and then do it on whatever they are handed."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import ray

from truthset._core.running.faults import Fault
from truthset._core.running.on_ray.serialization import Courier
from truthset._io.progress import say
from truthset_schemas.errors import UserCodeError, listed

_TRIES = 3
_SECONDS_PER_TASK = 0.1  # Enough to hide Ray's overhead, and little to lose.
_SECONDS_BEFORE_NOTICE = 60


class Item(NamedTuple):
    """What a job is done on, the samples in that, and how many workers have died holding it."""

    value: Any
    sample_ids: Sequence[str]
    deaths: int = 0


@dataclass(frozen=True)
class Surroundings:
    """What a worker takes over from the driver, so that the job does the same there."""

    folder: str = field(default_factory=os.getcwd)
    import_paths: Sequence[str] = field(default_factory=lambda: [*map(os.path.abspath, sys.path)])
    arguments: Sequence[str] = field(default_factory=lambda: sys.argv)
    torch_threads: int | None = None

    def enter(self) -> None:
        """Make them this process's."""
        sys.argv = list(self.arguments)
        if not ray.get_runtime_context().runtime_env.get("working_dir"):
            with contextlib.suppress(OSError):  # Nodes need not share it.
                os.chdir(self.folder)
            sys.path[:0] = [path for path in self.import_paths if path not in sys.path]
        if self.torch_threads:  # The last bits of torch's sums can depend on how many there are.
            os.environ["OMP_NUM_THREADS"] = str(self.torch_threads)
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Workers may share cores.


class _Worker:
    def __init__(self, title: str) -> None:
        self._title, self._courier = title, Courier()

    def load(self, surroundings: Surroundings, introduction: bytes) -> Fault | None:
        try:
            surroundings.enter()
            self._job, _ = self._courier.accept(introduction)
        except Exception as error:
            return Fault.of(error, f"loading {self._title} on a Ray worker")
        return None

    def work(self, task: bytes) -> bytes | Fault:
        try:
            return self._courier.packed(self._job(self._courier.unpacked(task)))
        except Exception as error:
            return Fault.of(error, self._title)


class _Call(NamedTuple):
    """A call that has not returned. One with no items loads the job."""

    actor: Any
    items: list[Item]
    started: float


class Pool:
    """Workers that are replaced if they die. Use it as a context.

    Parameters
    ----------
    job
        From a list of items' values to a list of results.
    specimen
        Holds the classes that the values are likely to, so that those are sent only once.
    """

    def __init__(self, title: str, job: Callable[[list[Any]], list[Any]], specimen: object) -> None:
        self._title, self._courier = title, Courier()
        self.introduction = self._courier.introduction((job, specimen), title)
        self._calls: dict[Any, _Call] = {}
        self._idle: list[Any] = []
        self._again: deque[Item] = deque()
        self._items_per_task = 1
        self._failed_loads = 0

    @contextlib.contextmanager
    def running(
        self, count: int, resources: Mapping[str, float], surroundings: Surroundings
    ) -> Iterator[None]:
        """Have workers, each of which reserves some of Ray's resources."""
        self._actor_class = ray.remote(**resources)(_Worker)
        self._load = surroundings, ray.put(self.introduction)
        self._most_failed_loads = _TRIES * count
        try:
            for _ in range(count):
                self._hire()
            yield
        finally:
            for actor in [*self._idle, *(call.actor for call in self._calls.values())]:
                ray.kill(actor)

    def results(self, items: Iterator[Item]) -> Iterator[Any]:
        """The job's results as they come. Items are drawn only as workers fall idle."""
        self._again.extend(islice(items, 1))  # So that there is work while the workers load.
        self._hand_out(items)
        while self._again or self._is_busy:
            answer = self._next_answer()
            self._hand_out(items)
            if answer is not None:
                yield from self._courier.unpacked(answer)

    @property
    def _is_busy(self) -> bool:
        return any(call.items for call in self._calls.values())

    def _hire(self) -> None:
        actor = self._actor_class.remote(self._title)
        self._calls[actor.load.remote(*self._load)] = _Call(actor, [], time.monotonic())

    def _hand_out(self, items: Iterator[Item]) -> None:
        while self._idle:
            task = [self._again.popleft()] if self._again else []
            if not task or not task[0].deaths:  # One that may be the killer goes alone.
                task += islice(items, self._items_per_task - len(task))
            if not task:
                return
            message = self._courier.packed([item.value for item in task])
            actor = self._idle.pop()
            self._calls[actor.work.remote(message)] = _Call(actor, task, time.monotonic())

    def _next_answer(self) -> bytes | None:
        """Wait for one call to end."""
        done, _ = ray.wait(list(self._calls), timeout=_SECONDS_BEFORE_NOTICE)
        if not done:
            if not self._is_busy:
                say(f"no Ray worker has {self._title} yet. Free are {ray.available_resources()}")
            return None
        try:
            answer: bytes | Fault | None = ray.get(done[0])
        except ray.exceptions.RayError as error:
            self._replace(self._calls.pop(done[0]), error)
            return None
        call = self._calls.pop(done[0])
        self._idle.append(call.actor)
        if isinstance(answer, Fault):
            raise answer.error from answer.cause
        if call.items:
            fitting = len(call.items) * _SECONDS_PER_TASK / (time.monotonic() - call.started)
            self._items_per_task = max(1, min(int(fitting), 2 * self._items_per_task))
        else:
            self._failed_loads = 0
        return answer

    def _replace(self, call: _Call, error: Exception) -> None:
        ray.kill(call.actor)
        self._failed_loads += not call.items
        if self._failed_loads >= self._most_failed_loads:
            raise UserCodeError(
                f"Ray's workers keep dying before they have loaded {self._title}: {error}"
            ) from error
        for item in call.items:
            if item.deaths + 1 >= _TRIES:
                raise UserCodeError(
                    f"{_TRIES} Ray workers died while {self._title} ran on one of the samples "
                    f"{listed(item.sample_ids)}"
                ) from error
            self._again.append(item._replace(deaths=item.deaths + 1))
        say(f"a Ray worker that had {self._title} died, and another takes over its samples")
        self._hire()
