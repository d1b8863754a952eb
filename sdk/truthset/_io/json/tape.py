"""A parsed JSON file. See `kernels` for the tape's form."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.json import kernels
from truthset._io.json.kernels import ARRAY, HALF, KIND, KIND_BITS, LONG, LOW
from truthset_native import Bytes, FloatGrid, Int32s, IntGrid, Ints, in_threads, split_by_cost
from truthset_schemas.columns import arrays

_BYTES_PER_JOB = 4_000_000
_FIRST_RECORDS = 1000
_ROWS_PER_JOB = 100_000


@dataclass(frozen=True)
class Tape:
    """`key_names` maps each key to its index in `names`, since one name can have several keys."""

    path: Path
    text: Bytes
    tags: Int32s
    payloads: Ints
    key_names: Ints
    names: list[str]
    root_count: int
    warnings: list[str]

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
            return long_number(self.text, payload)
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


def long_number(text: Bytes, payload: int) -> int | float:
    """The value of a number that the tape holds as text."""
    spelling = text[payload & LOW :][: payload >> HALF].tobytes()
    is_integer = spelling.lstrip(b"-").isdigit() and len(spelling) < 300
    return int(spelling) if is_integer else float(spelling)
