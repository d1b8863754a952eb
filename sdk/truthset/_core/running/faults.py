"""Errors from a model or an evaluator, in a form that a worker can send to its parent."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import NamedTuple

from truthset_schemas.errors import TruthsetError, UserCodeError


class WorkerTraceback(Exception):
    """The traceback of an error in a worker."""

    @classmethod
    def of(cls, error: BaseException) -> WorkerTraceback:
        """Keep only the text, since the exception may not be picklable."""
        return cls("".join(traceback.format_exception(error)))


class Fault(NamedTuple):
    """An error to raise later, and its cause."""

    error: TruthsetError
    cause: BaseException

    @classmethod
    def of(cls, error: BaseException, title: str) -> Fault:
        """Keep a picklable `TruthsetError`. Wrap any other error in one that names `title`."""
        cause = WorkerTraceback.of(error)
        if isinstance(error, TruthsetError):
            with contextlib.suppress(Exception):
                return cls(pickle.loads(pickle.dumps(error)), cause)
        return cls(UserCodeError(f"{title} failed: {error!r}"), cause)
