"""What a harness raises, under sail-on-client's names."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from truthset_schemas.errors import TruthsetError


class ApiError(TruthsetError):
    """A request failed. `reason` is a fixed word to test for, and `msg` explains."""

    def __init__(self, reason: str, msg: str) -> None:
        super().__init__(reason, msg)
        self.reason, self.msg = reason, msg

    def __str__(self) -> str:
        return f"{self.msg} ({self.reason})"


class ProtocolError(ApiError):
    """The request is wrong or not allowed, and has changed nothing."""


class ServerError(ApiError):
    """The server failed, or cannot be reached."""


class RoundError(ApiError):
    """The test has no more rounds."""

    def __init__(
        self, reason: str = "End of Dataset", msg: str = "every round has been served"
    ) -> None:
        super().__init__(reason, msg)


@contextlib.contextmanager
def as_protocol_error(reason: str) -> Iterator[None]:
    """Send errors to the client. Use it only around code that reads nothing but the request."""
    try:
        yield
    except ApiError:
        raise
    except TruthsetError as error:
        raise ProtocolError(reason, str(error)) from None
