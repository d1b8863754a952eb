"""Prints tables and JSON."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Any

from truthset._io.terminal import printable
from truthset._io.values import jsonable

_MAX_TERMINAL_CELL_WIDTH = 100


def print_json(value: Any) -> None:
    """Print one JSON document."""
    _exit_on_closed_pipe()
    print(json.dumps(jsonable(value)), flush=True)


def bold(text: str) -> str:
    """Make text bold if standard output is a terminal."""
    is_styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[1m{text}\x1b[0m" if is_styled else text


def print_headline(headline: str, subject: str) -> None:
    """Print a result in bold, followed by what it is about."""
    print(bold(printable(headline)), printable(subject))


def rounded(value: float | str | None) -> str:
    """Format a metric: an integer in full, a float to four places, and None as a dash."""
    if value is None:
        return "-"
    return str(value) if isinstance(value, int | str) else f"{value:.4f}"


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> None:
    """Print aligned columns. Wide cells are truncated only on a terminal."""
    _exit_on_closed_pipe()
    cells = [[_truncate(printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    for number, row in enumerate(cells):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        parts = zip(row, gaps, numeric, strict=True)
        line = "  ".join(gap + cell if right else cell + gap for cell, gap, right in parts).rstrip()
        print(line if number else bold(line))


def _exit_on_closed_pipe() -> None:
    """Exit quietly under `head`. Python would exit with status 1, which means a failed gate."""
    if hasattr(signal, "SIGPIPE") and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _truncate(cell: str) -> str:
    too_wide = len(cell) > _MAX_TERMINAL_CELL_WIDTH and sys.stdout.isatty()
    return cell[: _MAX_TERMINAL_CELL_WIDTH - 3] + "..." if too_wide else cell


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)
