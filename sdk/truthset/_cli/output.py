"""Prints tables and JSON."""

from __future__ import annotations

import json
import math
import os
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from truthset._io.terminal import printable

_WIDEST_CELL_ON_A_TERMINAL = 100


def jsonable(value: Any) -> Any:
    """A value as strict JSON. NaN is null, and infinities and times are text."""
    if isinstance(value, Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(jsonable, value))
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def print_json(value: Any) -> None:
    """Print one JSON document."""
    _end_quietly_if_the_pipe_closes()
    print(json.dumps(jsonable(value)), flush=True)


def bold(text: str) -> str:
    """Text in bold, if it is going to a terminal."""
    return (
        f"\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text
    )


def rounded(value: float | str | None) -> str:
    """A metric: counts whole, other numbers to four places, and a dash if it is undefined."""
    if value is None:
        return "-"
    return str(value) if isinstance(value, int | str) else f"{value:.4f}"


def as_text(value: Any) -> str:
    """A value from SQL."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | list | dict):
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> None:
    """Print aligned columns. Output that is piped is never cut."""
    _end_quietly_if_the_pipe_closes()
    cells = [[_fitted(printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    for number, row in enumerate(cells):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        parts = zip(row, gaps, numeric, strict=True)
        line = "  ".join(gap + cell if right else cell + gap for cell, gap, right in parts).rstrip()
        print(line if number else bold(line))


def _end_quietly_if_the_pipe_closes() -> None:
    """As other tools do under `head`. Otherwise the status would be 1, which is a failed gate's."""
    if hasattr(signal, "SIGPIPE") and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _fitted(cell: str) -> str:
    too_wide = len(cell) > _WIDEST_CELL_ON_A_TERMINAL and sys.stdout.isatty()
    return cell[: _WIDEST_CELL_ON_A_TERMINAL - 3] + "..." if too_wide else cell


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)
