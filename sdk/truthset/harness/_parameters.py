"""Parses the parameters of a request, which are untrusted."""

from __future__ import annotations

import numbers
from collections.abc import Iterable

from truthset._io.terminal import printable
from truthset.harness._errors import ProtocolError
from truthset.harness._rules import MAX_NAME_LENGTH, MAX_NAMES, MAX_REQUEST_BYTES
from truthset_schemas.errors import shown


def _bad_parameter(name: str, value: object, wanted: str) -> ProtocolError:
    if value is None:
        return ProtocolError("MissingParamsError", f"{name} is missing: it takes {wanted}")
    return ProtocolError("BadParameter", f"{name} cannot be {shown(value)}: it takes {wanted}")


def parse_text(name: str, value: object, *, blank: bool = False) -> str:
    """A name or an id, which is safe to store and to print."""
    if (
        not isinstance(value, str)
        or len(value) > MAX_NAME_LENGTH
        or printable(value) != value
        or not (blank or value.strip())
    ):
        raise _bad_parameter(
            name, value, f"one line of text, of up to {MAX_NAME_LENGTH} characters"
        )
    return value


def parse_text_list(name: str, values: object) -> list[str]:
    """A list of names or ids. None gives an empty one."""
    if values is None:
        return []
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        found = list(values)
        if len(found) <= MAX_NAMES and all(isinstance(item, str) for item in found):
            return found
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
    try:
        if not isinstance(value, bool) and 0 <= (number := float(str(value))) <= 1:
            return number
    except ValueError:
        pass
    raise _bad_parameter("detection_threshold", value, "a number from 0 to 1")


def check_size(size: int) -> None:
    """Refuse a request of too many bytes."""
    if size > MAX_REQUEST_BYTES:
        raise ProtocolError(
            "TooLarge",
            f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB: post fewer "
            "rounds, types or digits at once",
        )
