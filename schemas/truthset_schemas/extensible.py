"""Data objects that keep unknown keyword arguments, as Kolena's annotations and assets do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from truthset_schemas.data_object import OMIT_DEFAULT, DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.frozen import FrozenDict


@dataclass(frozen=True)
class Extensible(DataObject):
    """A data object that keeps unknown keyword arguments in `extras`, readable as attributes.

    `extras` is an ordinary field, so `==`, `hash`, `repr` and `dataclasses.replace` all see it.
    """

    extras: dict[str, Any] = field(default_factory=FrozenDict, kw_only=True, metadata=OMIT_DEFAULT)

    @classmethod
    def _gather_extras(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        fields = field_types(cls)
        declared = {name: value for name, value in kwargs.items() if name in fields}
        unknown = {name: value for name, value in kwargs.items() if name not in fields}
        for name, value in unknown.items():
            if name in cls._derived or name == "data_type":
                raise UsageError(
                    f"{cls.__name__}.{name} cannot be set to {shown(value)}: it is computed"
                )
        given = declared.get("extras", {})
        return declared | {"extras": {**given, **unknown} if isinstance(given, Mapping) else given}

    if not TYPE_CHECKING:  # Type checkers should still catch misspelt attributes.

        def __getattr__(self, name):
            try:
                return object.__getattribute__(self, "extras")[name]
            except (AttributeError, KeyError):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None
