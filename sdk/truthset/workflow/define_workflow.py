"""Binds the classes of cases, suites and models to a workflow."""

from __future__ import annotations

from truthset.workflow.model import Model
from truthset.workflow.test_case import TestCase
from truthset.workflow.test_suite import TestSuite
from truthset.workflow.workflow import Workflow
from truthset_schemas.sample import GroundTruth, Inference, TestSample

__all__ = ["define_workflow"]


def define_workflow(
    name: str,
    test_sample_type: type[TestSample],
    ground_truth_type: type[GroundTruth],
    inference_type: type[Inference],
) -> tuple[Workflow, type[TestCase], type[TestSuite], type[Model]]:
    """Return a workflow, and its own `TestCase`, `TestSuite` and `Model`. This does no I/O."""
    workflow = Workflow(name, test_sample_type, ground_truth_type, inference_type)
    bound = {"workflow": workflow, "__module__": __name__}
    case = type("TestCase", (TestCase,), bound)
    suite = type("TestSuite", (TestSuite,), bound | {"_test_case_type": case})
    return workflow, case, suite, type("Model", (Model,), bound)
