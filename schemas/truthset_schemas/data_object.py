"""The base classes of every data type."""

from __future__ import annotations

import abc
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from truthset_schemas.declarations import (
    FieldType,
    Structured,
    annotation_scope,
    check_declaration,
    field_types,
    is_built_in,
)
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.frozen import FrozenDict, freeze
from truthset_schemas.lazy import provided
from truthset_schemas.scalars import to_python_scalar

D = TypeVar("D", bound="DataObject")
Method = Callable[..., None]

# Metadata for a field that Kolena lacks: JSON and `repr` omit it while it has its default.
OMIT_KEY = "truthset_omit_default"
OMIT_DEFAULT = {OMIT_KEY: True}

_module = functools.cache(provided)  # Resolving a name costs as much as a small `to_dict`.


class DataObjectType(abc.ABCMeta):
    """Metaclass that makes `__init__` validate, under either dataclass decorator."""

    # ABCMeta's checks are several times slower, and no class is registered as a virtual subclass.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__

    def __init__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any):
        super().__init__(name, bases, body, **options)
        if "__repr__" not in body:
            type.__setattr__(cls, "__repr__", cls.__repr__)  # Stops the decorator replacing it.
        if is_built_in(cls):
            return  # Checking declarations would slow down the import.
        if "_defining_scope" not in body:
            frame = sys._getframe(1)
            local = {} if frame.f_locals is frame.f_globals else frame.f_locals
            cls._defining_scope = annotation_scope(cls, local)
        check_declaration(cls)
        for base in filter(is_built_in, cls.__mro__):
            if isinstance(base, DataObjectType):
                field_types(base)  # Pydantic 1 cannot resolve the types of inherited fields.
        if "__post_init__" in body:
            cls.__post_init__ = _with_built_in_checks(cls, body["__post_init__"])
        if hasattr(body.get("__init__"), "validates"):  # `slots=True` recreates the class.
            type.__setattr__(cls, "__init__", _lazy_constructor(cls, body["__init__"].__wrapped__))
        elif "__init__" in body:
            type.__setattr__(cls, "__init__", _validated_after(cls, body["__init__"]))

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "__init__":  # Both decorators install their constructor this way.
            value = _lazy_constructor(cls, cls.__dict__.get("__init__", value))
        elif name == "__pydantic_validate_values__":
            value = _only_for_validators(value)
        super().__setattr__(name, value)


def _only_for_validators(validate: Method) -> Method:
    """Limit pydantic 1's validation, which is lossy and follows ours, to the user's validators."""

    def run_validators(self: Any) -> None:
        model, before = self.__pydantic_model__, dict(vars(self))
        has_root = bool(model.__pre_root_validators__ or model.__post_root_validators__)
        names = [
            name for name, field in model.__fields__.items() if has_root or field.class_validators
        ]
        if names:
            validate(self)
            vars(self).update(before | {name: freeze(getattr(self, name)) for name in names})

    return run_validators


def _lazy_constructor(cls: type, generated: Method) -> Method:
    """Return a validating `__init__` like `generated`. Its first call imports pydantic."""

    def mark_as_validating(function: Method) -> Method:
        vars(functools.update_wrapper(function, generated))["validates"] = True
        return function

    @functools.cache
    def constructor() -> Method:
        from truthset_schemas.validation import validating_constructor

        return mark_as_validating(validating_constructor(cls))

    @mark_as_validating
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        if vars(cls).get("__init__") is __init__:
            type.__setattr__(cls, "__init__", constructor())  # Later calls skip this step.
        constructor()(self, *args, **kwargs)

    return __init__


def _validated_after(cls: type, user_method: Method) -> Method:
    """Wrap a user's own `__init__`, so that the fields it sets are validated."""
    validate = _lazy_constructor(cls, user_method)

    @functools.wraps(user_method)
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        user_method(self, *args, **kwargs)
        names = [field.name for field in dataclasses.fields(cls) if field.init]
        before = dict(vars(self))
        validate(self, **{name: getattr(self, name) for name in names if hasattr(self, name)})
        vars(self).update(before | vars(self))

    return __init__


def _with_built_in_checks(cls: type, user_method: Method) -> Method:
    """Wrap a user's `__post_init__`, so that built-in checks run without `super()`."""
    checks = next(
        vars(base)["__post_init__"]
        for base in cls.__mro__
        if "__post_init__" in vars(base) and is_built_in(base)
    )

    @functools.wraps(user_method)
    def __post_init__(self: Any, *init_vars: Any) -> None:
        checks(self)
        user_method(self, *init_vars)
        for field in dataclasses.fields(self):
            if hasattr(self, field.name):
                value = to_python_scalar(getattr(self, field.name))
                object.__setattr__(self, field.name, freeze(value))

    return __post_init__


def is_omitted(field: dataclasses.Field[Any], value: object) -> bool:
    """Return whether an `OMIT_DEFAULT` field has its default value."""
    return OMIT_KEY in field.metadata and (value is None or value is False or value == {})


@dataclass(frozen=True)
class DataObject(Structured, metaclass=DataObjectType):
    """Base class of frozen, hashable values whose fields are validated on construction.

    Subclass it under `dataclasses.dataclass(frozen=True)` or pydantic's decorator of that name.
    Lists and dicts in its fields are frozen too, and NumPy or torch numbers become Python's.

    Raises `TruthsetError` when a subclass declares an unsupported field type, and when an argument
    is missing, unknown or invalid. The message names the class and the field.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Camera(DataObject):
    ...     gains: list[float]
    >>> Camera((1, 2)).to_json()
    '{"gains": [1.0, 2.0]}'
    >>> Camera.from_dict({"gains": [3]})
    Camera(gains=[3.0])
    """

    __test__ = False  # pytest would collect the subclasses that are named Test*.
    __pydantic_config__: ClassVar[Any] = {"validate_by_name": True}
    _data_type: ClassVar[str | None] = None  # Kolena's tag in the JSON form.
    _derived: ClassVar[tuple[str, ...]] = ()  # Properties that the JSON form includes.
    _takes_nan: ClassVar[bool] = False  # For results, where NaN means "undefined".

    @classmethod
    def _check_field(cls, name: str, declared: FieldType) -> None:
        """Raise if this class does not allow a field type that others do."""

    def __post_init__(self) -> None:
        """Check rules between fields. Each field has already been validated."""

    def __repr__(self) -> str:
        fields = sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True)
        pairs = [(field, getattr(self, field.name, None)) for field in fields if field.repr]
        parts = [
            f"{field.name}={value!r}" for field, value in pairs if not is_omitted(field, value)
        ]
        return f"{type(self).__name__}({', '.join(parts)})"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form as plain dicts and lists, which `from_dict` reads back."""
        data: dict[str, Any] = _module("json_form").write_object(self)
        return data

    def to_json(self) -> str:
        """Return the JSON form as text, which `from_json` reads back."""
        return json.dumps(self.to_dict(), allow_nan=False)

    @classmethod
    def from_dict(cls: type[D], data: Mapping[str, Any]) -> D:
        """Return the object that a JSON form describes. It may be of a subclass.

        Raises `TruthsetError` if a field is missing or invalid, or the data names a class that is
        not defined.
        """
        instance: D = _module("json_form").read_object(cls, data)
        return instance

    @classmethod
    def from_json(cls: type[D], text: str | bytes) -> D:
        """Return the object that JSON text describes. It may be of a subclass.

        Raises `TruthsetError` if the text is not JSON, or `from_dict` rejects its content.
        """
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{cls.__name__}: the text is not JSON: {error}") from None
        return cls.from_dict(data)

    @classmethod
    def to_arrow(cls: type[D], objects: Iterable[D]) -> Any:
        """Return a `pyarrow.Table` with a row for each object and a column for each field.

        Raises `TruthsetError` if an object is not an instance of this class.
        """
        return _module("arrow_form").objects_to_table(cls, objects)

    @classmethod
    def from_arrow(cls: type[D], table: Any) -> list[D]:
        """Return the objects in a table that `to_arrow` made, or in some of its rows.

        Raises `TruthsetError` if the table has lost its schema metadata or a column, or holds an
        invalid value.
        """
        objects: list[D] = _module("arrow_form").objects_from_table(cls, table)
        return objects

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        """Return the JSON Schema (draft 2020-12) of the JSON form."""
        schema: dict[str, Any] = _module("json_form").schema_of(cls)
        return schema

    def _to_dict(self) -> dict[str, Any]:
        """Kolena's name for `to_dict`."""
        return self.to_dict()

    def toDict(self) -> dict[str, Any]:
        """Return `to_dict()`. pandas' `to_json` looks for a method of this name."""
        return self.to_dict()

    @classmethod
    def _from_dict(cls: type[D], obj_dict: Mapping[str, Any]) -> D:
        """Kolena's name for `from_dict`."""
        return cls.from_dict(obj_dict)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from truthset_schemas.validation import core_schema_of

        return core_schema_of(cls, source, handler)

    @classmethod
    def __get_validators__(cls) -> Iterator[Callable[[Any], Any]]:
        """Keep pydantic 1 from rebuilding this class, which it would do to validate a field."""

        def validate(value: Any) -> Any:
            return value if isinstance(value, cls) else cls.from_dict(value)

        yield validate


@dataclass(frozen=True)
class Extensible(DataObject):
    """A data object that keeps unknown keyword arguments in `extras`, readable as attributes.

    `extras` is an ordinary field, so `==`, `hash`, `repr` and `dataclasses.replace` all see it.
    """

    extras: dict[str, Any] = dataclasses.field(
        default_factory=FrozenDict, kw_only=True, metadata=OMIT_DEFAULT
    )

    @classmethod
    def _gather_extras(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        fields = field_types(cls)
        declared = {name: value for name, value in kwargs.items() if name in fields}
        unknown = {name: value for name, value in kwargs.items() if name not in fields}
        if unknown.get("data_type", "") == cls._data_type:  # As in `cls(**other.to_dict())`.
            del unknown["data_type"]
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
