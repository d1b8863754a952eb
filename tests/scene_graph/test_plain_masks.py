"""The quick decoders give what Pillow and tifffile do, or leave the file to them."""

import contextlib
import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import truthset as ts
from truthset._io import plain_masks as _plain_masks
from truthset._io.instance_masks import read_ids, read_layers, rgb2id
from truthset._io.plain_masks import plain_ids, plain_layers


def png(width, height, rows):
    header = struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    stream = zlib.compress(rows)
    chunks = b"IHDR" + header, b"IDAT" + stream[:5], b"IDAT" + stream[5:], b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks
    )


def tiff(layers, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, layers, photometric="minisblack", compression="zlib", **options)
    return stream.getvalue()


@pytest.mark.parametrize("checks_bounds", [False, True])
def test_every_filter_is_undone_as_pillow_does(checks_bounds, monkeypatch):
    if checks_bounds:
        monkeypatch.setattr(_plain_masks, "_unfilter", _plain_masks._unfilter.function)
    random = np.random.default_rng(0)
    for _ in range(100):
        height, width = random.integers(1, 20, 2).tolist()
        rows = random.integers(0, 256, (height, 1 + 3 * width), np.uint8)
        rows *= random.random(rows.shape) < random.random()
        rows[:, 0] = random.integers(0, 5, height)
        data = png(width, height, rows.tobytes())
        assert np.array_equal(plain_ids(data), rgb2id(np.asarray(Image.open(io.BytesIO(data)))))


@pytest.mark.parametrize("rows", [b"\x05abc", b"\0ab", b"\0abcd"])
def test_an_unknown_filter_or_another_size_is_left_to_pillow(rows):
    assert plain_ids(png(1, 1, rows)) is None


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize("has_codecs", [False, True])
def test_other_pictures_give_the_same_ids(mode, has_codecs, tmp_path, monkeypatch):
    if not has_codecs:
        monkeypatch.setitem(sys.modules, "imagecodecs", None)
    pixels = np.uint8([[[255, 0, 0], [0, 0, 255], [255, 255, 255]]])
    Image.fromarray(pixels).convert(mode).save(tmp_path / "ids.png")
    assert np.array_equal(read_ids(tmp_path / "ids.png"), rgb2id(pixels))


@pytest.mark.parametrize(
    ("options", "is_plain"),
    [
        ({}, True),
        ({"rowsperstrip": 2}, True),
        ({"rowsperstrip": 3}, True),
        ({"predictor": True}, False),
        ({"bigtiff": True}, False),
        ({"byteorder": ">"}, False),
        ({"tile": (16, 16)}, False),
    ],
)
def test_only_plain_pages_take_the_quick_way(options, is_plain):
    layers = np.random.default_rng(0).integers(0, 3, (5, 6, 7), np.uint8)
    data = tiff(layers, **options)
    assert (plain_layers(data, 210) is not None) == is_plain
    assert plain_layers(data, 209) is None
    assert np.array_equal(read_layers(io.BytesIO(data), "masks"), layers)


def test_damaged_files_are_refused_or_read_as_the_libraries_would():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 2, (5, 6, 3), np.uint8)
    pages, picture = tiff(pixels, rowsperstrip=2), imagecodecs.png_encode(pixels)
    compared = []
    for data in (pages, picture):
        for _ in range(1500):
            damaged = bytearray(data[: random.integers(len(data) * 10)])
            for at in random.integers(0, max(len(damaged), 1), 2)[: len(damaged)]:
                damaged[at] = random.choice([0, 1, 2, 255, random.integers(256)])
            if data is picture:
                ids = plain_ids(bytes(damaged))
                assert ids is None or np.array_equal(ids, rgb2id(pixels))
            elif (layers := plain_layers(bytes(damaged), 2**20)) is not None:
                with contextlib.suppress(Exception):  # It also minds tags that hold no pixels.
                    theirs = [
                        page.asarray() for page in tifffile.TiffFile(io.BytesIO(damaged)).pages
                    ]
                    compared.append(
                        np.array_equal(layers, theirs) or np.array_equal(layers, pixels)
                    )
    assert len(compared) > 100
    assert all(compared)
    with pytest.raises(ts.TruthsetError, match="cannot be read as a TIFF"):
        read_layers(io.BytesIO(pages[:-9]), "masks")
