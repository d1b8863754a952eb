"""Decodes the usual form of panoptic PNG files and layered TIFF files, several times as fast.

On a mask's long runs, zlib-ng is up to ten times as fast as the decoders that Pillow and tifffile
pick. Any other form, and anything amiss, gives None, and leaves the file to those libraries.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from truthset._io.extras import optional_module
from truthset_native import Bytes, Int32s, inline, kernel

_FAULTS = (
    ImportError,
    LookupError,
    RuntimeError,
    ValueError,
    struct.error,
)  # RuntimeError: zlib's.

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_RGB = b"\x08\x02\0\0\0"  # 8 bits for each of three channels, and no interlacing.
_MOST_PNG_PIXELS = 2**26  # Below Pillow's own limit.

_TIFF_START = b"II*\0"
_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _STRIP_STARTS, _STRIP_SIZES = 256, 257, 258, 259, 273, 279
_DEFLATE = (8, 32946)
# Fill order, channels, predictor, tile width, sample format and depth: each is absent or 1.
_PLAIN_AT_ONE = (266, 277, 317, 322, 339, 32997)
_TAG = struct.Struct("<HHI4s")
_CODES = {3: "H", 4: "I"}


def plain_ids(data: bytes) -> NDArray[np.uint32] | None:
    """The pixels of an RGB PNG, each as R + 256 G + 65536 B."""
    if not data.startswith(_PNG_START) or data[24:29] != _PNG_RGB:
        return None
    width, height = struct.unpack_from(">II", data, 16)
    if not 0 < width * height <= _MOST_PNG_PIXELS:
        return None
    rows, ids = (
        np.empty(height * (1 + 3 * width), np.uint8),
        np.zeros((height + 1) * width, np.int32),
    )
    try:
        _inflate([b"".join(_png_data(data))], rows)
    except _FAULTS:
        return None
    if _unfilter(rows, width, ids):
        return None
    return ids[width:].view(np.uint32).reshape(height, width)


def plain_layers(data: bytes, most_bytes: int) -> NDArray[np.uint8] | None:
    """The pages of a TIFF file of deflated bytes, as (N, H, W)."""
    if not data.startswith(_TIFF_START):
        return None
    try:
        pages = list(_tiff_pages(data))
        ((height, width),) = {shape for shape, _ in pages}
        if not 0 < len(pages) * height * width <= most_bytes:
            return None
        layers = np.empty((len(pages), height, width), np.uint8)
        for layer, (_, strips) in zip(layers, pages, strict=True):
            _inflate((data[start : start + size] for start, size in strips), layer.reshape(-1))
    except _FAULTS:
        return None
    return layers


def _inflate(streams: Iterable[bytes], rest: Bytes) -> None:
    """Fill an array exactly."""
    decode = optional_module("imagecodecs", "tiff").zlibng_decode
    for stream in streams:
        rest = rest[len(decode(stream, out=rest)) :]
    if len(rest):
        raise ValueError("too few pixels")


def _png_data(data: bytes) -> Iterator[bytes]:
    start, kind = 8, b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, start)
        stop = start + 8 + size
        if struct.unpack_from(">I", data, stop)[0] != zlib.crc32(data[start + 4 : stop]):
            raise ValueError("a wrong checksum")
        if kind == b"IDAT":
            yield data[start + 8 : stop]
        start = stop + 4


def _tiff_pages(data: bytes) -> Iterator[tuple[tuple[int, int], list[tuple[int, int]]]]:
    """Each page's shape, and where each of its strips starts and how long it is."""

    def numbers(kind: int, count: int, held: bytes) -> tuple[int, ...]:
        form = f"<{count}{_CODES[kind]}"
        if struct.calcsize(form) <= len(held):
            return struct.unpack_from(form, held)
        return struct.unpack_from(form, data, int.from_bytes(held, "little"))

    (start,), stop, claimed = struct.unpack_from("<I", data, 4), 0, 0
    while start:
        if start < stop:
            raise ValueError("pages that overlap or go back")
        stop = start + 2 + _TAG.size * struct.unpack_from("<H", data, start)[0]
        tags = {tag[0]: tag[1:] for tag in _TAG.iter_unpack(data[start + 2 : stop])}
        (height,), (width,), (bits,), (compression,), starts, sizes = (
            numbers(*tags[tag])
            for tag in (_HEIGHT, _WIDTH, _BITS, _COMPRESSION, _STRIP_STARTS, _STRIP_SIZES)
        )
        is_plain = all(numbers(*tags[tag]) == (1,) for tag in _PLAIN_AT_ONE if tag in tags)
        if not is_plain or bits != 8 or compression not in _DEFLATE:
            raise ValueError("another form")
        if (claimed := claimed + len(sizes) + sum(sizes)) > len(data):
            raise ValueError("strips that overlap")
        yield (height, width), list(zip(starts, sizes, strict=True))
        (start,) = struct.unpack_from("<I", data, stop)


@inline
def _added(one: int, other: int) -> int:
    """Each channel's sum, modulo 256."""
    return ((one & 0x7F7F7F) + (other & 0x7F7F7F)) ^ ((one ^ other) & 0x808080)


@inline
def _paeth(left: int, above: int, corner: int) -> int:
    """In each channel, the neighbour that is nearest to `left + above - corner`."""
    if left == corner:
        return above
    if above == corner:
        return left
    chosen = 0
    for shift in range(0, 24, 8):
        a, b, c = left >> shift & 255, above >> shift & 255, corner >> shift & 255
        to_a, to_b, to_c = abs(b - c), abs(a - c), abs(a + b - 2 * c)
        chosen |= (a if to_a <= min(to_b, to_c) else b if to_b <= to_c else c) << shift
    return chosen


@kernel
def _unfilter(rows: Bytes, width: int, ids: Int32s) -> int:
    """Undo PNG's filters, into `ids` after its first row of zeros. Returns 1 for an unknown one."""
    for row in range(len(ids) // width - 1):
        start = row * (1 + 3 * width)
        method, given = rows[start], rows[start + 1 : start + 1 + 3 * width]
        above, own = (
            ids[row * width : (row + 1) * width],
            ids[(row + 1) * width : (row + 2) * width],
        )
        for at in range(width):
            red, green, blue = given[3 * at], given[3 * at + 1], given[3 * at + 2]
            own[at] = np.int32(red) | np.int32(green) << 8 | np.int32(blue) << 16
        if method == 1:
            for at in range(1, width):
                own[at] = _added(own[at], own[at - 1])
        elif method == 2:
            for at in range(width):
                own[at] = _added(own[at], above[at])
        elif method == 3 or method == 4:
            left = corner = 0
            for at in range(width):
                up = int(above[at])
                mean = (left & up) + ((left ^ up) >> 1 & 0x7F7F7F)
                left = _added(own[at], mean if method == 3 else _paeth(left, up, corner))
                own[at], corner = left, up
        elif method:
            return 1
    return 0
