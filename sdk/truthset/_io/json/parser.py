"""Parses a JSON file onto a tape, on all cores.

A large file is split where `}, {` suggests the next record of a list, and each piece is parsed
speculatively. The main parser adopts a piece only if it arrives exactly at the piece's start,
inside an array. Otherwise it parses the piece itself, so a wrong split costs only time.
"""

from __future__ import annotations

import functools
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

import truthset_native.loader  # noqa: F401  Every read needs it.
from truthset._io.files import PADDING, read_utf8
from truthset._io.json import kernels
from truthset._io.json.documents import TOO_DEEP, syntax_error
from truthset._io.json.kernels import (
    CHILDREN,
    CLOSED,
    CLOSER,
    DEPTH,
    FLOAT,
    INT,
    KEYS,
    KIND,
    LONG,
    LONGS,
    LOW,
    NODE,
    POSITION,
)
from truthset._io.json.tape import Tape, long_number, unescape
from truthset._io.limits import MAX_DEPTH, MAX_VALUES, require_within
from truthset_native import Bytes, FloatGrid, Int32s, IntGrid, Ints, in_threads
from truthset_schemas.columns import arrays

PIECE_BYTES = 2_000_000

_MAX_ADOPTION_DEPTH = 8
_KEYS_PER_PIECE = 128
_MAX_KEYS = 2**24
_NEXT_RECORD = re.compile(rb"\}\s*,\s*\{")
_ERRORS = {
    kernels.EXPECTED_VALUE: "a value should come here",
    kernels.EXPECTED_KEY: "a key in double quotes should come here",
    kernels.EXPECTED_COLON: "a colon should come here",
    kernels.EXPECTED_COMMA: "a comma or a closing bracket should come here",
    kernels.BAD_STRING: "a string cannot hold a control character or a lone backslash",
    kernels.BAD_NUMBER: "this number is malformed",
    kernels.TRAILING_TEXT: "more text follows the end of the data",
    kernels.TOO_DEEP: TOO_DEEP,
    kernels.TOO_MANY_KEYS: f"it has more than {_MAX_KEYS:,} different keys",
}


class _Parser:
    """The state of the main parser, or of a speculative one."""

    def __init__(self, text: Bytes, tags: Int32s, payloads: Ints, first_key: int, keys: IntGrid):
        self._text, self._tape = text, (tags, payloads, payloads.view(np.float64))
        self._keys = first_key, keys, np.zeros(2 * len(keys), np.int32)
        self._stack = np.empty((MAX_DEPTH, 3), np.int64)
        self._is_speculative = False
        self.state = np.zeros(kernels.STATE_SIZE, np.int64)
        self.state[[NODE, KEYS]] = 1

    def start_at(self, position: int, node: int) -> None:
        """Start speculatively, at an element of some array."""
        self._is_speculative, self._stack = True, self._stack[:-_MAX_ADOPTION_DEPTH]
        self.state[[POSITION, NODE, DEPTH, CLOSER]] = position, node, 1, kernels.CLOSE_ARRAY

    def run(self, pause: int) -> int:
        """Parse up to the position `pause`, and return the status."""
        bounds = len(self._text) - PADDING, pause, self._is_speculative
        return kernels.tokenize(
            self._text, *bounds, _powers(), *self._tape, *self._keys, self._stack, self.state
        )

    def adopt(self, speculative: _Parser, position: int, node: int) -> None:
        """Skip what a speculative parser has parsed, if it started where this one is."""
        state, payloads = self.state, self._tape[1]
        in_array = state[CLOSER] == kernels.CLOSE_ARRAY and state[DEPTH] <= _MAX_ADOPTION_DEPTH
        if state[POSITION] == position and in_array and speculative.state[CHILDREN]:
            payloads[state[CLOSED]] = payloads[state[CLOSED]] & ~LOW | node
            state[[POSITION, NODE, CLOSED]] = speculative.state[[POSITION, NODE, CLOSED]]
            state[[CHILDREN, LONGS]] += speculative.state[[CHILDREN, LONGS]]


def parse(path: Path, contents: tuple[Bytes, list[str]] | None = None) -> Tape:
    """Parse a file or its `contents`. An error gives the line and column."""
    text, warnings = contents or read_utf8(path)
    cuts = _split_points(text)
    counts = in_threads(lambda piece: kernels.count_nodes(text[slice(*piece)]), pairwise(cuts))
    firsts = arrays.offsets_of(counts).tolist()
    require_within(path, firsts[-1], MAX_VALUES, "values")
    tags, payloads = np.zeros(firsts[-1], np.int32), np.zeros(firsts[-1], np.int64)

    status, key_capacity = kernels.TOO_MANY_KEYS, 2**8
    while status == kernels.TOO_MANY_KEYS and key_capacity < _MAX_KEYS:
        key_capacity *= 16
        key_offsets = arrays.offsets_of(
            [key_capacity] + [_KEYS_PER_PIECE] * (len(counts) - 1)
        ).tolist()
        keys = np.zeros((key_offsets[-1], 3), np.int64)
        parsers = [_Parser(text, tags, payloads, a, keys[a:b]) for a, b in pairwise(key_offsets)]
        status = _run(parsers, cuts, firsts)
    state = parsers[0].state
    if status:
        parts = np.split(text[:-PADDING], [state[POSITION]])
        before, after = (part.tobytes().decode(errors="replace") for part in parts)
        raise syntax_error(path, before, after, _ERRORS[status])
    if state[LONGS]:
        _convert_long_numbers(text, tags, payloads)
    return Tape(path, text, tags, payloads, *_key_names(text, keys), int(state[CHILDREN]), warnings)


def _split_points(text: Bytes) -> list[int]:
    cuts = [0]
    for start in range(PIECE_BYTES, len(text) - PIECE_BYTES // 2, PIECE_BYTES):
        if found := _NEXT_RECORD.search(text.data, start, start + PIECE_BYTES // 8):
            cuts.append(found.end() - 1)
    return [*cuts, len(text)]


def _run(parsers: list[_Parser], cuts: list[int], firsts: list[int]) -> int:
    top, *others = parsers
    for piece, speculative in enumerate(others, start=1):
        speculative.start_at(cuts[piece], firsts[piece])
    status = in_threads(lambda piece: parsers[piece].run(cuts[piece + 1]), range(len(parsers)))[0]
    for piece, speculative in enumerate(others, start=1):
        if status != kernels.PAUSED:
            break
        top.adopt(speculative, cuts[piece], firsts[piece])
        if top.state[POSITION] < cuts[piece + 1]:
            status = top.run(cuts[piece + 1])
    return status


def _key_names(text: Bytes, keys: IntGrid) -> tuple[Ints, list[str]]:
    """Number the distinct names of the keys in use."""
    used = np.flatnonzero(keys[:, kernels.KEY_START])
    places = keys[used, kernels.KEY_START] | keys[used, kernels.KEY_LENGTH] << kernels.HALF
    texts = arrays.bytes_to_arrow(*unescape(text, places)).to_pylist()
    numbers: dict[str, int] = {}
    key_names = np.zeros(len(keys), np.int64)
    key_names[used] = [numbers.setdefault(name, len(numbers)) for name in texts]
    return key_names, list(numbers)


@functools.cache
def _powers() -> FloatGrid:
    """Each power of ten as the nearest float and the remainder."""
    rows = []
    for exponent in range(-kernels.LARGEST_EXPONENT, kernels.LARGEST_EXPONENT + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        rows.append((above / below, (above * bottom - top * below) / (below * bottom)))
    return np.array(rows)


def _convert_long_numbers(text: Bytes, tags: Int32s, payloads: Ints) -> None:
    """Convert the numbers that the kernel left as text, except integers beyond 64 bits."""
    for node in np.flatnonzero(tags & KIND == LONG).tolist():
        value = long_number(text, int(payloads[node]))
        if isinstance(value, float):
            payloads.view(np.float64)[node] = value
            tags[node] += FLOAT - LONG
        elif abs(value) < 2**63:
            payloads[node] = value
            tags[node] += INT - LONG
