"""Reads images of segments into columns of run-length masks."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.images import open_image
from truthset_native import Ints, core_count
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.pixels.layers import as_counts
from truthset_schemas.pixels.spans import Spans
from truthset_schemas.settings import COUNT_FROM_ZERO


def read_segment_ids(path: Path) -> NDArray[np.uint32]:
    """Return the segment id of each pixel of a panoptic PNG file."""
    with open_image(path) as image:
        pixels = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", "RGBX")
        ids: NDArray[np.uint32] = np.frombuffer(pixels, "<u4").reshape(image.height, image.width)
    return ids & np.uint32(0xFFFFFF)


def mask_fields(
    read: Callable[[int], tuple[Spans, Any]], offsets: Ints, workers: int | None
) -> dict[str, Column]:
    """Read each image's masks and size, and keep only their run lengths."""

    def encoded(image: int) -> tuple[Any, Any, Any]:
        spans, size = read(image)
        return *as_counts(spans, size[0] * size[1]), size

    images = np.flatnonzero(np.diff(offsets)).tolist()
    count = core_count() if workers is None else COUNT_FROM_ZERO.validate("workers", workers) or 1
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping each anew.
    np.empty(30 * 2**20, np.uint8)
    with ThreadPoolExecutor(count) as pool:
        parts = list(pool.map(encoded, images))
    text = np.concatenate([np.zeros(0, np.uint8), *(part[0] for part in parts)])
    lengths = np.concatenate([np.zeros(0, np.int64), *(np.diff(part[1]) for part in parts)])
    sizes = np.array([part[2] for part in parts], np.int64).reshape(-1, 2)
    return {
        "size": build.pairs(np.repeat(sizes, np.diff(offsets)[images], axis=0)),
        "counts": Column(arrays.bytes_to_arrow(text, arrays.offsets_of(lengths)), build.TEXT),
    }
