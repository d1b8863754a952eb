"""Pickles the messages between a driver and its workers.

Classes defined in a script, a notebook or a function cannot be imported, so they are pickled by
value. That happens once, with the job. Later messages refer to them by their index in a list.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import pickle
from typing import Any

import pyarrow as pa
from ray import cloudpickle

from truthset_schemas.columns.layout import Layout
from truthset_schemas.data_object import DataObject
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import UsageError

_CACHED_FUNCTION: Any = type(functools.cache(print))


class Serializer:
    """One end of the exchange. The driver calls `dump_job`, and each worker calls `load_job`."""

    def __init__(self) -> None:
        self._classes: list[type] = []

    def dump_job(self, value: object, title: str) -> bytes:
        """Pickle the first message. `title` names the value in an error."""
        stream = io.BytesIO()
        pickler = _Pickler(stream, [])
        try:
            pickler.dump(value)
        except Exception as error:
            raise UsageError(
                f"{title} cannot be sent to Ray's workers: {type(error).__name__}: {error}. Make "
                "what cannot be pickled on first use, in a function under functools.cache"
            ) from error
        self._classes = list(pickler.sent_by_value)
        pickler.dump(self._classes)
        return stream.getvalue()

    def load_job(self, message: bytes) -> Any:
        """Unpickle the first message."""
        unpickler = pickle.Unpickler(io.BytesIO(message))
        value, self._classes = unpickler.load(), unpickler.load()
        return value

    def dumps(self, value: object) -> bytes:
        """Pickle a later message."""
        stream = io.BytesIO()
        _Pickler(stream, self._classes).dump(value)
        return stream.getvalue()

    def loads(self, message: bytes) -> Any:
        """Unpickle a later message."""
        return _Unpickler(message, self._classes).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, shared: list[type]) -> None:
        super().__init__(stream)
        self._shared = shared
        self.sent_by_value: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._reduced_class(value)
        if isinstance(value, pa.Array):  # A slice would take its whole buffer along.
            return pa.concat_arrays([value]).__reduce__()
        if value is dataclasses.MISSING:  # A copy would be taken for a field's default.
            return getattr, (dataclasses, "MISSING")
        if isinstance(value, Layout):
            value.is_defined()  # Resolves the stored class names, so the classes are sent too.
        if type(value) is _CACHED_FUNCTION and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def _reduced_class(self, cls: type) -> Any:
        if cls in self._shared:
            return _shared_class, (self._shared.index(cls),)
        reduced = super().reducer_override(cls)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        self.sent_by_value.append(cls)
        make, arguments, (attributes, _), *_ = reduced
        attributes["__qualname__"] = cls.__qualname__  # A worker stores parts under this name.
        if not issubclass(cls, DataObject):
            return reduced
        attributes["_field_types"] = field_types(cls)  # A worker lacks the script's names.
        generated = None
        if hasattr(attributes.get("__init__"), "validates"):  # Its validator is made anew.
            generated = attributes.pop("__init__").__wrapped__
        return make, arguments, (attributes, generated), None, None, _fill_data_class


class _Unpickler(pickle.Unpickler):
    def __init__(self, message: bytes, shared: list[type]) -> None:
        super().__init__(io.BytesIO(message))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        loaded = super().find_class(module, name)
        return self._shared.__getitem__ if loaded is _shared_class else loaded


def _shared_class(index: int) -> type:
    raise pickle.UnpicklingError("only the other end's Serializer can unpack this")


def _is_importable(function: Any) -> bool:
    return bool(function.__module__ != "__main__" and "<locals>" not in function.__qualname__)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _fill_data_class(cls: Any, state: tuple[dict[str, Any], Any]) -> None:
    """Restore a class. A generated `__init__` is set through the metaclass, to add validation."""
    attributes, generated = state
    if "__dataclass_fields__" in vars(cls):  # The class already exists in this process.
        return
    for name, value in attributes.items():
        if name != "_abc_impl":
            type.__setattr__(cls, name, value)
    if generated:
        cls.__init__ = generated
