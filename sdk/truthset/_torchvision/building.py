"""Builds a torchvision model to fit its weights. No code in a file of weights is run."""

from __future__ import annotations

import difflib
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truthset._io.extras import optional_module
from truthset_schemas.errors import InputError, ParameterError, counted, listed, shown

_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")
_WRAPPERS = ("state_dict", "model_state_dict", "model")
_PREFIXES = ("module.", "_orig_mod.", "model.")


@dataclass(frozen=True)
class BuiltModel:
    """A module, the published weights whose preprocessing it uses, and its number of classes."""

    module: Any
    reference_weights: Any
    class_count: int


def task_of(name: str) -> str:
    """`classification` or `detection`."""
    models = optional_module("torchvision", "torch").models
    known = dict.fromkeys(models.list_models(models), "classification")
    known |= dict.fromkeys(models.list_models(models.detection), "detection")
    if name not in known:
        close = difflib.get_close_matches(str(name), known, 4, 0.4)
        raise InputError(
            f"torchvision has no classifier or detector {shown(name)}. It has "
            f"{listed(close or known)}"
        )
    return known[name]


def build(
    name: str, weights: Any, preprocessing: str | None, options: Mapping[str, Any]
) -> BuiltModel:
    """`weights` is None for the default, the name of published ones, a file or a state dict."""
    models = optional_module("torchvision", "torch").models
    choices = models.get_model_weights(name)
    if preprocessing is not None and preprocessing not in choices.__members__:
        raise ParameterError(
            "preprocessing",
            f"cannot be {shown(preprocessing)}: {name} has {listed(choices.__members__)}",
        )
    if isinstance(weights, str) and weights in choices.__members__ and not os.path.exists(weights):
        weights = choices[weights]
    if weights is None or isinstance(weights, choices):
        return _with_published_weights(name, weights or choices.DEFAULT, None, options)
    if isinstance(weights, Mapping):
        source, state = "the weights", _as_state(weights, "the weights")
    elif isinstance(weights, str | os.PathLike):
        source, state = str(weights), _read_state(Path(weights))
        if published := _published_as(Path(weights), choices):
            return _with_published_weights(name, published, state, options)
    else:
        raise ParameterError(
            "weights",
            f"cannot be {shown(weights)}: it takes a file, a state dict, or one of "
            f"{listed(choices.__members__)}",
        )
    return _with_own_weights(name, state, source, choices[preprocessing or "DEFAULT"], options)


def _get_model(name: str, **options: Any) -> Any:
    try:
        return optional_module("torchvision", "torch").models.get_model(name, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be built with these options: {error}") from None


def _with_published_weights(
    name: str, weights: Any, state: Any, options: Mapping[str, Any]
) -> BuiltModel:
    """Go through `weights=` even for a local file, since that changes some layers."""
    try:
        if state is not None:
            weights.get_state_dict = lambda *arguments, **more: state
        module = _get_model(name, weights=weights, **options)
        return BuiltModel(module, weights, len(weights.meta["categories"]))
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"the weights of {name} cannot be fetched from {weights.url}: {error}. Download them "
            "elsewhere, and give the file (--weights)"
        ) from None
    finally:
        vars(weights).pop("get_state_dict", None)


def _with_own_weights(
    name: str, state: dict[str, Any], source: str, reference: Any, options: Mapping[str, Any]
) -> BuiltModel:
    arguments: dict[str, Any] = {"weights": None, "num_classes": len(reference.meta["categories"])}
    if task_of(name) == "detection":
        arguments["weights_backbone"] = None
    if name in _WITH_AUXILIARY_HEADS:
        has_heads = any(key.lower().startswith("aux") for key in state)
        arguments |= {"init_weights": False, "aux_logits": has_heads}
    arguments |= options
    module = _get_model(name, **arguments)
    if "num_classes" not in options and (
        count := _class_count(module.state_dict(), state, arguments["num_classes"])
    ):
        arguments["num_classes"] = count
        module = _get_model(name, **arguments)
    if problem := _load_into(module, state):
        raise InputError(f"{source}: these are not weights of {name}. They have {problem}")
    return BuiltModel(module, reference, arguments["num_classes"])


def _load_into(module: Any, state: Mapping[str, Any]) -> str:
    """Load the weights, and return what does not fit, if anything."""
    wanted = module.state_dict()
    shapes = [key for key in wanted.keys() & state.keys() if wanted[key].shape != state[key].shape]
    if shapes:
        return f"{counted(len(shapes), 'tensor')} of another shape, {listed(sorted(shapes), 3)}"
    missing, unexpected = module.load_state_dict(state, strict=False)
    missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    problems = ("no", missing), ("the unknown", unexpected)
    return ", and ".join(f"{word} {listed(keys, 3)}" for word, keys in problems if keys)


def _class_count(wanted: Mapping[str, Any], state: Mapping[str, Any], default: int) -> int | None:
    """Infer the number of classes from the last layer whose size differs, if possible."""
    for key in reversed(list(wanted)):
        are_arrays = key in state and wanted[key].ndim and state[key].ndim
        if are_arrays and len(wanted[key]) != len(state[key]):
            each, rest = divmod(len(wanted[key]), default)
            return len(state[key]) // each if each and not rest else None
    return None


def _read_state(path: Path) -> dict[str, Any]:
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
    return _as_state(loaded, str(path))


def _as_state(loaded: Any, source: str) -> dict[str, Any]:
    """The tensors of a checkpoint, without the names that training wraps them in."""
    torch = optional_module("torch", "torch")
    for key in _WRAPPERS:
        if isinstance(loaded, Mapping) and isinstance(loaded.get(key), Mapping):
            loaded = loaded[key]
    values = loaded.values() if isinstance(loaded, Mapping) else ()
    if not values or not all(isinstance(value, torch.Tensor) for value in values):
        content = listed(loaded) if isinstance(loaded, Mapping) else type(loaded).__name__
        raise InputError(
            f"{source}: it should be a state dict of tensors, but has {content or 'nothing'}"
        )
    state = {str(key): tensor for key, tensor in loaded.items()}
    while shared := [start for start in _PREFIXES if all(key.startswith(start) for key in state)]:
        state = {key.removeprefix(shared[0]): tensor for key, tensor in state.items()}
    return state


def _published_as(path: Path, choices: Any) -> Any:
    """The published weights that a file is, if any. Their URLs end in the start of their hash."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**24):
            digest.update(chunk)
    for weights in choices:
        if digest.hexdigest().startswith(Path(weights.url).stem.rpartition("-")[2]):
            return weights
    return None
