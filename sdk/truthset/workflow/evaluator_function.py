"""The same as `kolena.workflow.evaluator_function`."""

from truthset._kolena.evaluator import (
    BasicEvaluatorFunction,
    EvaluationResults,
    TestCases,
    no_op_evaluator,
)

__all__ = ["BasicEvaluatorFunction", "EvaluationResults", "TestCases", "no_op_evaluator"]
