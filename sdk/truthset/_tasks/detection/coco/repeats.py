"""Finds the annotations or results that repeat an earlier one exactly."""

from __future__ import annotations

import numpy as np

from truthset._tasks.detection.coco.rows import Gatherer, Part, Rows
from truthset._tasks.detection.coco.shapes import SHAPE_COLUMNS
from truthset._tasks.detection.reading import Reading
from truthset_native import Ints
from truthset_schemas.columns import arrays

_MAX_FULLY_SEARCHED = 50_000


class RepeatSearch:
    """Searches the parts of one reading, in order, and then reports once."""

    def __init__(self, gatherer: Gatherer, reading: Reading) -> None:
        self._gatherer, self._reading = gatherer, reading
        self._is_full = bool(reading.repeats) or gatherer.row_count <= _MAX_FULLY_SEARCHED
        self._count, self._first = 0, ""
        # A shard that was saved twice need not have any image's first row.
        openers = {chunk.path: chunk for chunk in gatherer.chunks[::-1]}
        starts = [one.samples[gatherer.rows_in(one).images[:1]] for one in openers.values()]
        self._shard_starts = sorted(set(np.concatenate(starts).tolist())) if starts[1:] else []

    def rows_to_drop(self, part: Part, rows: Rows) -> Ints:
        """Return the rows of a gathered part that are to be left out."""
        offsets = rows.offsets(part.samples)
        images = np.flatnonzero(np.diff(offsets))
        if not self._is_full:
            starts = [at - part.samples.start for at in self._shard_starts if at in part.samples]
            self._is_full = bool(len(_repeats(rows, offsets, np.array(starts, np.int64))))
        if not self._is_full:
            images = _with_first_recurring(rows, offsets, images)
        repeated = _repeats(rows, offsets, images)
        if len(repeated) and not self._count:
            sample = int(rows.images[repeated[0]])
            path, place = self._gatherer.find(
                sample, repeated[0] - offsets[sample - part.samples.start]
            )
            self._first = self._reading.place_in(path, place)
        self._count += len(repeated)
        return repeated if self._reading.repeats == "drop" else repeated[:0]

    def report(self) -> None:
        if self._count:
            self._reading.drops_repeats(self._count, self._first)


def _with_first_recurring(rows: Rows, offsets: Ints, images: Ints) -> Ints:
    """The images whose first box seems to recur, as it does where an image was written twice.

    Searching only those keeps large files fast.
    """
    firsts, lefts = offsets[images], rows.corners[:, 0]
    same = np.flatnonzero(rows.values == np.repeat(rows.values[firsts], np.diff(offsets)[images]))
    owners = np.searchsorted(firsts, same, side="right") - 1
    owners = owners[lefts[same] == lefts[firsts[owners]]]
    return images[np.bincount(owners, minlength=len(images)) > 1]


def _repeats(rows: Rows, offsets: Ints, images: Ints) -> Ints:
    """The rows of these images that equal an earlier one, in ascending order."""
    found = arrays.ranges(offsets[images], np.diff(offsets)[images])
    # Repeats have equal sums, and few other rows do.
    lefts, tops = rows.corners[:, 0][found], rows.corners[:, 1][found]
    sums = rows.images[found] * np.pi + lefts * np.e + tops + rows.values[found]
    ordered = np.sort(sums)
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return found[:0]
    found = found[np.isin(sums, shared)]
    same = rows.take(found)
    keys = [same.images, same.categories, same.values, *same.corners.T, *same.sizes.T]
    for name in same.optional.keys() & SHAPE_COLUMNS:
        codes: dict[str, int] = {}
        keys.append(np.array([codes.setdefault(repr(s), len(codes)) for s in same.optional[name]]))
    order = np.lexsort(keys)
    is_repeat = np.logical_and.reduce([key[order[1:]] == key[order[:-1]] for key in keys])
    return np.sort(found[order[1:][is_repeat]])
