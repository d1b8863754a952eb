"""Reads weights from a file, without running any code that it holds."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from truthset._io.extras import optional_module
from truthset_schemas.errors import InputError, listed

_WRAPPERS = ("state_dict", "model_state_dict", "model")
_PREFIXES = ("module.", "_orig_mod.", "model.")


def read_state(path: Path) -> dict[str, Any]:
    """The tensors in a safetensors file, or in one from `torch.save`."""
    torch = optional_module("torch", "torch")
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    try:
        if is_safetensors:
            loaded = optional_module("safetensors.torch", "torch").load_file(path)
        else:
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except ImportError:
        raise
    except Exception as error:  # Each layer of either format has errors of its own.
        if re.search("unsupported (global|class)", str(error), re.IGNORECASE):
            raise InputError(
                f"{path}: it holds Python objects, which are never loaded since that runs code: "
                "save model.state_dict() alone"
            ) from None
        raise InputError(
            f"{path}: it is not a state dict or a safetensors file, or it is cut short"
        ) from None
    return as_state(loaded, str(path))


def as_state(loaded: Any, source: str) -> dict[str, Any]:
    """The tensors of a checkpoint, without the names that training wraps them in."""
    torch = optional_module("torch", "torch")
    for key in _WRAPPERS:
        if isinstance(loaded, Mapping) and isinstance(loaded.get(key), Mapping):
            loaded = loaded[key]
    if (
        not isinstance(loaded, Mapping)
        or not loaded
        or not all(isinstance(value, torch.Tensor) for value in loaded.values())
    ):
        found = listed(loaded) if isinstance(loaded, Mapping) else type(loaded).__name__
        raise InputError(
            f"{source}: it should be a state dict of tensors, but has {found or 'nothing'}"
        )
    state = {str(key): tensor for key, tensor in loaded.items()}
    while prefix := next(
        (start for start in _PREFIXES if all(key.startswith(start) for key in state)), None
    ):
        state = {key.removeprefix(prefix): tensor for key, tensor in state.items()}
    return state


def published_as(path: Path, choices: Any) -> Any:
    """The published weights that a file is, if any. Their URLs end in the start of their hash."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**24):
            digest.update(chunk)
    return next(
        (
            weights
            for weights in choices
            if digest.hexdigest().startswith(Path(weights.url).stem.rpartition("-")[2])
        ),
        None,
    )
