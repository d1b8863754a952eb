"""Builds a torchvision model to fit its weights."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truthset._io.extras import optional_module
from truthset._torchvision.weights import as_state, published_as, read_state
from truthset_schemas.errors import InputError, ParameterError, counted, listed, shown

_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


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
        source, state = "the weights", as_state(weights, "the weights")
    elif isinstance(weights, str | os.PathLike):
        source, state = str(weights), read_state(Path(weights))
        if published := published_as(Path(weights), choices):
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
        return BuiltModel(
            _get_model(name, weights=weights, **options), weights, len(weights.meta["categories"])
        )
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"the weights of {name} cannot be fetched from {weights.url}: {error}. Download them "
            "elsewhere, and give the file (--weights)"
        ) from None
    finally:
        vars(weights).pop("get_state_dict", None)


def _with_own_weights(
    name: str,
    state: dict[str, Any],
    source: str,
    reference_weights: Any,
    options: Mapping[str, Any],
) -> BuiltModel:
    arguments: dict[str, Any] = {
        "weights": None,
        "num_classes": len(reference_weights.meta["categories"]),
    }
    if task_of(name) == "detection":
        arguments["weights_backbone"] = None
    if name in _WITH_AUXILIARY_HEADS:
        arguments |= {
            "init_weights": False,
            "aux_logits": any(key.lower().startswith("aux") for key in state),
        }
    arguments |= options
    module = _get_model(name, **arguments)
    if "num_classes" not in options and (
        count := _class_count(module.state_dict(), state, arguments["num_classes"])
    ):
        arguments["num_classes"] = count
        module = _get_model(name, **arguments)
    wanted = module.state_dict()
    shapes = [key for key in wanted.keys() & state.keys() if wanted[key].shape != state[key].shape]
    problem = (
        shapes and f"{counted(len(shapes), 'tensor')} of another shape, {listed(sorted(shapes), 3)}"
    )
    if not problem:
        missing, unexpected = module.load_state_dict(state, strict=False)
        missing = [key for key in missing if not key.endswith("num_batches_tracked")]
        problems = [
            f"{word} {listed(keys, 3)}"
            for word, keys in (("no", missing), ("the unknown", unexpected))
            if keys
        ]
        problem = ", and ".join(problems)
    if problem:
        raise InputError(f"{source}: these are not weights of {name}. They have {problem}")
    return BuiltModel(module, reference_weights, arguments["num_classes"])


def _class_count(wanted: Mapping[str, Any], state: Mapping[str, Any], default: int) -> int | None:
    """Infer the number of classes from the last layer whose size differs, if possible."""
    for key in reversed(list(wanted)):
        if (
            key in state
            and wanted[key].ndim
            and state[key].ndim
            and len(wanted[key]) != len(state[key])
        ):
            each, rest = divmod(len(wanted[key]), default)
            return len(state[key]) // each if each and not rest else None
    return None
