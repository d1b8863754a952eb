"""Loads what `module:object` names on the command line."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from truthset_schemas.errors import InputError, TruthsetError, UserCodeError


def names_an_object(text: str) -> bool:
    """Whether it is like `package.module:object` or `folder/file.py:object`."""
    return bool(re.fullmatch(r"([\w.]+|.+\.py):[A-Za-z_][\w.]*", text))


def load_object(text: str, option: str, settings: Mapping[str, Any] | None = None) -> Any:
    """Import an object. A class, or a function that needs no more than the settings, is called."""
    with _blamed_on(text, option):
        found = import_object(text, option)
        return found(**settings or {}) if settings or _is_a_factory(found) else found


def load_evaluator(name: str, settings: Mapping[str, Any], option: str = "--evaluator") -> Any:
    """A registered evaluator, or the one that `module:object` names."""
    from truthset._core.plugins import make_evaluator

    if names_an_object(name):
        return load_object(name, option, settings)
    return make_evaluator(name, settings)


def import_object(text: str, option: str) -> Any:
    """Import an object as it is."""
    if not names_an_object(text):
        raise InputError(f"{option} cannot be {text!r}: it takes module:object, or file.py:object")
    module, _, attribute = text.rpartition(":")
    file = Path(module).absolute() if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{option} {text} cannot be loaded: there is no file {module}")
    sys.path.insert(0, str(file.parent) if file else os.getcwd())
    with _blamed_on(text, option):
        loaded = _module_of(file) if file else importlib.import_module(module)
        return functools.reduce(getattr, attribute.split("."), loaded)


@contextlib.contextmanager
def _blamed_on(text: str, option: str) -> Iterator[None]:
    try:
        yield
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"{option} {text} cannot be loaded: {type(error).__name__}: {error}"
        ) from error


def _module_of(file: Path) -> Any:
    """The module of this very file, even if another module has its name."""
    name = file.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_a_factory(found: Any) -> bool:
    if not inspect.isfunction(found) or hasattr(found, "metadata"):
        return isinstance(found, type)
    return all(one.default is not one.empty for one in inspect.signature(found).parameters.values())
