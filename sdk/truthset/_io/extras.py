"""Imports optional dependencies."""

from __future__ import annotations

import importlib
from typing import Any

from truthset_schemas.errors import TruthsetError


class MissingExtraError(TruthsetError, ImportError):
    """An optional package is not installed."""


def optional_module(name: str, extra: str) -> Any:
    """Import a module, or raise `MissingExtraError` with the command that installs it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name.partition(".")[0]:
            raise
        raise MissingExtraError(
            f"this needs {error.name}, which pip install 'truthset[{extra}]' installs"
        ) from None
