"""Parses a JSON file on all cores, onto the tape that `kernels` describes.

A large file is split where `}, {` suggests the next record of a list, and each piece is parsed
speculatively. The main parser adopts a piece only if it arrives exactly at the piece's start,
inside an array. Otherwise it parses the piece itself, so a wrong split costs only time.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import truthset_native.loader  # noqa: F401  Every read needs it.
from truthset._io.files import PADDING, read_utf8
from truthset._io.json import kernels
from truthset._io.json.documents import TOO_DEEP, surrogate_warning, syntax_error
from truthset._io.json.kernels import (
    ARRAY,
    CHILDREN,
    CLOSED,
    CLOSER,
    DEPTH,
    FLOAT,
    HALF,
    INT,
    KEYS,
    KIND,
    KIND_BITS,
    LONE,
    LONG,
    LONGS,
    LOW,
    NODE,
    POSITION,
)
from truthset._io.limits import MAX_DEPTH, MAX_VALUES, require_within
from truthset_native import Bytes, FloatGrid, Int32s, IntGrid, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError

PIECE_BYTES = 2_000_000

# A chunk of a file is in a thread already, so it should seldom make more than one job.
_BYTES_PER_JOB, _ROWS_PER_JOB = 4_500_000, 300_000
_FIRST_RECORDS = 1000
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


class MalformedError(InputError):
    """Text is not JSON. `position` is where in it, and `cause` is why."""

    text: Bytes
    position: int
    cause: str


@dataclass(frozen=True)
class Tape:
    """Parsed text, up to the position `end`.

    `key_names` maps each key to its index in `names`, since one name can have several keys.
    """

    path: Path
    text: Bytes
    tags: Int32s
    payloads: Ints
    key_names: Ints
    names: list[str]
    root_count: int
    warnings: list[str]
    end: int = 0

    def siblings(self, firsts: Ints, offsets: Ints) -> Ints:
        """Concatenate the runs of sibling nodes that start at `firsts`."""
        nodes = np.empty(offsets[-1], np.int64)
        kernels.list_siblings(self.tags, self.payloads, firsts, offsets, nodes)
        return nodes

    def members(self, nodes: Ints, rows: Ints, table: IntGrid) -> int:
        """Fill a table with `kernels.list_members`, and return the number of rows used or -1."""

        def fill(start: int, stop: int, rows: Ints, used: int, table: IntGrid) -> int:
            objects = self.tags, self.payloads, nodes, start, min(stop, len(nodes))
            return kernels.list_members(*objects, self.key_names, rows, used, table)

        # The first records have most of the keys. Later chunks run in parallel with no room for
        # more keys, and those that find more are rerun serially.
        used = fill(0, _FIRST_RECORDS, rows, 0, table)
        starts = range(_FIRST_RECORDS, len(nodes) if used >= 0 else 0, _ROWS_PER_JOB)
        known = table[:used]
        outcomes = in_threads(lambda at: fill(at, at + _ROWS_PER_JOB, rows, used, known), starts)
        for start, outcome in zip(starts, outcomes, strict=True):
            if outcome < 0 <= used:
                used = fill(start, start + _ROWS_PER_JOB, rows, used, table)
        return used

    def numbers(self, firsts: Ints, offsets: Ints, left: FloatGrid, right: FloatGrid) -> bool:
        """Fill rows as `kernels.read_numbers` does, and return whether all values are finite."""
        tape = self.tags, self.payloads, self.payloads.view(np.float64)

        def read(job: tuple[int, int]) -> int:
            job_offsets = offsets[job[0] : job[1] + 1]
            return kernels.read_numbers(*tape, firsts[slice(*job)], job_offsets, left, right)

        return not any(in_threads(read, split_by_cost(offsets, _ROWS_PER_JOB)))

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
    """Decode strings, given as payloads, into concatenated bytes and offsets."""
    offsets = arrays.offsets_of(places >> HALF)
    out = np.empty(offsets[-1], np.uint8)

    def read(job: tuple[int, int]) -> Ints:
        job_offsets = np.empty(job[1] - job[0] + 1, np.int64)
        kernels.read_strings(text, places[slice(*job)], out[offsets[job[0]] :], job_offsets)
        return job_offsets

    jobs, end = split_by_cost(offsets, _BYTES_PER_JOB), 0
    for (first, stop), job_offsets in zip(jobs, in_threads(read, jobs), strict=True):
        # Escapes shrink, so each job's text moves up to where the last one's ended.
        out[end : end + job_offsets[-1]] = out[offsets[first] : offsets[first] + job_offsets[-1]]
        offsets[first:stop], end = job_offsets[:-1] + end, end + job_offsets[-1]
    offsets[-1] = end
    return out[:end], offsets


def _long_number(text: Bytes, payload: int) -> int | float:
    """The value of a number that the tape holds as text."""
    spelling = text[payload & LOW :][: payload >> HALF].tobytes()
    is_integer = spelling.lstrip(b"-").isdigit() and len(spelling) < 300
    return int(spelling) if is_integer else float(spelling)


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
            state[LONE] = state[LONE] or speculative.state[LONE]


def parse(
    path: Path,
    contents: tuple[Bytes, list[str]] | None = None,
    room: tuple[Int32s, Ints] | None = None,
    *,
    may_go_on: bool = False,
) -> Tape:
    """Parse a file or its `contents`. An error gives the line and column.

    `room` is a tape to reuse, which serves if it has a node for each byte. With `may_go_on`, other
    text may follow the JSON.
    """
    text, warnings = contents or read_utf8(path)
    if room and len(text) <= len(room[0]):
        cuts, firsts, (tags, payloads) = [0, len(text)], [0], room
    else:
        cuts = _split_points(text)
        counts = in_threads(lambda piece: kernels.count_nodes(text[slice(*piece)]), pairwise(cuts))
        firsts = arrays.offsets_of(counts).tolist()
        require_within(path, firsts[-1], MAX_VALUES, "values")
        tags, payloads = np.zeros(firsts[-1], np.int32), np.zeros(firsts[-1], np.int64)

    status, key_capacity = kernels.TOO_MANY_KEYS, 2**8
    while status == kernels.TOO_MANY_KEYS and key_capacity < _MAX_KEYS:
        key_capacity *= 16
        capacities = [key_capacity] + [_KEYS_PER_PIECE] * (len(cuts) - 2)
        key_offsets = arrays.offsets_of(capacities).tolist()
        keys = np.zeros((key_offsets[-1], 3), np.int64)
        parsers = [_Parser(text, tags, payloads, a, keys[a:b]) for a, b in pairwise(key_offsets)]
        status = _run(parsers, cuts, firsts)
    state = parsers[0].state
    end = int(state[POSITION])
    if status and not (may_go_on and status == kernels.TRAILING_TEXT):
        parts = np.split(text[:-PADDING], [end])
        before, after = (part.tobytes().decode(errors="replace") for part in parts)
        error = MalformedError(*syntax_error(path, before, after, _ERRORS[status]).args)
        error.text, error.position, error.cause = text, end, _ERRORS[status]
        raise error
    if state[LONE]:
        warnings = [*warnings, surrogate_warning(path, text[state[LONE] :][:6].tobytes().decode())]
    if state[LONGS]:
        _convert_long_numbers(text, tags[: state[NODE]], payloads)
    roots = int(state[CHILDREN])
    return Tape(path, text, tags, payloads, *_key_names(text, keys), roots, warnings, end)


def _split_points(text: Bytes) -> list[int]:
    cuts = [0]
    for start in range(PIECE_BYTES, len(text) - PIECE_BYTES // 2, PIECE_BYTES):
        if record := _NEXT_RECORD.search(text.data, start, start + PIECE_BYTES // 8):
            cuts.append(record.end() - 1)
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
    numbers: dict[str, int] = {}
    key_names = np.zeros(len(keys), np.int64)
    for key, (start, length, _) in zip(used.tolist(), keys[used].tolist(), strict=True):
        name = text[start : start + length].tobytes()
        if b"\\" in name:
            name = unescape(text, np.array([start | length << HALF]))[0].tobytes()
        key_names[key] = numbers.setdefault(name.decode(), len(numbers))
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
        value = _long_number(text, int(payloads[node]))
        if isinstance(value, float):
            payloads.view(np.float64)[node] = value
            tags[node] += FLOAT - LONG
        elif abs(value) < 2**63:
            payloads[node] = value
            tags[node] += INT - LONG
