"""Reads a JSON document as Python values, for files that are small or are not records."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from truthset._io.files import read_string
from truthset._io.limits import MAX_DEPTH, MAX_VALUES, require_within
from truthset_schemas.errors import InputError

TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"

# An escaped backslash, a surrogate pair, or a lone surrogate.
_ESCAPES = re.compile(r"\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(\\u(?i:d[89a-f][0-9a-f]{2}))")


def read_document(path: Path) -> tuple[Any, list[str]]:
    """Return a file's single JSON value, and any warnings."""
    text, warnings = read_string(path)
    require_within(path, text.count(","), MAX_VALUES, "values")
    try:
        document = json.loads(text)
        escaped, surrogate = escape_surrogates(text)
        if surrogate:
            document = json.loads(escaped)
            warnings.append(surrogate_warning(path, surrogate))
    except json.JSONDecodeError as error:
        cause = error.msg.lower().removesuffix(" at").removesuffix(" starting")
        raise syntax_error(path, text[: error.pos], text[error.pos :], cause) from None
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}") from None
    except ValueError as error:  # An integer of thousands of digits.
        raise InputError(f"{path}: not valid JSON: {error}") from None
    level = [[document]]
    for _ in range(MAX_DEPTH + 1):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for values in children for child in values if type(child) in (dict, list)]
    if level:
        raise InputError(f"{path}: {TOO_DEEP}")
    return document, warnings


def escape_surrogates(text: str) -> tuple[str, str | None]:
    """Make each lone surrogate in JSON stand for its own escape. Also returns the first, if any.

    Half of a character cannot be stored, and one replacement for all would make names equal.
    """
    if "\\ud" not in text and "\\uD" not in text:
        return text, None
    first = next(filter(None, _ESCAPES.findall(text)), None)
    return _ESCAPES.sub(
        lambda match: f"\\{match[1].lower()}" if match[1] else match[0], text
    ), first


def surrogate_warning(path: Path, escape: str) -> str:
    """The warning for a file that has a lone surrogate."""
    return (
        f"{path}: {escape} is a lone surrogate, which is not a Unicode character. It and any "
        "others are kept as the text of their escapes"
    )


def syntax_error(
    path: Path, before: str, after: str, cause: str, start: tuple[int, int] = (0, 0)
) -> InputError:
    """The error for invalid JSON, given the text before and after the position of the error.

    `start` counts the whole lines, and then the characters, that come before `before`.
    """
    if not before.strip() and not after.strip():
        return InputError(f"{path}: the file is empty")
    if after.startswith("version https://git-lfs"):
        return InputError(f"{path}: this is a Git LFS pointer, not the data: run `git lfs pull`")
    line, column = position_after(before, start)
    place = f"line {line + 1}, column {column + 1}"
    if not after.strip():
        return InputError(f"{path}: the JSON breaks off at {place}: the file is cut short")
    if after.startswith(("//", "/*", "#")):
        cause = "JSON cannot have comments"
    elif after.startswith(("]", "}")) and before.rstrip().endswith(","):
        cause = f"{cause}, or the comma before it should go"
    return InputError(f"{path}: not valid JSON at {place}, at {after[:20]!r}: {cause}")


def position_after(text: str, start: tuple[int, int]) -> tuple[int, int]:
    """The line and column, from 0, at the end of some text that begins at `start`."""
    earlier = 0 if "\n" in text else start[1]
    return start[0] + text.count("\n"), earlier + len(text) - text.rfind("\n") - 1
