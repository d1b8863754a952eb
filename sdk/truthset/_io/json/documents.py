"""JSON as Python values, for files that are small or are not records."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from truthset._io.files import PADDING
from truthset._io.json.parser import parse
from truthset._io.spelling import composed
from truthset_schemas.errors import InputError


def read_document(path: Path) -> tuple[Any, list[str]]:
    """A file's one value, and any warnings. Its faults and limits are those of all JSON here."""
    tape = parse(path)
    try:
        return json.loads(composed(tape.text[:-PADDING].tobytes().decode())), tape.warnings
    except ValueError as error:  # Several values, or an integer of thousands of digits.
        raise InputError(f"{path}: not valid JSON: {error}") from None
