"""Type aliases for NumPy arrays. Kernels declare their parameters with them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
IntGrid = NDArray[np.int64]
FloatGrid = NDArray[np.float64]

# The dtype and the number of dimensions that each alias means in a kernel's signature.
ARRAY_TYPES = {
    "Bools": (np.dtype("bool"), 1),
    "Bytes": (np.dtype("uint8"), 1),
    "Int32s": (np.dtype("int32"), 1),
    "Ints": (np.dtype("int64"), 1),
    "Floats": (np.dtype("float64"), 1),
    "IntGrid": (np.dtype("int64"), 2),
    "FloatGrid": (np.dtype("float64"), 2),
}
