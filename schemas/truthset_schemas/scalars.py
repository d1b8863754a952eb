"""Constrained numbers and text for the fields of built-in types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any


@dataclass(frozen=True)
class Range:
    """Limits a float to finite values between two bounds, both included."""

    low: float | None = None
    high: float | None = None

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.float_schema(allow_inf_nan=False, ge=self.low, le=self.high)


@dataclass(frozen=True)
class TextOrNumber:
    """Accepts a class number in place of text, so that `label=3` becomes `"3"`."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        number = core_schema.no_info_before_validator_function(_as_text, core_schema.str_schema())
        return core_schema.union_schema(
            [core_schema.str_schema(), number],
            mode="left_to_right",
            custom_error_type="string_type",
            metadata={"truthset_adapted": True},
        )


@dataclass(frozen=True)
class NanIsNone:
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(_none_for_nan, handler(source))


def _none_for_nan(value: Any) -> Any:
    value = to_python_scalar(value)
    return None if isinstance(value, float) and value != value else value


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy or torch scalar to Python's. Other values are returned unchanged."""
    if getattr(value, "ndim", None) != 0:
        return value
    if getattr(value.dtype, "kind", None) == "M":  # Finer units would come out as an integer.
        value = value.astype("datetime64[us]")
    return value.item()


def whole_to_int(value: Any) -> Any:
    """Convert a whole float to an integer, since detectors give the class 3 as 3.0."""
    return int(value) if type(value) is float and value.is_integer() else value


def _as_text(value: Any) -> Any:
    value = whole_to_int(to_python_scalar(value))
    return str(value) if type(value) is int else value


Finite = Annotated[float, Range()]
NonNegative = Annotated[float, Range(low=0)]
Confidence = Annotated[float, Range(low=0, high=1)]
Plotted = Annotated[float | None, NanIsNone()]
LabelText = Annotated[str, TextOrNumber()]
Point = tuple[Finite, Finite]
Point3D = tuple[Finite, Finite, Finite]
