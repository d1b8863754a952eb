"""Time spans in groups, such as one class in one clip. No function compares all pairs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays

# Times that differ by less than this are equal, such as 0.8 - 0.6 and 0.2.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Spans:
    """Closed intervals, each in a group."""

    groups: Ints
    starts: Floats
    ends: Floats

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: NDArray[Any]) -> Spans:
        return Spans(self.groups[rows], self.starts[rows], self.ends[rows])


def sort_keys(groups: Ints, times: Floats) -> NDArray[np.complex128]:
    """Keys that sort by group and then by time. Complex numbers do so without rounding."""
    result = np.empty(len(groups), np.complex128)
    result.real, result.imag = groups, times
    return result


def _starting_within(outer: Spans, inner: Spans, side: Any) -> tuple[Ints, Ints]:
    starts = sort_keys(inner.groups, inner.starts)
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    first = np.searchsorted(starts, sort_keys(outer.groups, outer.starts), side)
    counts = np.searchsorted(starts, sort_keys(outer.groups, outer.ends), "right") - first
    return np.repeat(np.arange(len(outer)), counts), order[arrays.ranges(first, counts)]


def touching(a: Spans, b: Spans) -> tuple[Ints, Ints]:
    """The index pairs of spans in the same group that overlap or touch, in sorted order."""
    a_first, b_first = _starting_within(a, b, "left"), _starting_within(b, a, "right")
    size = max(len(b), 1)
    pairs = np.concatenate([a_first[0] * size + a_first[1], b_first[1] * size + b_first[0]])
    first, second = np.divmod(np.sort(pairs), size)
    return first, second


def merged(spans: Spans) -> Spans:
    """Sort the spans, and merge those in the same group that overlap or touch."""
    if not len(spans):
        return spans
    spans = spans.take(np.argsort(sort_keys(spans.groups, spans.starts), kind="stable"))
    latest_end = np.maximum.accumulate(sort_keys(spans.groups, spans.ends))
    is_first = np.append(True, sort_keys(spans.groups, spans.starts)[1:] > latest_end[:-1])
    is_last = np.append(is_first[1:], True)
    return Spans(spans.groups[is_first], spans.starts[is_first], latest_end.imag[is_last])


def split(spans: Spans) -> tuple[Spans, Ints, Ints]:
    """Split time at every start and end. Span `i` covers the pieces `first[i]:stop[i]`."""
    both = np.concatenate(
        [sort_keys(spans.groups, spans.starts), sort_keys(spans.groups, spans.ends)]
    )
    edges, inverse = np.unique(both, return_inverse=True)
    ends = np.where(np.roll(edges.real, -1) > edges.real, edges.imag, np.roll(edges.imag, -1))
    pieces = Spans(edges.real.astype(np.int64), edges.imag, np.maximum(ends, edges.imag))
    return pieces, inverse[: len(spans)], inverse[len(spans) :]


def coverage(a: Spans, b: Spans) -> tuple[Spans, Ints, Ints]:
    """Split time into pieces, and count the spans of each set that cover each piece."""
    fields = zip(vars(a).values(), vars(b).values(), strict=True)
    pieces, first, stop = split(Spans(*map(np.concatenate, fields)))
    depth_a, depth_b = (
        np.cumsum(
            np.bincount(first[part], minlength=len(pieces))
            - np.bincount(stop[part], minlength=len(pieces))
        )
        for part in (slice(len(a)), slice(len(a), None))
    )
    return pieces, depth_a, depth_b
