"""The logging functions that Kolena's examples import. They write to the logger `truthset`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from truthset._io.progress import Activity

T = TypeVar("T")

_logger = logging.getLogger("truthset")


def info(message: str) -> None:
    """Log a message at the level INFO."""
    _logger.info(message)


success = info


def warn(message: str) -> None:
    """Log a message at the level WARNING."""
    _logger.warning(message)


def error(message: str, exception: BaseException | None = None) -> None:
    """Log an error, with the exception's traceback."""
    _logger.error(message, exc_info=exception)


def progress_bar(
    iterator: Iterable[T], desc: str | None = None, total: int | None = None, **style: Any
) -> Iterator[T]:
    """Yield the items, and show progress if that takes a while. tqdm's `style` has no effect."""
    with Activity(desc or "working", total) as activity:
        yield from activity.counting(iterator)
