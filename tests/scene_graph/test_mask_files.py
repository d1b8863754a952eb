"""Panoptic PNG files and layered TIFF files, in the forms that programs write."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import truthset as ts
from truthset._io.segments import read_segment_ids
from truthset._tasks.scene_graph.masks import read_layers, rgb2id

LAYERS = np.random.default_rng(0).integers(0, 3, (5, 6, 7), np.uint8)


def tiff(*arrays, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, **options.pop("file", {})) as writer:
        for array in arrays:
            writer.write(array, **{"photometric": "minisblack", "compression": "zlib"} | options)
    return stream.getvalue()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_any_colour_mode_gives_the_same_ids(mode, tmp_path):
    pixels = np.uint8([[[255, 0, 0], [0, 0, 255], [255, 255, 255]]])
    Image.fromarray(pixels).convert(mode).save(tmp_path / "ids.png")
    assert np.array_equal(read_segment_ids(tmp_path / "ids.png"), rgb2id(pixels))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rowsperstrip": 2},
        {"predictor": True},
        {"compression": None},
        {"metadata": None},
        {"tile": (16, 16)},
        {"file": {"bigtiff": True}},
        {"file": {"byteorder": ">"}},
    ],
)
def test_any_layout_of_pages_gives_the_same_layers(options):
    for arrays in ([LAYERS], LAYERS):
        assert np.array_equal(read_layers(io.BytesIO(tiff(*arrays, **options)), "masks"), LAYERS)


@pytest.mark.parametrize("compression", ["zlib", 32946, "lzma"])
@pytest.mark.parametrize("dtype", [bool, "u1", "i2", ">u2", "i8", "f4"])
def test_any_type_and_shape_is_read_as_it_was_written(compression, dtype):
    for layers in (LAYERS, LAYERS[:1], LAYERS[:, :1], LAYERS[:, :, :2]):
        data = tiff(layers.astype(dtype), compression=compression)
        assert np.array_equal(read_layers(io.BytesIO(data), "masks"), layers.astype(dtype))


def test_a_damaged_page_is_refused_quietly(capfd):
    data = bytearray(tiff(LAYERS))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        data[file.pages[2].dataoffsets[0] + 5] ^= 255
    with pytest.raises(ts.TruthsetError, match="cannot be read as a TIFF"):
        read_layers(io.BytesIO(data), "masks")
    assert not capfd.readouterr().err


def test_pages_of_different_sizes_are_refused():
    with pytest.raises(ts.TruthsetError, match="its layers differ"):
        read_layers(io.BytesIO(tiff(LAYERS, LAYERS[0, :3], compression=None)), "masks")


def test_a_truncated_file_is_refused():
    with pytest.raises(ts.TruthsetError, match="cannot be read as a TIFF"):
        read_layers(io.BytesIO(tiff(LAYERS, rowsperstrip=2)[:-9]), "masks")
