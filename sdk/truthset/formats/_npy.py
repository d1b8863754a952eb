"""NumPy's array files. Nothing is unpickled."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_schemas.errors import InputError, listed


def read_npy(path: Path) -> NDArray[Any]:
    """The array in a `.npy` file, or the only one in a `.npz` file."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if len(loaded.files) == 1:
                return np.asarray(loaded[loaded.files[0]])
            reason = f"it holds the arrays {listed(loaded.files)}: save one on its own"
    except OSError as error:
        reason = error.strerror or str(error)
    except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file.
        reason = str(error)
        if "pickle" in reason.lower():
            reason = (
                "it is not an array of numbers or text. Python objects are never loaded: save "
                "text with astype(str)"
            )
    raise InputError(f"{path}: cannot be read: {reason}")
