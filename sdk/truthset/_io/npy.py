"""Reads NumPy's array files, without unpickling anything."""

from __future__ import annotations

import io
import math
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from truthset._io.archives import read_member
from truthset._io.limits import MAX_BYTES
from truthset_schemas.errors import InputError, listed


def read_npy(path: Path) -> NDArray[Any]:
    """The array in a `.npy` file, or the only one in a `.npz` file."""
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return _read_array(file, os.fstat(file.fileno()).st_size)
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
                if len(entries) == 1:
                    data = read_member(archive, entries[0], MAX_BYTES)
                    return _read_array(io.BytesIO(data), len(data))
        names = (entry.filename.removesuffix(".npy") for entry in entries)
        reason = f"it holds the arrays {listed(names)}: save one on its own"
    except OSError as error:
        reason = error.strerror or str(error)
    except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file.
        reason = str(error)
    raise InputError(f"{path}: cannot be read: {reason}")


def _read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    """Check the header before reading, since NumPy allocates whatever size it declares."""
    npy: Any = np.lib.format
    file.seek(0)
    is_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    if is_array:
        version = file.read(2)[:1]
        read_header = npy.read_array_header_1_0 if version == b"\1" else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if not is_array or dtype.hasobject:
        raise InputError(
            "it is not an array of numbers or text. Python objects are never loaded: save text "
            "with astype(str)"
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise InputError(f"it declares the shape {shape}, and is cut short at {size:,} bytes")
    file.seek(0)
    return np.asarray(npy.read_array(file, allow_pickle=False))
