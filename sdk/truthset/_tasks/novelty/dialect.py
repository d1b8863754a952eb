"""What SAIL-ON's ground truth and result files have in common."""

from __future__ import annotations

import itertools
import math

from truthset._io.numbers import as_number

_SEPARATORS = ",;\t"  # Not `|`, which is SAIL-ON's quote.


def sample_lines(lines: list[str], count: int) -> tuple[list[str], str]:
    """Return the first lines that are not blank, and the separators that occur in them."""
    head = list(itertools.islice((line for line in lines if line.strip(f" {_SEPARATORS}")), count))
    text = "".join(head)
    return head, "".join(separator for separator in _SEPARATORS if separator in text) or ","


def finite_number(cell: str) -> float | None:
    """Parse a finite number with a decimal point or comma, or return None."""
    return number if math.isfinite(number := as_number(cell)) else None


def is_range_header(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 or 1, 2, 3 and so on, as in the header that pandas writes."""
    return len(cells) > 1 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )
