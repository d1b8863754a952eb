"""Validates data objects with pydantic, and turns its errors into truthset's."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import ArgsKwargs, ValidationError, core_schema

from truthset_schemas.declarations import FieldType, field_types, is_built_in
from truthset_schemas.errors import InputError, TruthsetError, UsageError, shown
from truthset_schemas.frozen import NO_ENTRIES, FrozenDict, FrozenList
from truthset_schemas.lazy import provided
from truthset_schemas.plain import INT_LIMIT, is_missing, plain
from truthset_schemas.scalars import to_python_scalar

Schema = Any

_ADAPTED = "truthset_adapted"
_TAKE_NUMPY = ("int", "bool", "literal", "enum", "union", "nullable", "datetime", "date")
_CALL_ERRORS = {
    "unexpected_keyword_argument": "has no field {name!r} to set",
    "unexpected_positional_argument": "takes {count} positional values",
    "multiple_argument_values": "got {name!r} twice",
}


def validating_constructor(cls: Any) -> Callable[..., None]:
    """Return an `__init__` that validates its arguments and sets the fields."""
    names = frozenset(field_types(cls))
    try:
        validate = TypeAdapter(cls).validator.validate_python
    except PydanticUserError as error:
        raise UsageError(f"{cls.__name__} cannot be validated: {error.message}") from None
    gather_extras = getattr(cls, "_gather_extras", None)
    provided("define_extras")()
    with_extras, without_extras = map(vars(cls).get, ("_with_extras", "_without_extras"))

    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        if type(self) is not cls:
            field_types(type(self))  # Raises for a subclass that lacks the decorator.
        if kwargs and gather_extras and not names.issuperset(kwargs):
            kwargs = gather_extras(kwargs)
        elif kwargs and with_extras and type(self) is cls and not names.issuperset(kwargs):
            object.__setattr__(self, "__class__", with_extras)
            with_extras.__init__(self, *args, **kwargs)
            return
        try:
            validate(ArgsKwargs(args, kwargs) if args else kwargs, self_instance=self)
        except ValidationError as error:
            raise _convert_error(without_extras or cls, error) from None
        if without_extras and not self.extras:  # Or it would not equal the plain sample.
            object.__delattr__(self, "extras")
            object.__setattr__(self, "__class__", without_extras)

    return __init__


def core_schema_of(cls: Any, source: Any, handler: Any) -> Schema:
    """Return pydantic's schema for the dataclass, with `_adapt` applied to each field."""
    try:
        field_types(cls)
    except UsageError:
        if "__pydantic_fields__" not in vars(cls):
            raise  # Otherwise pydantic's decorator is running, and a forward reference can wait.
    schema = handler(source)
    arguments = handler.resolve_ref_schema(schema)
    while arguments["type"] != "dataclass-args" and "schema" in arguments:
        arguments = arguments["schema"]
    if arguments["type"] == "dataclass-args" and not arguments.get("metadata", {}).get(_ADAPTED):
        arguments["metadata"] = {_ADAPTED: True}
        arguments["extra_behavior"] = "forbid"
        for field in arguments["fields"]:
            field["schema"] = _adapt(field["schema"], handler, cls._takes_nan)
            if field["schema"]["type"] == "default" and not is_built_in(cls):
                field["schema"]["validate_default"] = True
    return schema


def _adapt(schema: Schema, handler: Any, takes_nan: bool) -> Schema:
    """Make a schema accept NumPy and torch numbers, reject NaN and freeze containers."""
    if isinstance(schema, list):
        return [_adapt(item, handler, takes_nan) for item in schema]
    if isinstance(schema, tuple):  # A union's choice with its label.
        return _adapt(schema[0], handler, takes_nan), schema[1]
    kind = schema["type"]
    if kind == "definition-ref":
        try:
            target = handler.resolve_ref_schema(schema)
        except LookupError:  # A class that refers to itself.
            return schema
        inner = target
        while "cls" not in inner and "schema" in inner:
            inner = inner["schema"]
        return schema if inner["type"] == "dataclass" else _adapt(target, handler, takes_nan)
    if kind == "dataclass" or schema.get("metadata", {}).get(_ADAPTED):
        return schema
    if kind == "json-or-python" and "Sequence" in str(schema["python_schema"])[:300]:
        return _adapt(schema["json_schema"], handler, takes_nan)  # A Sequence is held as a list.
    if kind == "lax-or-strict" and schema["lax_schema"].get("schema", {}).get("type") == "dict":
        # A Mapping is held as a dict.
        return _adapt(schema["lax_schema"]["schema"], handler, takes_nan)

    schema = {key: value for key, value in schema.items() if key != "ref"}
    for key in ("schema", "items_schema", "keys_schema", "values_schema", "choices"):
        if key in schema:
            schema[key] = _adapt(schema[key], handler, takes_nan)
    if kind == "float" and not takes_nan and not {"ge", "gt"} & schema.keys():
        schema["ge"] = -math.inf  # NaN fails every comparison.
    if kind == "int":
        schema.setdefault("ge", -INT_LIMIT)
        schema.setdefault("lt", INT_LIMIT)
    if schema.get("default_factory") is FrozenDict:
        # One for each annotation would double the work of the garbage collector.
        del schema["default_factory"]
        schema["default"] = NO_ENTRIES
    if kind == "any":
        return core_schema.no_info_plain_validator_function(plain)
    if kind in _TAKE_NUMPY:
        return core_schema.no_info_before_validator_function(_python_value, schema)
    if kind in ("list", "dict"):
        frozen = FrozenList if kind == "list" else FrozenDict
        return core_schema.no_info_after_validator_function(frozen, schema)
    return schema


def _python_value(value: Any) -> Any:
    if is_missing(value):
        return None
    return value.tolist() if getattr(value, "ndim", 0) else to_python_scalar(value)


def _convert_error(cls: Any, error: ValidationError) -> TruthsetError:
    """Return an error for the first problem, naming the class, the field and the value."""
    problems = error.errors(include_url=False)
    problem = next((entry for entry in problems if entry["type"] in _CALL_ERRORS), problems[0])
    cause = problem.get("ctx", {}).get("error")
    if not problem["loc"]:
        return cause if isinstance(cause, TruthsetError) else InputError(f"{cls.__name__}: {cause}")

    declared = field_types(cls)
    where, *steps = problem["loc"]
    positional = [
        field.name for field in dataclasses.fields(cls) if field.init and not field.kw_only
    ]
    name = positional[where] if isinstance(where, int) and where < len(positional) else str(where)
    if problem["type"] in _CALL_ERRORS and not steps:
        message = _CALL_ERRORS[problem["type"]].format(name=name, count=len(positional))
        return UsageError(
            f"{cls.__name__} {message} (given {shown(problem['input'])}). "
            f"Its fields are: {', '.join(declared) or 'none'}"
        )
    if problem["type"] == "missing" and not steps:
        return UsageError(f"{cls.__name__}.{name} is missing: it takes {declared.get(name)}")

    path, expected = _error_path(declared.get(name), steps)
    if cause is not None:
        reason = str(cause)
    elif problem["type"] == "missing":
        reason = f"the field takes {declared.get(name)}"
    elif isinstance(problem["input"], float) and math.isnan(problem["input"]):
        reason = "it takes a finite number; where a value may be missing, use None"
    elif problem["type"] == "dataclass_type" or (expected and expected.kind == "union"):
        reason = f"it takes {expected}"
    else:
        reason = problem["msg"].replace("Input should", "it should")
    if problem["type"] == "missing":
        path = path.rpartition("[")[0]
    return InputError(f"{cls.__name__}.{name}{path} cannot be {shown(problem['input'])}: {reason}")


def _error_path(declared: FieldType | None, steps: list[int | str]) -> tuple[str, FieldType | None]:
    """Return pydantic's error location as Python indexing, and the type that is expected there."""
    path = ""
    for step in [*steps, None]:
        if declared is None:
            break
        present = [member for member in declared.members if member.kind != "none"]
        if len(present) != 1:  # Past a union, the location names pydantic's attempts.
            break
        declared = present[0]
        if step is None:
            break
        if declared.kind == "object":
            path += f".{step}"
            declared = field_types(declared.cls).get(str(step))
        elif declared.parts:
            path += f"[{step!r}]"
            position = step if declared.kind == "fixed" and isinstance(step, int) else -1
            declared = declared.parts[position]
    return path, declared
