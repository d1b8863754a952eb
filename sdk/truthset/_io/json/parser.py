"""Parses a JSON file onto a tape, on all cores.

A large file is cut where `}, {` suggests the next record of a list, and each piece is parsed on
that guess. The parse from the top adopts a piece only if it arrives at its very start, inside an
array. Otherwise it goes through the piece itself, so a wrong guess costs time and nothing else.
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
from truthset._io.limits import DEEPEST, MOST_VALUES, require_within
from truthset_native import Bytes, FloatGrid, Int32s, IntGrid, Ints, in_threads
from truthset_schemas.columns import arrays

PIECE_BYTES = 2_000_000

_DEEPEST_ADOPTION = 8
_KEYS_PER_GUESS = 128
_MOST_KEYS = 2**24
_NEXT_RECORD = re.compile(rb"\}\s*,\s*\{")
_FAULTS = {
    kernels.EXPECTED_VALUE: "a value should come here",
    kernels.EXPECTED_KEY: "a key in double quotes should come here",
    kernels.EXPECTED_COLON: "a colon should come here",
    kernels.EXPECTED_COMMA: "a comma or a closing bracket should come here",
    kernels.BAD_STRING: "a string cannot hold a control character or a lone backslash",
    kernels.BAD_NUMBER: "this number is malformed",
    kernels.TRAILING_TEXT: "more text follows the end of the data",
    kernels.TOO_DEEP: TOO_DEEP,
    kernels.TOO_MANY_KEYS: f"it has more than {_MOST_KEYS:,} different keys",
}


class _Parse:
    """One parse under way: from the top, or on a guess."""

    def __init__(self, text: Bytes, tags: Int32s, payloads: Ints, first_key: int, keys: IntGrid):
        self._text, self._tape = text, (tags, payloads, payloads.view(np.float64))
        self._keys = first_key, keys, np.zeros(2 * len(keys), np.int32)
        self._stack = np.empty((DEEPEST, 3), np.int64)
        self._is_guess = False
        self.state = np.zeros(kernels.STATE_SIZE, np.int64)
        self.state[[NODE, KEYS]] = 1

    def guess(self, position: int, node: int) -> None:
        """Start at an element of some array."""
        self._is_guess, self._stack = True, self._stack[:-_DEEPEST_ADOPTION]
        self.state[[POSITION, NODE, DEPTH, CLOSER]] = position, node, 1, kernels.CLOSE_ARRAY

    def run(self, pause: int) -> int:
        """Go on as far as `pause`."""
        bounds = len(self._text) - PADDING, pause, self._is_guess
        return kernels.tokenize(
            self._text, *bounds, _powers(), *self._tape, *self._keys, self._stack, self.state
        )

    def adopt(self, guess: _Parse, position: int, node: int) -> None:
        """Skip what a guess that started at this position and node has parsed, if it was right."""
        state, payloads = self.state, self._tape[1]
        in_array = state[CLOSER] == kernels.CLOSE_ARRAY and state[DEPTH] <= _DEEPEST_ADOPTION
        if state[POSITION] == position and in_array and guess.state[CHILDREN]:
            payloads[state[CLOSED]] = payloads[state[CLOSED]] & ~LOW | node
            state[[POSITION, NODE, CLOSED]] = guess.state[[POSITION, NODE, CLOSED]]
            state[[CHILDREN, LONGS]] += guess.state[[CHILDREN, LONGS]]


def parse(path: Path, contents: tuple[Bytes, list[str]] | None = None) -> Tape:
    """Read a file or its `contents`, or refuse it with the line and column of its first fault."""
    text, warnings = contents or read_utf8(path)
    cuts = _cuts(text)
    counts = in_threads(lambda piece: kernels.count_nodes(text[slice(*piece)]), pairwise(cuts))
    firsts = arrays.offsets_of(counts).tolist()
    require_within(path, firsts[-1], MOST_VALUES, "values")
    tags, payloads = np.zeros(firsts[-1], np.int32), np.zeros(firsts[-1], np.int64)

    fault, own_keys = kernels.TOO_MANY_KEYS, 2**8
    while fault == kernels.TOO_MANY_KEYS and own_keys < _MOST_KEYS:
        own_keys *= 16
        key_offsets = arrays.offsets_of([own_keys] + [_KEYS_PER_GUESS] * (len(counts) - 1)).tolist()
        keys = np.zeros((key_offsets[-1], 3), np.int64)
        parses = [_Parse(text, tags, payloads, a, keys[a:b]) for a, b in pairwise(key_offsets)]
        fault = _run(parses, cuts, firsts)
    state = parses[0].state
    if fault:
        parts = np.split(text[:-PADDING], [state[POSITION]])
        before, after = (part.tobytes().decode(errors="replace") for part in parts)
        raise syntax_error(path, before, after, _FAULTS[fault])
    if state[LONGS]:
        _convert_long_numbers(text, tags, payloads)
    return Tape(path, text, tags, payloads, *_names(text, keys), int(state[CHILDREN]), warnings)


def _cuts(text: Bytes) -> list[int]:
    cuts = [0]
    for start in range(PIECE_BYTES, len(text) - PIECE_BYTES // 2, PIECE_BYTES):
        if found := _NEXT_RECORD.search(text.data, start, start + PIECE_BYTES // 8):
            cuts.append(found.end() - 1)
    return [*cuts, len(text)]


def _run(parses: list[_Parse], cuts: list[int], firsts: list[int]) -> int:
    top, *guesses = parses
    for piece, guess in enumerate(guesses, start=1):
        guess.guess(cuts[piece], firsts[piece])
    fault = in_threads(lambda piece: parses[piece].run(cuts[piece + 1]), range(len(parses)))[0]
    for piece, guess in enumerate(guesses, start=1):
        if fault != kernels.PAUSED:
            break
        top.adopt(guess, cuts[piece], firsts[piece])
        if top.state[POSITION] < cuts[piece + 1]:
            fault = top.run(cuts[piece + 1])
    return fault


def _names(text: Bytes, keys: IntGrid) -> tuple[Ints, list[str]]:
    """Number the distinct names of the keys in use."""
    used = np.flatnonzero(keys[:, kernels.KEY_START])
    places = keys[used, kernels.KEY_START] | keys[used, kernels.KEY_LENGTH] << kernels.HALF
    spellings = arrays.bytes_to_arrow(*unescape(text, places)).to_pylist()
    numbers: dict[str, int] = {}
    key_names = np.zeros(len(keys), np.int64)
    key_names[used] = [numbers.setdefault(name, len(numbers)) for name in spellings]
    return key_names, list(numbers)


@functools.cache
def _powers() -> FloatGrid:
    """Each power of ten as the nearest float, and what that leaves over."""
    rows = []
    for exponent in range(-kernels.LARGEST_EXPONENT, kernels.LARGEST_EXPONENT + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        rows.append((above / below, (above * bottom - top * below) / (below * bottom)))
    return np.array(rows)


def _convert_long_numbers(text: Bytes, tags: Int32s, payloads: Ints) -> None:
    """Convert what the kernel would not. Integers too wide for 64 bits stay as they are."""
    for node in np.flatnonzero(tags & KIND == LONG).tolist():
        value = long_number(text, int(payloads[node]))
        if isinstance(value, float):
            payloads.view(np.float64)[node] = value
            tags[node] += FLOAT - LONG
        elif abs(value) < 2**63:
            payloads[node] = value
            tags[node] += INT - LONG
