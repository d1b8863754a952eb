"""What the schemas offer but a later layer does, such as reading a table from a file."""

from __future__ import annotations

import importlib
from typing import Any

_MODULES: dict[str, str] = {}


def provide(name: str, module: str) -> None:
    """Say which module has the function of this name. It is imported when first needed."""
    _MODULES[name] = module


def provided(name: str) -> Any:
    """The function that a later layer has registered."""
    return getattr(importlib.import_module(_MODULES[name]), name)
