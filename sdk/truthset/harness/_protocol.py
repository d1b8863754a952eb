"""The protocol's errors, under sail-on-client's names, its limits, and its untrusted parameters."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Iterable, Iterator

from truthset._io.terminal import printable
from truthset_schemas.errors import TruthsetError, shown

MAX_REQUEST_BYTES = 64 * 2**20
MAX_LINES, MAX_NAMES, MAX_RESULT_TYPES, MAX_NAME_LENGTH = 1_000_000, 100_000, 16, 200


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


def _bad_parameter(name: str, value: object, takes: str) -> ProtocolError:
    if value is None:
        return ProtocolError("MissingParamsError", f"{name} is missing: it takes {takes}")
    return ProtocolError("BadParameter", f"{name} cannot be {shown(value)}: it takes {takes}")


def parse_text(name: str, value: object, *, blank: bool = False) -> str:
    """A name or an id, which is safe to store and to print."""
    if (
        not isinstance(value, str)
        or len(value) > MAX_NAME_LENGTH
        or printable(value) != value
        or not (blank or value.strip())
    ):
        takes = f"one line of text, of up to {MAX_NAME_LENGTH} characters"
        raise _bad_parameter(name, value, takes)
    return value


def parse_text_list(name: str, values: object) -> list[str]:
    """A list of names or ids. None gives an empty one."""
    if values is None:
        return []
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        texts = list(values)
        if len(texts) <= MAX_NAMES and all(isinstance(item, str) for item in texts):
            return texts
    raise _bad_parameter(name, values, f"a list of up to {MAX_NAMES:,} texts")


def parse_round(value: object) -> int | None:
    """A round's number, or None for the whole test."""
    if value is None:
        return None
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 10:
        return int(value)
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 0:
        raise _bad_parameter("round_id", value, "a whole number from 0 up")
    return int(value)


def parse_threshold(value: object) -> float:
    """The detection above which an agent claims that the world has changed."""
    with contextlib.suppress(ValueError):
        if not isinstance(value, bool) and 0 <= (number := float(str(value))) <= 1:
            return number
    raise _bad_parameter("detection_threshold", value, "a number from 0 to 1")


def check_size(size: int) -> None:
    """Refuse a request of too many bytes."""
    if size > MAX_REQUEST_BYTES:
        raise ProtocolError(
            "TooLarge",
            f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB: post fewer "
            "rounds, types or digits at once",
        )


def as_lines(ids: Iterable[str]) -> str:
    """The text of a file of ids."""
    return "".join(f"{sample_id}\n" for sample_id in ids)
