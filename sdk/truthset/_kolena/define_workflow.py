"""Binds the classes of cases, suites and models to a workflow."""

from __future__ import annotations

from truthset._kolena.model import Model
from truthset._kolena.test_case import TestCase
from truthset._kolena.test_suite import TestSuite
from truthset._kolena.workflow import Workflow
from truthset_schemas.sample import GroundTruth, Inference, TestSample


def define_workflow(
    name: str,
    test_sample_type: type[TestSample],
    ground_truth_type: type[GroundTruth],
    inference_type: type[Inference],
) -> tuple[Workflow, type[TestCase], type[TestSuite], type[Model]]:
    """Return a workflow, and its own `TestCase`, `TestSuite` and `Model`. This does no I/O.

    Raises
    ------
    TruthsetError
        If the name is blank or reserved, or a type is not a subclass of its base.

    Examples
    --------
    >>> from truthset.workflow import GroundTruth, Image, Inference
    >>> _, TestCase, TestSuite, Model = define_workflow("pets", Image, GroundTruth, Inference)
    """
    workflow = Workflow(name, test_sample_type, ground_truth_type, inference_type)
    bound = {"workflow": workflow, "__module__": "truthset.workflow"}
    case = type("TestCase", (TestCase,), bound)
    suite = type("TestSuite", (TestSuite,), bound | {"_test_case_type": case})
    return workflow, case, suite, type("Model", (Model,), bound)
