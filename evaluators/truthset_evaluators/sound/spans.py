"""Spans of time in groups, such as one class in one clip. Work grows with what overlaps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays

# Times that differ by less are the same, as 0.8 - 0.6 and 0.2 are.
SLACK = 1e-9


@dataclass(frozen=True)
class Spans:
    """Spans that include both their ends."""

    groups: Ints
    starts: Floats
    ends: Floats

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: NDArray[Any]) -> Spans:
        """Some of the spans."""
        return Spans(self.groups[rows], self.starts[rows], self.ends[rows])


def keys(groups: Ints, times: Floats) -> NDArray[np.complex128]:
    """Numbers that sort by group and then by time, with no rounding."""
    found = np.empty(len(groups), np.complex128)
    found.real, found.imag = groups, times
    return found


def _starting_within(outer: Spans, inner: Spans, side: Any) -> tuple[Ints, Ints]:
    starts = keys(inner.groups, inner.starts)
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    first = np.searchsorted(starts, keys(outer.groups, outer.starts), side)
    counts = np.searchsorted(starts, keys(outer.groups, outer.ends), "right") - first
    return np.repeat(np.arange(len(outer)), counts), order[arrays.ranges(first, counts)]


def touching(ones: Spans, others: Spans) -> tuple[Ints, Ints]:
    """Each pair in one group that shares a moment, ordered by the first and then the second."""
    early, later = _starting_within(ones, others, "left"), _starting_within(others, ones, "right")
    size = max(len(others), 1)
    pairs = np.concatenate([early[0] * size + early[1], later[1] * size + later[0]])
    first, second = np.divmod(np.sort(pairs), size)
    return first, second


def shared_length(ones: Spans, others: Spans) -> Floats:
    """The time that each span shares with its counterpart."""
    starts, ends = np.maximum(ones.starts, others.starts), np.minimum(ones.ends, others.ends)
    lengths: Floats = np.maximum(ends - starts, 0)
    return lengths


def joined(ones: Spans, others: Spans) -> Spans:
    """Two sets, end to end."""
    return Spans(*map(np.concatenate, zip(vars(ones).values(), vars(others).values(), strict=True)))


def merged(spans: Spans) -> Spans:
    """The spans in order, with those of one group that touch made one."""
    if not len(spans):
        return spans
    spans = spans.take(np.argsort(keys(spans.groups, spans.starts), kind="stable"))
    reach = np.maximum.accumulate(keys(spans.groups, spans.ends))
    is_first = np.append(True, keys(spans.groups, spans.starts)[1:] > reach[:-1])
    is_last = np.append(is_first[1:], True)
    return Spans(spans.groups[is_first], spans.starts[is_first], reach.imag[is_last])


def cut(spans: Spans) -> tuple[Spans, Ints, Ints]:
    """Cut time at every start and end. Span `i` is the pieces from `first[i]` up to `stop[i]`."""
    both = np.concatenate([keys(spans.groups, spans.starts), keys(spans.groups, spans.ends)])
    edges, places = np.unique(both, return_inverse=True)
    ends = np.where(np.roll(edges.real, -1) > edges.real, edges.imag, np.roll(edges.imag, -1))
    pieces = Spans(edges.real.astype(np.int64), edges.imag, np.maximum(ends, edges.imag))
    return pieces, places[: len(spans)], places[len(spans) :]


def depths(ones: Spans, others: Spans) -> tuple[Spans, Ints, Ints]:
    """Pieces of time, and how many spans of each set cover each."""
    pieces, first, stop = cut(joined(ones, others))
    one, other = (
        np.cumsum(
            np.bincount(first[part], minlength=len(pieces))
            - np.bincount(stop[part], minlength=len(pieces))
        )
        for part in (slice(len(ones)), slice(len(ones), None))
    )
    return pieces, one, other
