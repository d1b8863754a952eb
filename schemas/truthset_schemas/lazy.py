"""Imports on first use, so that a job pays only for the modules that it needs.

A place is written `module:name`, or `module:` for the module itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

_PROVIDERS: dict[str, str] = {}


def load_on_use(namespace: dict[str, Any], places: Mapping[str, str]) -> None:
    """Give a module these names, each imported from its place when it is first used."""

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = namespace[name] = resolve_name(places[name])
        return value

    namespace.update(__getattr__=find, __dir__=lambda: sorted({*namespace, *places}))


def exports(module: str, *names: str) -> dict[str, str]:
    """The places of some names in one module."""
    return {name: f"{module}:{name}" for name in names}


def provide(name: str, place: str) -> None:
    """Register something that a lower layer offers but a higher one implements."""
    _PROVIDERS[name] = place


def provided(name: str) -> Any:
    """Import and return what was registered under this name."""
    return resolve_name(_PROVIDERS[name])
