"""Parses numbers in any common notation. The patterns work in both Python and Arrow."""

from __future__ import annotations

import math
import re

SPACES = "[ '\u00a0\u2009\u2019\u202f]"  # Thousands separators other than a point or a comma.
MARKS = ".,"

_FIRST_GROUP = "[1-9][0-9]{0,2}"
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"


def other_mark(mark: str) -> str:
    """A comma for a point, and a point for a comma."""
    return MARKS.replace(mark, "")


def grouped_by(separator: str, mark: str) -> str:
    """The pattern of a number with separated thousands and this decimal mark."""
    return f"[+-]?{_FIRST_GROUP}(?:{separator}[0-9]{{3}})+(?:[{mark}][0-9]*)?"


def written_with(mark: str) -> str:
    """The pattern of any number that could have this decimal mark."""
    plain = f"[+-]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    return "|".join([plain, grouped_by(f"[{other_mark(mark)}]", mark), grouped_by(SPACES, mark)])


_PATTERNS = {mark: re.compile(written_with(mark)) for mark in MARKS}


def as_number(text: str) -> float:
    """Parse one number, or return NaN. A single point or comma is taken as the decimal mark."""
    for mark in ",." if "," in text else ".,":
        if _PATTERNS[mark].fullmatch(text):
            return float(re.sub(f"{SPACES}|[{other_mark(mark)}]", "", text).replace(",", "."))
    return math.nan


def parse_numbers(line: str) -> list[float]:
    """Parse numbers separated by spaces, semicolons or commas, with NaN for other text."""
    if "," not in line and "_" not in line:
        try:
            return list(map(float, line.replace(";", " ").split())) or [math.nan]
        except ValueError:
            return [math.nan]
    cells = re.sub(r";|,(?!\S)|(?<!\S),", " ", line).split()
    values = list(map(as_number, cells))
    if len(cells) < 2 or any(map(math.isnan, values)):
        return list(map(as_number, " ".join(cells).replace(",", " ").split())) or [math.nan]
    # Beside a decimal point, 1,234 could be 1.234, 1234, or the two numbers 1 and 234.
    has_point = any("." in cell and "," not in cell for cell in cells)
    is_mixed = has_point and any("," in cell and "." not in cell for cell in cells)
    return [math.nan] if is_mixed else values
