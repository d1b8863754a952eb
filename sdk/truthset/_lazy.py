"""Public names whose modules load when they are first used, so that a job pays only for its own."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any


def load_on_use(namespace: dict[str, Any], homes: Mapping[str, str]) -> None:
    """Give a module these names, each from the module that is its home."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = namespace[name] = getattr(importlib.import_module(homes[name]), name)
        return value

    namespace.update(__getattr__=find, __dir__=lambda: sorted({*namespace, *homes}))
