"""The default order of classes."""

from __future__ import annotations

from collections.abc import Iterable


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort distinct names: whole numbers by value, then text alphabetically."""
    return sorted(
        set(names), key=lambda name: (0, int(name), name) if is_number(name) else (1, 0, name)
    )


def is_number(name: str) -> bool:
    """Whether a class is named by a whole number."""
    return name.isascii() and name.removeprefix("-").isdigit() and len(name) < 20
