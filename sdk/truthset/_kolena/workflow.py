"""A name for three types that go together."""

from __future__ import annotations

from dataclasses import dataclass

from truthset_schemas.composite import check_mirrored_classes
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import DeclarationError, InputError, listed, require_name, shown
from truthset_schemas.sample import Composite, GroundTruth, Inference, TestSample

_RESERVED = ("fr", "classification", "detection", "keypoints")


@dataclass(frozen=True)
class Workflow:
    """The types of one kind of test. Its name is the `task` of its evaluations."""

    name: str
    test_sample_type: type[TestSample]
    ground_truth_type: type[GroundTruth]
    inference_type: type[Inference]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", require_name("Workflow", self.name).strip())
        if self.name.lower() in _RESERVED:
            raise InputError(
                f"Workflow.name cannot be {self.name!r}: {listed(_RESERVED)} are reserved"
            )
        for name, base in (
            ("test_sample_type", TestSample),
            ("ground_truth_type", GroundTruth),
            ("inference_type", Inference),
        ):
            given = getattr(self, name)
            if not (isinstance(given, type) and issubclass(given, base)):
                raise DeclarationError(
                    f"Workflow.{name} cannot be {shown(given)}: "
                    f"it takes a subclass of {base.__name__}"
                )
            field_types(given)
            if base is not TestSample and issubclass(self.test_sample_type, Composite):
                check_mirrored_classes(self.test_sample_type, given)
