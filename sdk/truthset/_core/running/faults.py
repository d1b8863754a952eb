"""A worker's error, in a form that can be sent."""

from __future__ import annotations

import traceback
from typing import NamedTuple

from truthset_schemas.errors import TruthsetError, UserCodeError


class WorkerTraceback(Exception):
    """Shows where in a worker an error arose."""

    @classmethod
    def of(cls, error: BaseException) -> WorkerTraceback:
        """Only text is kept, since an exception may hold anything."""
        return cls("".join(traceback.format_exception(error)))


class Fault(NamedTuple):
    """An error to raise, and what to raise it from."""

    error: TruthsetError
    cause: BaseException

    @classmethod
    def of(cls, error: Exception, title: str) -> Fault:
        """`title` names whoever raised an error that is not ours."""
        if isinstance(error, TruthsetError) and type(error).__module__ == TruthsetError.__module__:
            return cls(error, WorkerTraceback.of(error))
        return cls(UserCodeError(f"{title} failed: {error!r}"), WorkerTraceback.of(error))
