"""Writes values and names as SQL."""

from __future__ import annotations

import datetime
import functools
import itertools
import math
import re

from truthset._core.sql.engine import connect
from truthset._io.terminal import printable


def literal(value: object) -> str:
    """Return SQL for a scalar. It is safe to print, and reads back as the same value.

    Examples
    --------
    >>> print(*map(literal, ["it's", "a\\0", True, 0.5]))
    'it''s' 'a' || chr(0) true 0.5
    """
    if isinstance(value, str):
        pieces: list[str] = []
        for is_safe, run in itertools.groupby(value, _is_printable):
            piece = "".join(run)
            pieces += [quote_text(piece)] if is_safe else (f"chr({ord(char)})" for char in piece)
        return " || ".join(pieces) or "''"
    text = str(value)
    if isinstance(value, bool):
        return text.lower()
    if isinstance(value, datetime.date | datetime.time):
        return quote_text(text)
    if isinstance(value, float) and not math.isfinite(value):
        return quote_text(text)
    if isinstance(value, float) and len(text) > 15 and "e" not in text:
        return f"{text}e0"  # Otherwise SQL reads a decimal, which may round to another float.
    return text


def _is_printable(character: str) -> bool:
    return printable(character) == character


def quote_text(text: str) -> str:
    """Return text as a single string token, for places where SQL takes no expression."""
    return "'" + text.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    """Return a name as a quoted identifier."""
    return '"' + name.replace('"', '""') + '"'


def identifier(name: str) -> str:
    """Return a name as an identifier for people to read: quoted only if it must be."""
    is_plain = re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _keywords()
    return name if is_plain else quote_name(name)


@functools.cache
def _keywords() -> frozenset[str]:
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    return frozenset(word for (word,) in connect().sql(query).fetchall())
