"""A list and a dict that cannot change, so the objects that hold them can be hashed."""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

from truthset_schemas.errors import UsageError

K = TypeVar("K")
V = TypeVar("V")


def _refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
    raise UsageError("a data object's contents are frozen: make a copy with dataclasses.replace")


class FrozenList(list[V]):
    """Equal to a plain list with the same items."""

    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[K, V]):
    """Equal to a plain dict with the same items."""

    __slots__ = ()
    clear = pop = popitem = setdefault = update = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze(value: Any) -> Any:
    """Freeze the lists and dicts in a value, at any depth."""
    if type(value) is list:
        return FrozenList(map(freeze, value))
    if type(value) is dict:
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    return value
