"""Pairs the segments of images, by the rules of panoptic quality."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from truthset_evaluators.fields import Items
from truthset_evaluators.matching.cells import Cells
from truthset_native import Bools, Floats, Ints, in_threads
from truthset_schemas.annotation import Mask
from truthset_schemas.columns import arrays
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.kernels import POSITION_BITS
from truthset_schemas.pixels.spans import MaskSet, Spans

_IMAGES_AT_ONCE = 64


class Segments:
    """One side's segments in all images. `classes` index a list that both sides share."""

    def __init__(self, items: Items, numbers: dict[str, int]) -> None:
        self.items, (codes, names) = items, items.labels()
        column = items.part(Mask)
        self.masks = None if column is None else MaskSet.of(column)
        self.sizes = np.zeros((len(items), 2), np.int64) if self.masks is None else self.masks.sizes
        for lacking, what in ((self.sizes[:, 0] == 0, "mask"), (codes < 0, "label")):
            if lacking.any():
                raise InputError(f"{items.place(int(lacking.argmax()))} has no {what}")
        shared = [numbers.setdefault(name, len(numbers)) for name in names]
        self.classes: Ints = np.array(shared, np.int64)[codes]

    def spans(self, rows: Ints) -> Spans:
        """Return the pixels of some whole images' segments, which may not overlap."""
        if self.masks is None:
            return Spans(np.zeros((0, 2), np.int64), rows, rows)
        spans = self.masks.spans(rows)
        lengths = spans.stops - spans.starts
        owners = np.repeat(rows, lengths)
        edges = spans.spans[arrays.ranges(spans.starts, lengths)]
        edges = edges + (self.items.samples[owners, None].astype(np.int64) << POSITION_BITS)
        starts, stops = np.sort(edges[:, 0]), np.sort(edges[:, 1])
        if (overlaps := starts[1:] < stops[:-1]).any():
            pixel = starts[1:][overlaps.argmax()]
            first, second, *_ = owners[(edges[:, 0] <= pixel) & (pixel < edges[:, 1])].tolist()
            raise InputError(
                f"{self.items.place(first)} overlaps segment {self.items.indexes[second]} of that "
                "sample, but a pixel can be in only one panoptic segment"
            )
        return spans


class Pairing(NamedTuple):
    """For each prediction: its target or -1, their IoU, and whether it is excused if unpaired."""

    targets: Ints
    ious: Floats
    is_excused: Bools


def pair_segments(predicted: Segments, true: Segments, crowd: Bools) -> Pairing:
    """Pair segments of one class whose IoU exceeds 0.5. Pixels that are void are left out of it."""
    _check_sizes(predicted, true)
    count, images = len(predicted.items), len(true.items.offsets) - 1
    pairing = Pairing(np.full(count, -1), np.zeros(count), np.zeros(count, np.bool_))

    def pair(start: int) -> None:
        bounds = [side.items.offsets[start : start + _IMAGES_AT_ONCE + 1] for side in sides]
        sources, targets = (np.arange(offsets[0], offsets[-1]) for offsets in bounds)
        source_spans, target_spans = predicted.spans(sources), true.spans(targets)
        areas, true_areas = source_spans.areas(), target_spans.areas()
        cells = Cells.of(*map(np.diff, bounds))
        # Against a crowd, the overlap is the share of the prediction's own pixels.
        shares = cells.mask_overlaps(source_spans, target_spans, np.ones(len(targets), np.bool_))
        touching = np.flatnonzero(shares)
        s, t = cells.pairs_at(touching)
        shared = np.rint(shares[touching] * areas[s])
        labelled = np.bincount(s, shared, len(sources))
        is_same = predicted.classes[sources[s]] == true.classes[targets[t]]
        is_crowd = crowd[targets[t]]
        ious = shared / (labelled[s] + true_areas[t] - shared)
        hits = is_same & ~is_crowd & (ious > 0.5)
        pairing.targets[sources[s[hits]]] = targets[t[hits]]
        pairing.ious[sources[s[hits]]] = ious[hits]
        on_own_crowds = np.bincount(s, shared * (is_same & is_crowd), len(sources))
        pairing.is_excused[sources] = 2 * (areas - labelled + on_own_crowds) > areas

    sides = predicted, true
    in_threads(pair, range(0, images, _IMAGES_AT_ONCE))
    return pairing


def _check_sizes(predicted: Segments, true: Segments) -> None:
    canvases = np.zeros((len(true.items.offsets) - 1, 2), np.int64)
    for side in (predicted, true):
        canvases[side.items.samples] = side.sizes
    for side in (true, predicted):
        expected = canvases[side.items.samples]
        if (differs := (side.sizes != expected).any(axis=1)).any():
            row = int(differs.argmax())
            raise InputError(
                f"{side.items.place(row)} has a mask of size {side.sizes[row].tolist()}, but "
                f"another mask of that sample has {expected[row].tolist()}. Sizes are "
                "[height, width]: resize masks to the image's"
            )
