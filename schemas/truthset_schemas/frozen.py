"""An immutable list and dict, which make the objects that hold them hashable."""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

from truthset_schemas.errors import UsageError

K = TypeVar("K")
V = TypeVar("V")


def _raise_frozen(self: object, *args: Any, **kwargs: Any) -> NoReturn:
    raise UsageError("a data object's contents are frozen: make a copy with dataclasses.replace")


class FrozenList(list[V]):
    """An immutable, hashable list. It equals a plain list with the same items."""

    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = _raise_frozen
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _raise_frozen

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[K, V]):
    """An immutable, hashable dict. It equals a plain dict with the same items."""

    __slots__ = ()
    clear = pop = popitem = setdefault = update = _raise_frozen
    __setitem__ = __delitem__ = __ior__ = _raise_frozen

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


NO_ENTRIES: FrozenDict[Any, Any] = FrozenDict()


def freeze(value: Any) -> Any:
    """Return the value with its lists and dicts frozen, at any depth."""
    if type(value) is list:
        return FrozenList(map(freeze, value))
    if type(value) is dict:
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    return value
