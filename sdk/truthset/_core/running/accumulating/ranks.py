"""Gathers the ranks of `torch.distributed`, so that all of them return or all of them raise."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from truthset_schemas import errors
from truthset_schemas.errors import TruthsetError, UsageError

T = TypeVar("T")
R = TypeVar("R")

_ERRORS = errors.InputError, errors.UsageError, errors.UserCodeError, errors.StoreError


class _Failure(NamedTuple):
    """Sent in place of a result. The original error may not be picklable."""

    cls: type[TruthsetError]
    message: str

    @classmethod
    def of(cls, error: BaseException, rank: int) -> _Failure:
        kind = next((kind for kind in _ERRORS if isinstance(error, kind)), TruthsetError)
        cause = error if isinstance(error, TruthsetError) else f"{type(error).__name__}: {error}"
        return cls(kind, f"compute failed on rank {rank}: {cause}")


class Ranks:
    """The processes of a group, or only this one if `torch.distributed` is not in use."""

    def __init__(self, group: Any, *, distributed: bool) -> None:
        self._group, self.rank, self.count = group, 0, 1
        self._torch: Any = sys.modules.get("torch")  # A program that has ranks has imported it.
        backend: Any = getattr(self._torch, "distributed", None)
        if distributed and backend and backend.is_available() and backend.is_initialized():
            self.rank, self.count = backend.get_rank(group), backend.get_world_size(group)
        if self.rank < 0:
            raise UsageError("this process is not a member of the Accumulator's process_group")

    def reduce(self, contribute: Callable[[], T], combine: Callable[[list[T]], R]) -> R:
        """Call `contribute` on each rank and `combine` on rank 0, and return the result on all.

        A rank that fails still takes part in both exchanges, since the others would wait for it.
        """
        if self.count == 1:
            return combine([contribute()])
        raised: list[BaseException] = []

        def attempt(function: Callable[[], Any]) -> Any:
            try:
                return function()
            except BaseException as error:
                raised.append(error)
                return _Failure.of(error, self.rank)

        def combine_parts() -> Any:
            failures = [part for part in parts if isinstance(part, _Failure)]
            return failures[0] if failures else combine([pickle.loads(part) for part in parts])

        backend, group, is_first = self._torch.distributed, self._group, self.rank == 0
        first = 0 if group is None else backend.get_global_rank(group, 0)
        parts: list[Any] = [None] * self.count
        own = attempt(lambda: _pickled(contribute()))
        self._exchange(backend.gather_object, own, parts if is_first else None, first, group)
        outcome: list[Any] = [attempt(combine_parts) if is_first else None]
        self._exchange(backend.broadcast_object_list, outcome, first, group)
        if raised:
            raise raised[0]
        if isinstance(outcome[0], _Failure):
            raise outcome[0].cls(outcome[0].message)
        return cast(R, outcome[0])

    def _exchange(self, collective: Callable[..., Any], *arguments: Any) -> None:
        try:
            with self._torch.inference_mode(False):  # Gloo's threads write to the tensors.
                collective(*arguments)
        except RuntimeError as error:
            raise TruthsetError(
                f"rank {self.rank} could not reach the other ranks, each of which must call "
                f"compute. If only some do, pass distributed=False or a process_group. {error}"
            ) from error


def _pickled(part: Any) -> bytes:
    try:
        return pickle.dumps(part, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UsageError(
            f"the batches cannot be sent to rank 0: {error}. Define your types at the top level "
            "of a module"
        ) from error
