"""Checks that a ground truth or an inference mirrors the members of a `Composite` sample."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from truthset_schemas.annotation import Annotation
from truthset_schemas.data_object import Extensible
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.errors import DeclarationError
from truthset_schemas.sample import Composite, GroundTruth, Inference, TestSample


def check_mirror(sample: TestSample, description: GroundTruth | Inference) -> None:
    """Raise if a field describes a member that the composite sample does not have."""
    if isinstance(sample, Composite):
        classes: tuple[type, type] = type(sample), type(description)
        check_mirrored_classes(*classes)


@functools.lru_cache(maxsize=1024)
def check_mirrored_classes(sample: type, description: type) -> None:
    """Apply `check_mirror` to classes. `sample` is a subclass of `Composite`."""
    members = [
        name
        for name, declared in field_types(sample).items()
        if any(issubclass(cls, TestSample) for cls in _classes_in(declared))
    ]
    for name, declared in field_types(description).items():
        nested = (member.cls for member in declared.members if member.kind == "object")
        if name not in members and any(map(_describes_a_sample, nested)):
            raise DeclarationError(
                f"{description.__name__}.{name} describes a sample, but {sample.__name__} has no "
                f"member named {name!r}. Its members are: {', '.join(members) or 'none'}"
            )


def _describes_a_sample(cls: type) -> bool:
    if issubclass(cls, Extensible | TestSample):
        return False
    nested = (inner for declared in field_types(cls).values() for inner in _classes_in(declared))
    return issubclass(cls, GroundTruth | Inference) or any(
        issubclass(inner, Annotation) for inner in nested
    )


def _classes_in(declared: FieldType) -> Iterator[type]:
    if declared.kind == "object":
        yield declared.cls
    for part in declared.parts:
        yield from _classes_in(part)
