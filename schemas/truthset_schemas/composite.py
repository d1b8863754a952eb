"""The rule that ties a ground truth or an inference to the members of a `Composite`."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from truthset_schemas.annotation import Annotation
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import DeclarationError
from truthset_schemas.extensible import Extensible
from truthset_schemas.field_types import FieldType
from truthset_schemas.sample import Composite, GroundTruth, Inference, TestSample


def check_mirror(sample: TestSample, describing: GroundTruth | Inference) -> None:
    """Refuse a nested description whose name is no member's, since it would describe nothing."""
    if isinstance(sample, Composite):
        classes: tuple[type, type] = type(sample), type(describing)
        check_mirrored_classes(*classes)


@functools.lru_cache(maxsize=1024)
def check_mirrored_classes(sample: type, describing: type) -> None:
    """`check_mirror`, for the class of a `Composite`."""
    members = [
        name
        for name, declared in field_types(sample).items()
        if any(issubclass(cls, TestSample) for cls in _classes_in(declared))
    ]
    for name, declared in field_types(describing).items():
        nested = (member.cls for member in declared.members if member.kind == "object")
        if name not in members and any(map(_describes_a_sample, nested)):
            raise DeclarationError(
                f"{describing.__name__}.{name} describes a sample, but {sample.__name__} has no "
                f"member named {name!r}. Its members are: {', '.join(members) or 'none'}"
            )


def _describes_a_sample(cls: type) -> bool:
    if issubclass(cls, Extensible | TestSample):
        return False
    held = (one for declared in field_types(cls).values() for one in _classes_in(declared))
    return issubclass(cls, GroundTruth | Inference) or any(
        issubclass(one, Annotation) for one in held
    )


def _classes_in(declared: FieldType) -> Iterator[type]:
    if declared.kind == "object":
        yield declared.cls
    for part in declared.parts:
        yield from _classes_in(part)
