"""Reads panoptic PNG files with Pillow, and reads and writes layered TIFF files with tifffile."""

from __future__ import annotations

import io
import json
import os
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthset._io.extras import optional_module
from truthset_evaluators.scene_graph.functions import as_mask_array
from truthset_schemas.errors import InputError, TruthsetError
from truthset_schemas.plain import as_array

Source = str | os.PathLike[str] | IO[bytes]

MAX_MASK_BYTES = 2**30
_OLD_DEFLATE = 32946
_DEFLATE = (8, _OLD_DEFLATE)


def rgb2id(color: ArrayLike) -> Any:
    """Convert panoptic colours to segment ids, which are R + 256 G + 65536 B.

    Returns an `int` for one colour, and an (H, W) array for an (H, W, 3) image.
    """
    channels = as_array(color).astype(np.int32)
    ids = channels[..., 0] + 256 * channels[..., 1] + 65536 * channels[..., 2]
    return ids if ids.ndim else int(ids)


def load_rgb_seg_mask(path: str | os.PathLike[str], seg_ids: ArrayLike) -> NDArray[np.bool_]:
    """Read a panoptic PNG file as an (N, H, W) boolean array, with a mask for each segment id.

    Raises `TruthsetError` if the file cannot be read as an image.
    """
    from truthset._io.segments import read_segment_ids

    ids = read_segment_ids(Path(path))
    masks: NDArray[np.bool_] = ids == as_array(seg_ids).reshape(-1, 1, 1)
    return masks


def read_layers(source: Source, place: str) -> NDArray[Any]:
    """Return a TIFF file's pages, or its channels if it is a colour image, as (N, H, W)."""
    tifffile = optional_module("tifffile", "tiff")
    try:
        data = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source.read()
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            pages, first = file.pages, file.pages[0]
            if len(pages) * first.nbytes > MAX_MASK_BYTES:
                raise InputError(
                    f"{place}: its masks unpack to more than 1 GiB, which is the limit"
                )
            layers = np.empty((len(pages), *first.shape), first.dtype)
            is_one_array = first.shaped_description == json.dumps({"shape": layers.shape})
            is_sgbench_form = is_one_array and first.axes == "YX" and first.compression in _DEFLATE
            if is_sgbench_form and first.bitspersample >= 8:  # Older imagecodecs refuses 1 bit.
                # libtiff decodes all the pages in one call, without the GIL.
                decode = optional_module("imagecodecs", "tiff").tiff_decode
                decode(data, index=slice(None), out=layers.view())  # It may reshape `out`.
            else:
                for layer, page in zip(layers, pages, strict=True):
                    if (page.shape, page.dtype) != (first.shape, first.dtype):
                        raise ValueError(f"its layers differ, as {first.shape} and {page.shape} do")
                    page.asarray(out=layer, maxworkers=1)
            layers = np.moveaxis(layers, -1, 1) if first.axes.endswith("S") else layers
    except TruthsetError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{place}: cannot be read as a TIFF file: {reason}") from None
    return as_mask_array(place, layers.reshape(-1, *layers.shape[-2:]))


def load_layered_seg_mask(path: Source) -> NDArray[np.bool_]:
    """Read a TIFF file's pages as an (N, H, W) boolean array, in which non-zero pixels are true.

    Raises `TruthsetError` if the file is damaged, or if its masks take more than 1 GiB.
    """
    masks: NDArray[np.bool_] = read_layers(path, str(path)) != 0
    return masks


def write_layered_seg_mask(
    seg_mask: ArrayLike, path: Source, compression: Any = _OLD_DEFLATE
) -> None:
    """Write (N, H, W) masks as a TIFF file with a page for each. `compression` is tifffile's.

    Raises `TruthsetError` if the masks have another shape.
    """
    layers = (as_mask_array("seg_mask", seg_mask) != 0).view(np.uint8)
    optional_module("tifffile", "tiff").imwrite(
        path, layers, photometric="minisblack", compression=compression
    )
