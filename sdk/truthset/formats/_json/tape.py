"""Parses a JSON file onto a tape. See `kernels` for the tape's form."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset.formats._files import PADDING, read_text
from truthset.formats._json import kernels
from truthset.formats._json.kernels import ARRAY, FLOAT, HALF, INT, KIND, KIND_BITS, LONG, LOW
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError
from truthset_schemas.native import Bytes, FloatGrid, Int32s, Ints

DEEPEST = 64

_FAULTS = {
    kernels.EXPECTED_VALUE: "a value should come here",
    kernels.EXPECTED_KEY: "a key in double quotes should come here",
    kernels.EXPECTED_COLON: "a colon should come here",
    kernels.EXPECTED_COMMA: "a comma or a closing bracket should come here",
    kernels.BAD_STRING: "a string cannot hold a line break, a control character or a lone backslash",
    kernels.BAD_NUMBER: "this number is malformed",
    kernels.TRAILING_TEXT: "more text follows the end of the data",
    kernels.TOO_DEEP: f"it is nested more than {DEEPEST} deep",
}


@dataclass(frozen=True)
class Tape:
    """A parsed file. `key_names` maps each key to its place in `names`: escapes can spell one twice."""

    path: Path
    text: Bytes
    tags: Int32s
    payloads: Ints
    key_names: Ints
    names: list[str]
    root_count: int
    warnings: list[str]

    def siblings(self, firsts: Ints, offsets: Ints) -> Ints:
        """Runs of values that follow one another, end to end."""
        nodes = np.empty(offsets[-1], np.int64)
        kernels.list_siblings(self.tags, self.payloads, firsts, offsets, nodes)
        return nodes

    def value(self, node: int, most: int | None = None) -> Any:
        """A node as Python values, with at most `most` children in each array or object."""
        kind, payload = int(self.tags[node]) & KIND, int(self.payloads[node])
        if kind < LONG:
            return (None, False, True, payload, float(self.payloads.view(np.float64)[node]))[kind]
        if kind == LONG:
            return _long_number(self.text, payload)
        if kind < ARRAY:
            return unescape(self.text, np.array([payload]))[0].tobytes().decode()
        count = min(payload >> HALF, most or LOW)
        children = self.siblings(np.array([node + 1]), np.array([0, count]))
        values = [self.value(child, most) for child in children]
        if kind == ARRAY:
            return values
        names = self.key_names[self.tags[children] >> KIND_BITS]
        return {self.names[name]: value for name, value in zip(names, values, strict=True)}


def unescape(text: Bytes, places: Ints) -> tuple[Bytes, Ints]:
    """Strings, given as payloads: their bytes end to end, and where each starts."""
    out, offsets = np.empty((places >> HALF).sum(), np.uint8), np.empty(len(places) + 1, np.int64)
    kernels.read_strings(text, places, out, offsets)
    return out[: offsets[-1]], offsets


def parse(path: Path) -> Tape:
    """Read a file, or refuse it with the line and column of its first fault."""
    text, warnings = read_text(path)
    capacity = kernels.count_nodes(text)
    tags, payloads = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    tape = tags, payloads, payloads.view(np.float64)
    fault, key_capacity = kernels.TOO_MANY_KEYS, 2**8
    while fault == kernels.TOO_MANY_KEYS:
        key_capacity *= 16
        keys, slots = np.zeros((key_capacity, 3), np.int64), np.zeros(2 * key_capacity, np.int32)
        stack, report = np.empty((DEEPEST, 3), np.int64), np.zeros(5, np.int64)
        fault = kernels.tokenize(
            text, len(text) - PADDING, _powers(), *tape, keys, slots, stack, report
        )
    if fault:
        raise _syntax_error(path, text[:-PADDING].tobytes(), int(report[kernels.POSITION]), fault)

    tags, payloads = tags[: report[kernels.NODES]], payloads[: report[kernels.NODES]]
    if report[kernels.LONGS]:
        _convert_long_numbers(text, tags, payloads)
    keys = keys[: report[kernels.KEYS]]
    spellings = unescape(text, keys[:, kernels.KEY_START] | keys[:, kernels.KEY_LENGTH] << HALF)
    key_names, names = arrays.codes_of(arrays.bytes_to_arrow(*spellings))
    return Tape(path, text, tags, payloads, key_names, names, int(report[kernels.ROOTS]), warnings)


@functools.cache
def _powers() -> FloatGrid:
    """Each power of ten as the nearest float, and what that leaves over."""
    rows = []
    for exponent in range(-kernels.LARGEST_EXPONENT, kernels.LARGEST_EXPONENT + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        rows.append((above / below, (above * bottom - top * below) / (below * bottom)))
    return np.array(rows)


def _long_number(text: Bytes, payload: int) -> int | float:
    spelling = text[payload & LOW :][: payload >> HALF].tobytes()
    is_integer = spelling.lstrip(b"-").isdigit() and len(spelling) < 300
    return int(spelling) if is_integer else float(spelling)


def _convert_long_numbers(text: Bytes, tags: Int32s, payloads: Ints) -> None:
    """Convert what the kernel would not. Integers too wide for 64 bits stay as they are."""
    for node in np.flatnonzero(tags & KIND == LONG).tolist():
        value = _long_number(text, int(payloads[node]))
        if isinstance(value, float):
            payloads.view(np.float64)[node] = value
            tags[node] += FLOAT - LONG
        elif abs(value) < 2**63:
            payloads[node] = value
            tags[node] += INT - LONG


def _syntax_error(path: Path, text: bytes, position: int, fault: int) -> InputError:
    if not text.strip():
        return InputError(f"{path}: the file is empty")
    if text.startswith(b"version https://git-lfs"):
        return InputError(f"{path}: this is a Git LFS pointer, not the data: run `git lfs pull`")
    line_start = text.rfind(b"\n", 0, position) + 1
    line = text.count(b"\n", 0, position) + 1
    place = f"line {line}, column {len(text[line_start:position].decode(errors='replace')) + 1}"
    if not text[position:].strip() or (len(text) - position < 8 and fault == kernels.BAD_NUMBER):
        return InputError(f"{path}: the JSON breaks off at {place}: the file is cut short")
    found = text[position : position + 20].decode(errors="replace")
    return InputError(f"{path}: not valid JSON at {place}, at {found!r}: {_FAULTS[fault]}")
